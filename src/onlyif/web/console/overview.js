// A period's figures, and the conversations behind each of them.

import { erasures, get } from "./api.js";
import { bars, daysAgo, daysOf } from "./charts.js";
import { zoomable } from "./diagram.js";
import {
  button,
  count,
  counted,
  empty,
  fill,
  form,
  h,
  plain,
  route,
  save,
  table,
  trouble,
  when,
  words,
} from "./dom.js";
import { linkTo, outcomeBadge, outcomesOf } from "./lists.js";

// By label: how many days, today included. Null is all time.
const PERIODS = { Today: 1, "7 days": 7, "30 days": 30, "90 days": 90, All: null };
// Every outcome that is not named here is a `finish` of the flow's.
const KINDS = {
  finished: "Finished",
  handed_over: "Handed over",
  abandoned: "Abandoned",
  withdrawn: "Withdrawn",
  open: "Open",
  unknown: "Unknown",
};
const FIRST_ROWS = 6;
const PAGE_ROWS = 50;

const kindOf = (outcome) => (Object.hasOwn(KINDS, outcome) ? outcome : "finished");
const filterOf = (kind) => (kind === "finished" ? { finished: true } : { outcome: kind });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const given = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));

function money(amount) {
  const digits = amount >= 1 || !amount ? 2 : amount >= 0.0001 ? 4 : 6;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

const costOf = ({ cost_usd, unknown_cost, unknown_usage }) =>
  cost_usd == null ? "unknown" : `${unknown_cost + unknown_usage ? "≥ " : ""}${money(cost_usd)}`;

function duration(seconds) {
  const [unit, size] =
    Object.entries({ d: 86_400, h: 3600, min: 60 }).find(([, size]) => seconds >= size) ?? [];
  return unit ? `${(seconds / size).toFixed(1)} ${unit}` : `${Math.round(seconds)} s`;
}

function controlsOf({ since = "", until = "", flow = "" }, flows) {
  // An empty `since` is all time, and none is the default week.
  const address = (changes) => route("", { since, ...given({ until, flow }), ...changes });
  const preset = ([label, days]) => {
    const start = days ? daysAgo(days - 1) : "";
    const href = route("", { since: start, ...given({ flow }) });
    return h("a", { href, ariaCurrent: start === since && !until ? "true" : null }, label);
  };
  const choose = ({ target }) => (location.hash = address(Object.fromEntries(new FormData(target))));
  const day = (name, value, ariaLabel) => h("input", { type: "date", name, value, ariaLabel });
  const options = flows.map(({ name }) => h("option", { selected: name === flow }, name));
  return form(
    "row.controls",
    choose,
    h("div.presets", Object.entries(PERIODS).map(preset)),
    day("since", since, "From"),
    day("until", until, "To"),
    h("select", { name: "flow", ariaLabel: "Flow" }, h("option", { value: "" }, "All flows"), options),
    h("button", "Show"),
  );
}

function tilesOf(report, behind) {
  const total = sum(report.requests.map((row) => row.count));
  const tile = (look, label, figure, note, filter) =>
    h(
      `a.tile.card.${look}`,
      { href: behind(filter) },
      h("span", label),
      h("strong", figure),
      h("small", note),
    );
  const ofKind = ([kind, label]) => {
    const number = sum(report.requests.filter((row) => kindOf(row.outcome) === kind).map((row) => row.count));
    const share = `${total ? Math.round((100 * number) / total) : 0}% of requests`;
    return (number > 0 || kind !== "unknown") && tile(kind, label, count(number), share, filterOf(kind));
  };
  return h(
    "div.tiles",
    tile("", "Requests", count(total), `began in this period`, { began: true }),
    Object.entries(KINDS).map(ofKind),
    tile("", "Conversations", count(report.conversations), counted(report.turns, "turn"), {}),
    tile("", "Cost", costOf(report), counted(report.model_calls, "model call"), {}),
  );
}

const section = (title, ...content) => h("section.card.stack", { ariaLabel: title }, h("h2", title), content);

function chartsOf(report, behind) {
  const days = daysOf(report);
  const byKind = ({ day, outcomes }) =>
    Object.entries(KINDS).map(([kind, label]) => ({
      value: sum(Object.keys(outcomes).map((outcome) => (kindOf(outcome) === kind ? outcomes[outcome] : 0))),
      look: kind,
      label: label.toLowerCase(),
      href: behind({ day, ...filterOf(kind) }),
    }));
  const [title, measure, format] = report.cost_usd ? ["Cost", "cost_usd", money] : ["Turns", "turns", count];
  const spent = (one) => [{ value: one[measure], look: "spent", label: "", href: behind({ day: one.day }) }];
  return h(
    "div.halves",
    section("Requests by day", bars(days, byKind, count)),
    section(`${title} by day`, bars(days, spent, format)),
  );
}

const outcomesTable = ({ requests }, behind) =>
  table(
    ["Flow", "Outcome", "Requests", "Turns", "Median time", "Cost"],
    requests.map((row) => [
      row.flow,
      outcomeBadge(row.outcome),
      h("a", { href: behind({ flow: row.flow, outcome: row.outcome }) }, count(row.count)),
      count(row.turns),
      duration(row.median_seconds),
      costOf(row),
    ]),
  );

// `rows` have the most frequent first. `describe(row)` gives its text, and the address of its conversations.
function ranking(title, rows, describe, none) {
  const item = (row) => {
    const [text, href] = describe(row);
    const node = h(
      "a.rank",
      { href },
      h("span", { dir: "auto" }, text, " ", h("small", `in ${row.flow}`)),
      h("b", count(row.count)),
    );
    node.style.setProperty("--share", `${(100 * row.count) / rows[0].count}%`);
    return node;
  };
  const list = h("div.ranks");
  const showAll = () => fill(list, rows.map(item)).children[FIRST_ROWS].focus();
  const more = rows.length > FIRST_ROWS && button(`Show all ${count(rows.length)}`, showAll);
  return section(
    title,
    rows.length ? fill(list, rows.slice(0, FIRST_ROWS).map(item), more) : h("p.dim", none),
  );
}

const rankingsOf = (report, behind) =>
  h(
    "div.thirds",
    ranking(
      "Where customers left",
      report.left_at,
      ({ flow, question }) => [
        words(question ?? "at no question"),
        behind({ flow, left_at: question ?? "" }),
      ],
      "Nobody left.",
    ),
    ranking(
      "Why they were handed over",
      report.hand_overs,
      ({ flow, reason }) => [plain(reason), behind({ flow, reason })],
      "Nobody was handed over.",
    ),
    ranking(
      "Unanswered questions",
      report.unanswered,
      ({ flow, question }) => [question, behind({ flow, unanswered: question })],
      "None was recorded.",
    ),
  );

// It opens on the flow with the most requests.
function trafficOf({ requests }, { since, until }, flows, behind) {
  const size = (name) => sum(requests.filter((row) => row.flow === name).map((row) => row.count));
  const names = flows
    .map(({ name }) => name)
    .filter(size)
    .sort((a, b) => size(b) - size(a));
  if (!names.length) return null;
  const holder = h("div.traffic");
  const choice = h(
    "select",
    { ariaLabel: "Diagram of", onchange: load },
    names.map((name) => h("option", name)),
  );

  async function load() {
    const flow = choice.value;
    const cells = ({ start, label, end, count: number }, edge) => [
      [end === "Decision" ? "On to the next test" : end, h("br"), h("small", label || `after ${start}`)],
      number > 0 ? h("a", { href: behind({ flow, edge }) }, count(number)) : h("span.dim", number ?? "not counted"),
    ];
    const draw = ({ svg, edges }) => [
      zoomable(h("div.drawing"), svg, `Diagram of ${flow}, with the requests on each edge`),
      table(["Edge", "Requests"], edges.map(cells)),
    ];
    const content = await get(`flows/${encodeURIComponent(flow)}/traffic`, given({ since, until })).then(
      draw,
      trouble,
    );
    if (flow === choice.value) fill(holder, content);
  }

  load();
  const heading = h("div.row", h("h2.grow", "Paths through the flow"), choice);
  return h("section.card.stack", { ariaLabel: "Paths" }, heading, holder);
}

const caveatsOf = ({ incomplete, conversations_erased, unknown_turns }) => [
  incomplete.length > 0 &&
    h(
      "p.notice.warn",
      "Some turns can no longer be read, and are not counted: ",
      incomplete.map((id) => [linkTo({ id }), " "]),
    ),
  h(
    "small",
    "Days are in UTC. A request counts on the day that it began, with the outcome that it has now.",
    conversations_erased > 0 &&
      ` The figures include ${counted(conversations_erased, "erased conversation")}.`,
    unknown_turns > 0 &&
      ` ${counted(unknown_turns, "turn")} of an earlier format may hide unanswered questions.`,
  ),
];

export function overview({ values, application: { flows }, signal, again }) {
  const chosen = { since: daysAgo(6), ...values };
  const scope = given({ since: chosen.since, until: chosen.until, flow: chosen.flow });
  const behind = (filter) => route("figure", { ...scope, ...filter });
  const download = (name) => async () => save(`${name}.csv`, await get(name, { ...scope, format: "csv" }));
  const body = h(
    "div.stack",
    h("p.empty", { role: "status" }, "Counting… The first time, this reads every conversation."),
  );
  const draw = (report) =>
    report.days.length
      ? [
          tilesOf(report, behind),
          chartsOf(report, behind),
          rankingsOf(report, behind),
          h("section.outcomes", { ariaLabel: "Outcomes" }, outcomesTable(report, behind)),
          trafficOf(report, scope, flows, behind),
          caveatsOf(report),
          h(
            "div.row",
            button("Report as CSV", download("report")),
            button("Audit as CSV", download("audit")),
          ),
        ]
      : h(
          "div.card.stack",
          h(
            "p.empty",
            "Nothing happened in this period. ",
            h("a", { href: "#/flows" }, "Chat with a flow"),
            ".",
          ),
        );
  const fail = (error) => (error.mended?.then(() => signal.aborted || again()), trouble(error));
  get("report", scope)
    .then(draw, fail)
    .then((content) => fill(body, content));
  erasures.addEventListener("message", again, { signal });
  return [h("div.row", h("h1.grow", "Overview"), controlsOf(chosen, flows)), body];
}

function describe({ since, until, day, flow, outcome, finished, left_at, edge, reason, unanswered }) {
  const parts = [
    flow,
    outcome && words(outcome),
    finished && "finished",
    left_at != null && `left at ${words(left_at) || "no question"}`,
    edge != null && "one edge of the diagram",
    reason != null && `handed over: ${plain(reason)}`,
    unanswered != null && `unanswered: ${unanswered}`,
    day ?? ([since && `from ${since}`, until && `to ${until}`].filter(Boolean).join(" ") || "all time"),
  ];
  return parts.filter(Boolean).join(" · ");
}

export async function figure({ values, signal, again }) {
  const found = await get("report/conversations", { ...values, limit: PAGE_ROWS });
  const skip = Number(values.skip ?? 0);
  const pageAt = (place, label) =>
    h("a.button", { href: route("figure", { ...values, skip: place }) }, label);
  const cells = (row) => [
    [linkTo(row), h("br"), h("small", row.flow)],
    outcomesOf(row),
    h("small", when(row.at)),
  ];
  erasures.addEventListener("message", again, { signal });
  return [
    h("h1", counted(found.count, "conversation")),
    h("p.dim", { dir: "auto" }, describe(values)),
    found.erased > 0 &&
      h("p.notice", `${count(found.erased)} of them can no longer be opened, having been erased.`),
    found.rows.length
      ? h("div.list", table(["Conversation", "Outcome", "Last activity"], found.rows.map(cells)))
      : h("div.card", empty("There is none to show.")),
    h(
      "div.row",
      skip > 0 && pageAt(0, "First page"),
      skip + PAGE_ROWS < found.count - found.erased && pageAt(skip + PAGE_ROWS, "Next page"),
    ),
  ];
}
