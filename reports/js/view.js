// The URL holds the whole view: `#delegates?q=a&farm.sort=noise&metric=load_ms`.
// Before the question mark stands what is shown. The settings of that section have plain names,
// those of the other sections have the section's name in front, and `metric` is the whole page's.

const WHOLE_PAGE = "";

/** What a fragment names, and its settings by section. */
function readView(fragment = location.hash) {
  const [, id, query] = /^#?([^?]*)\??(.*)$/.exec(fragment);
  const sections = new Map();
  for (const [key, value] of new URLSearchParams(query)) {
    const [name, section = name === "metric" ? WHOLE_PAGE : id] = key.split(".").reverse();
    sections.set(section, { ...sections.get(section), [name]: value });
  }
  return { id, sections };
}

function fragmentOf({ id, sections }) {
  const query = new URLSearchParams();
  for (const [section, settings] of sections) {
    const prefix = [id, WHOLE_PAGE].includes(section) ? "" : `${section}.`;
    for (const [name, value] of Object.entries(settings)) if (value) query.append(prefix + name, value);
  }
  return `#${id}${query.size ? "?" : ""}${query}`;
}

function settingsOf(section) {
  return readView().sections.get(section) ?? {};
}

/** Puts a section's settings into the URL, with no new step in the browser's history. */
function saveSettings(section, settings) {
  const view = readView();
  view.sections.set(section, settings);
  history.replaceState(history.state, "", fragmentOf({ ...view, id: section || view.id }));
}

/** Where a link within the page leads, with the settings that it does not give kept as they are. */
function following(href) {
  const { id, sections } = readView(href);
  return fragmentOf({ id, sections: new Map([...readView().sections, ...sections]) });
}
