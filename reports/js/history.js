// Histories: that of one case, and those of a model on every device.

const CASE_CHART = { height: 240, events: 12 };
const MODEL_CHART = { height: 220, events: 3 };
const EVERY_METRIC = "all";

/** Fills `card`, and returns a function that removes its listeners. `query` finds the case in another run. */
function drawHistory(card, given, query) {
  const series = seriesOf({ ...given, query });
  const metrics = metricsOf([series]);
  if (series.times.length < 2 || !metrics.length) {
    card.append(emptyState("Too short to tell. Each nightly run adds a point, and ", element("code", {}, "farm import"), " brings in earlier ones."));
    return () => {};
  }
  const choice = element("select", { "aria-label": "Metric" }, ...metrics.map((name) => new Option(METRICS[name][0], name)));
  const { metric } = settingsOf(WHOLE_PAGE);
  if (metrics.includes(metric)) choice.value = metric;
  const [readout, frame] = [element("output", {}), chartFrame("History", CASE_CHART.height)];
  card.append(element("div", { class: "controls" }, choice, readout), frame, element("ul", {}));
  const readOut = ([index]) => {
    const trouble = series.trouble[index] ? ` ${series.trouble[index]} · ` : " ";
    readout.replaceChildren(pointValue(series, choice.value, index), trouble, ...origin(series, index));
  };
  let removeChart;
  const draw = () => {
    removeChart?.();
    removeChart = drawChart(frame, [series], choice.value, CASE_CHART.height, readOut);
    card.lastChild.replaceWith(markList([series], choice.value, CASE_CHART.events));
  };
  choice.addEventListener("change", () => {
    saveSettings(WHOLE_PAGE, { metric: choice.value });
    draw();
  });
  draw();
  return () => removeChart();
}

function pointValue(series, metric, index) {
  return element("b", {}, quantity(metricValues(series, metric)[index] ?? null, METRICS[metric][1]));
}

/** The charts of a model's page: one for each metric, case and device, with a line for each delegate. */
class ModelHistory {
  constructor(root) {
    this.root = root;
    this.form = root.querySelector("form");
    this.removers = [];
    this.form.addEventListener("input", () => {
      const { metric, ...filters } = Object.fromEntries(new FormData(this.form));
      saveSettings(root.id, filters);
      saveSettings(WHOLE_PAGE, { metric });
      this.draw();
    });
  }

  /** Takes its settings from the URL. */
  async restore() {
    await wholeDocument();
    this.lines ??= await this.readLines();
    const settings = { ...settingsOf(this.root.id), ...settingsOf(WHOLE_PAGE) };
    for (const control of this.form.elements) {
      control.value = settings[control.name] ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.draw();
  }

  async readLines() {
    const figuresOf = await readFigures(this.root.querySelector(".figures"));
    return (await inflate(this.root.querySelector(".data")).json()).map((given, row) =>
      seriesOf({ ...given, figures: figuresOf(row), query: new URLSearchParams({ q: given.title, device: given.device }) }),
    );
  }

  draw() {
    for (const remove of this.removers.splice(0)) remove();
    const { metric, ...filters } = Object.fromEntries(new FormData(this.form));
    const lines = (this.lines ?? []).filter((line) => Object.entries(filters).every(([name, value]) => !value || line[name] === value));
    const cards = [...Map.groupBy(lines, (line) => line.chart).values()].flatMap((group) =>
      metricsOf(group).filter((name) => [name, EVERY_METRIC].includes(metric)).map((name) => this.card(group, name)),
    );
    this.root.querySelector(".grid").replaceChildren(...(cards.length ? cards : [emptyState("No result has this metric.")]));
  }

  /** Its chart is drawn when it comes into sight, since there may be hundreds. */
  card(lines, metric) {
    const [{ device, traits, detail }] = lines;
    const label = [device, detail, METRICS[metric][0]].filter(Boolean).join(" · ");
    const [frame, readout] = [chartFrame(label, MODEL_CHART.height), element("output", { class: "key" })];
    const readOut = (indices) => {
      const values = lines.map((line, at) =>
        element("span", { style: `--ink:var(--series-${line.colour % LINE_COLOURS})` }, `${line.delegate} `, pointValue(line, metric, indices[at]), line.trouble[indices[at]] && ` ${line.trouble[indices[at]]}`),
      );
      const first = indices.findIndex((index) => index >= 0);
      readout.replaceChildren(...values, element("small", {}, ...origin(lines[first], indices[first])));
    };
    const newest = Math.max(...lines.map((line) => line.times.at(-1)));
    readOut(lines.map((line) => line.times.lastIndexOf(newest)));
    const watching = new IntersectionObserver((sightings) => {
      if (!sightings.some((one) => one.isIntersecting)) return;
      watching.disconnect();
      this.removers.push(drawChart(frame, lines, metric, MODEL_CHART.height, readOut));
    }, { rootMargin: "400px" });
    watching.observe(frame);
    this.removers.push(() => watching.disconnect());
    const heading = element("h3", {}, `${label} `, element("small", {}, traits));
    return element("div", { class: "card" }, heading, frame, readout, markList(lines, metric, MODEL_CHART.events));
  }
}
