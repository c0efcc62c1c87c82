// How one turn reads: its messages, its reply, and the line that opens it in the inspector.

import { dollars, facts, h, json, plain, when, words } from "./dom.js";

// What each kind of message is called that neither the customer nor an operator wrote to the other.
const HAPPENINGS = {
  start: () => "Started",
  open: ({ flow }) => `Opened ${flow}`,
  event: ({ name, key }) => `Event: ${words(name)} ${key}`,
  remind: () => "Reminder",
  deadline: (_, { is_retry }) => (is_retry ? "Tried again" : "Deadline"),
  undelivered: () => "Not delivered",
  take_over: () => "Taken over",
  hand_back: () => "Handed back",
  lift: () => "Spending limit lifted",
  approve: () => "Approved",
  deny: () => "Denied",
  settle: ({ done }) => `Settled as ${done ? "done" : "not done"}`,
};

export const byOperator = (turn) => turn.messages.at(-1).kind === "operator";

function attachmentOf({ ref, name, media_type }, files) {
  const href = `.${files.get(ref + name).url}`;
  const shown = /^image\/(jpeg|png|gif|webp|avif)$/.test(media_type);
  return h("a", { href, target: "_blank" }, shown && h("img", { src: href, alt: "" }), name);
}

// An operator's message that has no reply yet. Once it has, that reply is its text.
export function onItsWay({ by, text }, calls = []) {
  const isRetried = ({ kind, outcome, attempts }) =>
    kind === "delivery" && (outcome === "retry_scheduled" || attempts > 1);
  const state = calls.some(isRetried)
    ? "Not delivered yet, and being retried. Do not send it again."
    : "Sending…";
  return h(
    "div.bubble.operator.sending",
    h("small", by ?? "Operator"),
    h("span", { dir: "auto" }, text),
    h("small", state),
  );
}

function messageOf(message, turn, before, files) {
  const { kind, by, at, text, fields, picks, data } = message;
  const attached = message.attachments.map((file) => attachmentOf(file, files));
  if (kind === "operator") return !turn.reply && onItsWay(message, turn.calls);
  if (kind !== "say")
    return h(
      "div.happening",
      h(
        "small",
        h("strong", HAPPENINGS[kind]?.(message, turn) ?? words(kind)),
        by && ` by ${by}`,
        ` · ${when(at)}`,
      ),
      text && h("span", { dir: "auto" }, text),
      facts({ ...fields, ...(data?.constructor === Object ? data : data != null && { data }) }),
      attached,
    );
  const label = (value) =>
    before?.labels[before.step.choices.findIndex((choice) => json(choice) === json(value))];
  const picked = Object.entries(picks).map(
    ([name, value]) => label(value) ?? `${words(name)}: ${json(value)}`,
  );
  const said = [text, ...picked].filter(Boolean).join("\n");
  // A back end sends its trusted values again with every message.
  const set = Object.entries(fields).filter(([name, value]) => json(before?.state[name]) !== json(value));
  return [
    set.length > 0 && h("div.happening", facts(Object.fromEntries(set))),
    (said || attached.length > 0) &&
      h("div.bubble.customer", { title: when(at) }, said && h("span", { dir: "auto" }, said), attached),
  ];
}

function replyOf(turn, isJob) {
  const { messages, reply, delivered, ended } = turn;
  const unsent = !isJob && !delivered && !messages.some(({ kind }) => kind === "say");
  return [
    reply.text &&
      h(
        `div.bubble.${byOperator(turn) ? "operator" : "bot"}.${unsent ? "unsent" : ""}`,
        { title: when(ended) },
        byOperator(turn) && h("small", messages.at(-1).by ?? "Operator"),
        unsent && h("small", "Not sent to the customer"),
        h("span", { dir: "auto" }, unsent ? plain(reply.text) : reply.text),
      ),
    reply.problem && h("small.notice.warn", plain(reply.problem)),
  ];
}

function summaryOf({ number, reply, calls }) {
  const paid = calls.filter((call) => call.kind === "prompt");
  const cost = paid.some((call) => call.cost_usd == null)
    ? null
    : paid.reduce((sum, call) => sum + call.cost_usd, 0);
  const partsDone = (name) => {
    const parts = calls.filter((call) => call.name === name && !call.repairs);
    return parts.length > 1
      ? ` (${parts.filter((call) => call.seconds != null).length} of ${parts.length} done)`
      : "";
  };
  const doing = calls
    .filter((call) => call.seconds == null)
    .map((call) => `${call.name} ${words(call.outcome)}${partsDone(call.name)}`);
  const parts = reply
    ? [
        [...new Set([reply.step.kind, reply.step.name])].join(" "),
        ...reply.effects,
        paid.length > 0 && dollars(cost),
      ]
    : [`${[...new Set(doing)].join(", ") || "working"}…`];
  return [`Turn ${number}`, ...parts].filter(Boolean).join(" · ");
}

// `before` is the reply to the turn before, whose choices this turn's picks name.
export const turnOf = (turn, { before, files, isJob, inspect }) => [
  turn.messages.map((message) => messageOf(message, turn, before, files)),
  turn.reply && replyOf(turn, isJob),
  !byOperator(turn) && h("button.step", { value: turn.number, onclick: inspect }, summaryOf(turn)),
];
