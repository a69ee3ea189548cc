// Asks the admin API every few seconds, and keeps the page the same as its answers and its address.

import { addressWith, FILTERS, parameter } from "./address.js";
import { ask, checkHealth } from "./api.js";
import { entries, why } from "./history.js";
import { patch } from "./patch.js";
import { attention, facts, replicas } from "./status.js";
import { tenants } from "./tenants.js";
import { sentence } from "./text.js";
import { transactions } from "./transactions.js";

/**
 * @typedef {object} Reply The last answer for a part of the page, or why there is none.
 * @property {Record<string, string | number>} query
 * @property {import("./api.js").Answer} [answer]
 * @property {Error & {status?: number}} [error]
 */

const INTERVAL_MS = 5_000;
const LONGEST_INTERVAL_MS = 60_000;
const HEALTH_INTERVAL_MS = 1_000;
const LISTS = ["tenants", "verdicts", "findings"];

const part = (id) => document.getElementById(id);
const main = document.querySelector("main");
const given = (query) => Object.fromEntries(Object.entries(query).filter(([, value]) => value));
const pageOf = (list, limit, filter) =>
  given({ ...filter, limit, after: parameter(`${list}_after`) });
const search = (list) => () => pageOf(list, 8, { search: parameter(list) });
const filter = () => Object.fromEntries(FILTERS.map((name) => [name, parameter(name)]));

/** Each part's route, its query at the present address, and its view. A part with no query is empty. */
const PARTS = {
  why: ["why", () => parameter("why") && { about: parameter("why") }, why],
  transactions: ["transactions", () => pageOf("transactions", 15, filter()), transactions],
  tenants: ["producer-ids", search("tenants"), tenants],
  verdicts: ["verdicts", search("verdicts"), entries("verdicts")],
  findings: ["findings", search("findings"), entries("findings")],
};

/** @type {Record<string, Reply>} */
const replies = {};
let status;
/** Why the last call for the status failed, and the last health check. */
let statusError;
let healthError;
/** A new round ends the calls of the last, which would use up the browser's few connections. */
let round = new AbortController();
let timer;

function render() {
  const needsToken = statusError?.status === 401;
  const error = healthError ?? statusError;
  const isOld = Boolean(error && status && !needsToken);
  part("login").hidden = !needsToken;
  part("trouble").hidden = !error || (error.status === 401 && !sessionStorage.getItem("token"));
  const trouble = `${error?.message ?? ""}${isOld ? " What is shown may be old." : ""}`;
  patch(part("trouble"), [sentence("span", trouble)]);
  main.hidden = !status || needsToken;
  main.classList.toggle("stale", isOld);
  patch(part("facts"), main.hidden ? [] : facts(status, !error));
  if (main.hidden) {
    return;
  }
  patch(part("attention"), attention(status));
  part("group").hidden = status.replicas.length === 0;
  patch(part("replicas"), replicas(status));
  for (const [name, [, query, view]] of Object.entries(PARTS)) {
    const reply = query() && replies[name];
    const isBehind = query() && JSON.stringify(query()) !== JSON.stringify(reply?.query);
    part(name).ariaBusy = Boolean(isBehind);
    const failure = reply?.error && sentence("p.critical", reply.error.message);
    patch(part(name), [failure, ...(reply ? view(reply.answer, reply.query, status) : [])]);
  }
}

/**
 * @param {string} name
 * @param {AbortController} own The round.
 * @returns {Promise<void>}
 */
async function loadPart(name, own) {
  const [route, query] = [PARTS[name][0], PARTS[name][1]()];
  if (!query) {
    delete replies[name];
    return;
  }
  const reply = await ask(route, query, own.signal).then(
    (answer) => ({ query, answer }),
    (error) => ({ query, error }),
  );
  if (own !== round) {
    return;
  }
  if (reply.answer?.items?.length === 0 && reply.answer.previous !== null) {
    // Every row from this page on has ended, so the list's last page takes its place.
    history.replaceState(null, "", addressWith({ [`${name}_after`]: reply.answer.previous }));
    return loadPart(name, own);
  }
  // The banner speaks for a proxy that has gone, and the last answers stay.
  const hasGone = reply.error && !reply.error.status && (await isUnhealthy());
  if (!hasGone && own === round) {
    replies[name] = reply;
  }
  render();
}

/**
 * @param {AbortController} own The round.
 * @returns {Promise<void>}
 */
async function loadStatus(own) {
  const answer = await ask("status", {}, own.signal).catch((error) => error);
  if (own === round) {
    [status, statusError] = answer instanceof Error ? [status, answer] : [answer, undefined];
    render();
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  round.abort();
  round = new AbortController();
  const [own, began] = [round, performance.now()];
  const loading = loadStatus(own);
  if (!status || statusError) {
    await loading;
  }
  const parts = statusError || own !== round ? [] : Object.keys(PARTS);
  await Promise.all([loading, ...parts.map((name) => loadPart(name, own))]);
  if (own === round && statusError?.status !== 401) {
    // Answers are slow on a cluster in trouble, which is then asked less often.
    const pause = Math.max(INTERVAL_MS, 5 * (performance.now() - began));
    timer = setTimeout(() => document.hidden || refresh(), Math.min(LONGEST_INTERVAL_MS, pause));
  }
}

/** @returns {Promise<boolean>} */
async function isUnhealthy() {
  healthError = await checkHealth().catch((error) => error);
  return Boolean(healthError);
}

/**
 * A slow answer may be the brokers' fault, so only the health check tells that the proxy hangs.
 * @returns {Promise<void>}
 */
async function followHealth() {
  const wasUnhealthy = Boolean(healthError);
  if (!document.hidden && (await isUnhealthy())) {
    render();
  } else if (wasUnhealthy && !healthError) {
    refresh();
  }
  setTimeout(followHealth, HEALTH_INTERVAL_MS);
}

function followAddress() {
  const by = FILTERS.find(parameter);
  const { elements } = part("filter");
  [elements.by.value, elements.name.value] = [by ?? elements.by.value, by ? parameter(by) : ""];
  for (const name of ["why", ...LISTS]) {
    document.querySelector(`input[name=${name}]`).value = parameter(name);
  }
  render();
  refresh();
}

/** @param {string} address */
function go(address) {
  if (address !== location.href) {
    history.pushState(null, "", address);
  }
  followAddress();
}

/**
 * @param {string} id
 * @param {(fields: HTMLFormControlsCollection) => void} act
 */
function onSubmit(id, act) {
  part(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target.elements);
  });
}

onSubmit("login", ({ token }) => {
  sessionStorage.setItem("token", token.value.trim());
  refresh();
});
onSubmit("ask", (fields) => go(addressWith({ why: fields.why.value.trim() })));
onSubmit("filter", ({ by, name }) => {
  const none = Object.fromEntries(FILTERS.map((other) => [other, null]));
  go(addressWith({ ...none, [by.value]: name.value.trim(), transactions_after: null }));
});
for (const list of LISTS) {
  onSubmit(`search-${list}`, (fields) =>
    go(addressWith({ [list]: fields[list].value.trim(), [`${list}_after`]: null })),
  );
}
main.addEventListener("click", (event) => {
  const target = event.target.closest("a");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  event.preventDefault();
  const selection = getSelection();
  // The click that ends a drag over an id is for copying that id.
  if (selection.isCollapsed || !target.contains(selection.anchorNode)) {
    go(target.href);
    if (target.matches(".why")) {
      part("ask").scrollIntoView();
    }
  }
});
addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
followAddress();
followHealth();
