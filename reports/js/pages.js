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
  listings.find((listing) => listing.section === id)?.restore(new URLSearchParams(query));
  if (wayBack && wayBack.fragment.replace(/^#$/, "") === location.hash) {
    scrollTo(0, wayBack.top);
    wayBack.link.focus({ preventScroll: true });
  } else {
    const target = document.getElementById(id);
    target?.scrollIntoView();
    target?.focus({ preventScroll: true });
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
  const card = (title) => {
    const made = element("div", { class: "card" });
    root.append(element("section", {}, element("h2", {}, title), made));
    return made;
  };
  const removeHistory = drawHistory(card("History"), data.history);
  drawLaunches(card("Launches"), data.launches);
  drawProfile(card("Operator profile"), data.profile, root.dataset.against);
  return () => {
    removeHistory();
    root.replaceChildren();
  };
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  if (closeCase) route(); // a canvas keeps the colours that it was drawn in
}

/** Selects the command too, for where a page may not use the clipboard. */
function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  navigator.clipboard?.writeText(code.textContent).then(() => (button.textContent = "Copied"), () => {});
}

document.addEventListener("click", ({ target }) => {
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
    front.querySelector("input")?.focus();
  }
});

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
route();
