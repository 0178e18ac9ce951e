// Reads the figures of a page as a reader sees them, for test_figures.py.

// What `farm export` does not have: results of A/B tests, tensors, operators, noise, and sentences.
const NOT_EXPORTED = [
  "p, h3, summary, pre, .notes, .why, .events, .items, .scale, .whole small, small.whole",
  ".card.moves .figure, .moves .figure small ~ small, #changes .figure small + small",
  '[aria-label="Operators"], [aria-label="Launches"], [aria-label="Outputs"], [data-label="Noise"]',
].join();

/** The text of the first such element, which is then marked as read. */
function text(root, selector) {
  const found = selector ? root.querySelector(selector) : root;
  if (found) found.dataset.read = "";
  return found?.textContent.trim() ?? "";
}

/** Every figure with a unit that is in sight and has not been read. */
function unread() {
  const hasFigure = (node) => /\d ?(ms|MB|%|×|°C)/.test(node.data ?? "");
  return all(document, "main *")
    .filter((one) => [...one.childNodes].some(hasFigure) && !one.closest(`[data-read], ${NOT_EXPORTED}`) && one.checkVisibility())
    .map((one) => one.parentElement.outerHTML);
}

function all(root, selector) {
  return [...root.querySelectorAll(selector)];
}

function caseId(root) {
  return Number(root.querySelector('a[href*="#case-"]').hash.replace("#case-", ""));
}

async function until(condition) {
  while (!condition()) await new Promise((done) => setTimeout(done, 5));
}

async function showAllRows() {
  for (const button of all(document, ".more")) while (!button.hidden) button.click();
  const whole = (table) => table.querySelector("tbody").rows.length === Number.parseInt(table.querySelector("output").value);
  await until(() => all(document, ".listing").every(whole));
}

/** Steps through a chart with the arrow key, and gives what is read out at each point, oldest first. */
function readChart(card) {
  const [frame, output, points] = [card.querySelector(".chart"), card.querySelector("output"), []];
  while (text(output) !== points[0]?.whole) {
    const values = all(output, "b").map((one) => [one.previousSibling?.data.trim() ?? "", text(one)]);
    const origin = text(output).match(/\d{4}-\d\d-\d\d · run (\d+).*/);
    points.unshift({ whole: text(output), values: Object.fromEntries(values), origin: origin[0], run: Number(origin[1]) });
    frame.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
  }
  return points;
}

function choose(select, value) {
  select.value = value;
  for (const kind of ["input", "change"]) select.dispatchEvent(new Event(kind, { bubbles: true }));
}

async function readRun() {
  await showAllRows();
  return {
    counts: Object.fromEntries(all(document, ".counts li").map((one) => [text(one, ".badge"), text(one, "b")])),
    cells: all(document, ".cell:has(a)").map((cell) => ({
      id: caseId(cell),
      time: text(cell, "b, s"),
      speedup: text(cell, ".speedup"),
      notes: all(cell, "small").map((one) => text(one)),
      costs: cell.matches(".fastest") ? text(cell.parentElement, ".answer small") : "",
    })),
    changes: all(document, "#changes tbody tr").map((row) => ({
      id: caseId(row),
      times: text(row, ".figure"),
      size: text(row, ".figure b"),
      interval: text(row, ".figure b + small"),
    })),
    moves: all(document, ".incident .moves li:has(a):has(b)").map((move) => ({
      id: caseId(move),
      metric: move.querySelector(".figure").firstChild.data.trim(),
      size: text(move, "b"),
      ends: text(move, "b + small"),
    })),
    phones: all(document, "#farm tbody tr").map((row) => ({ name: row.cells[0].firstChild.data.trim(), heat: text(row, '[data-label="Heat"]') })),
  };
}

async function readCase(id) {
  location.hash = `#case-${id}`;
  await until(() => document.querySelector(`#case-${id}.open .charts section`));
  const page = document.getElementById(`case-${id}`);
  const select = page.querySelector("select");
  const charted = [...(select?.options ?? [])].map(({ value }) => (choose(select, value), [value, readChart(select.closest(".card"))]));
  const tile = (one) => [text(one, "dt"), [text(one, "dd").split(/(?<=%|ms|MB)\s/)[0], ...all(one, "small").map((note) => text(note))]];
  return {
    against: page.querySelector(".charts").dataset.against,
    tiles: all(page, ".tiles > div").map(tile),
    budgets: all(page, ".budgets li").map((one) => [text(one, "span"), text(one, ".room")]),
    launches: all(page, '[aria-label="Launches"] tbody tr:not(.base)').map((row) => text(row.cells[2])),
    history: Object.fromEntries(charted),
  };
}

function readBudgets() {
  return all(document, "#budgets tbody tr").map((row) => ({
    id: caseId(row),
    terms: text(row.cells[1]),
    room: text(row.cells[2]),
    value: text(row.cells[3], "b"),
  }));
}

async function readModel() {
  await showAllRows();
  await until(() => document.querySelector("#history .card"));
  choose(document.querySelector("#history select"), "all");
  const charts = {};
  for (const card of all(document, "#history .card")) {
    card.scrollIntoView();
    await until(() => card.querySelector("canvas"));
    charts[card.querySelector("h3").firstChild.data.trim()] = readChart(card);
  }
  const figures = (row) => Object.fromEntries(all(row, ".figure").map((cell) => [cell.dataset.label, text(cell)]));
  const choice = (card) => [text(card, ".muted").split(" ")[1], card.querySelector(".choice").firstChild.data.trim(), text(card, ".choice small")];
  return {
    charts,
    latest: Object.fromEntries(all(document, "#latest tbody tr").map((row) => [row.dataset.result, figures(row)])),
    choices: all(document, ".choices .card").filter((card) => card.querySelector(".choice").firstChild.data).map(choice),
    budgets: readBudgets(),
  };
}

async function readFront() {
  await showAllRows();
  const run = (row) => [Number(row.cells[0].dataset.value), row.querySelector(".amounts").firstChild.data];
  return { budgets: readBudgets(), runs: all(document, "#runs tbody tr").map(run) };
}
