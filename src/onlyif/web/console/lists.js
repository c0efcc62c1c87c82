// Conversations and jobs, and the queue of those that wait for an operator.

import { erasures, get, keepUp, ledgerOf, one, post } from "./api.js";
import {
  badge,
  complain,
  count,
  empty,
  fill,
  form,
  fromNow,
  h,
  outside,
  plain,
  reconcile,
  route,
  suggesting,
  table,
  when,
  words,
} from "./dom.js";
import { approvalOf, isApproval, waitsFor } from "./duties.js";

const QUEUE_SECONDS = 5;
const CLOSING_UP_MS = 10_000;
const STATUSES = `waiting finished handed_over spending_limit undelivered approval attention wait running retry_scheduled`;

export const linkTo = ({ id }) => h("a", { href: route("conversation", { id }) }, id);

const UNFINISHED = ["handed_over", "abandoned", "withdrawn", "open", "unknown"];
const LAST_REQUESTS = 3;

// A `finish` may be a refusal, so its badge does not look like a success.
export const outcomeBadge = (outcome) =>
  h(`span.badge.${UNFINISHED.includes(outcome) ? outcome : "finished"}`, words(outcome));

export const outcomesOf = ({ flow, requests }) => [
  requests.length > LAST_REQUESTS && h("small", `${requests.length - LAST_REQUESTS} earlier, then`),
  requests
    .slice(-LAST_REQUESTS)
    .map((one) => h("p", outcomeBadge(one.outcome), one.flow !== flow && h("small", ` ${one.flow}`))),
];

const customerOf = ({ customer }) =>
  Object.entries(customer)
    .map(([name, value]) => `${words(name)} ${value}`)
    .join(" · ");

// How many rows all the pages have. With more than one page that takes a scan, so it may come later.
function totalOf({ after, limit, ...filters }, rows, node) {
  const show = (number) => fill(node, count(number));
  if (!after && !rows.after) return show(rows.length);
  get("count", filters).then((found) => show(found.count), complain);
  return node;
}

function pager(page, { after, ...filters }, rows) {
  return [
    after && h("a.button", { href: route(page, filters) }, "First page"),
    rows.after && h("a.button", { href: route(page, { ...filters, after: rows.after }) }, "Next page"),
  ];
}

export async function conversations({ values, application: { flows }, signal, again }) {
  const text = (name, label) =>
    h("input.grow", {
      name,
      value: values[name] ?? "",
      placeholder: label,
      ariaLabel: label,
      autocapitalize: "off",
    });
  const options = flows.map(({ name }) => h("option", { selected: name === values.flow }, name));
  const statuses = new Set([...STATUSES.split(" "), ...flows.flatMap((flow) => flow.outcomes)]);
  const search = ({ target }) => {
    const filters = [...new FormData(target)].map(([name, value]) => [name, value.trim()]);
    const address = route(
      "conversations",
      filters.filter(([, value]) => value),
    );
    return address === location.hash ? again() : (location.hash = address);
  };
  const cells = (row) => [
    [linkTo(row), h("br"), h("small", [row.flow, customerOf(row)].filter(Boolean).join(" · "))],
    outcomesOf(row),
    [
      badge(row.status),
      row.question && h("small", ` asks for ${words(row.question)}`),
      row.waits.map((wait) => h("p", h("small", waitsFor(wait)))),
    ],
    h("small", when(row.at)),
  ];
  const rows = await get("conversations", { ...values, outcomes: true });
  erasures.addEventListener("message", again, { signal });
  return [
    h("div.row", h("h1", "Conversations"), totalOf(values, rows, h("span.badge.total"))),
    form(
      "row",
      search,
      text("id_start", "Id, or its start"),
      h("select.grow", { name: "flow", ariaLabel: "Flow" }, h("option", { value: "" }, "All flows"), options),
      suggesting(
        text("status", "Status"),
        [...statuses].map((value) => ({ value })),
      ),
      text("question", "Open question"),
      h("button", "Find"),
    ),
    rows.length
      ? h("div.list", table(["Conversation", "Outcome", "Status", "Last activity"], rows.map(cells)))
      : h("div.card", empty("No conversation or job matches.")),
    h("div.row", pager("conversations", values, rows)),
  ];
}

// Its approvals are made once, so that they keep their focus and text. What can change comes below them.
function waitingOf({ id, flow, waits, customer }, act) {
  const approvals = waits.filter(isApproval).map((wait) => approvalOf(id, wait, act));
  const [standing, time, news] = [h("span.grow"), h("small"), h("div.stack.news")];
  const heading = h("div.row", h("h2", linkTo({ id })), h("small", flow), standing, time);
  const whose = customerOf({ customer }) && h("p.whose", { dir: "auto" }, customerOf({ customer }));
  const card = h("article.waiting.card.stack", { ariaLabel: id }, heading, whose, approvals, news);
  let shown;

  function show(row, keepsSize) {
    const { status, since, reason, last_message, replied_by, unsettled } = row;
    card.style.height = shown && keepsSize ? `${card.getBoundingClientRect().height}px` : "";
    if (shown === (shown = JSON.stringify(row))) return;
    fill(standing, badge(status));
    fill(time, since && h("time", { dateTime: since, title: when(since) }));
    fill(
      news,
      reason && status !== "approval" && h("p.why", plain(reason)),
      Object.values(unsettled).map((name) =>
        h("p.notice.warn", `Nobody knows whether ${words(name)} happened.`),
      ),
      last_message && h("q.dim", { dir: "auto" }, last_message),
      (replied_by || status !== "approval") &&
        h("small", replied_by ? `${replied_by} has replied` : "Nobody has replied"),
    );
  }

  return Object.assign(card, { show });
}

const verdictOf = ({ name, yes, by }) =>
  yes == null
    ? `The approval of ${words(name)} was withdrawn, or its values changed.`
    : `${by ?? "An operator"} ${yes ? "approved" : "denied"} ${words(name)}.`;

// In place of a card that has gone. It says how its approvals ended, since another operator may have decided.
function goneOf([id, approvals], stillWaits, height) {
  const verdicts = h("span");
  const where = stillWaits ? " still waits, on a new card. " : " no longer waits here. ";
  const card = h("div.card", h("p.empty", linkTo({ id }), where, verdicts));
  card.style.height = `${height}px`;
  const wasHere = (ended) => approvals.some(({ key }) => key === ended.id);
  if (approvals.length)
    ledgerOf(id, { after: -1 })
      .then((found) => found?.conversation.desk.ended_approvals.filter(wasHere) ?? [])
      .then((ended) => fill(verdicts, ended.map(verdictOf).join(" ")), complain);
  return card;
}

const stuckOf = ({ since, cause, temporal_ui }) =>
  h(
    "div.card.stack",
    h("p.notice.bad", `A sender's messages have been held up since ${when(since)}: ${plain(cause)}`),
    h("small", "They are kept, and tried again every minute until the fault is mended."),
    temporal_ui && h("div", outside(temporal_ui, "Open in Temporal")),
  );

export async function queue({ values, signal }) {
  const [holder, pages, inboxes] = [h("div.stack"), h("div.row"), h("div.stack")];
  const total = h("span.badge.total");
  const nobody = values.after
    ? "This page is now empty. Others may wait on the first."
    : "Nobody is waiting.";
  // The list can lag a moment behind what was decided here.
  const decided = new Set();
  // No card may slide under a click that was meant for another. So one that is dealt with leaves a gap of
  // its size, and a new one comes last, until pointer and focus are elsewhere and nothing was decided lately.
  let [places, decidedAt] = [[], 0];

  function draw(rows) {
    const waiting = new Map();
    for (const { at, ...row } of rows) {
      row.waits = row.waits.filter((wait) => !decided.has(JSON.stringify([row.id, wait])));
      const act = (verb, body) =>
        post(`${one(row.id)}/${verb}`, body)
          .then(() =>
            decided.add(JSON.stringify([row.id, row.waits.find(({ key }) => key === body.approval)])),
          )
          .finally(() => ((decidedAt = Date.now()), load()));
      const place = JSON.stringify([row.id, row.waits.filter(isApproval)]);
      if (row.status !== "approval" || row.waits.length) waiting.set(place, { row, act });
    }
    // The holder itself does not feel the pointer while it settles.
    const isHeld =
      holder.parentNode?.matches(":hover") ||
      holder.matches(":focus-within") ||
      Date.now() - decidedAt < CLOSING_UP_MS;
    const ids = new Set([...waiting.values()].map(({ row }) => row.id));
    const entryOf = (place, n) => {
      const { row, act } = waiting.get(place) ?? {};
      if (row) return [place, () => waitingOf(row, act)];
      const stillWaits = ids.has(JSON.parse(place)[0]);
      const height = holder.children[n].getBoundingClientRect().height;
      return [[place, stillWaits], () => goneOf(JSON.parse(place), stillWaits, height)];
    };
    places = [...new Set([...(isHeld ? places : []), ...waiting.keys()])];
    const none = waiting.size ? [] : [["none", () => h("div.card", empty(nobody))]];
    reconcile(holder, [...places.map(entryOf), ...none]);
    for (const [n, place] of places.entries()) holder.children[n].show?.(waiting.get(place).row, isHeld);
    for (const time of holder.querySelectorAll("time")) fill(time, fromNow(time.dateTime));
    const links = pager("queue", values, rows).filter(Boolean);
    reconcile(
      pages,
      links.map((link) => [link.href, () => link]),
    );
  }

  async function load() {
    const filters = { ...values, queue: true };
    const [rows, stuck] = await Promise.all([
      get("conversations", { ...filters, outcomes: true }),
      get("inboxes"),
    ]);
    totalOf(filters, rows, total);
    draw(rows);
    reconcile(
      inboxes,
      stuck.map((inbox) => [inbox, () => stuckOf(inbox)]),
    );
  }

  await load();
  keepUp(signal, load, () => QUEUE_SECONDS);
  return h(
    "div.stack.narrow.queue",
    h("div.row", h("h1", "Queue"), total),
    h("p.dim", "Hand-overs, approvals, spending limits and failed deliveries. Longest wait first."),
    holder,
    pages,
    inboxes,
  );
}
