// What the page shows of `/v1/transactions`.

import { FILTERS, filterInForce, pager, whyLink } from "./address.js";
import { element, keyed, number, sentence, span, table } from "./text.js";

/** @typedef {import("./api.js").Answer} Answer */

const TICKS_MS = [1e3, 1e4, 6e4, 6e5, 36e5, 864e5, 30 * 864e5];
/** Up to this long a producer's silence says nothing. */
const QUIET_MS = 2_000;
const MAX_PARTITIONS = 4;
const FILTER_WORDS = {
  topic: "Only those that block the topic",
  group: "Only those that block the consumer group",
  principal: "Only those of the principal",
};
const KEY = [
  ["", "up to the producer's last sign of life"],
  [".silent", "silent since"],
  [".silent.gone", "blocking, or its producer has gone"],
  [".silent.unknown", "nothing is known of its producer"],
];

/**
 * @param {Answer | undefined} answer
 * @param {Record<string, string>} query
 * @returns {Node[]}
 */
export function transactions(answer, query) {
  const filters = FILTERS.filter((name) => query[name]).map((name) =>
    filterInForce(FILTER_WORDS[name], query[name], { [name]: null, transactions_after: null }),
  );
  if (!answer) {
    return filters;
  }
  const { time, items, total, ages, gaps } = answer;
  const notes = gaps.map((gap) => sentence("p.warning", `Incomplete: ${gap}`));
  if (items.length === 0) {
    const none = notes.length === 0 && element("p.quiet", "No open transaction was found.");
    return [...filters, none, ...notes];
  }
  const count = `${notes.length > 0 ? "At least " : ""}${number(total)} open`;
  const key = KEY.map(([mood, words]) => element("p.quiet", element(`span.sample${mood}`), words));
  return [
    ...filters,
    keyed("ages", ageGroups(count, ages)),
    timeline(items, time),
    pager("transactions", answer),
    keyed("key", element("div.key", ...key)),
    ...notes,
  ];
}

/**
 * Ages run from a second to days, so the axis is logarithmic. Its right end is now.
 * @param {Answer[]} items
 * @param {string} now
 * @returns {Node}
 */
function timeline(items, now) {
  const age = (at) => Math.max(0, Date.parse(now) - Date.parse(at));
  const longest = Math.max(age(items[0].opened_at), 60_000);
  const place = (ms) => `${(100 * Math.log1p(ms / 1_000)) / Math.log1p((2 * longest) / 1_000)}%`;
  const at = (node, right, left) => {
    node.style.right = place(right);
    node.style.width = left === undefined ? "" : `calc(${place(left)} - ${place(right)})`;
    return node;
  };
  const ticks = [0, ...TICKS_MS.filter((ms) => ms <= longest)];
  const axis = ticks.map((ms) => at(element("span.tick", ms ? span(ms) : "now"), ms));
  const row = (it) => {
    const open = age(it.opened_at);
    const life = it.last_sign_of_life && age(it.last_sign_of_life);
    const isLost = it.blocking || it.holder?.gone_since;
    const silent = life === null ? open : life < QUIET_MS && !isLost ? 0 : Math.min(open, life);
    const mood = isLost ? ".gone" : life === null ? ".unknown" : "";
    const track = element(
      "div.track",
      open > silent && at(element("span.span"), silent, open),
      silent > 0 && at(element(`span.span.silent${mood}`), 0, silent),
    );
    const silence = life !== null && silent > 0 && `last sign of life ${span(life)} ago`;
    const words = [it.blocking && "blocking", silence].filter(Boolean).join(", ");
    return [
      `${it.producer_id} ${it.state === "Hanging"}`,
      [
        element("div", nameOf(it), partitions(it)),
        owner(it),
        it.held_back === null ? "?" : number(it.held_back),
        span(open),
        element("div", track, element(it.blocking ? "p.critical.life" : "p.quiet.life", words)),
      ],
    ];
  };
  const columns = [
    { name: "Id and partitions" },
    { name: "Owner" },
    { name: "Holds back", spec: ".number" },
    { name: "Age", spec: ".number" },
    { axis: element("div.track", ...axis), spec: ".wide" },
  ];
  return table(columns, items.map(row));
}

/**
 * @param {Answer} transaction
 * @returns {Node}
 */
export function nameOf({ transactional_id, producer_id }) {
  return element("p", transactional_id ? whyLink(transactional_id) : `producer id ${producer_id}`);
}

/**
 * @param {Answer} transaction
 * @returns {Node}
 */
export function partitions(transaction) {
  const names = transaction.partitions.map((it) => `${it.topic}-${it.partition}`);
  const more = names.splice(MAX_PARTITIONS);
  return element(
    "div.quiet",
    names.join(", ") || "?",
    more.length > 0 &&
      element("details", element("summary", `${number(more.length)} more`), more.join(", ")),
  );
}

/**
 * @param {Answer} transaction
 * @returns {Node}
 */
export function owner({ holder, state, owner }) {
  const who =
    state === "Hanging"
      ? element("p.critical", "hanging: no coordinator knows it")
      : holder
        ? element("p", `${holder.principal} at ${holder.source}`)
        : element("p.quiet", "not seen by this proxy");
  const details = [owner, holder?.software, holder?.client_id].filter(Boolean);
  return element("div", who, element("p.quiet", details.join(", ")));
}

/**
 * @param {string} total
 * @param {Answer[]} ages
 * @returns {HTMLElement}
 */
function ageGroups(total, ages) {
  const group = ({ under_ms, count }, n) => {
    const [from, to] = [ages[n - 1]?.under_ms, under_ms].map((ms) => ms && span(ms));
    const name = from && to ? `${from} to ${to}` : from ? `over ${from}` : `under ${to}`;
    return count > 0 && element("p.quiet", `${name}: ${number(count)}`);
  };
  return element("div.ages", element("b", total), ...ages.map(group).reverse());
}
