// A chart of one metric over time, with a line for each series and its changes and budgets marked.

// By name: each metric's label and unit.
const METRICS = Object.fromEntries(JSON.parse(document.getElementById("metrics")?.textContent ?? "[]"));
const historyRuns = JSON.parse(document.getElementById("history-runs")?.textContent ?? "{}");
const EVENTS = {
  change: ["▲", "Change"],
  model: ["M", "New model"],
  runtime: ["R", "Runtime update"],
  system: ["S", "System update"],
  method: ["I", "End of imported history"],
};
const DAY_S = 86400;
const TICK_STEPS_S = [1, 10, 60, 600, 3600, 6 * 3600, ...[1, 2, 7, 14, 30, 90, 365, 3650].map((days) => days * DAY_S)];
const LINE_COLOURS = 7;
// Lines that lie further apart than this ratio are drawn on a logarithmic scale.
const WIDE_RATIO = 4;
let uPlot;

/** A history as farm/reports/charts.py gives it, with the time of each point. */
function seriesOf(given) {
  const runs = given.runs.map((id) => historyRuns[id]);
  const times = runs.map((run, index) => run.started + (given.late[index] ?? 0));
  const ends = [...runs.keys()].filter((index) => runs[index - 1]?.imported && !runs[index].imported);
  const events = [...given.events, ...ends.map((index) => [index, "method", "it was timed another way", ""])];
  return { colour: 0, ...given, times, events: events.sort(([a], [b]) => a - b) };
}

/** Undoes `figures` of farm/reports/charts.py. Returns a function that gives one history's metrics. */
async function readFigures(pack) {
  const whole = new Uint8Array(await inflate(pack).arrayBuffer());
  const start = whole.indexOf("\n".charCodeAt()) + 1;
  const [names, rows, columns] = JSON.parse(new TextDecoder().decode(whole.subarray(0, start)));
  const count = names.length * rows * columns;
  const number = (at) => [0, 1, 2, 3].reduce((sum, byte) => sum + whole[start + byte * count + at] * 256 ** byte, 0);
  const values = (first) =>
    Array.from({ length: columns - 1 }, (_, index) => {
      const folded = number(first + 1 + index);
      return folded ? valueOfCode(number(first) + (folded % 2 ? (folded - 1) / 2 : -folded / 2)) : null;
    });
  return (row) => Object.fromEntries(names.map((name, plane) => [name, values((plane * rows + row) * columns)]));
}

/** The codes count up from a millionth, which stands for zero: 900 for each power of ten, and from 1,000 on by ones. */
function valueOfCode(code) {
  const thousand = 900 * 9;
  if (code >= thousand) return 1000 + code - thousand;
  return code && Number(`${100 + (code % 900)}e${Math.floor(code / 900) - 8}`);
}

function metricValues(series, metric) {
  return series.figures[metric]?.slice(0, series.runs.length) ?? series.runs.map(() => null);
}

/** The names of the metrics that any of these series has. */
function metricsOf(lines) {
  return Object.keys(METRICS).filter((name) => lines.some((line) => metricValues(line, name).some((value) => value !== null)));
}

/** The events of a series that concern a metric: its own changes, failures and updates. */
function eventsOf(series, metric) {
  return series.events.filter(([, , , about]) => !about || about === metric);
}

/** The different budgets that these series have for a metric, each as its bound and limit. */
function budgetsOf(lines, metric) {
  const all = lines.flatMap((line) => line.budgets.filter(([name]) => name === metric).map(([, ...budget]) => budget));
  return [...new Map(all.map((budget) => [budget.join(), budget])).values()];
}

function budgetText([bound, limit], metric) {
  return `${bound === "max" ? "at most" : "at least"} ${metricText(limit, metric)}`;
}

function metricText(value, metric) {
  return value === null ? "" : withUnit(value.toLocaleString("en", { maximumSignificantDigits: 4 }), METRICS[metric][1]);
}

/**
 * Draws into `frame`, and returns a function that removes the chart.
 * `readOut` gets the index of the chosen point in each line, or -1 where a line has none.
 */
function drawChart(frame, lines, metric, height, readOut) {
  uPlot ??= loadUPlot();
  const tables = lines.map((line) => [line.times, metricValues(line, metric)]);
  const data = lines.length > 1 ? uPlot.join(tables) : tables[0];
  let current = data[0].length - 1;
  const choose = (index) => {
    current = index ?? current;
    readOut(lines.length > 1 ? lines.map((line) => line.times.lastIndexOf(data[0][current])) : [current]);
  };
  const plot = new uPlot({ ...chartOptions(lines, metric, data, choose), width: frame.clientWidth, height }, data, frame);
  frame.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const index = Math.max(0, Math.min(data[0].length - 1, current + step));
    plot.setCursor({ left: plot.valToPos(data[0][index], "x"), top: 0 });
    choose(index);
  };
  choose();
  const resizing = new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height }));
  resizing.observe(frame);
  return () => {
    resizing.disconnect();
    plot.destroy();
  };
}

function chartFrame(label, height) {
  return element("div", { class: "chart", style: `height:${height}px`, tabindex: 0, role: "img", "aria-label": `${label}. The arrow keys read out each result.` });
}

function chartOptions(lines, metric, [times, ...columns], choose) {
  const [muted, line] = ["muted", "line"].map(colour);
  const font = `12px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { stroke: muted, font, grid: { stroke: line, width: 1 }, ticks: { show: false } };
  const days = (times.at(-1) - times[0]) / DAY_S;
  const steps = TICK_STEPS_S.filter((step) => (days > 0 && days < 1) || step >= DAY_S);
  const shown = [...columns.flat().filter(Number.isFinite), ...budgetsOf(lines, metric).map(([, limit]) => limit)];
  const [low, high] = shown.length ? [Math.min(...shown), Math.max(...shown)] : [0, 1];
  const logarithmic = low > 0 && high > WIDE_RATIO * low;
  // The scale is never so tight that ordinary noise looks like a cliff.
  const range = logarithmic ? [low * 0.8, high * 1.25] : [low * 0.9, high * 1.05 || 1];
  const ticks = logarithmic ? { splits: () => roundValues(...range), filter: (_, all) => all } : {};
  const stroke = (one) => colour(`series-${one.colour % LINE_COLOURS}`);
  return {
    padding: [26, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: {
      x: days ? {} : { range: () => [times[0] - DAY_S, times[0] + DAY_S] },
      y: { distr: logarithmic ? 3 : 1, range: () => range },
    },
    axes: [
      { ...axis, grid: { show: false }, space: 90, size: 30, incrs: steps, values: (_, all, __, ___, step) => all.map((tick) => tickText(tick, step)) },
      { ...axis, ...ticks, size: Math.max(64, 24 + 7 * metricText(Number(high.toPrecision(3)), metric).length), values: (_, all) => all.map((tick) => metricText(tick, metric)) },
    ],
    series: [{}, ...lines.map((one) => ({ stroke: stroke(one), width: 1.5, points: { show: true, size: lines.length > 1 ? 3 : 4, fill: stroke(one) } }))],
    hooks: { draw: [(plot) => drawMarks(plot, lines, metric)], setCursor: [(plot) => choose(plot.cursor.idx)] },
  };
}

/** The ticks of a logarithmic scale. */
function roundValues(low, high) {
  const found = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power < high; power++) {
    found.push(...(high > 100 * low ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  return found.filter((value) => value >= low && value <= high);
}

function tickText(seconds, stepSeconds) {
  const text = new Date(seconds * 1000).toISOString();
  return stepSeconds >= DAY_S ? text.slice(0, 10) : text.slice(11, stepSeconds >= 60 ? 16 : 19);
}

function drawMarks(plot, lines, metric) {
  const { ctx, bbox } = plot;
  const [bad, warn, muted, scale] = [...["bad", "warn", "muted"].map(colour), uPlot.pxRatio];
  const bottom = bbox.top + bbox.height;
  const left = (time) => plot.valToPos(time, "x", true);
  const rule = (ink, dashes, from, to) => {
    ctx.strokeStyle = ctx.fillStyle = ink;
    ctx.setLineDash(dashes.map((length) => length * scale));
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
  };
  ctx.save();
  Object.assign(ctx, { font: `bold ${12 * scale}px sans-serif`, textAlign: "center", textBaseline: "bottom", lineWidth: scale });
  const events = lines.flatMap((line) => eventsOf(line, metric).map(([index, kind]) => [line.times[index], kind]));
  for (const time of new Set(events.map(([at]) => at))) {
    const kinds = new Set(events.filter(([at]) => at === time).map(([, kind]) => kind));
    rule(kinds.has("change") ? bad : muted, kinds.has("change") ? [] : [3, 3], [left(time), bbox.top], [left(time), bottom]);
    ctx.fillText([...kinds].map((kind) => EVENTS[kind][0]).join(""), left(time), bbox.top - 4 * scale);
  }
  for (const line of lines) {
    const commits = line.runs.map((id) => historyRuns[id].commit);
    line.times.forEach((time, index) => {
      if (commits[index] && commits[index] !== commits[index - 1]) rule(muted, [], [left(time), bottom], [left(time), bottom + 4 * scale]);
    });
    ctx.fillStyle = bad;
    for (const index of Object.keys(line.trouble)) ctx.fillText("×", left(line.times[index]), bottom);
  }
  Object.assign(ctx, { font: `${11 * scale}px sans-serif`, textAlign: "left" });
  for (const [, limit] of budgetsOf(lines, metric)) {
    const top = plot.valToPos(limit, "y", true);
    rule(warn, [6, 4], [bbox.left, top], [bbox.left + bbox.width, top]);
    ctx.fillText("budget", bbox.left + 4 * scale, top - 2 * scale);
  }
  ctx.restore();
}

/** The date, run and commit of a point. */
function origin(series, index) {
  const id = series.runs[index];
  const { commit, linked } = historyRuns[id];
  return [
    `${tickText(series.times[index], Infinity)} · `,
    linked ? element("a", { href: `../../runs/${id}/index.html#delegates?${series.query}` }, `run ${id}`) : `run ${id}`,
    commit ? ` · commit ${commit.slice(0, 12)}` : "",
  ];
}

/** The key to a chart's marks: its budgets, its last `most` events, and its bad nights. */
function markList(lines, metric, most) {
  const item = (mark, ...text) => element("li", {}, element("b", {}, mark), element("span", {}, ...text));
  const named = (some) => (some.length < lines.length ? ` (${some.map((line) => line.delegate).join(", ")})` : "");
  const events = Map.groupBy(
    lines.flatMap((line) => eventsOf(line, metric).map(([index, kind, text]) => ({ line, index, kind, text, time: line.times[index] }))),
    ({ time, kind, text }) => [time, kind, text].join(),
  );
  const newestFirst = [...events.values()].sort(([a], [b]) => a.time - b.time).reverse();
  const items = newestFirst.map((same) => {
    const [{ line, index, kind, text }] = same;
    return item(EVENTS[kind][0], `${EVENTS[kind][1]}${named(same.map((one) => one.line))}: ${text} `, element("small", {}, ...origin(line, index)));
  });
  const earlier = items.splice(most);
  if (earlier.length) items.push(element("li", {}, element("details", {}, element("summary", {}, `${earlier.length} more`), element("ul", {}, ...earlier))));
  const budgets = budgetsOf(lines, metric).map((budget) => {
    const held = lines.filter((line) => budgetsOf([line], metric).some((own) => own.join() === budget.join()));
    return item("╌", `Budget${named(held)}: ${budgetText(budget, metric)}`);
  });
  for (const line of lines) {
    const troubles = Object.values(line.trouble);
    if (troubles.length) items.push(item("×", `${troubles.length} of ${line.times.length} results${named([line])}: ${[...new Set(troubles)].join(", ")}`));
  }
  return element("ul", { class: "events" }, ...budgets, ...items);
}
