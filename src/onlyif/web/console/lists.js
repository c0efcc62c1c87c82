// Conversations and jobs, and the queue of those that wait for an operator.

import { erasures, get, keepUp, one, post } from "./api.js";
import {
  badge,
  empty,
  fill,
  form,
  fromNow,
  h,
  plain,
  reconcile,
  route,
  suggesting,
  table,
  when,
  words,
} from "./dom.js";
import { approvalOf, waitsFor } from "./duties.js";

const QUEUE_SECONDS = 5;
const STATUSES = `waiting finished handed_over spending_limit undelivered approval wait running retry_scheduled`;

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
  const approvals = waits.filter(({ kind }) => kind === "approval");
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
    approvals.map((wait) => approvalOf(wait, act)),
  );
}

export async function queue({ values, signal }) {
  const [holder, pages] = [h("div.stack"), h("div.row")];
  // The list can lag a moment behind what was decided here.
  const decided = new Set();

  function draw(rows) {
    const entry = ({ at, ...row }) => {
      row.waits = row.waits.filter((wait) => !decided.has(JSON.stringify([row.id, wait])));
      const act = (verb, body) =>
        post(`${one(row.id)}/${verb}`, body)
          .then(() =>
            decided.add(JSON.stringify([row.id, row.waits.find(({ key }) => key === body.approval)])),
          )
          .finally(load);
      return (row.status !== "approval" || row.waits.length > 0) && [row, () => waitingOf(row, act)];
    };
    const entries = rows.map(entry).filter(Boolean);
    reconcile(
      holder,
      entries.length ? entries : [["none", () => h("div.card", empty("Nobody is waiting."))]],
    );
    for (const time of holder.querySelectorAll("time")) fill(time, fromNow(time.dateTime));
    const links = pager("queue", values, rows).filter(Boolean);
    reconcile(
      pages,
      links.map((link) => [link.href, () => link]),
    );
  }

  const load = async () => draw(await get("conversations", { ...values, queue: true }));
  await load();
  keepUp(signal, load, () => QUEUE_SECONDS);
  return h(
    "div.stack.narrow.queue",
    h("h1", "Queue"),
    h("p.dim", "Hand-overs, approvals, spending limits and failed deliveries. Longest wait first."),
    holder,
    pages,
  );
}
