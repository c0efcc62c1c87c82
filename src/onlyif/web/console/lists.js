// Conversations and jobs, and the queue of those that wait for an operator.

import { erasures, get, keepUp, one, post } from "./api.js";
import {
  badge,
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

const linkTo = ({ id }) => h("a", { href: route("conversation", { id }) }, id);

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
    [linkTo(row), h("br"), h("small", row.flow)],
    [
      badge(row.status),
      row.question && h("small", ` asks for ${words(row.question)}`),
      row.waits.map((wait) => h("p", h("small", waitsFor(wait)))),
    ],
    h("small", when(row.at)),
  ];
  const rows = await get("conversations", values);
  erasures.addEventListener("message", again, { signal });
  return [
    h("h1", "Conversations"),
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
      ? table(["Conversation", "Status", "Last activity"], rows.map(cells))
      : h("div.card", empty("No conversation or job matches.")),
    h("div.row", pager("conversations", values, rows)),
  ];
}

function waitingOf(row, act) {
  const { id, flow, status, since, reason, last_message, replied_by, waits, unsettled } = row;
  const approvals = waits.filter(isApproval);
  return h(
    "article.waiting.card.stack",
    { ariaLabel: id },
    h(
      "div.row",
      h("h2", linkTo(row)),
      h("small", flow),
      h("span.grow", badge(status)),
      since && h("small", h("time", { dateTime: since, title: when(since) })),
    ),
    reason && status !== "approval" && h("p.why", plain(reason)),
    Object.values(unsettled).map((name) =>
      h("p.notice.warn", `Nobody knows whether ${words(name)} happened.`),
    ),
    last_message && h("q.dim", { dir: "auto" }, last_message),
    (replied_by || status !== "approval") &&
      h("small", replied_by ? `${replied_by} has replied` : "Nobody has replied"),
    approvals.map((wait) => approvalOf(id, wait, act)),
  );
}

function goneOf(id, height) {
  const card = h("div.card", h("p.empty", linkTo({ id }), " no longer waits here."));
  card.style.height = `${height}px`;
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
  // The list can lag a moment behind what was decided here.
  const decided = new Set();
  // No card may slide under a click that was meant for another. So one that is dealt with leaves a gap of
  // its size, and a new one comes last, until the pointer is elsewhere and nothing was decided lately.
  let [places, decidedAt] = [new Map(), 0];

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
      if (row.status !== "approval" || row.waits.length) waiting.set(place, [row, () => waitingOf(row, act)]);
    }
    // The holder itself does not feel the pointer while it settles.
    const isHeld = holder.parentNode?.matches(":hover") || Date.now() - decidedAt < CLOSING_UP_MS;
    const gap = (place, n) => [
      place,
      [place, () => goneOf(JSON.parse(place)[0], holder.children[n].getBoundingClientRect().height)],
    ];
    places = new Map([...(isHeld ? [...places.keys()].map(gap) : []), ...waiting]);
    const none = waiting.size ? [] : [["none", () => h("div.card", empty("Nobody is waiting."))]];
    reconcile(holder, [...places.values(), ...none]);
    for (const time of holder.querySelectorAll("time")) fill(time, fromNow(time.dateTime));
    const links = pager("queue", values, rows).filter(Boolean);
    reconcile(
      pages,
      links.map((link) => [link.href, () => link]),
    );
  }

  async function load() {
    const [rows, stuck] = await Promise.all([get("conversations", { ...values, queue: true }), get("inboxes")]);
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
    h("h1", "Queue"),
    h("p.dim", "Hand-overs, approvals, spending limits and failed deliveries. Longest wait first."),
    holder,
    pages,
    inboxes,
  );
}
