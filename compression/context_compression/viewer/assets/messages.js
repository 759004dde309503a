// A request, the changes that a compression made to it, and stored files.

const NOT_RECORDED = 'Run the agent with record="all" to keep the text of every step.';
const PREVIEW_CHARS = 220;
const OPEN_CHANGES = 4;
const EXCERPT_CHARS = 4000;

const textBlock = (text) => html("pre", {}, marked(text, state.found?.pattern));
const fileButton = (path) => button("link", () => openFile(path), `Open ${path.split("/").at(-1)}`);

function messageBody(item) {
  return html(
    "div",
    { class: "body" },
    pathsOf(item).map(fileButton),
    !item.recorded && notice(`The text of this message was not recorded, or is lost. ${NOT_RECORDED}`),
    html(
      "div",
      { class: "parts" },
      item.parts.map(([name, number]) => [name && span("part", name), textBlock(texts[number])]),
    ),
  );
}

function previewOf(item) {
  if (!item.recorded) return "text not recorded";
  const part = item.parts.find(([name]) => !name) ?? item.parts[0];
  return part ? oneLine(texts[part[1]].slice(0, PREVIEW_CHARS)) : "";
}

// A user's message that is shortened always names where the rest went.
const editOf = (item) => (item.kind === "user" && !item.paths.length ? "recalled" : "shortened");

// A body is built when it is first opened, since a request can hold thousands of messages.
function messageRow(item, { open = false, badge = null } = {}) {
  const badges = [
    badge,
    state.found?.items.has(item) && "match",
    item.failed && "error",
    item.original !== null ? editOf(item) : item.offloaded && "offloaded",
  ];
  const summary = html(
    "summary",
    {},
    span("position", item.position && `${item.position}`),
    span("kind", swatch(colourOf(item.kind)), kindLabel(item.kind)),
    badges.map((name) => name && span(`badge ${name}`, name)),
    span("preview", item.subject && html("b", {}, `${item.subject} `), previewOf(item)),
    span("number", item.tokens !== null && full(item.tokens)),
  );
  const build = () => row.children.length === 1 && row.append(messageBody(item));
  const row = html("details", { class: "message", toggle: build }, summary);
  if (open) build();
  row.open = open;
  return row;
}

function requestPanel(step) {
  const request = requestOf(step);
  const missing = request.filter((item) => !item.recorded).length;
  const known = step.earlier && (messagesOf(earlierThan(step)).findLast((item) => item.position)?.position ?? 0);
  const firstMatch = request.find((item) => state.found?.items.has(item));
  return [
    missing > 0 && notice(`The text of ${counted(missing, "message")} was not recorded. ${NOT_RECORDED}`),
    html(
      "div",
      { id: "request" },
      request.map((item) => messageRow(item, { open: item === firstMatch, badge: item.position > known && "new" })),
    ),
    step.reply !== null && [html("h3", {}, "The model's reply"), messageRow(items[step.reply])],
  ];
}

function storedRow(path, step) {
  const file = files.get(path);
  const tokens = step.edits.find((edit) => edit.paths?.includes(path))?.tokens_before;
  const text = file.problem ?? texts[file.head].slice(0, EXCERPT_CHARS);
  const summary = html(
    "summary",
    {},
    span("kind", "The whole result"),
    span("preview", file.size > EXCERPT_CHARS && `${counted(file.size, "character")}, which begin:`),
    span("number", tokens && full(tokens)),
  );
  const body = html("div", { class: "body" }, fileButton(path), html("div", { class: "parts" }, textBlock(text)));
  return html("details", { class: "message", open: "" }, summary, body);
}

function changeRow({ before, path, after }, step, open) {
  const old = path
    ? storedRow(path, step)
    : before.map((item) => messageRow(item, { open: open && before.length === 1 }));
  return html(
    "div",
    { class: "change" },
    html("div", { class: "before" }, old),
    html("div", { class: "after" }, after ? messageRow(after, { open }) : span("soft", "Nothing is sent instead.")),
  );
}

function changesPanel(step) {
  if (!step.edits.length)
    return html("p", { class: "empty" }, "Nothing was compressed at this step. Press ] or [ to go to one.");
  const headline = (edit) => {
    const { label: name, did } = layerOf(edit.layer);
    return html(
      "p",
      { class: "edit" },
      glyph(edit.layer),
      html("b", {}, `${name}: ${shrinkage(edit)} tokens `),
      span("soft", did),
    );
  };
  return [
    step.edits.map(headline),
    html("div", { class: "sides" }, html("h3", {}, "Before"), html("h3", {}, "After")),
    changesAt(step).map((change, at) => changeRow(change, step, at < OPEN_CHANGES)),
  ];
}

function fileBody(file, path) {
  if (file.problem) return notice(file.problem);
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

function openFile(path) {
  put(byId("file-path"), path);
  const body = put(byId("file-body"), fileBody(files.get(path), path));
  byId("file").showModal();
  body.focus();
  body.scrollTop = 0;
  body.querySelector("mark")?.scrollIntoView({ block: "center" });
}
