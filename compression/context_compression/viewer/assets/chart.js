// The token curve: one column a step, stacked by kind, over a lane for each layer's marks.

const CHART = { left: 78, right: 14, top: 12, plot: 264, lane: 18, axis: 22, overflowShare: 0.3 };
const peakSent = largest(steps.map((step) => step.tokens));
const peakUncompressed = largest(steps.map((step) => step.uncompressed));
const peakWindow = largest(steps.map((step) => step.window));
const ceiling = Math.max(peakWindow, peakSent);
const outgrowsScale = peakUncompressed > ceiling / (1 - CHART.overflowShare);
const plotBottom = CHART.top + CHART.plot;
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

function uncompressedCurve({ y, split }) {
  if (!session.saved) return null;
  const heights = steps.map((step) => y(step.uncompressed));
  const note = `Without compression: up to ${compact(peakUncompressed)} tokens`;
  return [
    svg("path", { class: "ghost-area", d: stairArea(heights, plotBottom) }),
    svg("path", { class: "ghost", d: stairLine(heights) }),
    label("ghost-label", CHART.left + 8, CHART.top + 15, note),
    split && label("scale-note", CHART.left + 8, CHART.top + 30, "The scale is tighter above the window"),
  ];
}

function windowLine({ y, top }) {
  const right = edgeOf(steps.length) - 6;
  const text = `Context window: ${compact(steps.at(-1).window)}`;
  if (peakWindow > top) return label("window-label", right, CHART.top + 4, `${text}, far above`);
  return [
    svg("path", { class: "window", d: stairLine(steps.map((step) => y(step.window))) }),
    label("window-label", right, y(steps.at(-1).window) - 7, text),
  ];
}

function lane(layer, row, y) {
  const level = plotBottom + (row + 1) * CHART.lane;
  const marks = compressions
    .filter((edit) => edit.layer === layer)
    .map(({ step }) => [
      layer !== "offload" &&
        svg("path", { class: `drop c-${layer}`, d: `M${middleOf(step)} ${level - 8}V${y(step.window)}` }),
      label(`mark c-${layer}`, middleOf(step), level, layerOf(layer).glyph),
    ]);
  return [label("tick", CHART.left - 10, level, layerOf(layer).label), marks];
}

function presence() {
  return state.found?.runs.map(({ first, last }) => {
    const box = { x: edgeOf(first.number - 1), width: (last.number - first.number + 1) * column };
    return [
      svg("rect", { ...box, class: "presence-wash", y: CHART.top, height: CHART.plot }),
      svg("rect", { ...box, class: "presence", y: plotBottom + 1, height: 4 }),
    ];
  });
}

function drawChart() {
  const width = byId("chart").clientWidth;
  const height = plotBottom + layersUsed.length * CHART.lane + CHART.axis;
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
    layersUsed.map((layer, row) => lane(layer, row, inPlot)),
    windowLine(scale),
    label("tick", CHART.left - 10, height - 4, "Step"),
    numbers.map((number) => label("tick centred", edgeOf(number - 0.5), height - 4, full(number))),
    svg("rect", { id: "cursor", y: cursorTop, height: height - cursorTop - 15, rx: 3 }),
  );
  put(byId("chart"), drawing);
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
  const layer = layersUsed[Math.floor((y - plotBottom - 4) / CHART.lane)];
  const distance = (edit) => Math.abs(middleOf(edit.step) - x);
  const near = compressions.filter((edit) => edit.layer === layer && distance(edit) < MARK_REACH);
  if (near.length) return { step: near.sort((a, b) => distance(a) - distance(b))[0].step, onMark: true };
  const index = Math.floor((x - CHART.left) / column);
  return { step: steps[Math.min(Math.max(index, 0), steps.length - 1)], onMark: false };
}

function showTip(event) {
  const { step } = stepUnder(event);
  const tip = put(
    byId("tip"),
    html("b", {}, `Step ${step.number}: ${counted(step.tokens, "token")}`),
    step.uncompressed > step.tokens && span("soft", `${full(step.uncompressed)} without compression`),
    step.edits.map((edit) => span("", glyph(edit.layer), `${layerOf(edit.layer).label} ${shrinkage(edit)}`)),
  );
  tip.hidden = false;
  const fits = event.clientX + tip.offsetWidth + 30 < innerWidth;
  tip.style.left = `${event.clientX + (fits ? 14 : -14 - tip.offsetWidth)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

const shrinkage = (edit) => `${full(edit.tokens_before)} → ${full(edit.tokens_after)}`;
