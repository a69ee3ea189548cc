// What the page shows of the proxy's history: verdicts, findings, and the answer of `/v1/why`.

import { filterInForce, link, pager, whyLink } from "./address.js";
import { ago, element, keyed, number, sentence, span, table } from "./text.js";

/** @typedef {import("./api.js").Answer} Answer */

const MAX_STORY = 5;
/** The words for each event, in enforce mode and in observe mode. */
const VERBS = {
  refusal: ["refused", "would refuse"],
  delay: ["delayed", "would delay"],
  clamp: ["clamped", "would clamp"],
  late_request: ["late request", "late request"],
  abort: ["aborted", "would abort"],
};

/**
 * @param {string} list
 * @returns {(page: Answer | undefined, query: Record<string, string>, status: Answer) => Node[]}
 */
export function entries(list) {
  return (page, { search }, { time, started_at }) => {
    const undo = { [list]: null, [`${list}_after`]: null };
    const filter = search && filterInForce("Only those with", search, undo);
    if (!page) {
      return [filter];
    }
    const none = `None is remembered. fencepost started ${ago(started_at, time)}.`;
    return [
      filter,
      page.items.length === 0 && element("p.quiet", none),
      ...page.items.map((it) => entry(it, time)),
      pager(list, page),
    ];
  };
}

/**
 * @param {Answer | undefined} answer
 * @param {Record<string, string>} query
 * @returns {Node[]}
 */
export function why(answer, { about }) {
  const title = element(
    "p.filter",
    element("code", about),
    " ",
    link("a.undo", { why: null }, "Close"),
  );
  if (!answer) {
    return [title];
  }
  const { time, summary, holder, coordinator, producers, producer_count, story, gaps } = answer;
  const fact = (name, words) =>
    words && keyed(name, element("div.item", element("p", name), sentence("p", words)));
  const life = (it) =>
    `${ago(it.last_sign_of_life, time)}, ${it.connected ? "connected" : "disconnected"}`;
  const row = ({ transactional_id, holder }) => [
    transactional_id,
    [whyLink(transactional_id), client(holder), life(holder)],
  ];
  const columns = ["Id", "Holder", "Last sign of life"].map((name) => ({ name }));
  const more = producer_count - producers.length;
  const latest = story.map((it) => entry(it, time));
  const earlier = latest.splice(MAX_STORY);
  return [
    title,
    fact("What", summary.why),
    fact("When", summary.time && ago(summary.time, time)),
    fact("Fix", summary.fix),
    fact("Holder", holder && `${client(holder)}. Last sign of life ${life(holder)}`),
    fact("Rule", holder && rule(holder)),
    fact(
      "Coordinator",
      coordinator &&
        `${coordinator.state}, producer id ${coordinator.producer_id}, epoch ${coordinator.epoch}, timeout ${span(coordinator.timeout_ms)}`,
    ),
    producers.length > 0 && table(columns, producers.map(row)),
    more > 0 && element("p.quiet", `A narrower pattern shows the other ${number(more)}.`),
    latest.length > 0 && element("h3", "History"),
    ...latest,
    earlier.length > 0 &&
      element("details", element("summary", `${earlier.length} earlier`), ...earlier),
    ...gaps.map((gap) => sentence("p.warning", `Incomplete: ${gap}`)),
  ];
}

/**
 * @param {Answer} it
 * @param {string} now
 * @returns {Node}
 */
function entry(it, now) {
  const isObserved = it.mode === "observe";
  const failure = ["failed", "overtaken"].includes(it.outcome) && `abort ${it.outcome}`;
  const verb = failure || VERBS[it.event]?.[Number(isObserved)];
  const when = element(
    "div",
    element(verb && !isObserved ? "p.warning" : "p.notice", verb ?? it.event),
    element("p.quiet", ago(it.time, now)),
    it.count > 1 && element("p.quiet", `${number(it.count)} times`),
  );
  const name = it.transactional_id ?? it.client_id;
  const others = it.stem && it.count > 1 && it.stem !== name;
  const words = element(
    "div",
    element("p", name && whyLink(name), others && sentence("span.quiet", ` of \`${it.stem}\``)),
    element("p.quiet", client(it)),
    sentence("p", it.why),
    it.fix && sentence("p", `Fix: ${it.fix}`),
    element("p.quiet", `Rule ${rule(it)}`),
  );
  const key = [it.first_time, it.event, it.reason, it.stem ?? name, it.replica];
  return keyed(key.join(), element("div.item", when, words));
}

/**
 * @param {Answer} who
 * @returns {string}
 */
function client({ principal, source, client_id }) {
  return principal === null
    ? "a client that the proxy has not seen"
    : `${principal} at ${source}${client_id ? `, client id ${client_id}` : ""}`;
}

/**
 * @param {Answer} who
 * @returns {string}
 */
function rule({ rule, owner, help }) {
  return [rule, owner && `owner ${owner}`, help && `help: ${help}`].filter(Boolean).join(", ");
}
