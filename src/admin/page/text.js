// The only way into the page. Ids and client ids are strangers' text, so none is ever parsed as markup.

const UNSEEN = /[\p{C}\p{Zl}\p{Zp}]/gu;
const UNITS = [
  [86_400, "d"],
  [3_600, "h"],
  [60, "m"],
  [1, "s"],
];

/**
 * With an escape for each character that does not print, or that turns text around.
 * @param {string} text
 * @returns {string}
 */
export function printable(text) {
  return text.replace(UNSEEN, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

/**
 * @param {string} spec A tag and its classes, such as `p.quiet`.
 * @param {...(Node | string | null | false)} children
 * @returns {HTMLElement}
 */
export function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean).map((it) => (it instanceof Node ? it : printable(it))));
  return node;
}

/**
 * Names what a node stands for, so that it stays the same node while its neighbours come and go.
 * @param {string | number} key
 * @param {HTMLElement} node
 * @returns {HTMLElement}
 */
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

/**
 * The proxy's sentences put names and commands between backticks. Those stay, since a name may have its own.
 * @param {string} spec
 * @param {string} words
 * @returns {HTMLElement}
 */
export function sentence(spec, words) {
  const parts = words.split(/`([^`]*)`/);
  return element(
    spec,
    ...parts.flatMap((part, n) => (n % 2 ? ["`", element("code", part), "`"] : part)),
  );
}

/**
 * On a narrow screen each cell has a line of its own, after its column's name.
 * @param {{name?: string, axis?: Node, spec?: string}[]} columns
 * @param {[string | number, (Node | string)[]][]} rows Each row's key, and its cells.
 * @returns {HTMLElement}
 */
export function table(columns, rows) {
  const head = columns.map(({ name, axis, spec = "" }) => element(`th${spec}`, name, axis));
  const cell = (content, n) => {
    const node = element(`td${columns[n].spec ?? ""}`, content);
    Object.assign(node.dataset, columns[n].name && { name: columns[n].name });
    return node;
  };
  const body = rows.map(([key, cells]) => keyed(key, element("tr", ...cells.map(cell))));
  return element("table", element("thead", element("tr", ...head)), element("tbody", ...body));
}

/**
 * @param {number} count
 * @returns {string}
 */
export function number(count) {
  return count.toLocaleString("en");
}

/**
 * In its two largest units.
 * @param {number} ms
 * @returns {string}
 */
export function span(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1_000));
  const parts = UNITS.map(([size, unit], n) => {
    const count = Math.floor((n ? seconds % UNITS[n - 1][0] : seconds) / size);
    return count > 0 && `${count}${unit}`;
  });
  return parts.filter(Boolean).slice(0, 2).join(" ") || "0s";
}

/**
 * @param {string} time
 * @param {string} now
 * @returns {string}
 */
export function ago(time, now) {
  return `${span(Date.parse(now) - Date.parse(time))} ago`;
}

/**
 * @param {string} time In RFC 3339 and UTC.
 * @returns {string}
 */
export function timeOfDay(time) {
  return `${time.slice(11, 19)} UTC`;
}
