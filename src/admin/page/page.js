// Asks the admin API every few seconds, and keeps the page the same as its answers.

import { element, printable, sentence } from "./text.js";
import * as views from "./views.js";

const INTERVAL_MS = 5_000;
const TIMEOUT_MS = 60_000;
const MAX_CONCERNS = 3;
const TRANSACTIONS = 15;
const OTHERS = 8;

const part = (id) => document.getElementById(id);
const main = document.querySelector("main");
/** The `after` of each page of transactions that led to the one that is shown. */
let cursors = [];
let next = null;
let filter = {};
/** An answer to an earlier round than this is dropped. */
let round = 0;
let timer;

/**
 * @param {string} route
 * @param {Record<string, string | number>} query
 * @returns {Promise<Record<string, any>>}
 */
async function ask(route, query = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, { headers, signal });
  const answer = await response.json();
  if (!response.ok) {
    throw Object.assign(new Error(answer.error), { status: response.status });
  }
  return answer;
}

/**
 * Leaves alone a part in which someone has selected text, to copy an id.
 * @param {Element} parent
 * @param {Node[]} children
 */
function show(parent, children) {
  const selection = getSelection();
  if (selection.isCollapsed || !parent.contains(selection.anchorNode)) {
    parent.replaceChildren(...children);
  }
}

/** @returns {Promise<() => void>} What puts the answers on the page. */
async function load() {
  const status = await ask("status");
  const after = cursors.length ? { after: cursors.at(-1) } : {};
  const [open, ids, verdicts, findings] = await Promise.all([
    ask("transactions", { limit: TRANSACTIONS, ...filter, ...after }).catch((error) => ({ error })),
    ...["producer-ids", "verdicts", "findings"].map((route) => ask(route, { limit: OTHERS })),
  ]);
  return () => {
    const concerns = status.attention.map(views.concern);
    const more = concerns.splice(MAX_CONCERNS);
    show(part("facts"), views.facts(status));
    show(part("attention"), concerns.length ? concerns : [element("p.quiet", "Nothing.")]);
    show(part("more").lastElementChild, more);
    part("more").firstElementChild.textContent = `${more.length} more`;
    part("more").hidden = more.length === 0;
    show(
      part("transactions"),
      open.error ? [sentence("p.critical", open.error.message)] : views.transactions(open),
    );
    next = open.next;
    part("older").disabled = cursors.length === 0;
    part("younger").disabled = !next;
    part("group").hidden = status.replicas.length === 0;
    show(part("replicas"), views.replicas(status));
    show(part("producer-ids"), views.producerIds(ids));
    show(part("verdicts"), views.entries(verdicts, status.time));
    show(part("findings"), views.entries(findings, status.time));
  };
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const [own, began] = [++round, performance.now()];
  const loaded = await load().catch((error) => error);
  if (own !== round) {
    return;
  }
  const failed = loaded instanceof Error;
  const needsToken = loaded.status === 401;
  part("login").hidden = !needsToken;
  part("trouble").hidden = !failed || (needsToken && !sessionStorage.getItem("token"));
  main.classList.toggle("stale", failed);
  if (failed) {
    const lead = loaded.status
      ? "The proxy says"
      : "The proxy does not answer, so what is shown may be old";
    part("trouble").textContent = `${lead}: ${printable(loaded.message)}`;
  } else {
    loaded();
    main.hidden = false;
  }
  if (!needsToken) {
    // Answers are slow on a cluster in trouble, which is then asked less often.
    const pause = Math.min(TIMEOUT_MS, Math.max(INTERVAL_MS, 5 * (performance.now() - began)));
    timer = setTimeout(() => document.hidden || refresh(), pause);
  }
}

/**
 * @param {EventTarget} target
 * @param {string} kind
 * @param {(fields: HTMLFormControlsCollection) => void} change
 */
function on(target, kind, change) {
  target.addEventListener(kind, (event) => {
    event.preventDefault();
    change(target.elements);
    refresh();
  });
}

on(part("login"), "submit", ({ token }) => sessionStorage.setItem("token", token.value.trim()));
on(part("filter"), "submit", ({ by, name }) => {
  filter = name.value ? { [by.value]: name.value } : {};
  cursors = [];
});
on(part("older"), "click", () => cursors.pop());
on(part("younger"), "click", () => cursors.at(-1) === next || cursors.push(next));
on(document, "visibilitychange", () => {});
refresh();
