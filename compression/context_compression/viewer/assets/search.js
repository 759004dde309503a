// The steps at which the model had a string, and in what form. `sessions grep` answers by the same rules (spans.py).

const FORMS = ["whole", "preview", "notes", "names"];
const ARCHIVING = ["summary", "window"];
const UNRECORDED = "unrecorded";

const union = (some, others) => (others.every((form) => some.includes(form)) ? some : [...some, ...others]);

function search(query) {
  if (!query.trim()) return null;
  const pattern = new RegExp(query.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
  const inText = texts.map((text) => pattern.test(text));
  const formsOf = (item) => item.parts.filter((part) => inText[part.text]).map((part) => part.form);
  const formsIn = new Map(items.map((item) => [item, formsOf(item)]));
  const isIn = (file) =>
    file.messages?.some((number) => formsIn.get(items[number]).length) || inText[file.head] || inText[file.tail];
  const paths = [...files.keys()].filter((path) => isIn(files.get(path)));
  const cameIn = (item) => formsIn.get(item).includes("whole") || paths.includes(item.offloaded);
  const messages = session.originals.map((number) => items[number]).filter(cameIn);
  return { pattern, formsIn, paths, messages, spans: findSpans(formsIn) };
}

// From the first request that had the string to the last of the session.
function findSpans(formsIn) {
  const inItem = items.map((item) => union(formsIn.get(item), item.recorded ? [] : [UNRECORDED]));
  // A link comes after the one that it extends, so one pass settles every request.
  const inLink = [];
  for (const [before, item] of links) inLink.push(union(inLink[before] ?? [], inItem[item]));
  const holders = (step, forms) =>
    requestOf(step).filter((item) => forms.some((form) => formsIn.get(item).includes(form)));
  const spans = [];
  for (const step of steps) {
    const found = step.prompt.map((item) => inItem[item]).reduce(union, inLink[step.link] ?? []);
    const forms = found.includes("whole") ? ["whole"] : FORMS.filter((form) => found.includes(form));
    const [last, recorded] = [spans.at(-1), !step.problem && !found.includes(UNRECORDED)];
    if (last && `${last.forms}` === `${forms}`)
      Object.assign(last, { last: step, recorded: last.recorded && recorded });
    else if (last || forms.length) {
      const forked = Boolean(last) && isFork(step);
      const lost = last && !forked && forms[0] !== "whole" ? last.forms.filter((form) => !forms.includes(form)) : [];
      const layer = lost.length ? layerThatTook(holders(last.last, lost).at(-1).position, step) : undefined;
      spans.push({ first: step, last: step, forms, holder: holders(step, forms)[0], layer, forked, recorded });
    }
  }
  return spans;
}

// The step's last edit of that message. What is no message, such as a summary, goes with an archive.
function layerThatTook(position, step) {
  if (step.problem) return undefined; // it may well have had the string
  const edits = step.edits.filter((edit) => edit.layer !== "offload");
  const own = edits.findLast((edit) => position && edit.indices.includes(position - 1));
  return (own ?? edits.findLast((edit) => ARCHIVING.includes(edit.layer)) ?? edits.at(-1))?.layer;
}
