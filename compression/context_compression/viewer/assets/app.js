// Showing the state, and what the pointer and keys do to it.

const PAGE_STEPS = 10;

const tabButtons = new Map(Object.entries(TABS).map(([tab, name]) => [tab, button("", () => openTab(tab), name)]));
let drags = 0;

// Only what has changed is drawn again, so that open rows and the focus survive the rest.
function show(next) {
  const old = { ...state };
  const changed = (...names) => names.some((name) => old[name] !== state[name]);
  Object.assign(state, next);
  document.documentElement.dataset.theme = state.theme ?? "";
  if (changed("query")) showSearch();
  if (changed("step")) showStep(state.step);
  for (const [tab, element] of tabButtons) element.setAttribute("aria-pressed", tab === state.tab);
  if (changed("step", "tab", "message", "query")) showPanel();
  // Escape closes the dialog at once, but its event may come after the next key.
  if (changed("file") || (changed("query") && byId("file").open)) showFile(state.file);
}

function showSearch() {
  if (byId("query").value !== state.query) byId("query").value = state.query;
  state.found = search(state.query);
  put(byId("found"), state.found && searchResults(state.found)).hidden = !state.found;
  drawChart();
}

function showStep(step) {
  byId("step").value = step.number;
  put(byId("step-facts"), `${counted(step.tokens, "token")} · ${percent(step.tokens, step.window)} of the window`);
  showMakeup(step);
  markCompression(step);
  moveCursor();
}

function jump(place) {
  go({ message: null, ...place });
  revealPanel();
}

// The tab stays, unless it would have nothing to show.
function select(step, gesture, tab = state.tab === "changes" && !step.edits.length ? "request" : state.tab) {
  go({ step, tab, message: null }, gesture);
}

const move = (by) => select(stepAt(state.step.number + by), "stepping");
const selectCompression = (edit) => edit && select(edit.step, null, "changes");

function switchTheme() {
  const dark = state.theme ? state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  show({ theme: dark ? "light" : "dark" });
  rewriteAddress();
}

function clearSearch() {
  // The results go and the panel is drawn again, so the focus needs another place.
  const leaving = state.query ? "#query, #found, #panel" : "#query";
  if (document.activeElement.closest(leaving)) byId("chart").focus({ preventScroll: true });
  go({ query: "" });
}

function goToTypedStep() {
  const number = Math.round(byId("step").valueAsNumber);
  if (!Number.isNaN(number)) select(stepAt(number));
  byId("step").value = state.step.number;
}

// The focus goes along, so that the panel is a Tab or two away.
function openTab(tab) {
  go({ tab, message: null });
  tabButtons.get(tab).focus();
}

function typeInto(id) {
  byId(id).focus();
  byId(id).select();
}

const firstResult = () => byId("found").querySelector("button");

const KEYS = {
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  "[": () => selectCompression(compressions.findLast((edit) => edit.step.number < state.step.number)),
  "]": () => selectCompression(compressions.find((edit) => edit.step.number > state.step.number)),
  "/": () => typeInto("query"),
  g: () => typeInto("step"),
  r: () => openTab("request"),
  b: () => openTab("changes"),
  n: () => openTab("notes"),
  t: switchTheme,
  Escape: clearSearch,
};
const KEYS_BY_ID = {
  // Elsewhere these keys scroll.
  chart: {
    ...KEYS,
    Home: () => move(-steps.length),
    End: () => move(steps.length),
    PageUp: () => move(PAGE_STEPS),
    PageDown: () => move(-PAGE_STEPS),
  },
  query: {
    ArrowDown: () => firstResult()?.focus(),
    Enter: () => {
      firstResult()?.focus();
      firstResult()?.click();
    },
    Escape: clearSearch,
  },
  step: {
    // Leaving the box is what makes it report its change.
    Enter: () => tabButtons.get(state.tab).focus(),
    Escape: () => {
      showStep(state.step);
      tabButtons.get(state.tab).focus();
    },
  },
};

function onKey(event) {
  // Many layouts type brackets with AltGr or Option.
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(event.key);
  if (shortcut || event.metaKey || event.isComposing || byId("file").open) return;
  const keys = KEYS_BY_ID[event.target.id] ?? KEYS;
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

function onChartPointer(event) {
  const { step, tab } = stepUnder(event);
  if (event.type === "pointerdown") select(step, `drag ${++drags}`, tab);
  else if (event.buttons === 1 && step !== state.step) select(step, `drag ${drags}`, tab);
  showTip(event);
}

function switchScale() {
  state.oneScale = !state.oneScale;
  byId("scale").setAttribute("aria-pressed", state.oneScale);
  drawChart();
}

const LISTENERS = [
  ["previous", "click", KEYS.ArrowLeft],
  ["next", "click", KEYS.ArrowRight],
  ["theme", "click", switchTheme],
  ["scale", "click", switchScale],
  ["step", "change", goToTypedStep],
  ["query", "input", () => go({ query: byId("query").value }, "typing")],
  ["chart", "pointerdown", onChartPointer],
  ["chart", "pointermove", onChartPointer],
  ["chart", "pointerleave", () => (byId("tip").hidden = true)],
  ["file-close", "click", () => go({ file: null })],
  ["file", "close", () => byId("file").open || go({ file: null })],
];

for (const [id, type, action] of LISTENERS) byId(id).addEventListener(type, action);
addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
new ResizeObserver(drawChart).observe(byId("legend").parentElement);

put(byId("tabs"), [...tabButtons.values()]);
showHeader();
showProblems();
showFigures();
followAddress();
if (state.message) revealPanel();
