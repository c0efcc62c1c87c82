// One conversation or job: its messages, kept up to date, beside what each turn did.

import { erasures, get, keepUp, ledgerOf, one, remove } from "./api.js";
import { forget } from "./comparison.js";
import { composer, trialOf } from "./composer.js";
import { badge, button, complain, empty, fill, h, json, outside, save } from "./dom.js";
import { duties } from "./duties.js";
import { inspector } from "./inspector.js";
import { byOperator, onItsWay, turnOf } from "./transcript.js";

const FIRST_TURNS = 50;
const WAIT_SECONDS = 25;
const LOOK_MS = 2000;
// One that has ended can still be erased.
const ENDED_SECONDS = 10;

const gone = (id) => [
  h("h1", id),
  h(
    "div.card",
    empty("There is no conversation or job with this id. If there was one, it is gone: it has been erased."),
  ),
];

// A log that stays at its end as it grows or shrinks, unless the operator has scrolled up.
// `mustShow()` may give a message that it should not scroll past.
function logOf(children, mustShow) {
  const inner = h("div.stack", children);
  const node = h("div.log", { tabIndex: 0 }, inner);
  let [following, top] = [true, 0];
  const toEnd = () => {
    following = true;
    node.scrollTo(0, mustShow() ? mustShow().offsetTop - 8 : node.scrollHeight);
    top = node.scrollTop;
  };
  node.onscroll = () => {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 40;
    [following, top] = [atEnd || (following && node.scrollTop >= top), node.scrollTop];
  };
  const observer = new ResizeObserver(() => following && toEnd());
  for (const part of [node, inner]) observer.observe(part);
  const showOnly = (part) => {
    following = false;
    part.scrollIntoView({ block: "nearest" });
  };
  return { node, toEnd, showOnly };
}

export async function conversation({ values, application, signal, again }) {
  const { id } = values;
  if (!id?.trim()) return empty("This address names no conversation.");
  // By number. A turn in progress has no reply yet.
  const turns = new Map();
  const files = new Map();
  // By message id: what this page has sent, until the ledger shows it.
  const unanswered = new Map();
  // The ids of the messages that the ledger has shown.
  const accepted = new Set();
  let ledger, selected;
  let chosen = Number(values.turn) || null;
  let after = chosen ? 0 : -FIRST_TURNS;

  const flowName = () => ledger?.flow ?? values.flow;
  const kind = () => application.flows.find(({ name }) => name === flowName())?.kind;
  const heading = h("div.row");
  const actions = h("div.row.actions");
  const earlier = h("div");
  const ended = h("div.stack", { role: "log", ariaLabel: "Messages" });
  const running = h("div.turn");
  const pending = h("div.turn");
  const panel = inspector(files, chosen ? "Calls" : "Path");
  const writing = composer(id, values, showing, signal);
  const duty = duties(id, application, showing);
  const log = logOf(
    [earlier, ended, running, pending, writing.choices],
    // After a hand-over, the customer's words matter more than the fixed reply below them.
    () =>
      ledger?.status === "handed_over" && !pending.firstChild && ended.lastChild?.querySelector(".customer"),
  );

  function nodesOf(turn) {
    const inspect = () => {
      chosen = turns.has(turn.number + 1) ? turn.number : null;
      select();
      panel.node.scrollIntoView({ block: "nearest" });
    };
    return turnOf(turn, {
      before: turns.get(turn.number - 1)?.reply,
      files,
      isJob: kind() === "job",
      inspect,
    });
  }

  // The inspector follows the latest turn, unless an earlier one was chosen.
  function select() {
    const turn = turns.get(chosen) ?? [...turns.values()].findLast((other) => !byOperator(other));
    for (const step of log.node.querySelectorAll(".step"))
      step.ariaPressed = String(Number(step.value) === turn.number);
    if (selected !== (selected = JSON.stringify(turn ?? null))) panel.show(flowName(), turn);
  }

  async function load({ wait = 0, all = false } = {}) {
    const found = await ledgerOf(id, { after: all ? 0 : after, wait });
    // It was erased, and its id may have been used again.
    if (ledger && found?.origin !== ledger.origin) return again();
    if (!found) return (after = 0);
    // An answer can be overtaken by a later one.
    if (found.conversation.turns < after) return;
    if (!ledger || all) {
      turns.clear();
      fill(ended);
      const more = !all && found.turns[0]?.number > 1;
      fill(
        earlier,
        found.missing.map((text) => h("p.notice.warn", text)),
        more && button("Show all earlier turns", () => load({ all: true })),
      );
    }
    [ledger, after] = [found, found.conversation.turns];
    for (const file of found.files) files.set(file.id + file.name, file);
    for (const [number, turn] of turns) if (!turn.reply) turns.delete(number);
    let current;
    for (const turn of found.turns.filter(({ number }) => !turns.has(number))) {
      turns.set(turn.number, turn);
      if (turn.reply) ended.append(h("div.turn", nodesOf(turn)));
      else current = turn;
    }
    const queued = found.inbox.filter(({ kind }) => kind === "operator");
    for (const message of [...found.turns.flatMap((turn) => turn.messages), ...queued]) {
      unanswered.get(message.id)?.remove();
      accepted.add(message.id);
    }
    fill(
      running,
      current && nodesOf(current),
      queued.map((message) => onItsWay(message)),
    );
    draw();
  }

  // Shows a message as on its way while `sending` runs.
  async function showing(sending, text, messageId, sender = "customer") {
    const node = h(
      "div.turn",
      text && h(`div.bubble.${sender}.sending`, text),
      h("small.happening", "Sending…"),
    );
    unanswered.set(messageId, pending.appendChild(node));
    chosen = null;
    log.toEnd();
    // The long poll hears only of a turn that has ended, and this one may take long.
    const looking = setInterval(() => load().catch(() => {}), LOOK_MS);
    try {
      await sending().catch(async (error) => {
        await load().catch(() => {});
        // The wait for its delivery ended, but it is still being tried, and the page shows that.
        if (!(sender === "operator" && accepted.has(messageId))) throw error;
      });
      await load().catch(complain);
    } finally {
      clearInterval(looking);
      unanswered.delete(messageId);
      node.remove();
    }
  }

  async function erase({ target }) {
    if (!confirm(`Erase ${id}, with its history and files? This cannot be undone.`)) return;
    target.textContent = "Erasing…";
    await remove(one(id)).finally(() => (target.textContent = "Erase"));
    erasures.postMessage(id);
    forget(id);
    trialOf(id).clear();
    if (!signal.aborted) again();
  }

  // The file is named by the export's pseudonym, since an id can say who the customer is.
  async function exportLedger() {
    const record = await get(`${one(id)}/export`);
    save(`${flowName()}-${record.id}-turn-${after}.json`, json(record));
  }

  function draw() {
    fill(heading, h("h1", id), h("span.dim", flowName()), badge(ledger?.status ?? "new"));
    select();
    if (!ledger) return;
    if (!actions.firstChild)
      fill(
        actions,
        ledger.temporal_ui && outside(ledger.temporal_ui, "Temporal UI"),
        button("Export", exportLedger),
        button("Erase", erase),
      );
    const replies = [...turns.values()].map((turn) => turn.reply).filter(Boolean);
    writing.show(ledger, replies, kind() === "job");
    duty.show(ledger, replies);
  }

  await load();
  if (!ledger) {
    // A chat that was opened from its flow exists only after its first message.
    if (kind() !== "conversation") return gone(id);
    fill(ended, empty("Write the customer's first message."));
    draw();
  }
  erasures.addEventListener("message", ({ data }) => data === id && again(), { signal });
  const busy = () => running.firstChild || ledger?.status === "running";
  keepUp(
    signal,
    () => load({ wait: ledger?.open === false ? 0 : busy() ? 1 : WAIT_SECONDS }),
    () => (ledger?.open === false ? ENDED_SECONDS : 0),
  );
  const linked = ended.querySelector(`.step[value="${chosen}"]`);
  if (linked) requestAnimationFrame(() => log.showOnly(linked));
  const chat = h("section.card", { ariaLabel: "Chat" }, log.node, duty.node, writing.node);
  return h("div.split.talk", heading, chat, actions, panel.node);
}
