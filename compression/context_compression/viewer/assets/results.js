// The answer to a search. Each line of it leads to the match.

const MOST_RESULTS = 30;
const SNIPPET_CHARS = 60;
const FORM_NAMES = { preview: "a preview or pointer", notes: "the notes", names: "the list of names" };

const strengthOf = (forms) => (forms[0] === "whole" ? "whole" : forms.length ? "partly" : "absent");

function snippet(candidates) {
  const { pattern } = state.found;
  const text = candidates.find((candidate) => pattern.test(candidate));
  if (text === undefined) return null;
  const { index, 0: match } = pattern.exec(text);
  const [before, after] = [text.slice(Math.max(index - SNIPPET_CHARS / 4, 0), index), text.slice(index + match.length)];
  return span("snippet", before.trimStart(), html("mark", {}, match), after.slice(0, SNIPPET_CHARS));
}

function formOf({ forms, holder, recorded }) {
  if (forms[0] === "whole") return `whole, first in ${holder.name}`;
  if (!forms.length) return recorded ? "not sent" : "not in the recorded text";
  return `only in ${forms.map((form) => FORM_NAMES[form]).join(" and ")}${recorded ? "" : ", as far as recorded"}`;
}

// Where the string is not sent, the match is in what the step took out, or else in the step before.
function placeOf({ first, forms, layer }) {
  if (!forms.length)
    return layer ? { step: first, tab: "changes" } : { step: stepAt(first.number - 1), tab: "request" };
  return { step: first, tab: "request" };
}

function spanResult(found) {
  const { first, last, forms, holder, layer, forked } = found;
  const cause = forked ? "on another branch" : layer && `after ${layerName(layer)}`;
  const parts = holder?.parts.filter((part) => forms.includes(part.form)) ?? [];
  return button(
    `choice span c-${strengthOf(forms)}`,
    () => jump(placeOf(found)),
    html("b", {}, capital(range("step", first.number, last.number))),
    span("cause soft", cause),
    span("form", formOf(found)),
    snippet(parts.map((part) => texts[part.text])),
  );
}

function fileResult(path) {
  const file = files.get(path);
  const open = () => go({ file: path });
  return button(
    "choice stored",
    open,
    html("b", {}, originOf(file)),
    span("form", fileName(path)),
    snippet(fileTexts(file)),
  );
}

// A result that was offloaded, or archived before it was ever sent, shows its match among that step's changes.
function messageResult(item) {
  const [step, isWhole] = [stepAt(item.step), state.found.formsIn.get(item).includes("whole")];
  const isReply = items[step.reply] === item;
  const hasMatch = (sent) => sent.position === item.position && state.found.formsIn.get(sent).length;
  const open = () =>
    jump(
      isReply || messagesOf(step).some(hasMatch)
        ? { step, tab: "request", message: item.position }
        : { step, tab: "changes" },
    );
  const text = snippet(isWhole ? textsOf(item) : fileTexts(files.get(item.offloaded)));
  return button(
    "choice",
    open,
    html("b", {}, capital(item.name)),
    span("cause soft", `${isReply ? "reply at " : ""}step ${item.step}`),
    text,
  );
}

function resultGroup(title, results, row) {
  const more = results.length - MOST_RESULTS;
  if (!results.length) return null;
  return [
    title && html("h3", {}, title),
    list(results.slice(0, MOST_RESULTS).map(row)),
    more > 0 && html("p", { class: "soft" }, `And ${full(more)} more.`),
  ];
}

function searchResults({ spans, paths, messages }) {
  const stepsIn = ({ first, last }) => last.number - first.number + 1;
  const whole = sum(spans.filter(({ forms }) => forms[0] === "whole").map(stepsIn));
  const present = sum(spans.filter(({ forms }) => forms.length).map(stepsIn));
  const isPartial = items.some((item) => !item.recorded) || steps.some((step) => step.problem);
  const unread = [...files.values()].filter((file) => file.omitted || file.problem).length;
  const title = present
    ? `In ${full(present)} of ${counted(steps.length, "request")}, whole in ${whole ? full(whole) : "none"}`
    : `${isPartial ? "No recorded request" : "No request"} had it`;
  return [
    html("h2", {}, spans.length + paths.length + messages.length ? title : "No match"),
    resultGroup(null, spans, spanResult),
    resultGroup(`In ${counted(paths.length, "stored file")}`, paths, fileResult),
    resultGroup(`In ${counted(messages.length, "message")}`, messages, messageResult),
    isPartial && notice("Text that was not recorded is not searched, so the model may have had it at other steps."),
    unread > 0 && notice(`Not searched: what this page lacks of ${counted(unread, "stored file")}.`),
  ];
}
