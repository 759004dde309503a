// What is said of the session as a whole: the header, the figures, and the cards at the side.

const GOAL_CHARS = 300;
const MOST_PROBLEMS = 3;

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
    byId("legend"),
    bands.map((band) => html("li", {}, swatch(band.colour), band.label)),
  );
  byId("chart").setAttribute("aria-valuemax", steps.length);
  byId("step").max = steps.length;
  put(byId("step-count"), `of ${steps.length}`);
  put(byId("compressions"), compressions.length ? list(compressionButtons) : span("soft", "None."));
  byId("scale").hidden = !outgrowsScale;
}

function showFigures() {
  const outgrown = steps.find((step) => step.uncompressed > step.window);
  const tokens = steps.every((step) => step.exact) ? "tokens" : "tokens (estimated)";
  const byLayer = layersUsed.map((layer) => {
    const count = compressions.filter((edit) => edit.layer === layer).length;
    return span("count", glyph(layer), `${layerOf(layer).label} ×${count} `);
  });
  const whole = tokensSent + session.saved;
  const fate = outgrown ? `without compression, step ${outgrown.number} overflows` : "the history fits the window";
  const cached = sum(accepted.map((step) => step.cached));
  const failed = steps.length - accepted.length;
  const figures = [
    [
      percent(session.saved, whole),
      "less input",
      `${compact(tokensSent)} ${tokens}${session.saved ? `, not ${compact(whole)}` : ""}`,
    ],
    [full(steps.length), `${plural(steps.length, "step")}${failed ? `, ${full(failed)} failed` : ""}`, fate],
    largestRequest(),
    [
      full(compressions.length),
      plural(compressions.length, "compression"),
      byLayer.length ? byLayer : "none was needed",
    ],
    steps[0].cached !== null && [percent(cached, tokensSent), "cacheable", "repeats the start of the step before"],
  ];
  const figure = ([value, name, note]) =>
    html("div", {}, html("dt", {}, html("b", {}, value), ` ${name}`), html("dd", {}, note));
  put(byId("figures"), figures.filter(Boolean).map(figure));
}

// A refusal may show that a model's window is smaller than was thought, so the latest is believed.
function largestRequest() {
  const peak = (accepted.length ? accepted : steps).reduce((most, step) => (step.tokens > most.tokens ? step : most));
  const { window } = steps.findLast((step) => step.model === peak.model && step.window >= peak.tokens) ?? peak;
  return [compact(peak.tokens), "largest request", `in a window of ${compact(window)}`];
}

function showProblems() {
  const lines = session.problems.map((problem) => html("p", {}, problem));
  const more = lines.splice(MOST_PROBLEMS);
  const rest = more.length > 0 && disclosure("", `And ${full(more.length)} more`, () => html("div", {}, more));
  put(byId("problems"), lines, rest).hidden = !lines.length;
}

const compressionButtons = compressions.map((edit) =>
  button(
    "choice",
    () => jump({ step: edit.step, tab: "changes" }),
    span("", glyph(edit.layer), html("b", {}, layerOf(edit.layer).label)),
    span("soft", `step ${edit.step.number}`),
    span("number", shrinkage(edit)),
  ),
);

function markCompression(step) {
  compressionButtons.forEach((element, at) => element.setAttribute("aria-current", compressions[at].step === step));
  const current = byId("compressions").querySelector("[aria-current=true]");
  if (current) byId("compressions").scrollTop = current.offsetTop - byId("compressions").clientHeight / 2;
}

const accepted = steps.filter((step) => !step.error);
const tokensSent = sum(accepted.map((step) => step.tokens));
const bandTotals = bands.map((band) => sum(accepted.map((step) => bandTokens(band, step))));

function gauge(name, amounts, whole) {
  const stretch = (band, at) =>
    html("i", { class: `c-${band.colour}`, style: { width: `${(100 * amounts[at]) / whole}%` } });
  return [span("soft", name), html("div", { class: "gauge" }, bands.map(stretch))];
}

function showMakeup(step) {
  const amounts = bands.map((band) => bandTokens(band, step));
  const share = (tokens) =>
    tokens && tokens < tokensSent / 200 ? "<1%" : `${Math.round((100 * tokens) / (tokensSent || 1))}%`;
  const row = (cell, ...values) =>
    html(
      "tr",
      {},
      values.map((value) => html(cell, {}, value)),
    );
  put(
    byId("makeup"),
    html(
      "div",
      { class: "gauges" },
      gauge(`Step ${step.number}`, amounts, Math.max(step.window, step.tokens)),
      gauge("All steps", bandTotals, tokensSent),
    ),
    html(
      "table",
      {},
      row("th", "", `Step ${step.number}`, "All steps"),
      bands.map((band, at) => row("td", [swatch(band.colour), band.label], full(amounts[at]), share(bandTotals[at]))),
    ),
  );
}
