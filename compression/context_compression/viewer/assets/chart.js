// The token curve: one column a step, stacked by kind, over lanes that mark compressions, failures and forks.

const CHART = { left: 78, right: 14, top: 24, plot: 252, lane: 18, axis: 22, overflowShare: 0.3 };
const peakSent = largest(steps.map((step) => step.tokens));
const peakUncompressed = largest(steps.map((step) => step.uncompressed));
const peakWindow = largest(steps.map((step) => step.window));
const ceiling = Math.max(peakWindow, peakSent);
const outgrowsScale = peakUncompressed > ceiling / (1 - CHART.overflowShare);
const plotBottom = CHART.top + CHART.plot;
const lanes = [
  ...layersUsed.map((layer) => ({
    ...layerOf(layer),
    colour: layer,
    drops: layer !== "offload",
    tab: "changes",
    steps: compressions.filter((edit) => edit.layer === layer).map((edit) => edit.step),
  })),
  { label: "Failed", glyph: "✕", colour: "failed", tab: "request", steps: steps.filter((step) => step.error) },
  { label: "Fork", glyph: "↳", colour: "system", tab: "request", steps: steps.filter(isFork) },
].filter((lane) => lane.steps.length);
let column = 1;

const edgeOf = (index) => CHART.left + index * column;
const middleOf = (step) => edgeOf(step.number - 0.5);

// A history many times the window would flatten the requests, so above the window the scale is tighter.
function verticalScale() {
  if (outgrowsScale && !state.oneScale) {
    const above = CHART.plot * CHART.overflowShare;
    const y = (tokens) =>
      tokens <= ceiling
        ? plotBottom - (tokens / ceiling) * (CHART.plot - above)
        : CHART.top + above * (1 - (tokens - ceiling) / (peakUncompressed - ceiling));
    return { y, top: peakUncompressed, ticks: [...ticksTo(ceiling * 0.92, 4), ceiling, peakUncompressed], split: true };
  }
  const peak = Math.max(peakUncompressed, peakSent, 1);
  const top = 1.06 * (peakWindow > 3 * peak ? peak : Math.max(peak, peakWindow));
  return { y: (tokens) => plotBottom - (tokens / top) * CHART.plot, top, ticks: ticksTo(top, 5), split: false };
}

function ticksTo(top, most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(top / most, 1)));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((size) => top / size <= most);
  return Array.from({ length: Math.floor(top / gap) + 1 }, (_, index) => index * gap);
}

const stairs = (heights) => heights.map((y, at) => `V${y.toFixed(1)}H${edgeOf(at + 1).toFixed(1)}`).join("");
const stairLine = (heights) => `M${CHART.left} ${heights[0]}${stairs(heights)}`;
const stairArea = (heights, floor) => `M${CHART.left} ${floor}${stairs(heights)}V${floor}Z`;
const label = (name, x, y, text) => svg("text", { class: name, x, y }, text);

function stackedBands(y) {
  let totals = steps.map(() => 0);
  const areas = bands.map((band) => {
    totals = totals.map((total, at) => total + bandTokens(band, steps[at]));
    return svg("path", { class: `band c-${band.colour}`, d: stairArea(totals.map(y), plotBottom) });
  });
  return areas.reverse();
}

function uncompressedCurve({ y }) {
  if (!session.saved) return null;
  const heights = steps.map((step) => y(step.uncompressed));
  const note = `Without compression: up to ${compact(peakUncompressed)} tokens`;
  return [
    svg("path", { class: "ghost-area", d: stairArea(heights, plotBottom) }),
    svg("path", { class: "ghost", d: stairLine(heights) }),
    label("ghost-label", CHART.left, CHART.top - 8, note),
  ];
}

function windowLine({ y, top }) {
  const right = edgeOf(steps.length) - 6;
  const text = `Context window: ${compact(steps.at(-1).window)}`;
  if (steps.at(-1).window > top) return label("window-label", right, CHART.top - 8, `${text}, far above`);
  return [
    svg("path", { class: "window", d: stairLine(steps.map((step) => y(step.window))) }),
    label("window-label", right, y(steps.at(-1).window) - 7, text),
  ];
}

function laneMarks(lane, row, y) {
  const level = plotBottom + (row + 1) * CHART.lane;
  const marks = lane.steps.map((step) => [
    lane.drops &&
      svg("path", { class: `drop c-${lane.colour}`, d: `M${middleOf(step)} ${level - 8}V${y(step.window)}` }),
    label(`mark c-${lane.colour}`, middleOf(step), level, lane.glyph),
  ]);
  return [label("tick", CHART.left - 10, level, lane.label), marks];
}

function presence() {
  return state.found?.spans
    .filter(({ forms }) => forms.length)
    .map(({ first, last, forms }) => {
      const box = { x: edgeOf(first.number - 1), width: (last.number - first.number + 1) * column };
      return [
        forms[0] === "whole" && svg("rect", { ...box, class: "presence-wash", y: CHART.top, height: CHART.plot }),
        svg("rect", { ...box, class: `presence c-${strengthOf(forms)}`, y: plotBottom + 1, height: 5 }),
      ];
    });
}

function drawChart() {
  const width = byId("chart").clientWidth;
  const height = plotBottom + lanes.length * CHART.lane + CHART.axis;
  column = (width - CHART.left - CHART.right) / steps.length;
  const scale = verticalScale();
  const inPlot = (tokens) => Math.max(scale.y(tokens), CHART.top);
  const grid = scale.ticks.map((tokens) => [
    svg("path", { class: "grid", d: `M${CHART.left} ${scale.y(tokens)}H${width - CHART.right}` }),
    label("tick", CHART.left - 10, scale.y(tokens) + 3, compact(tokens)),
  ]);
  const numbers = ticksTo(steps.length, Math.max(width / 110, 2)).slice(1);
  const cursorTop = scale.split ? scale.y(ceiling) : CHART.top;
  const drawing = svg(
    "svg",
    { width, height, "aria-hidden": true },
    grid,
    presence(),
    uncompressedCurve(scale),
    stackedBands(scale.y),
    lanes.map((lane, row) => laneMarks(lane, row, inPlot)),
    windowLine(scale),
    label("tick", CHART.left - 10, height - 4, "Step"),
    numbers.map((number) => label("tick centred", edgeOf(number - 0.5), height - 4, full(number))),
    svg("rect", { id: "cursor", y: cursorTop, height: height - cursorTop - 15, rx: 3 }),
  );
  put(byId("chart"), drawing);
  byId("scale-note").hidden = !scale.split;
  moveCursor();
}

function moveCursor() {
  const width = Math.max(column, 4);
  fill(byId("cursor"), { x: middleOf(state.step) - width / 2, width }, []);
  byId("chart").setAttribute("aria-valuenow", state.step.number);
  byId("chart").setAttribute("aria-valuetext", `Step ${state.step.number}, ${counted(state.step.tokens, "token")}`);
}

const MARK_REACH = 9;

// In the lanes a mark is wider than its column, so the nearest one is meant.
function stepUnder(event) {
  const box = byId("chart").getBoundingClientRect();
  const [x, y] = [event.clientX - box.left, event.clientY - box.top];
  const lane = lanes[Math.floor((y - plotBottom - 4) / CHART.lane)];
  const distance = (step) => Math.abs(middleOf(step) - x);
  const near = lane?.steps.filter((step) => distance(step) < MARK_REACH);
  if (near?.length) return { step: near.sort((a, b) => distance(a) - distance(b))[0], tab: lane.tab };
  return { step: stepAt(Math.floor((x - CHART.left) / column) + 1) };
}

function showTip(event) {
  const { step } = stepUnder(event);
  const tip = put(
    byId("tip"),
    html("b", {}, `Step ${step.number}: ${counted(step.tokens, "token")}`),
    step.uncompressed > step.tokens && span("soft", `${full(step.uncompressed)} without compression`),
    step.error && span("", "The call failed"),
    step.edits.map((edit) => span("", glyph(edit.layer), `${layerOf(edit.layer).label} ${shrinkage(edit)}`)),
  );
  tip.hidden = false;
  const fits = event.clientX + tip.offsetWidth + 30 < innerWidth;
  tip.style.left = `${event.clientX + (fits ? 14 : -14 - tip.offsetWidth)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

const shrinkage = (edit) => `${full(edit.tokens_before)} → ${full(edit.tokens_after)}`;
