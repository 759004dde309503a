// The session's data, and what is worked out from it.

const session = JSON.parse(byId("data").textContent);
const { steps, links, items, texts } = session;
const files = new Map(Object.entries(session.files));
const state = { oneScale: false, unfolded: false, found: null }; // and what the address holds

const LAYERS = {
  offload: { label: "Offload", number: 1, glyph: "●", did: "a large result became a preview and a path" },
  truncate: { label: "Truncate", number: 2, glyph: "▲", did: "old writes and results became pointers" },
  summary: { label: "Summary", number: 3, glyph: "◆", did: "old rounds went to an archive, and notes stand for them" },
  window: { label: "Window", glyph: "◆", did: "the oldest turns went to an archive" },
  retrieval: { label: "Retrieval", glyph: "●", did: "archived turns came back with the new message" },
  last_resort: { label: "Last resort", glyph: "■", did: "the largest parts became pointers" },
};
const layerOf = (name) => LAYERS[name] ?? { label: name, glyph: "■", did: "" };
const layerName = (name) => `${layerOf(name).number ? `layer ${layerOf(name).number} ` : ""}${name.replace("_", " ")}`;
const compressions = steps.flatMap((step) => step.edits.map((edit) => ({ ...edit, step })));
const layersUsed = [...new Set([...Object.keys(LAYERS), ...compressions.map((edit) => edit.layer)])].filter((layer) =>
  compressions.some((edit) => edit.layer === layer),
);

const KINDS = {
  system: "System",
  schemas: "Tool schemas",
  summary: "Summary",
  names: "List of names",
  user: "User",
  assistant: "Assistant",
};
const NAMED_TOOLS = 3;

// The bands of the chart, bottom first. The tools that took most room get their own.
function findBands() {
  const totals = new Map();
  for (const step of steps) {
    for (const [kind, tokens] of Object.entries(step.kinds)) totals.set(kind, (totals.get(kind) ?? 0) + tokens);
  }
  const rest = [...totals.keys()].filter((kind) => !Object.hasOwn(KINDS, kind));
  const tools = rest.filter((kind) => kind.startsWith("tool:")).sort((a, b) => totals.get(b) - totals.get(a));
  const named = tools.slice(0, NAMED_TOOLS);
  return [
    ...Object.entries(KINDS).map(([kind, label]) => ({ label, colour: kind, kinds: [kind] })),
    ...named.map((kind, rank) => ({ label: kindLabel(kind), colour: `tool${rank}`, kinds: [kind] })),
    { label: "Other", colour: "other", kinds: rest.filter((kind) => !named.includes(kind)) },
  ].filter((band) => band.kinds.some((kind) => totals.get(kind) > 0));
}

const kindLabel = (kind) => (Object.hasOwn(KINDS, kind) ? KINDS[kind] : kind.replace(/^tool:/, ""));
const bands = findBands();
const bandTokens = (band, step) => sum(band.kinds.map((kind) => step.kinds[kind] ?? 0));
const colourOf = (kind) => bands.find((band) => band.kinds.includes(kind))?.colour ?? "other";
const swatch = (colour) => span(`swatch c-${colour}`);
const glyph = (layer) => span(`glyph c-${layer}`, layerOf(layer).glyph);

function itemsUpTo(last) {
  const found = [];
  for (let link = last; link >= 0; link = links[link][0]) found.push(items[links[link][1]]);
  return found.reverse();
}

const messagesOf = (step) => itemsUpTo(step.link);
const requestOf = (step) => [...step.prompt.map((number) => items[number]), ...messagesOf(step)];
const stepAt = (number) => steps[Math.min(Math.max(number, 1), steps.length) - 1];
const isFork = (step) => step.number > 1 && step.earlier !== step.number - 1;
const messagesBefore = (step) => (step.earlier ? messagesOf(stepAt(step.earlier)) : []);
const ofKind = (kind, request) => request.find((item) => item.kind === kind);
const textsOf = (item) => item.parts.map((part) => texts[part.text]);
const pathsOf = (item) => [...new Set([item.offloaded, ...item.paths])].filter((path) => files.has(path));
const fileName = (path) => path.split("/").at(-1);

function fileTexts(file) {
  if (file.messages) return file.messages.flatMap((number) => textsOf(items[number]));
  return [file.head, file.tail].filter((number) => number !== undefined).map((number) => texts[number]);
}

// How a step's request differs from the one that it carries on from, new messages aside.
function changesAt(step) {
  const [before, after] = [messagesBefore(step), messagesOf(step)];
  const was = new Map(before.map((item) => [item.position, item]));
  const edited = after
    .filter((item) => item.position)
    .map((item) => {
      const old = was.get(item.position);
      if (!old && item.offloaded) return { path: item.offloaded, after: [item] };
      return item.original !== null && old !== item && { before: [old ?? items[item.original]], after: [item] };
    });
  return [archiving(step, before, after), ...edited, namesChange(before, after)].filter(Boolean);
}

// A chat's bare window puts nothing in the place of what it archives.
function archiving(step, before, after) {
  const [old, summary] = [ofKind("summary", before), ofKind("summary", after)];
  const firstShown = (request) => request.find((item) => item.position)?.position;
  const [from, to] = [old ? old.covers + 1 : (firstShown(before) ?? 1), firstShown(after) ?? Infinity];
  // A result can be archived before any request has had it, so the history fills in what the last one lacked.
  const sent = new Map(before.map((item) => [item.position, item]));
  const gone = itemsUpTo(step.history)
    .filter(({ position }) => position >= from && position < to)
    .map((item) => sent.get(item.position) ?? item);
  const isNew = summary ? summary.paths[0] !== old?.paths[0] : gone.length > 0;
  return isNew && { before: [old, ...gone].filter(Boolean), after: summary ? [summary] : [] };
}

// In cuts of format 1 the list could be added to a result, which is then shown with it.
function namesChange(before, after) {
  const [old, names] = [ofKind("names", before), ofKind("names", after)];
  if (old?.parts[0].text === names?.parts[0].text && old?.subject === names?.subject) return null;
  const carrier = after[after.indexOf(names) - 1];
  const side = (list) => [carrier?.position && carrier, list].filter(Boolean);
  return { before: side(old), after: side(names) };
}
