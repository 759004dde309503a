// The header, the selected step, and what the pointer and keys do.

const GOAL_CHARS = 300;
const PAGE_STEPS = 10;

function showHeader() {
  const task = items.find((item) => item.kind === "user" && item.parts.length);
  const started = new Date(steps[0].time * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const about = [`session ${session.id}`, session.thread && `thread ${session.thread}`, steps.at(-1).model, started];
  document.title = `Session ${session.id} · context-compression`;
  put(
    byId("about"),
    html("b", {}, "context-compression"),
    about.filter(Boolean).map((fact) => ` · ${fact}`),
  );
  put(byId("goal"), (task && oneLine(textsOf(task).join(" ").slice(0, GOAL_CHARS))) || `Session ${session.id}`);
  put(
    byId("problems"),
    session.problems.map((problem) => html("li", {}, problem)),
  ).hidden = !session.problems.length;
  put(
    byId("legend"),
    bands.map((band) => html("li", {}, swatch(band.colour), band.label)),
  );
  byId("chart").setAttribute("aria-valuemax", steps.length);
  byId("scale").hidden = !outgrowsScale;
}

function showFigures() {
  const sent = sum(steps.map((step) => step.tokens));
  const outgrown = steps.find((step) => step.uncompressed > step.window);
  const tokens = steps.every((step) => step.exact) ? "tokens" : "tokens (estimated)";
  const byLayer = layersUsed.map((layer) => {
    const count = compressions.filter((edit) => edit.layer === layer).length;
    return span("count", glyph(layer), `${count} ${layerOf(layer).label.toLowerCase()} `);
  });
  const whole = sent + session.saved;
  const fate = outgrown ? `without compression, call ${outgrown.number} overflows` : "the history fits the window";
  const cached = sum(steps.map((step) => step.cached));
  const figures = [
    [percent(session.saved, whole), "less input", `${compact(sent)} ${tokens}, not ${compact(whole)}`],
    [full(steps.length), "model calls", fate],
    [compact(peakSent), "largest request", `in a window of ${compact(peakWindow)}`],
    [full(compressions.length), "compressions", compressions.length ? byLayer : "none was needed"],
    steps[0].cached !== null && [percent(cached, sent), "cacheable", "repeats the start of the call before"],
  ];
  const figure = ([value, name, note]) =>
    html("div", {}, html("dt", {}, html("b", {}, value), ` ${name}`), html("dd", {}, note));
  put(byId("figures"), figures.filter(Boolean).map(figure));
}

const compressionButtons = compressions.map((edit) =>
  button(
    "choice",
    () => select(edit.step, true),
    span("", glyph(edit.layer), html("b", {}, layerOf(edit.layer).label)),
    span("soft", `step ${edit.step.number}`),
    span("number", shrinkage(edit)),
  ),
);

function showMakeup(step) {
  const rows = bands.map((band) => ({ ...band, tokens: bandTokens(band, step) })).filter((row) => row.tokens > 0);
  const width = (row) => ({ width: `${(100 * row.tokens) / Math.max(step.window, step.tokens)}%` });
  put(
    byId("makeup"),
    html(
      "div",
      { class: "gauge" },
      rows.map((row) => html("i", { class: `c-${row.colour}`, style: width(row) })),
    ),
    rows.map((row) => html("p", {}, swatch(row.colour), span("preview", row.label), span("number", full(row.tokens)))),
  );
}

function showPanel() {
  const { step, changes } = state;
  byId("show-request").setAttribute("aria-pressed", !changes);
  byId("show-changes").setAttribute("aria-pressed", changes);
  const panel = put(
    byId("panel"),
    step.error && notice(`This call failed: ${step.error}`),
    step.problem && notice(`This request cannot be rebuilt in full. ${step.problem}`),
    changes ? changesPanel(step) : requestPanel(step),
  );
  const target = panel.querySelector("mark") ?? panel.querySelector(".badge.new");
  panel.scrollTop = 0;
  target?.closest(".parts")?.scrollTo(0, target.offsetTop - 40);
  if (target)
    panel.scrollTop = target.closest(".message").getBoundingClientRect().top - panel.getBoundingClientRect().top - 60;
}

function select(step, changes = state.changes && step.edits.length > 0) {
  Object.assign(state, { step, changes });
  put(byId("step"), `Step ${step.number} of ${steps.length}`);
  put(byId("step-facts"), `${counted(step.tokens, "token")} · ${percent(step.tokens, step.window)} of the window`);
  showMakeup(step);
  compressionButtons.forEach((element, at) => element.setAttribute("aria-current", compressions[at].step === step));
  const current = byId("compressions").querySelector("[aria-current=true]");
  if (current) byId("compressions").scrollTop = current.offsetTop - byId("compressions").clientHeight / 2;
  moveCursor();
  showPanel();
}

const move = (by) => select(steps[Math.min(Math.max(state.step.number - 1 + by, 0), steps.length - 1)]);
const selectCompression = (edit) => edit && select(edit.step, true);

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

function runSearch() {
  state.found = search(byId("query").value);
  put(byId("found"), state.found && searchResults(state.found)).hidden = !state.found;
  drawChart();
  showPanel();
}

const KEYS = {
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  "[": () => selectCompression(compressions.findLast((edit) => edit.step.number < state.step.number)),
  "]": () => selectCompression(compressions.find((edit) => edit.step.number > state.step.number)),
  "/": () => byId("query").select(),
  b: () => select(state.step, !state.changes),
  t: switchTheme,
};
// Elsewhere these keys scroll.
const CHART_KEYS = {
  Home: () => move(-steps.length),
  End: () => move(steps.length),
  PageUp: () => move(PAGE_STEPS),
  PageDown: () => move(-PAGE_STEPS),
};
const SEARCH_KEYS = {
  Enter: () => {
    const first = byId("found").querySelector("button");
    first?.focus();
    first?.click();
  },
  Escape: () => {
    byId("query").value = "";
    runSearch();
    byId("chart").focus();
  },
};

function onKey(event) {
  // Many layouts type brackets with AltGr or Option.
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(event.key);
  if (shortcut || event.metaKey || event.isComposing || byId("file").open) return;
  const keys = { query: SEARCH_KEYS, chart: { ...KEYS, ...CHART_KEYS } }[event.target.id] ?? KEYS;
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

function onChartPointer(event) {
  const { step, onMark } = stepUnder(event);
  if (event.type === "pointerdown" || (event.buttons === 1 && step !== state.step)) select(step, onMark);
  showTip(event);
}

function switchScale() {
  state.oneScale = !state.oneScale;
  byId("scale").setAttribute("aria-pressed", state.oneScale);
  drawChart();
}

const CLICKS = {
  previous: KEYS.ArrowLeft,
  next: KEYS.ArrowRight,
  theme: switchTheme,
  scale: switchScale,
  "show-request": () => select(state.step, false),
  "show-changes": () => select(state.step, true),
  "file-close": () => byId("file").close(),
};

for (const [id, action] of Object.entries(CLICKS)) byId(id).addEventListener("click", action);
for (const type of ["pointerdown", "pointermove"]) byId("chart").addEventListener(type, onChartPointer);
byId("chart").addEventListener("pointerleave", () => (byId("tip").hidden = true));
byId("query").addEventListener("input", runSearch);
addEventListener("keydown", onKey);
new ResizeObserver(drawChart).observe(byId("legend").parentElement);

showHeader();
showFigures();
put(byId("compressions"), compressions.length ? compressionButtons : span("soft", "None."));
drawChart();
// The page opens on the last large change, which says most about the session.
const opening = compressions.findLast((edit) => edit.layer !== "offload") ?? compressions.at(-1);
select(opening?.step ?? steps.at(-1), Boolean(opening));
