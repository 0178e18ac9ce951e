// What a search finds. Letter case and accents make no difference.

// The words for states. Each finds only the cases in that very state, and names that contain it.
const STATES = JSON.parse(document.getElementById("states").textContent);

function fold(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ı", "i");
}

/** The terms of a search. Two words that name a state, such as "not slower", are one term. */
function searchTerms(query) {
  const words = fold(query).match(/\S+/g) ?? [];
  const terms = [];
  while (words.length) {
    const pair = words.slice(0, 2).join("-");
    const length = words.length > 1 && STATES.some((state) => state.startsWith(pair)) ? 2 : 1;
    const text = words.splice(0, length).join(" ");
    const state = text.replace(" ", "-");
    const wordStart = new RegExp(`(?<![\\p{L}\\p{N}])${text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}`, "u");
    terms.push({ text, state, wordStart, exact: STATES.includes(state) });
  }
  return terms;
}

/** A row holds one case, or one in each cell that has `data-show`. Figures are not searched. */
function describeRow(row) {
  const parts = row.hasAttribute("data-show") ? [row] : [...row.querySelectorAll("[data-show]")];
  const text = (selector) => fold([...row.querySelectorAll(selector)].map((cell) => cell.textContent).join(" "));
  return {
    row,
    names: text(":is(th, td):not(.cell, .answer, .figure, .why)"),
    prose: text(".why :is(small, p)"),
    device: row.getAttribute("data-device"),
    values: [], // to sort by, for each column that has been read
    cases: (parts.length ? parts : [row]).map(describeCase),
  };
}

function describeCase(part) {
  const [delegate, states] = ["data-delegate", "data-show"].map((name) => part.getAttribute(name) ?? "");
  return { delegate, folded: fold(delegate), states: states.split(" ") };
}

/** Whether one of the row's cases passes the filters and has every term. */
function matches(entry, terms, { device, delegate, show }) {
  const has = (one, { text, state, wordStart, exact }) => {
    if (one.folded.startsWith(text)) return true;
    if (exact) return one.states.includes(state) || wordStart.test(entry.names);
    return entry.names.includes(text) || one.states.some((own) => own.startsWith(state)) || wordStart.test(entry.prose);
  };
  const wanted = (one) =>
    (!delegate || one.delegate === delegate) && (!show || one.states.includes(show)) && terms.every((term) => has(one, term));
  return (!device || entry.device === device) && entry.cases.some(wanted);
}
