// Each function turns one of the API's answers into what the page shows of it.

import { element, line, number, sentence, span } from "./text.js";

/** @typedef {Record<string, any>} Answer An object of the admin API. */

const TICKS_MS = [1e3, 1e4, 6e4, 6e5, 36e5, 864e5, 30 * 864e5];
/** Up to this long a producer's silence says nothing. */
const QUIET_MS = 2_000;
const VERBS = {
  refusal: ["refused", "would refuse"],
  delay: ["delayed", "would delay"],
  clamp: ["clamped", "would clamp"],
  late_request: ["late request", "late request"],
  abort: ["aborted", "would abort"],
};

/**
 * @param {Answer} status
 * @returns {Node[]}
 */
export function facts(status) {
  const { ready, policy, overrides, brokers, connections, version, time, replicas } = status;
  const fact = (name, value, mood = "") =>
    element("div", element("dt", name), element(`dd${mood}`, value));
  const up = brokers.filter((it) => it.state === "up").length;
  const isUnknown = brokers.length === 0 || brokers.some((it) => it.state === "unknown");
  const overridden = overrides.length > 0;
  const serving = `${replicas.filter((it) => it.state === "serving").length} of ${replicas.length}`;
  const group = status.aborts_paused
    ? fact("Replicas", `${serving}, aborts paused`, ".warning")
    : fact("Replicas", serving);
  return [
    fact("Proxy", ready ? "ready" : "not ready", ready ? "" : ".critical"),
    fact(
      "Mode",
      policy.mode + (overridden ? ", with overrides" : ""),
      overridden ? ".warning" : "",
    ),
    fact("Policy", policy.hash),
    ...(replicas.length > 0 ? [group] : []),
    fact("Brokers up", isUnknown ? "unknown" : `${up} of ${brokers.length}`),
    fact("Connections", number(connections)),
    fact("Version", version),
    fact("As of", `${time.slice(11, 19)} UTC`),
  ];
}

/**
 * @param {Answer} status
 * @returns {Node[]}
 */
export function replicas({ replicas, policy, time }) {
  const ago = (at) => (at ? span(Math.max(0, Date.parse(time) - Date.parse(at))) : "?");
  const row = (it, n) =>
    element(
      "tr",
      element("td", line("p", it.name + (n === 0 ? " (this one)" : ""))),
      element(
        it.state === "serving" ? "td" : "td.warning",
        it.state + (it.eldest ? ", eldest" : ""),
      ),
      element(
        it.policy_hash === policy.hash ? "td" : "td.warning",
        line("p", it.policy_hash ?? "?"),
      ),
      element("td", line("p", it.version ?? "?")),
      element("td.number", it.connections === null ? "?" : number(it.connections)),
      element("td.number", ago(it.started_at)),
    );
  const head = [
    ...["Name", "State", "Policy", "Version"].map((name) => element("th", name)),
    ...["Connections", "Up for"].map((name) => element("th.number", name)),
  ];
  return [table(head, replicas.map(row))];
}

/**
 * @param {Answer} concern
 * @returns {Node}
 */
export function concern({ severity, why, fix }) {
  const words = element("div", sentence("p", why), fix && sentence("p.quiet", `Fix: ${fix}`));
  return element("div.item", element(`p.${severity}`, severity), words);
}

/**
 * Ages run from a second to days, so the axis is logarithmic. Its right end is now.
 * @param {Answer} answer
 * @returns {Node[]}
 */
export function transactions({ time, items, total, ages, gaps }) {
  const notes = gaps.map((gap) => sentence("p.warning", `Incomplete: ${gap}`));
  if (items.length === 0) {
    return notes.length > 0 ? notes : [element("p.quiet", "No open transaction was found.")];
  }
  const age = (at) => Math.max(0, Date.parse(time) - Date.parse(at));
  const oldest = age(items[0].opened_at);
  const reach = Math.log1p((2 * Math.max(oldest, 60_000)) / 1_000);
  const place = (ms) => `${(100 * Math.log1p(ms / 1_000)) / reach}%`;
  const at = (node, right, left) => {
    node.style.right = place(right);
    node.style.width = left === undefined ? "" : `calc(${place(left)} - ${place(right)})`;
    return node;
  };
  const ticks = TICKS_MS.filter((ms) => ms <= Math.max(oldest, 60_000));
  const axis = [0, ...ticks].map((ms) => at(element("span.tick", ms ? span(ms) : "now"), ms));
  const row = (it) => {
    const open = age(it.opened_at);
    const life = it.holder ? Math.min(open, age(it.holder.last_sign_of_life)) : open;
    const silent = it.holder?.connected && life < QUIET_MS ? 0 : life;
    const isLost = it.state === "Hanging" || it.holder?.gone_since;
    const mood = isLost ? ".gone" : it.holder ? "" : ".unknown";
    const track = element(
      "div.track",
      open > silent && at(element("span.span"), silent, open),
      silent > 0 && at(element(`span.span.silent${mood}`), 0, silent),
    );
    track.title = it.holder ? `Last sign of life ${span(life)} ago` : "";
    const name = it.transactional_id ?? `producer id ${it.producer_id}`;
    const partitions = it.partitions.map((part) => `${part.topic}-${part.partition}`).join(", ");
    return element(
      "tr",
      element("td", line("p", element("code", name)), line("p.quiet", partitions || "?")),
      element("td", ...owner(it)),
      element("td.number", it.held_back === null ? "?" : number(it.held_back)),
      element("td.number", span(open)),
      element("td", track),
    );
  };
  const head = [
    element("th", "Id and partitions"),
    element("th", "Owner"),
    element("th.number", "Holds back"),
    element("th.number", "Age"),
    element("th.wide", element("div.track", ...axis)),
  ];
  const key = "A bar is solid up to its producer's last sign of life, and red if that has gone.";
  const count = `${notes.length > 0 ? "At least " : ""}${number(total)} open`;
  return [ageGroups(count, ages), table(head, items.map(row)), element("p.quiet", key), ...notes];
}

/**
 * @param {Answer} transaction
 * @returns {Node[]}
 */
function owner({ holder, state }) {
  if (state === "Hanging") {
    return [line("p.critical", "hanging: no coordinator knows it")];
  }
  if (!holder) {
    return [line("p.quiet", "not seen by this proxy")];
  }
  const details = [holder.owner, holder.software, holder.client_id].filter(Boolean);
  return [
    line("p", `${holder.principal} at ${holder.source}`),
    line("p.quiet", details.join(", ")),
  ];
}

/**
 * @param {string} total
 * @param {Answer[]} ages
 * @returns {Node}
 */
function ageGroups(total, ages) {
  const group = ({ under_ms, count }, n) => {
    const [from, to] = [ages[n - 1]?.under_ms, under_ms].map((ms) => ms && span(ms));
    const name = from && to ? `${from} to ${to}` : from ? `over ${from}` : `under ${to}`;
    return count > 0 && element("p.quiet", `${name}: ${number(count)}`);
  };
  return element("div.ages", element("b", total), ...ages.map(group).reverse());
}

/**
 * @param {Answer} page
 * @returns {Node[]}
 */
export function producerIds({ items, total }) {
  if (items.length === 0) {
    return [element("p.quiet", "None in the last hour.")];
  }
  const row = ({ tenant, total, by_minute }) => {
    const peak = Math.max(...by_minute);
    const bars = by_minute.map((count, n) => {
      const bar = element(count ? "span.some" : "span");
      bar.style.height = `${(100 * count) / peak}%`;
      bar.title = `${number(count)}, ${by_minute.length - 1 - n} minutes ago`;
      return bar;
    });
    const figures = [total, peak].map((count) => element("td.number", number(count)));
    return element(
      "tr",
      element("td", line("p", tenant)),
      ...figures,
      element("td", element("div.minutes", ...bars)),
    );
  };
  const ends = element("div.ends", element("span", "an hour ago"), element("span", "now"));
  const head = [
    element("th", "Tenant"),
    element("th.number", "In the hour"),
    element("th.number", "Peak"),
    element("th.widest", ends),
  ];
  return [table(head, items.map(row)), ...rest(items, total)];
}

/**
 * Verdicts or findings.
 * @param {Answer} page
 * @param {string} now
 * @returns {Node[]}
 */
export function entries({ items, total }, now) {
  const entry = (it) => {
    const observed = it.mode === "observe";
    const failed = ["failed", "overtaken"].includes(it.outcome) && `abort ${it.outcome}`;
    const verb = failed || VERBS[it.event]?.[Number(observed)];
    const ago = `${span(Date.parse(now) - Date.parse(it.time))} ago`;
    const when = element(
      "div",
      verb && element(observed ? "p.notice" : "p.warning", verb),
      element("p.quiet", ago),
      it.count > 1 && element("p.quiet", `${number(it.count)} times`),
    );
    const who = ` ${it.principal} at ${it.source}, rule ${it.rule}`;
    const name = element("code", it.stem ?? it.transactional_id ?? it.client_id);
    const fix = !verb && sentence("p.quiet", `Fix: ${it.fix}`);
    const words = element(
      "div",
      element("p", name, element("span.quiet", who)),
      sentence("p", it.why),
      fix,
    );
    return element("div.item", when, words);
  };
  return items.length
    ? [...items.map(entry), ...rest(items, total)]
    : [element("p.quiet", "None.")];
}

/**
 * @param {Node[]} head
 * @param {Node[]} rows
 * @returns {Node}
 */
function table(head, rows) {
  return element("table", element("thead", element("tr", ...head)), element("tbody", ...rows));
}

/**
 * @param {unknown[]} shown
 * @param {number} total
 * @returns {Node[]}
 */
function rest(shown, total) {
  return total > shown.length
    ? [element("p.quiet", `And ${number(total - shown.length)} more.`)]
    : [];
}
