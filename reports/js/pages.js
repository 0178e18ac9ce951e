// Shows what the URL names: the front page, at a section or an incident, or one case.

const front = document.getElementById("front");
const frontTitle = document.title;
const listings = [...document.querySelectorAll(".listing")].map((root) => new Listing(root));
const modelHistory = document.getElementById("history") && new ModelHistory(document.getElementById("history"));
const REMEMBER_AFTER_MS = 150;
let openedCase = null; // the functions that draw its charts again, and that close it
let routing = false;
let rememberLater;

async function route() {
  const fragment = location.hash;
  const { id } = readView();
  const place = history.state ?? {};
  routing = true;
  const found = /^case-\d+$/.test(id) ? await findCase(id) : null;
  if (fragment !== location.hash) return;
  openedCase?.close();
  openedCase = null;
  front.hidden = Boolean(found);
  if (found) openCase(found, place);
  else await showFront(id, place);
  routing = false;
}

/** Each step of the browser's history keeps how far it was scrolled, and the link that left it. */
function rememberPlace(more = {}) {
  clearTimeout(rememberLater);
  if (!routing) history.replaceState({ ...history.state, top: scrollY, ...more }, "");
}

function linksTo(href) {
  return [...front.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);
}

function follow(link) {
  const href = link.getAttribute("href");
  if (link.matches(".back") && history.state?.fromFront) return history.back();
  const [fragment, fromFront] = [following(href), !front.hidden];
  rememberPlace({ left: [href, linksTo(href).indexOf(link)] });
  history[fragment === location.hash ? "replaceState" : "pushState"]({ fromFront }, "", fragment);
  route();
}

/** A case's page and the numbers of its charts, or null if the report has no such case. */
async function findCase(id) {
  await wholeDocument();
  const number = id.slice("case-".length);
  const batch = document.querySelector(`[data-cases~="${number}"]`);
  if (!batch) return null;
  if (!document.getElementById(id)) {
    const page = parse(await inflate(batch.querySelector(".pages")).text()).find((one) => one.id === id);
    if (!document.getElementById(id)) document.getElementById("cases").append(page);
  }
  const row = batch.dataset.cases.split(" ").indexOf(number);
  const data = (await inflate(batch.querySelector(".data")).json())[row];
  data.history.figures = (await readFigures(batch.querySelector(".figures")))(row);
  return { page: document.getElementById(id), data };
}

async function showFront(id, place) {
  document.title = frontTitle;
  for (const listing of listings) listing.restore();
  document.getElementById("no-case").hidden = !id.startsWith("case-");
  await modelHistory?.restore();
  if (place.top !== undefined) {
    await Promise.all(listings.map((listing) => listing.ready));
    for (const listing of listings) listing.draw();
    scrollTo(0, place.top);
    const [href, index] = place.left ?? [];
    linksTo(href)[index]?.focus({ preventScroll: true });
    return;
  }
  const target = document.getElementById(id);
  if (!target) return scrollTo(0, 0);
  target.scrollIntoView();
  target.focus({ preventScroll: true });
}

function openCase({ page, data }, place) {
  page.classList.add("open");
  document.title = `${page.querySelector("h1").textContent} · ${frontTitle}`;
  let removeCharts = drawCharts(page.querySelector(".charts"), data);
  scrollTo(0, place.top ?? 0);
  page.focus({ preventScroll: true });
  openedCase = {
    redraw() {
      removeCharts();
      removeCharts = drawCharts(page.querySelector(".charts"), data);
    },
    close() {
      removeCharts();
      page.classList.remove("open");
    },
  };
}

/** A canvas keeps the colours that it was drawn in. */
function redrawCharts() {
  const top = scrollY;
  openedCase?.redraw();
  modelHistory?.draw();
  scrollTo(0, top);
}

function drawCharts(root, data) {
  if (!root) return () => {};
  const card = (title) => {
    const made = element("div", { class: "card" });
    root.append(element("section", {}, element("h2", {}, title), made));
    return made;
  };
  const { model, device, against, untimed } = root.dataset;
  const removeHistory = drawHistory(card("History"), { ...data.history, budgets: data.budgets }, new URLSearchParams({ q: model, device }));
  if (untimed === undefined || data.profile) {
    drawLaunches(card("Launches"), data.launches);
    drawProfile(card("Operator profile"), data.profile, against);
  }
  return () => {
    removeHistory();
    root.replaceChildren();
  };
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  try {
    localStorage.farmTheme = style.colorScheme;
  } catch {
    // A sandboxed page has no storage, and keeps its theme until it is left.
  }
  redrawCharts();
}

/** Selects the command too, for where a page may not use the clipboard. */
function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  navigator.clipboard?.writeText(code.textContent).then(() => (button.textContent = "Copied"), () => {});
}

/** A front page whose nightly runs have stopped would go on saying that all is well. */
function warnIfStale(warning) {
  const age = Date.now() / 1000 - warning.dataset.written;
  warning.querySelector("span").textContent = Math.floor(age / DAY_S);
  warning.hidden = age < warning.dataset.overdue;
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a");
  if (link?.matches('[href^="#"]') && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    follow(link);
  } else if (link) {
    rememberPlace();
  }
  if (target.matches(".copy")) copyCommand(target);
  if (target.matches("#theme")) switchTheme();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") document.querySelector(".case.open .back")?.click();
  if (event.key === "/" && !front.hidden) {
    event.preventDefault();
    const inSight = listings.find(({ root }) => root.getBoundingClientRect().bottom > innerHeight / 3);
    (inSight ?? listings.at(-1))?.form.elements.q.focus();
  }
});

history.scrollRestoration = "manual";
addEventListener("popstate", route);
addEventListener("beforeunload", () => rememberPlace());
addEventListener("scroll", () => {
  clearTimeout(rememberLater);
  rememberLater = setTimeout(rememberPlace, REMEMBER_AFTER_MS);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
document.querySelectorAll("#stale").forEach(warnIfStale);
route();
