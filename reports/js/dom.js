// What the other scripts share: making elements, unpacking HTML, and numbers with units.

/** Strings among `children` become text, never markup. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

/** What an element has in `data-gzip`, as a Response. A script's text would take longer to load. */
function inflate(pack) {
  // This undoes `_base85` of farm/reports/packing.py.
  const [first, last] = ["'".charCodeAt(), "{"];
  const padding = (5 - (pack.dataset.gzip.length % 5)) % 5;
  const digits = new TextEncoder().encode(pack.dataset.gzip + last.repeat(padding));
  const words = new DataView(new ArrayBuffer((digits.length / 5) * 4));
  for (let at = 0; at < digits.length; at += 5) {
    let word = 0;
    for (let place = 0; place < 5; place++) word = word * 85 + digits[at + place] - first;
    words.setUint32((at / 5) * 4, word);
  }
  const bytes = new Uint8Array(words.buffer, 0, words.byteLength - padding);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

/** Only for HTML that the templates rendered, and so escaped. */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return [...template.content.children];
}

const threeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });

function quantity(value, unit) {
  if (value === null) return "–";
  if (value === 0) return withUnit("0", unit);
  return withUnit(value >= 1000 ? Math.round(value).toLocaleString("en") : threeDigits.format(value), unit);
}

function withUnit(number, unit) {
  return unit === "%" ? `${number}%` : `${number} ${unit}`;
}

/** A colour of the theme as a canvas needs it: resolved to light or dark. */
function colour(name) {
  const probe = document.body.appendChild(element("i", { style: `color: var(--${name})` }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

async function wholeDocument() {
  if (document.readyState === "loading") await new Promise((done) => addEventListener("DOMContentLoaded", done));
}

function emptyState(...text) {
  return element("p", { class: "empty" }, ...text);
}
