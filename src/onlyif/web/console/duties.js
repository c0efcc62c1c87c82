// What a conversation waits for, and the form with which an operator ends each wait.

import { one, post } from "./api.js";
import { badge, button, facts, field, form, h, plain, reconcile, when, words } from "./dom.js";
import { inputsFor } from "./fields.js";

// One approval may take another's place. A click that comes sooner than this was meant for the first.
const READING_MS = 2000;

export const isApproval = ({ kind }) => kind === "approval";
const reasonInput = () => h("input.grow", { ariaLabel: "Reason", placeholder: "Reason", dir: "auto" });
const jsonInput = () => h("input", { placeholder: "JSON", spellcheck: false });
const deadline = (until) => (until ? ` until ${when(until)}` : "");

export const waitsFor = ({ kind, name, key, until }) =>
  `Waits for ${kind === "approval" ? `approval of ${words(name)}` : `${words(name)} ${key}`.trim()}${deadline(until)}`;

function parsed(input, what) {
  try {
    return input.value.trim() ? JSON.parse(input.value) : null;
  } catch {
    throw new Error(`${what} is not JSON. Write it like {"amount": 12}, or "text" in double quotes.`);
  }
}

// Not a form, so that Enter in the reason decides nothing. It names the approval whose values it shows.
export function approvalOf(id, wait, act) {
  const reason = reasonInput();
  const decide = (verb) => () => act(verb, { approval: wait.key, reason: reason.value });
  return h(
    "section.stack",
    { ariaLabel: `Approval of ${words(wait.name)}` },
    h(
      "p",
      h("strong", `Approve ${words(wait.name)} for ${id}?`),
      h("small", wait.until && ` Open${deadline(wait.until)}`),
    ),
    facts(wait.values),
    h("div.row", reason, button("Deny", decide("deny")), button("Approve", decide("approve"), "primary")),
  );
}

// What a back end would have sent. Text that is not a number is left for the server to refuse.
function typed(text, { type }) {
  if (type === "boolean") return text === "yes";
  return type !== "string" && /^-?\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : text;
}

// An input for each of the event's fields, or else one for JSON.
function dataOf(specs) {
  if (!specs) {
    const input = jsonInput();
    return { nodes: field("The event's data, if it has any", input), value: () => parsed(input, "The data") };
  }
  const inputs = inputsFor(specs);
  const entry = ([name, text]) => [name, typed(text, specs.find((spec) => spec.name === name).schema)];
  return { nodes: inputs.nodes, value: () => Object.fromEntries(Object.entries(inputs.values()).map(entry)) };
}

// `recorded` is one that came and did not end the wait. Another would be ignored, unless it replaces that.
function eventOf(wait, specs, recorded, act) {
  const data = dataOf(specs);
  const send = () =>
    act("event", { name: wait.name, key: wait.key, data: data.value(), replace: !!recorded });
  return h(
    "details",
    { open: !!recorded },
    h("summary", waitsFor(wait)),
    form(
      "stack",
      send,
      recorded && [
        h("small.notice.warn", `One was recorded on ${when(recorded.at)}, and the flow still waits.`),
        facts(recorded.data?.constructor === Object ? recorded.data : { data: recorded.data }),
      ],
      data.nodes,
      h("div", h("button", recorded ? "Replace the event" : "Send the event")),
    ),
  );
}

function effectOf(key, name, act) {
  const [result, reason] = [jsonInput(), reasonInput()];
  const settle = (done) => () =>
    act("settle", { key, done, result: done ? parsed(result, "The result") : null, reason: reason.value });
  return h(
    "section.stack",
    { ariaLabel: `Outcome of ${words(name)}` },
    h("p", h("strong", `Did ${words(name)} happen?`)),
    h("small", "Look for it in the back end. Its input is under Calls."),
    field("What it returned, if it happened", result),
    h("div.row", reason, button("Not done", settle(false)), button("Done", settle(true))),
  );
}

function handBackOf(specs, offers, act) {
  const inputs = inputsFor(specs, offers);
  const more = h("details.grow", h("summary", "Set fields first"), h("div.thirds", inputs.nodes));
  const handBack = () => act("hand-back", { set: inputs.values() });
  more.ontoggle = () => more.open && more.querySelector("label").scrollIntoView({ block: "center" });
  return Object.assign(form("row.hand-back", handBack, specs.length > 0 && more, h("button", "Hand back")), {
    inputs,
  });
}

function liftOf(act) {
  const limit = h("input", { type: "number", min: 0, step: "any", placeholder: "The usual amount again" });
  const lift = () => act("lift", { limit: limit.value ? limit.valueAsNumber : null });
  return form("row", lift, field("New limit, in dollars", limit), h("button", "Lift"));
}

export function duties(id, application, showing) {
  const node = h("div.duties.stack");
  const act = async (verb, body) => {
    await showing(() => post(`${one(id)}/${verb}`, body));
    if (document.activeElement === document.body) node.previousSibling.focus();
  };

  function show({ flow: entry, open, question, waits, unsettled, conversation }, replies) {
    const { request, desk } = conversation;
    const { undelivered, alert, reason } = desk;
    const [handed_over, limited] = [desk.served_by === "person", desk.served_by === "nobody"];
    const flow = application.flows.find(({ name }) => name === request?.flow);
    const asked = question ?? replies.findLast(({ step }) => step.kind === "ask")?.step.name;
    const specs = (flow?.fields ?? [])
      .filter((spec) => !spec.attachment)
      .sort((a, b) => (b.name === asked) - (a.name === asked));
    const isUnsettled = Object.keys(unsettled).length > 0;
    const notice = (text) => [text, () => h("small.notice.warn", plain(text))];
    const waitOf = (wait) => {
      if (isApproval(wait)) return [wait, () => approvalOf(id, wait, act)];
      const [name, key] = [wait.name.trim().toLowerCase(), wait.key.trim()];
      const isUnused = (event) =>
        event.name === name && event.key === key && !Object.keys(event.used_by).length;
      const recorded = conversation.events.find(isUnused);
      const family = [entry, ...(application.flows.find((one) => one.name === entry)?.offers ?? [])];
      const declaring = application.flows.find((one) => family.includes(one.name) && name in one.events);
      return [
        [wait, recorded?.at, recorded?.data],
        () => eventOf(wait, declaring?.events[name], recorded, act),
      ];
    };
    const entries = [
      handed_over && reason && !isUnsettled && notice(`Handed over: ${reason}`),
      undelivered && [
        undelivered,
        () => h("small.notice.warn", badge("undelivered"), " ", plain(undelivered)),
      ],
      alert && notice(`Needs a look: ${alert}.`),
      (undelivered || alert) &&
        !handed_over && ["dismiss", () => form("row", () => act("hand-back", {}), h("button", "Dismiss"))],
      ...Object.entries(unsettled).map(([key, name]) => [key, () => effectOf(key, name, act)]),
      ...waits.map(waitOf),
      limited && ["lift", () => liftOf(act)],
      handed_over &&
        !(isUnsettled && request.outcome) && [
          [flow?.name, request?.offers],
          () => handBackOf(specs, request?.offers, act),
        ],
    ];
    reconcile(node, open ? entries.filter(Boolean) : [], waits.some(isApproval) ? READING_MS : undefined);
    node.lastChild?.inputs?.show({ ...conversation.kept, ...request?.state });
  }

  return { node, show };
}
