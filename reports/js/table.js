// Search, filters, sorting and paging for each `.listing`. Its state is the URL's: #section?q=…

const PAGE_ROWS = 30;
const collator = new Intl.Collator("en", { numeric: true });

class Listing {
  constructor(root) {
    this.root = root;
    this.section = root.closest("section").id;
    this.form = root.querySelector("form");
    this.body = root.querySelector("tbody");
    this.headings = [...root.querySelectorAll("th[data-sort]")];
    this.entries = [...this.body.rows].map(describeRow);
    this.limit = PAGE_ROWS;
    this.headings.forEach((heading) => this.makeSortable(heading));
    this.form.addEventListener("input", () => this.changed());
    this.form.addEventListener("submit", (event) => event.preventDefault());
    root.querySelector(".clear").addEventListener("click", () => {
      this.form.reset();
      this.form.elements.q.focus();
      this.changed();
    });
    root.querySelector(".more").addEventListener("click", () => {
      const firstNew = this.limit;
      this.limit += 4 * PAGE_ROWS;
      this.draw();
      this.body.rows[firstNew].querySelector("a")?.focus({ preventScroll: true });
    });
    this.draw();
    this.loadPacks();
  }

  async loadPacks() {
    const packs = [...this.root.querySelectorAll("script")];
    this.root.ariaBusy = "true";
    for (const rows of await Promise.all(packs.map(unpack))) this.entries.push(...rows.map(describeRow));
    this.root.ariaBusy = "false";
    this.draw();
  }

  makeSortable(heading) {
    const [key, label, choice] = [heading.dataset.sort, heading.textContent, this.form.elements.sort];
    choice.append(new Option(`${label} ↑`, key), new Option(`${label} ↓`, `-${key}`));
    const button = element("button", { type: "button" }, label);
    button.addEventListener("click", () => {
      choice.value = choice.value === key ? `-${key}` : key;
      this.changed();
    });
    heading.replaceChildren(button);
  }

  /** Take the state from the URL. */
  restore(parameters) {
    for (const control of this.form.querySelectorAll("input, select")) {
      control.value = parameters.get(control.name) ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.draw();
  }

  /** Put the state into the URL. */
  changed() {
    this.limit = PAGE_ROWS;
    history.replaceState(history.state, "", this.draw());
  }

  /** Returns the fragment that leads to what was drawn. */
  draw() {
    const state = Object.fromEntries(new FormData(this.form));
    const words = state.q.toLowerCase().split(/\s+/);
    const found = this.sort(this.entries.filter((entry) => matches(entry, words, state)), state.sort);
    const rows = found.slice(0, this.limit).map((entry) => entry.row);
    if (rows.length !== this.body.rows.length || rows.some((row, at) => row !== this.body.rows[at])) {
      this.body.replaceChildren(...rows);
    }
    for (const cell of this.root.querySelectorAll("[data-column]")) {
      cell.hidden = Boolean(state.delegate) && cell.dataset.column !== state.delegate;
    }
    this.drawCounts(found.length);
    const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
    const fragment = `#${this.section}${query && "?"}${query}`;
    document.querySelector(`nav a[href^="#${this.section}"]`).href = fragment;
    return fragment;
  }

  drawCounts(found) {
    const [some, all] = [found, this.entries.length].map((count) => count.toLocaleString("en"));
    this.form.querySelector("output").value = `${some} of ${all}`;
    this.root.querySelector("p.empty").hidden = found > 0;
    const more = this.root.querySelector(".more");
    more.hidden = found <= this.limit;
    more.textContent = `Show more (${(found - this.limit).toLocaleString("en")} left)`;
  }

  /** Cells without a value come last in either direction. */
  sort(entries, order) {
    const sign = order.startsWith("-") ? -1 : 1;
    const sorted = this.headings.find((heading) => heading.dataset.sort === order.replace(/^-/, ""));
    for (const heading of this.headings) {
      heading.ariaSort = heading !== sorted ? null : sign > 0 ? "ascending" : "descending";
    }
    if (!sorted) return entries;
    const keyed = entries.map((entry) => [sortValue(entry.row.cells[sorted.cellIndex]), entry]);
    keyed.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
    return keyed.map(([, entry]) => entry);
  }
}

/** A row holds one case, or one in each cell that has `data-show`. Figures are not searched. */
function describeRow(row) {
  const parts = [row, ...row.cells].filter((part) => part.dataset.show);
  const named = [...row.cells].filter((cell) => !cell.matches(".cell, .answer, .figure"));
  return {
    row,
    text: named.map((cell) => cell.textContent).join(" ").toLowerCase(),
    device: row.dataset.device,
    cases: parts.map(({ dataset }) => ({ delegate: dataset.delegate, states: dataset.show.split(" ") })),
  };
}

function matches(entry, words, { device, delegate, show }) {
  const wanted = (one) => (!delegate || one.delegate === delegate) && (!show || one.states.includes(show));
  return (
    (!device || entry.device === device) &&
    (!(delegate || show) || entry.cases.some(wanted)) &&
    words.every((word) => entry.text.includes(word) || entry.cases.some((one) => one.states.includes(word)))
  );
}

function sortValue(cell) {
  const { value } = cell.dataset;
  if (value === undefined) return cell.textContent.trim();
  return value === "" ? null : Number(value);
}
