// A case's history: one metric at a time, with its changes, updates and bad nights marked.

// By name: each metric's label and unit.
const METRICS = Object.fromEntries(JSON.parse(document.getElementById("metrics")?.textContent ?? "[]"));
const EVENTS = {
  change: ["▲", "Change"],
  model: ["M", "New model"],
  runtime: ["R", "Runtime update"],
  system: ["S", "System update"],
  method: ["I", "End of imported history"],
};
const CHART_HEIGHT = 240;
const DAY_S = 86400;
const TICK_STEPS_S = [1, 10, 60, 600, 3600, 6 * 3600, ...[1, 2, 7, 14, 30, 90, 365, 3650].map((days) => days * DAY_S)];
const LISTED_EVENTS = 12;
const historyRuns = JSON.parse(document.getElementById("history-runs")?.textContent ?? "{}");
let uPlot;
let chosenMetric; // kept from case to case, and when the theme is switched

/** Fills `card`, and returns a function that removes its listeners. `query` finds the case in another run. */
function drawHistory(card, given, query) {
  const runs = given.runs.map((id) => historyRuns[id]);
  const times = runs.map((run, index) => run.started + (given.late[index] ?? 0));
  const ends = [...runs.keys()].filter((index) => runs[index - 1]?.imported && !runs[index].imported);
  const events = [...given.events, ...ends.map((index) => [index, "method", "it was timed another way"])];
  const series = { ...given, times, query, events: events.sort(([a], [b]) => a - b) };
  const metrics = Object.keys(METRICS).filter((name) => name in series.figures && metricValues(series, name).some(Boolean));
  if (series.times.length < 2 || !metrics.length) {
    card.append(emptyState("Too short to tell. Each nightly run adds a point, and ", element("code", {}, "farm import"), " brings in earlier ones."));
    return () => {};
  }
  uPlot ??= loadUPlot();
  const choice = element("select", { "aria-label": "Metric" }, ...metrics.map((name) => new Option(METRICS[name][0], name)));
  if (metrics.includes(chosenMetric)) choice.value = chosenMetric;
  const readout = element("output", {});
  const frame = element("div", { class: "chart", tabindex: 0, role: "img", "aria-label": "History. The arrow keys read out each result." });
  card.append(element("div", { class: "controls" }, choice, readout), frame, eventList(series));

  let plot;
  let current = series.times.length - 1;
  const readOut = (index) => {
    current = index ?? current;
    readout.replaceChildren(...describePoint(series, choice.value, current));
  };
  const redraw = () => {
    plot?.destroy();
    plot = new uPlot(chartOptions(series, choice.value, frame.clientWidth, readOut), [series.times, metricValues(series, choice.value)], frame);
    readOut();
  };
  choice.addEventListener("change", () => {
    chosenMetric = choice.value;
    redraw();
  });
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const index = Math.max(0, Math.min(series.times.length - 1, current + step));
    plot.setCursor({ left: plot.valToPos(series.times[index], "x"), top: 0 });
    readOut(index);
  });
  const resizing = new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height: CHART_HEIGHT }));
  redraw();
  resizing.observe(frame);
  return () => {
    resizing.disconnect();
    plot.destroy();
  };
}

/** Undoes `figures` of farm/reports/charts.py. */
function metricValues(series, metric) {
  const steps = series.figures[metric].slice(0, series.runs.length);
  let level = 0;
  return steps.map((step) => ((level += step) ? Number(Math.exp(level / 1000 - 30).toFixed(9)) : null));
}

function metricText(value, metric) {
  return value === null ? "–" : `${value.toLocaleString("en", { maximumSignificantDigits: 4 })} ${METRICS[metric][1]}`;
}

function chartOptions(series, metric, width, readOut) {
  const [accent, muted, line] = ["accent", "muted", "line"].map(colour);
  const font = `12px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { stroke: muted, font, grid: { stroke: line, width: 1 }, ticks: { show: false } };
  const days = (series.times.at(-1) - series.times[0]) / DAY_S;
  const steps = TICK_STEPS_S.filter((step) => days < 1 || step >= DAY_S);
  return {
    width,
    height: CHART_HEIGHT,
    padding: [26, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    // Never so tight that ordinary noise looks like a cliff.
    scales: { y: { range: (_, low, high) => [(low ?? 0) * 0.9, (high ?? 1) * 1.05] } },
    axes: [
      { ...axis, grid: { show: false }, space: 90, size: 30, incrs: steps, values: (_, ticks, __, ___, step) => ticks.map((tick) => tickText(tick, step)) },
      { ...axis, size: 72, values: (_, ticks) => ticks.map((tick) => metricText(tick, metric)) },
    ],
    series: [{}, { stroke: accent, width: 1.5, points: { show: true, size: 4, fill: accent } }],
    hooks: { draw: [(plot) => drawMarks(plot, series)], setCursor: [(plot) => readOut(plot.cursor.idx)] },
  };
}

function tickText(seconds, stepSeconds) {
  const text = new Date(seconds * 1000).toISOString();
  return stepSeconds >= DAY_S ? text.slice(0, 10) : text.slice(11, stepSeconds >= 60 ? 16 : 19);
}

function drawMarks(plot, series) {
  const { ctx, bbox } = plot;
  const [bad, muted, scale] = [colour("bad"), colour("muted"), uPlot.pxRatio];
  const left = (index) => plot.valToPos(series.times[index], "x", true);
  ctx.save();
  Object.assign(ctx, { font: `bold ${12 * scale}px sans-serif`, textAlign: "center", textBaseline: "bottom", lineWidth: scale });
  for (const index of new Set(series.events.map(([at]) => at))) {
    const kinds = new Set(series.events.filter(([at]) => at === index).map(([, kind]) => kind));
    ctx.strokeStyle = ctx.fillStyle = kinds.has("change") ? bad : muted;
    ctx.setLineDash(kinds.has("change") ? [] : [3 * scale, 3 * scale]);
    ctx.beginPath();
    ctx.moveTo(left(index), bbox.top);
    ctx.lineTo(left(index), bbox.top + bbox.height);
    ctx.stroke();
    ctx.fillText([...kinds].map((kind) => EVENTS[kind][0]).join(""), left(index), bbox.top - 4 * scale);
  }
  ctx.fillStyle = bad;
  for (const index of Object.keys(series.trouble)) ctx.fillText("×", left(index), bbox.top + bbox.height);
  ctx.restore();
}

function describePoint(series, metric, index) {
  const value = element("b", {}, quantity(metricValues(series, metric)[index], METRICS[metric][1]));
  return [value, series.trouble[index] ? ` ${series.trouble[index]} · ` : " ", ...origin(series, index)];
}

/** The date, run and commit of a point. */
function origin(series, index) {
  const id = series.runs[index];
  const { commit, linked } = historyRuns[id];
  return [
    `${tickText(series.times[index], Infinity)} · `,
    linked ? element("a", { href: `../${id}/index.html#delegates?${series.query}` }, `run ${id}`) : `run ${id}`,
    commit ? ` · commit ${commit.slice(0, 12)}` : "",
  ];
}

function eventList(series) {
  const item = (mark, ...text) => element("li", {}, element("b", {}, mark), element("span", {}, ...text));
  const items = series.events.slice(-LISTED_EVENTS).reverse().map(([index, kind, text]) =>
    item(EVENTS[kind][0], `${EVENTS[kind][1]}: ${text} `, element("small", {}, ...origin(series, index))),
  );
  const troubles = Object.values(series.trouble);
  if (troubles.length) {
    items.push(item("×", `${troubles.length} of ${series.times.length} results: ${[...new Set(troubles)].join(", ")}`));
  }
  return element("ul", { class: "events" }, ...items);
}
