// A case's launches and its operator profile: tables with a bar in each row.

const LISTED_REASONS = 3;
const LISTED_TYPES = 10;

function barTable(label, headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const table = element("table", { class: "plain bars" }, element("thead", {}, head), element("tbody", {}, ...rows));
  return element("div", { class: "scroll tall", tabindex: 0, role: "group", "aria-label": label }, table);
}

function barRow(name, bars, ...texts) {
  const cells = texts.map((text) => element("td", {}, text));
  return element("tr", {}, element("th", { scope: "row" }, ...name), element("td", { class: "track" }, ...bars), ...cells);
}

/** `given` has the launches of the head, and in a comparison those of the base. */
function drawLaunches(card, given) {
  const expand = ([median, ...rest]) => [median, ...rest.slice(0, 4).map((offset) => median * (1 + offset / 1000)), ...rest.slice(4)];
  const sides = Object.fromEntries(Object.entries(given).map(([side, launches]) => [side, launches.map(expand)]));
  const all = Object.values(sides).flat();
  if (!all.length) {
    card.append(emptyState("There is no timed launch to show: none was made, or they have been pruned."));
    return;
  }
  const inMs = (time) => quantity(time / 1000, "ms");
  const low = Math.min(...all.map((launch) => launch[1])) * 0.98;
  const high = Math.max(...all.map((launch) => launch[4])) * 1.02;
  const at = (time) => (100 * (time - low)) / (high - low || 1);
  const span = (name, from, to) => element("i", { class: name, style: `left:${at(from)}%;right:${100 - at(to)}%` });
  const bySide = Object.entries(sides).map(([side, launches]) =>
    launches.map(([median, p5, p25, p75, p95, iterations, celsius, discarded], index) => {
      const name = [`${sides.base ? side : ""} ${index + 1}`, discarded && element("small", {}, "left out")];
      const bars = [span("whisker", p5, p95), span("quartiles", p25, p75), span("median", median, median)];
      const heat = celsius === null ? "–" : `${celsius.toFixed(1)} °C`;
      const row = barRow(name, bars, inMs(median), heat);
      row.className = discarded ? "discarded" : side;
      row.title = iterations ? `${iterations} iterations; 5% to 95%: about ${inMs(p5)} to ${inMs(p95)}` : "Its iterations are not stored.";
      return row;
    }),
  );
  // The two sides in turn, so that both are in sight.
  const turns = bySide.flatMap((side) => [...side.entries()]).sort(([a], [b]) => a - b);
  const rows = turns.map(([, row]) => row);
  const reasons = [...new Set(all.map((launch) => launch.at(-1)).filter(Boolean))];
  card.append(
    barTable("Launches", ["Launch", "Iterations", "Median", "Heat"], rows),
    element("p", { class: "muted" }, `The box holds half of a launch's iterations, and the line 90%. The scale runs from ${inMs(low)} to ${inMs(high)}.`),
    ...reasons.slice(0, LISTED_REASONS).map((reason) => element("p", { class: "muted" }, `Left out: ${reason}`)),
  );
}

/** The longest first, each with its milliseconds now and before. The rest are added up. */
function operatorTypes({ now, before }) {
  const sides = [now, before ?? {}].map((side) => new Map(Object.entries(side)));
  const names = new Set(sides.flatMap((side) => [...side.keys()]));
  const total = (some) => sides.map((side) => some.reduce((sum, name) => sum + (side.get(name) ?? 0), 0) / 1000);
  const sorted = [...names].sort((a, b) => Math.max(...total([b])) - Math.max(...total([a])));
  const rest = sorted.splice(LISTED_TYPES);
  const others = rest.length ? [[`${rest.length} other type${rest.length > 1 ? "s" : ""}`, ...total(rest)]] : [];
  return [...sorted.map((name) => [name, ...total([name])]), ...others];
}

/** `against` names the baseline. */
function drawProfile(card, profile, against) {
  if (!profile) {
    card.append(emptyState("No profile. It needs a case that runs, a runtime that reports operator times, and measure.profile left on."));
    return;
  }
  const compared = profile.before !== null;
  const types = operatorTypes(profile);
  const longest = Math.max(...types.flatMap(([, now, before]) => [now, before]));
  const bar = (name, time) => element("i", { class: `length ${name}`, style: `--length:${time / longest}` });
  const rows = types.map(([type, now, before]) => {
    const times = compared ? [now, before] : [now];
    return barRow([type], [bar("now", now), compared && bar("before", before)], ...times.map((time) => quantity(time, "ms")));
  });
  const singles = profile.slowest.map(([index, type, time]) => `#${index}\u00a0${type} (${quantity(time / 1000, "ms")})`).join(", ");
  card.append(
    barTable("Operators", ["Operator", "Time", "Now", ...(compared ? [against] : [])], rows),
    element("p", { class: "muted" }, `From one profiled launch${compared ? `; the thin bar is ${against}` : ""}. Slowest: ${singles}.`),
  );
}
