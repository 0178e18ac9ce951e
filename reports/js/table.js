// Search, filters, sorting and paging for each `.listing`. Its settings are kept in the URL.

const PAGE_ROWS = 30;
const ROW_HEIGHT = 90; // in pixels, of a row of the matrix, which is the costliest to lay out
const collator = new Intl.Collator("en", { numeric: true });
const counter = new Intl.NumberFormat("en");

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
      this.save();
      this.body.rows[firstNew].querySelector("a")?.focus({ preventScroll: true });
    });
    // The column of devices stays in sight beside that of models, whose width depends on the names.
    new ResizeObserver(([{ target }]) => root.style.setProperty("--names", `${target.offsetWidth}px`)).observe(this.headings[0]);
    this.draw();
    this.ready = this.loadPacks();
  }

  async loadPacks() {
    const packs = [...this.root.querySelectorAll("[data-gzip]")];
    this.root.ariaBusy = "true";
    this.entries.push(...(await Promise.all(packs.map(outlineRows))).flat());
    this.root.ariaBusy = "false";
    this.draw();
    for (const { cellIndex } of this.headings) {
      afterFrame(() => this.entries.forEach((entry) => sortValue(entry, cellIndex)));
    }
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

  /** Takes its settings from the URL. */
  restore() {
    const settings = settingsOf(this.section);
    this.limit = Math.max(PAGE_ROWS, Number.parseInt(settings.rows) || 0);
    for (const control of this.form.querySelectorAll("input, select")) {
      const value = settings[control.name] ?? "";
      // A state that no row has finds nothing, rather than everything.
      if (control.name === "show" && ![...control.options].some((option) => option.value === value)) {
        control.append(new Option(value, value));
      }
      control.value = value;
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.draw();
  }

  save() {
    const rows = this.limit > PAGE_ROWS ? this.limit : "";
    saveSettings(this.section, { ...Object.fromEntries(new FormData(this.form)), rows });
  }

  changed() {
    this.limit = PAGE_ROWS;
    const room = innerHeight - Math.max(0, this.body.getBoundingClientRect().top);
    this.draw(Math.max(1, Math.ceil(room / ROW_HEIGHT)));
    this.save();
  }

  /** Draws `atOnce` rows, and the rest after the next frame. */
  draw(atOnce = this.limit) {
    const state = Object.fromEntries(new FormData(this.form));
    const terms = searchTerms(state.q);
    const found = this.sort(this.entries.filter((entry) => matches(entry, terms, state)), state.sort);
    const shown = (this.shown = found.slice(0, this.limit));
    this.delegate = state.delegate;
    this.showColumns(this.root.querySelector("thead"));
    if (shown.length === this.body.rows.length && shown.every(({ row }, at) => row === this.body.rows[at])) {
      this.rowsOf(shown);
    } else {
      this.body.replaceChildren(...this.rowsOf(shown.slice(0, atOnce)));
      afterFrame(() => this.body.append(...this.rowsOf(this.shown.slice(this.body.rows.length))));
    }
    this.drawCounts(found.length);
  }

  rowsOf(entries) {
    return entries.map((entry) => this.showColumns(wholeRow(entry)));
  }

  /** Hides the columns in `part` of all delegates but the chosen one. */
  showColumns(part) {
    for (const cell of part.querySelectorAll("[data-column]")) {
      cell.hidden = Boolean(this.delegate) && cell.dataset.column !== this.delegate;
    }
    return part;
  }

  drawCounts(found) {
    const [some, all] = [found, this.entries.length].map(counter.format);
    this.form.querySelector("output").value = `${some} of ${all}`;
    this.root.querySelector("p.empty").hidden = found > 0;
    const more = this.root.querySelector(".more");
    more.hidden = found <= this.limit;
    more.textContent = `Show more (${counter.format(found - this.limit)} left)`;
  }

  /** Cells without a value come last in either direction. */
  sort(entries, order) {
    const sign = order.startsWith("-") ? -1 : 1;
    const sorted = this.headings.find((heading) => heading.dataset.sort === order.replace(/^-/, ""));
    for (const heading of this.headings) {
      heading.ariaSort = heading !== sorted ? null : sign > 0 ? "ascending" : "descending";
    }
    if (!sorted) return entries;
    const column = sorted.cellIndex;
    const values = entries.map((entry) => sortValue(entry, column));
    // Names repeat, and are far slower to compare than numbers.
    const names = [...new Set(values.filter((value) => typeof value === "string"))].sort(collator.compare);
    const ranks = new Map(names.map((name, rank) => [name, rank]));
    const keyed = values.map((value, at) => [value === null ? Infinity : sign * (ranks.get(value) ?? value), entries[at]]);
    keyed.sort(([a], [b]) => a - b || 0);
    return keyed.map(([, entry]) => entry);
  }
}

/** Parses a pack's rows without the cells that are not searched, which are most of each. */
async function outlineRows(pack) {
  const html = await inflate(pack).text();
  const sources = html.split("</tr>");
  const outlines = parse(html.replace(/(<td class="(?:cell|answer|figure)[^>]*>).*?(?=<\/td>)/gs, "$1"));
  return outlines.map((row, at) => ({ ...describeRow(row), source: sources[at] }));
}

function wholeRow(entry) {
  if (entry.source) Object.assign(entry, { row: parse(entry.source)[0], source: null });
  return entry.row;
}

function sortValue({ row, values }, column) {
  if (!(column in values)) {
    let cell = row.firstElementChild; // making each row's `cells` would take longer than the sort
    for (let at = 0; at < column; at++) cell = cell.nextElementSibling;
    const value = cell.getAttribute("data-value");
    values[column] = value === null ? cell.textContent.trim() : value === "" ? null : Number(value);
  }
  return values[column];
}

function afterFrame(action) {
  requestAnimationFrame(() => setTimeout(action, 20));
}
