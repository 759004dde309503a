// The session's data, and what is worked out from it.

const session = JSON.parse(byId("data").textContent);
const { steps, links, items, texts } = session;
const files = new Map(Object.entries(session.files));
const state = { step: steps.at(-1), changes: false, oneScale: false, found: null };

const LAYERS = {
  offload: { label: "Offload", glyph: "●", did: "a large result became a preview and a path" },
  truncate: { label: "Truncate", glyph: "▲", did: "old writes and results became pointers" },
  summary: { label: "Summary", glyph: "◆", did: "the history went to an archive" },
  window: { label: "Window", glyph: "◆", did: "the oldest turns went to an archive" },
  retrieval: { label: "Retrieval", glyph: "●", did: "archived turns came back with the new message" },
  last_resort: { label: "Last resort", glyph: "■", did: "the largest parts became pointers" },
};
const layerOf = (name) => LAYERS[name] ?? { label: name, glyph: "■", did: "" };
const compressions = steps.flatMap((step) => step.edits.map((edit) => ({ ...edit, step })));
const layersUsed = [...new Set([...Object.keys(LAYERS), ...compressions.map((edit) => edit.layer)])].filter((layer) =>
  compressions.some((edit) => edit.layer === layer),
);

const KINDS = {
  system: "System",
  schemas: "Tool schemas",
  summary: "Summary",
  names: "Names",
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

function messagesOf(step) {
  const messages = [];
  for (let link = step.link; link >= 0; link = links[link][0]) messages.push(items[links[link][1]]);
  return messages.reverse();
}

const requestOf = (step) => [...step.prompt.map((number) => items[number]), ...messagesOf(step)];
const earlierThan = (step) => (step.earlier ? steps[step.earlier - 1] : null);
const textsOf = (item) => item.parts.map(([, number]) => texts[number]);
const pathsOf = (item) => [...new Set([item.offloaded, ...item.paths])].filter((path) => files.has(path));
const fileTexts = (file) => [file.head, file.tail].filter((number) => number !== undefined).map((n) => texts[n]);

// How a step's request differs from the one that it carries on from, new messages aside.
function changesAt(step) {
  const before = step.earlier ? messagesOf(earlierThan(step)) : [];
  const after = messagesOf(step);
  const was = new Map(before.map((item) => [item.position, item]));
  const kept = new Set(after.map((item) => item.position));
  const summary = after.find((item) => item.kind === "summary" && !before.includes(item));
  const gone = before.filter((item) => item.kind === "summary" || (item.position && !kept.has(item.position)));
  const changes = [];
  for (const item of after.filter((item) => item.position)) {
    const old = was.get(item.position);
    if (!old && item.offloaded) changes.push({ path: item.offloaded, after: item });
    else if (item.original !== null && old !== item)
      changes.push({ before: [old ?? items[item.original]], after: item });
  }
  // A chat's bare window puts nothing in the place of what it archives.
  if (!summary) {
    const dropped = gone.filter((item) => item.position);
    return dropped.length ? [{ before: dropped, after: null }, ...changes] : changes;
  }
  // Under another layer, only the summary's list of names has changed, which matters least.
  const isNew = step.edits.some((edit) => edit.layer === "summary");
  return changes.toSpliced(isNew ? 0 : changes.length, 0, { before: gone, after: summary });
}
