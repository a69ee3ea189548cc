// What the page shows of `/v1/producer-ids`.

import { filterInForce, pager } from "./address.js";
import { ago, element, number, table } from "./text.js";

/** @typedef {import("./api.js").Answer} Answer */

const MINUTE_MS = 60_000;
const MINUTES = 60;

/**
 * @param {Answer | undefined} page
 * @param {Record<string, string>} query
 * @param {Answer} status
 * @returns {Node[]}
 */
export function tenants(page, { search }, { time, started_at }) {
  const filter =
    search && filterInForce("Only those with", search, { tenants: null, tenants_after: null });
  if (!page) {
    return [filter];
  }
  const seen = (Date.parse(time) - Date.parse(started_at)) / MINUTE_MS;
  const period =
    seen < MINUTES ? `since fencepost started, ${ago(started_at, time)}` : "in the last hour";
  if (page.items.length === 0) {
    return [filter, element("p.quiet", `None ${period}.`)];
  }
  const top = Math.max(1, ...page.items.flatMap((it) => it.by_minute));
  const bar = (count, n) => {
    const isUnseen = !count && MINUTES - 1 - n > seen;
    const node = element(count ? "span.some" : isUnseen ? "span.unseen" : "span");
    node.style.height = `${(100 * count) / top}%`;
    return node;
  };
  const row = ({ tenant, total, by_minute }) => [
    tenant,
    [
      tenant,
      number(total),
      number(Math.max(...by_minute)),
      element("div.minutes", ...by_minute.map(bar)),
    ],
  ];
  const axis = element("div.ends", element("span", "an hour ago"), element("span", "now"));
  const columns = [
    { name: "Tenant" },
    { name: "Total", spec: ".number" },
    { name: "Peak", spec: ".number" },
    { axis, spec: ".widest" },
  ];
  const key = `The totals are of the ids ${period}. A bar is one minute, and a full one is ${number(top)} in every row.`;
  return [
    filter,
    table(columns, page.items.map(row)),
    pager("tenants", page),
    element("p.quiet.key", key),
  ];
}
