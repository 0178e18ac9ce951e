// Shows what the URL names: the front page, at a section or an incident, or one case.

const front = document.getElementById("front");
const frontTitle = document.title;
const listings = [...document.querySelectorAll(".listing")].map((root) => new Listing(root));
let closeCase = null;
let wayBack = null; // the place on the front page from which the open case was reached

async function route() {
  const fragment = location.hash;
  const [, id, query] = /^#?([^?]*)\??(.*)$/.exec(fragment);
  const found = /^case-\d+$/.test(id) ? await findCase(id) : null;
  if (fragment !== location.hash) return;
  closeCase?.();
  closeCase = null;
  front.hidden = Boolean(found);
  if (found) openCase(found);
  else showFront(id, query);
}

/** Its page and the numbers of its charts, or null if the report has no such case. */
async function findCase(id) {
  if (document.readyState === "loading") await new Promise((done) => addEventListener("DOMContentLoaded", done));
  const number = id.slice("case-".length);
  const batch = document.querySelector(`[data-cases~="${number}"]`);
  if (!batch) return null;
  if (!document.getElementById(id)) {
    const page = parse(await inflate(batch.querySelector(".pages")).text()).find((one) => one.id === id);
    if (!document.getElementById(id)) document.getElementById("cases").append(page);
  }
  const data = await inflate(batch.querySelector(".data")).json();
  return { page: document.getElementById(id), data: data[number] };
}

function showFront(id, query) {
  document.title = frontTitle;
  for (const listing of listings) if (!id || listing.section === id) listing.restore(new URLSearchParams(query));
  const target = document.getElementById(id);
  document.getElementById("no-case").hidden = !id.startsWith("case-");
  if (wayBack && wayBack.fragment.replace(/^#$/, "") === location.hash) {
    scrollTo(0, wayBack.top);
    wayBack.link.focus({ preventScroll: true });
  } else if (target && history.state?.top === undefined) {
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else {
    scrollTo(0, history.state?.top ?? 0);
  }
  wayBack = null;
}

function openCase({ page, data }) {
  page.classList.add("open");
  page.querySelector(".back").href = wayBack?.fragment ?? "#summary";
  document.title = `${page.querySelector("h1").textContent} · ${frontTitle}`;
  const removeCharts = drawCharts(page.querySelector(".charts"), data);
  scrollTo(0, 0);
  page.focus({ preventScroll: true });
  closeCase = () => {
    removeCharts();
    page.classList.remove("open");
  };
}

function drawCharts(root, data) {
  if (!root) return () => {};
  const card = (title) => {
    const made = element("div", { class: "card" });
    root.append(element("section", {}, element("h2", {}, title), made));
    return made;
  };
  const { model, device, against, untimed } = root.dataset;
  const removeHistory = drawHistory(card("History"), data.history, new URLSearchParams({ q: model, device }));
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
  if (closeCase) route(); // a canvas keeps the colours that it was drawn in
}

/** Selects the command too, for where a page may not use the clipboard. */
function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  navigator.clipboard?.writeText(code.textContent).then(() => (button.textContent = "Copied"), () => {});
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("a") && !front.hidden) history.replaceState({ top: scrollY }, "");
  const link = target.closest('#front a[href^="#case-"]');
  if (link) wayBack = { fragment: location.hash || "#", top: scrollY, link };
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
addEventListener("hashchange", route);
route();
