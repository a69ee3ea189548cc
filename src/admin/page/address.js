// The page's address holds every filter, search and position, so that reload, Back and a shared link work.

import { element, number } from "./text.js";

/** @typedef {Record<string, string | null>} Changes An empty value removes a parameter. */

/** The parameters that filter the transactions. They have the same names in the API. */
export const FILTERS = ["topic", "group", "principal"];

/**
 * @param {string} name
 * @returns {string}
 */
export function parameter(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/**
 * @param {Changes} changes
 * @returns {string} The present address with these changes.
 */
export function addressWith(changes) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) {
      address.searchParams.set(name, value);
    } else {
      address.searchParams.delete(name);
    }
  }
  return address.href;
}

/**
 * @param {string} spec
 * @param {Changes} changes
 * @param {Node | string} label
 * @returns {HTMLElement}
 */
export function link(spec, changes, label) {
  // A link that can be dragged cannot be selected with the mouse.
  return Object.assign(element(spec, label), { href: addressWith(changes), draggable: false });
}

/**
 * @param {string} name An id, or the client id of a producer that has none.
 * @returns {HTMLElement}
 */
export function whyLink(name) {
  return link("a.why", { why: name }, element("code", name));
}

/**
 * Says where in a list a page is, with links to its neighbours.
 * @param {string} list
 * @param {import("./api.js").Answer} page
 * @returns {Node | false}
 */
export function pager(list, { items, total, skipped, previous, next }) {
  const step = (spec, label, after) =>
    after === null ? element("span.quiet", label) : link(spec, { [`${list}_after`]: after }, label);
  const position = `${number(skipped + 1)} to ${number(skipped + items.length)} of ${number(total)}`;
  return (
    total > items.length &&
    element(
      "nav",
      element("span", position),
      step("a.previous", "Previous", previous),
      step("a.next", "Next", next),
    )
  );
}

/**
 * Names the filter in force, with a link that ends it.
 * @param {string} words
 * @param {string} value
 * @param {Changes} undo
 * @returns {Node}
 */
export function filterInForce(words, value, undo) {
  return element(
    "p.filter",
    `${words} `,
    element("code", value),
    ". ",
    link("a.undo", undo, "Show all"),
  );
}
