// One message, summary or stored file, as a row that opens.

const NOT_RECORDED = 'Run the agent with record="all" to keep the text of every step.';
const PREVIEW_CHARS = 220;
const EXCERPT_CHARS = 4000;
const STORED_PATH = /\/workspace\/\.cache\/[\w/-]+\.\w+/;

const pathLink = (path) => (files.has(path) ? link({ file: path }, path) : path);
const withLinks = (text) => wrapped(text, STORED_PATH, pathLink);
const textBlock = (text) => html("pre", {}, marked(text, state.found?.pattern, withLinks));
const fileLink = (path) => html("p", { class: "opens" }, link({ file: path }, `Open ${fileName(path)}`));
const badge = (name) => name && span(`badge ${name}`, name);
const matches = (text) => state.found?.pattern.test(text);
const firstLine = (text) => oneLine(text.slice(0, PREVIEW_CHARS));

function messageBody(item) {
  const isLinked = (path) => !matches(path) && textsOf(item).some((text) => text.includes(path));
  const known = item.parts.length ? "The rest of this message" : "The text of this message";
  return html(
    "div",
    { class: "body" },
    pathsOf(item)
      .filter((path) => !isLinked(path))
      .map(fileLink),
    !item.recorded && notice(`${known} was not recorded, or is lost. ${NOT_RECORDED}`),
    html(
      "div",
      { class: "parts" },
      item.parts.map(({ label, text }) => [label && span("part", label), textBlock(texts[text])]),
    ),
  );
}

function sectionRow({ label, text, source }, { open, isNew }) {
  const heading = [
    span("kind", label),
    source && span("soft", `on ${range("message", ...source)}`),
    badge(isNew && "new"),
    badge(matches(texts[text]) && "match"),
    span("number", counted(texts[text].length, "character")),
  ];
  return disclosure("message section", heading, () => textBlock(texts[text]), open);
}

// A summary can be many screens long, so it opens by section: the first that matches, or else the newest notes.
function summaryBody(item) {
  const [heading, ...sections] = item.parts;
  const old = state.tab === "changes" && ofKind("summary", messagesBefore(state.step));
  const isNew = (part) =>
    old && old !== item && part.source && !old.parts.some(({ source }) => `${source}` === `${part.source}`);
  const matching = sections.filter((part) => matches(texts[part.text]));
  const usual = sections.findLast((part) => part.source) ?? sections[0];
  const opened = matching.find((part) => part.form === "whole") ?? matching[0] ?? usual;
  const rows = sections.map((part) => sectionRow(part, { open: part === opened, isNew: isNew(part) }));
  return html("div", { class: "body" }, textBlock(texts[heading.text]), list(rows));
}

function previewOf(item) {
  if (!item.recorded) return "text not recorded";
  const part = item.parts.find(({ label }) => !label) ?? item.parts[0];
  return part && !["summary", "names"].includes(item.kind) ? firstLine(texts[part.text]) : "";
}

// A user's message that is shortened always names where the rest went.
function editOf(item) {
  if (item.kind !== "user" || item.paths.length) return "shortened";
  return item.tokens > items[item.original].tokens && "recalled";
}

function messageRow(item, { open = false, isNew = false } = {}) {
  const badges = [
    isNew && "new",
    state.found?.formsIn.get(item).length && "match",
    item.failed && "error",
    item.original !== null ? editOf(item) : item.offloaded && "offloaded",
  ];
  const subject = item.kind === "schemas" ? counted(item.parts.length, "tool") : item.subject;
  const heading = [
    span("position", item.position && `${item.position}`),
    span("kind", swatch(colourOf(item.kind)), kindLabel(item.kind)),
    badges.map(badge),
    span("preview", subject && html("b", {}, `${subject} `), previewOf(item)),
    span("number", item.tokens !== null && full(item.tokens)),
  ];
  const body = () => (item.kind === "summary" ? summaryBody(item) : messageBody(item));
  return disclosure(`message ${["summary", "names"].includes(item.kind) ? item.kind : ""}`, heading, body, open);
}

// The first of these messages that has what is searched for, in the best form that any of them has it.
function firstMatch(messages) {
  const forms = FORMS.map((form) => messages.find((item) => state.found?.formsIn.get(item).includes(form)));
  return forms.find(Boolean);
}

function messageList(messages, open = firstMatch(messages)) {
  if (!messages.length) return notice("These messages were logged by another session.");
  return list(messages.map((item) => messageRow(item, { open: item === open })));
}

// It begins at the first match, if there is one past its opening.
function storedRow(path, tokens) {
  const file = files.get(path);
  const whole = file.problem ?? texts[file.head];
  const at = state.found ? whole.search(state.found.pattern) : 0;
  const from = at < EXCERPT_CHARS / 2 ? 0 : at - EXCERPT_CHARS / 2;
  const heading = [
    span("kind", "The whole result"),
    span(
      "preview",
      file.size > EXCERPT_CHARS && `${counted(file.size, "character")}, ${from ? "among them" : "which begin"}:`,
    ),
    span("number", tokens && full(tokens)),
  ];
  const excerpt = html("div", { class: "parts" }, textBlock(whole.slice(from, from + EXCERPT_CHARS)));
  return disclosure("message", heading, () => html("div", { class: "body" }, fileLink(path), excerpt), true);
}

function archiveBody({ messages, previous }) {
  return [
    previous && html("p", { class: "opens" }, "Earlier messages are in ", pathLink(previous)),
    messageList(messages.map((number) => items[number])),
  ];
}

function fileBody(file, path) {
  if (file.problem) return notice(file.problem);
  if (file.messages) return archiveBody(file);
  const [head, tail] = fileTexts(file).map(textBlock);
  if (!file.omitted) return head;
  const omitted = `${full(file.omitted)} of its ${counted(file.size, "character")}`;
  return [
    notice(`This page leaves out the middle of this file: ${omitted}. The workspace has all of it, at ${path}.`),
    head,
    notice(`… ${counted(file.omitted, "character")} left out …`),
    tail,
  ];
}

const originOf = (file) => `Stored at step ${file.step} by ${layerName(file.layer)}`;

function showFile(path) {
  if (!path) return byId("file").close();
  put(byId("file-path"), path);
  put(byId("file-origin"), originOf(files.get(path)));
  const body = put(byId("file-body"), fileBody(files.get(path), path));
  if (!byId("file").open) byId("file").showModal();
  body.focus();
  body.scrollTop = 0;
  body.querySelector("mark")?.scrollIntoView({ block: "center" });
}
