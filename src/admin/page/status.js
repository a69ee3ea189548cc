// What the page shows of `/v1/status`.

import { ago, element, keyed, number, sentence, span, table, timeOfDay } from "./text.js";
import { nameOf, owner, partitions } from "./transactions.js";

/** @typedef {import("./api.js").Answer} Answer */

/** The milder items beyond this many are folded away. */
const MAX_ITEMS = 3;
const DEFAULT_ADMIN = ["http://127.0.0.1:19000", "http://localhost:19000"];

/**
 * @param {Answer} status
 * @param {boolean} isCurrent
 * @returns {Node[]}
 */
export function facts(status, isCurrent) {
  const { ready, policy, overrides, brokers, connections, version, time, replicas } = status;
  const fact = (name, value, mood = "") =>
    element("div", element("dt", name), element(`dd${mood}`, value));
  const up = brokers.filter((it) => it.state === "up").length;
  const isUnknown = brokers.length === 0 || brokers.some((it) => it.state === "unknown");
  const serving = `${replicas.filter((it) => it.state === "serving").length} of ${replicas.length}`;
  const life = isCurrent ? (ready ? "ready" : "not ready") : "no answer";
  const isProxy = status.bootstrap !== null;
  return [
    fact(isProxy ? "Proxy" : "Watcher", life, life === "ready" ? "" : ".critical"),
    isProxy &&
      (overrides.length > 0
        ? fact("Mode", `${policy.mode}, with overrides`, ".warning")
        : fact("Mode", policy.mode)),
    fact("Policy", policy.hash),
    replicas.length > 0 &&
      (status.aborts_paused
        ? fact("Replicas", `${serving}, aborts paused`, ".warning")
        : fact("Replicas", serving)),
    fact("Brokers up", isUnknown || !isCurrent ? "unknown" : `${up} of ${brokers.length}`),
    isProxy && fact("Connections", isCurrent ? number(connections) : "unknown"),
    fact("Version", version),
    fact("As of", timeOfDay(time)),
  ];
}

/**
 * @param {Answer} status
 * @returns {Node[]}
 */
export function replicas({ replicas, policy, time }) {
  const row = (it, n) => [
    it.name,
    [
      it.name + (n === 0 ? " (this one)" : ""),
      element(it.state === "serving" ? "p" : "p.warning", it.state, it.eldest && ", eldest"),
      element(it.policy_hash === policy.hash ? "p" : "p.warning", it.policy_hash ?? "?"),
      it.version ?? "?",
      it.connections === null ? "?" : number(it.connections),
      it.started_at ? span(Date.parse(time) - Date.parse(it.started_at)) : "?",
    ],
  ];
  const names = ["Name", "State", "Policy", "Version"].map((name) => ({ name }));
  const figures = ["Connections", "Up for"].map((name) => ({ name, spec: ".number" }));
  return [table([...names, ...figures], replicas.map(row))];
}

/**
 * @param {Answer} status
 * @returns {Node[]}
 */
export function attention({ attention: all, time }) {
  const items = all.map((it) => item(it, time));
  const critical = all.filter((it) => it.severity === "critical").length;
  const more = items.splice(Math.max(MAX_ITEMS, critical));
  return [
    ...items,
    items.length === 0 && element("p.quiet", "Nothing."),
    more.length > 0 &&
      element("details", element("summary", `${more.length} more`), element("div", ...more)),
  ];
}

/**
 * @param {Answer} item
 * @param {string} now
 * @returns {Node}
 */
function item({ severity, reason, why, fix, transactions, command }, now) {
  const words = element(
    "div",
    sentence("p", why),
    transactions.length > 0 && incident(transactions, now),
    fix && sentence("p.quiet", `Fix: ${fix}`),
    command && element("pre", element("code", command + adminFlag())),
  );
  return keyed(reason, element("div.item", element(`p.${severity}`, severity), words));
}

/**
 * @param {Answer[]} transactions
 * @param {string} now
 * @returns {Node}
 */
function incident(transactions, now) {
  const timesOut = ({ opened_at, timeout_ms }) => {
    // A two-phase transaction has the largest timeout, and never times out.
    if (timeout_ms === null || timeout_ms >= 2 ** 31 - 1) {
      return "never";
    }
    const at = Date.parse(opened_at) + timeout_ms;
    return `${timeOfDay(new Date(at).toISOString())}, in ${span(at - Date.parse(now))}`;
  };
  const row = (it) => [
    it.producer_id,
    [
      nameOf(it),
      partitions(it),
      owner(it),
      it.last_sign_of_life ? ago(it.last_sign_of_life, now) : "?",
      timesOut(it),
    ],
  ];
  const names = ["Id", "Blocks", "Owner", "Last sign of life", "Times out"];
  return table(
    names.map((name) => ({ name, spec: name === "Owner" ? ".wide" : "" })),
    transactions.map(row),
  );
}

/** @returns {string} The flag that leads a command to the address at which this page is. */
function adminFlag() {
  const { origin, pathname, protocol, hostname, port } = location;
  const isHttps = protocol === "https:";
  const address = `${isHttps ? "https://" : ""}${hostname}:${port || (isHttps ? 443 : 80)}`;
  const word = address.includes("[") ? `'${address}'` : address;
  return DEFAULT_ADMIN.includes(origin) || pathname !== "/" ? "" : ` --admin ${word}`;
}
