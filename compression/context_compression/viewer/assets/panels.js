// The three tabs of a step: its request, what compression changed in it, and its notes and names.

const UNFOLDED_MESSAGES = 8;
const OPEN_CHANGES = 4;
const LOWEST_MATCH = 0.8;

// The middle of a long request is folded, so that its summary and its newest messages are in sight together.
function requestPanel(step) {
  const [request, reply] = [requestOf(step), items[step.reply]];
  const missing = request.filter((item) => !item.recorded).length;
  const known = step.earlier && (messagesBefore(step).findLast((item) => item.position)?.position ?? 0);
  const chosen = state.message && [...request, reply].find((item) => item?.position === state.message);
  const target = chosen || firstMatch(request) || (reply && firstMatch([reply]));
  const row = (item) => messageRow(item, { open: item === target, isNew: item !== reply && item.position > known });
  const [start, end] = [request.findIndex((item) => item.position), request.length - UNFOLDED_MESSAGES];
  const middle = start >= 0 && end - start > UNFOLDED_MESSAGES ? request.slice(start, end) : [];
  const rows = middle.length
    ? [...request.slice(0, start).map(row), fold(middle, row, target), ...request.slice(end).map(row)]
    : request.map(row);
  return [
    missing > 0 && notice(`The text of ${counted(missing, "message")} was not recorded. ${NOT_RECORDED}`),
    html("div", { id: "request" }, list(rows)),
    reply && [html("h3", {}, "The model's reply"), row(reply)],
  ];
}

function fold(messages, row, target) {
  const positions = messages.map((item) => item.position).filter(Boolean);
  const heading = [
    span("position"),
    html("b", {}, capital(range("message", positions[0], positions.at(-1)))),
    badge(firstMatch(messages) && "match"),
    span("number", full(sum(messages.map((item) => item.tokens)))),
  ];
  const element = disclosure(
    "fold",
    heading,
    () => list(messages.map(row)),
    state.unfolded || messages.includes(target),
  );
  element.firstChild.addEventListener("click", () => (state.unfolded = !element.open));
  return element;
}

// Each side names itself, for when they are stacked.
function sideBySide([leftName, left], [rightName, right]) {
  const side = (name, title, content) => html("div", { class: name }, html("h3", {}, title), content);
  return html("div", { class: "change" }, side("before", leftName, left), side("after", rightName, right));
}

function changeRow({ before, path, after }, step, open) {
  const side = (messages, otherwise) => {
    if (!messages.length) return html("p", { class: "soft nothing" }, otherwise);
    return messageList(messages, open && (firstMatch(messages) ?? (messages.length === 1 && messages[0])));
  };
  const tokens = step.edits.find((edit) => edit.paths.includes(path))?.tokens_before;
  return sideBySide(
    ["Before", path ? storedRow(path, tokens) : side(before, "There was no list of names.")],
    ["After", side(after, "Nothing is sent instead.")],
  );
}

function changesPanel(step) {
  const changes = step.problem ? [] : changesAt(step);
  if (!step.edits.length && !changes.length)
    return empty("Nothing was compressed at this step. Press ] or [ to go to one.");
  const headline = (edit) => {
    const { label: name, did } = layerOf(edit.layer);
    const figures = html("b", {}, `${name}: ${shrinkage(edit)} tokens `);
    return html("p", { class: "edit" }, glyph(edit.layer), figures, span("soft", did));
  };
  const hasMatch = ({ before = [], path, after }) =>
    state.found?.paths.includes(path) || firstMatch([...before, ...after]);
  const opened = (changes.some(hasMatch) ? changes.filter(hasMatch) : changes).slice(0, OPEN_CHANGES);
  return [step.edits.map(headline), changes.map((change) => changeRow(change, step, opened.includes(change)))];
}

// Newest first. Rounds that have since been merged or left out are read from the files that keep them.
function roundsOfNotes(summary) {
  const sent = summary.parts.filter((part) => part.source);
  const stored = pathsOf(summary)
    .map((path) => files.get(path))
    .filter(({ source }) => source && !sent.some((part) => `${part.source}` === `${source}`))
    .map(({ head, source }) => ({ label: "Notes that are no longer sent as written", text: head, source }));
  return [...sent.reverse(), ...stored.reverse()];
}

function notesRow({ label, text, source: [first, last] }, history, open) {
  const heading = [
    span("kind", swatch("summary"), label),
    span("soft", `on ${range("message", first, last)}`),
    badge(matches(texts[text]) && "match"),
    span("number", counted(texts[text].length, "character")),
  ];
  const read = history.filter(({ position }) => first <= position && position <= last);
  const body = () => sideBySide(["Taken from", messageList(read)], ["Notes", textBlock(texts[text])]);
  return disclosure("message round", heading, body, open);
}

function notesPanel(step) {
  const [summary, names] = ["summary", "names"].map((kind) => ofKind(kind, messagesOf(step)));
  const rounds = summary ? roundsOfNotes(summary) : [];
  if (!rounds.length && !names)
    return empty("This request has no notes and no list of names. They come with a summary.");
  const [history, matching] = [itemsUpTo(step.history), rounds.find(({ text }) => matches(texts[text]))];
  const namesOpen = !matching && names && (firstMatch([names]) || !rounds.length);
  const opened = matching ?? (namesOpen ? null : rounds[0]);
  const rows = rounds.map((round) => notesRow(round, history, round === opened));
  return html("div", { class: "notes" }, list(names ? [messageRow(names, { open: namesOpen }), ...rows] : rows));
}

const PANELS = { request: requestPanel, changes: changesPanel, notes: notesPanel };

function showPanel() {
  const { step, tab } = state;
  const earlier = step.earlier && link({ step: stepAt(step.earlier), message: null }, `step ${step.earlier}`);
  put(
    byId("panel"),
    isFork(step) &&
      notice("The conversation forks here: this step ", earlier ? ["carries on from ", earlier] : "starts anew", "."),
    step.error && notice(`This call failed: ${step.error}`),
    step.problem && notice(`This request cannot be rebuilt in full. ${step.problem}`),
    PANELS[tab](step),
  );
  for (const parts of byId("panel").querySelectorAll(".parts:has(mark)"))
    parts.scrollTop = parts.querySelector("mark").offsetTop - parts.clientHeight / 3;
  if (byId("detail").getBoundingClientRect().top < 0) byId("detail").scrollIntoView();
}

// Bring the panel into sight, and within it the match or the message that was asked for.
function revealPanel() {
  const target =
    byId("panel").querySelector("mark") ?? (state.message && byId("panel").querySelector(".message[open]"));
  byId("detail").scrollIntoView();
  if (!target) return;
  const isLow = target.getBoundingClientRect().top > innerHeight * LOWEST_MATCH;
  target.scrollIntoView({ block: isLow ? "center" : "nearest" });
}
