// Search: in which requests a string was, what took it out, and which stored files have it.

const MOST_RESULTS = 30;
const SNIPPET_CHARS = 60;

function search(query) {
  if (!query.trim()) return null;
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
  const inText = texts.map((text) => pattern.test(text));
  const inItem = items.map((item) => item.parts.some(([name, number]) => inText[number] || pattern.test(name)));
  // A link comes after the one that it extends, so one pass settles every request.
  const inLink = [];
  for (const [before, item] of links) inLink.push(inItem[item] || inLink[before] === true);
  const runs = [];
  for (const step of steps.filter((step) => inLink[step.link] || step.prompt.some((item) => inItem[item]))) {
    if (runs.at(-1)?.last.number === step.number - 1) runs.at(-1).last = step;
    else runs.push({ first: step, last: step });
  }
  return {
    pattern,
    runs,
    items: new Set(items.filter((_, number) => inItem[number])),
    replies: steps.filter((step) => step.reply !== null && inItem[step.reply]),
    paths: [...files].filter(([, file]) => inText[file.head] || inText[file.tail]).map(([path]) => path),
  };
}

function snippet(candidates, pattern) {
  const text = candidates.find((candidate) => pattern.test(candidate));
  if (text === undefined) return null;
  const at = text.search(pattern);
  return span("snippet", marked(oneLine(text.slice(Math.max(at - SNIPPET_CHARS / 3, 0), at + SNIPPET_CHARS)), pattern));
}

function causeOfLeaving(step, last, found) {
  if (step.problem) return "its request is lost";
  const holders = messagesOf(last).filter((item) => found.items.has(item));
  const kept = new Set(messagesOf(step).map((item) => item.position));
  const archived = holders.every((item) => item.kind === "summary" || !kept.has(item.position));
  const layers = step.edits.map((edit) => edit.layer).filter((layer) => layer !== "offload");
  if (!layers.length || step.earlier !== last.number) return "another branch or prompt";
  const causes = layers.filter((layer) => (layer === "summary") === archived);
  return [...new Set(causes.length ? causes : layers)].map((layer) => layerOf(layer).label).join(", ");
}

function runResult({ first, last }, found) {
  const holder = requestOf(first).find((item) => found.items.has(item));
  const next = steps[last.number];
  const came = [html("b", {}, `Came in at step ${first.number}`), span("soft", kindLabel(holder.kind))];
  const left = () => [html("b", {}, `Left at step ${next.number}`), span("soft", causeOfLeaving(next, last, found))];
  return [
    button("choice", () => select(first, false), came, snippet(textsOf(holder), found.pattern)),
    next
      ? button("choice", () => select(next, next.edits.length > 0), left())
      : button("choice", () => select(last, false), html("b", {}, "Still in the last request")),
  ];
}

function fileResult(path, pattern) {
  const name = [html("b", {}, "Stored"), span("soft", path.split("/").at(-1))];
  return button("choice", () => openFile(path), name, snippet(fileTexts(files.get(path)), pattern));
}

function blindSpots() {
  const partial = [...files.values()].filter((file) => file.omitted || file.problem).length;
  return [
    (items.some((item) => !item.recorded) || steps.some((step) => step.problem)) &&
      notice("Text that was not recorded is not searched, so the model may have had it at other steps."),
    partial > 0 && notice(`Not searched: what this page leaves out of ${counted(partial, "stored file")}.`),
  ];
}

function searchResults(found) {
  const present = sum(found.runs.map(({ first, last }) => last.number - first.number + 1));
  const replies = present ? [] : found.replies;
  const anywhere = found.items.size || found.paths.length;
  const more = sum([found.runs, replies, found.paths].map((list) => Math.max(list.length - MOST_RESULTS, 0)));
  return [
    html("h2", {}, anywhere ? `In ${full(present)} of ${counted(steps.length, "request")}` : "No match"),
    html(
      "div",
      { class: "choices" },
      found.runs.slice(0, MOST_RESULTS).map((run) => runResult(run, found)),
      replies
        .slice(0, MOST_RESULTS)
        .map((step) => button("choice", () => select(step, false), `In the reply at step ${step.number}`)),
      found.paths.slice(0, MOST_RESULTS).map((path) => fileResult(path, found.pattern)),
    ),
    more > 0 && html("p", { class: "soft" }, `And ${full(more)} more.`),
    blindSpots(),
  ];
}
