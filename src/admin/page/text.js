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
 * One line, cut short where it is too long, and whole in its tooltip.
 * @param {string} spec
 * @param {...(Node | string | null | false)} children
 * @returns {HTMLElement}
 */
export function line(spec, ...children) {
  const node = element(spec, ...children);
  node.title = node.textContent;
  return node;
}

/**
 * The proxy's sentences put names and commands between backticks.
 * @param {string} spec
 * @param {string} words
 * @returns {HTMLElement}
 */
export function sentence(spec, words) {
  return element(
    spec,
    ...words.split("`").map((part, n) => (n % 2 ? element("code", part) : part)),
  );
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
