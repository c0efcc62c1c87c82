// Recorded calls beside the same calls under another template.

import { erasures, post, session } from "./api.js";
import { badge, block, count, dollars, h, json, plain, route, table, words } from "./dom.js";

// Each verdict's tone, in the order in which trials are shown.
const VERDICTS = { failed: "bad", changed: "warn", same: "good" };

// How often it asks whether a compared conversation was erased from elsewhere.
const CHECK_MS = 10_000;

// By prompt: `running` while a comparison is, the `error` of the last, and the last that was `done`. They hold
// customers' words, so they are kept only in memory. They were paid for, so the browser asks before it drops them.
export const comparisons = new Map();

addEventListener("beforeunload", (event) => {
  if ([...comparisons.values()].some(({ done, running }) => done || running)) event.preventDefault();
});

erasures.addEventListener("message", ({ data }) => forget(data));

export function forget(id) {
  for (const { done } of comparisons.values())
    if (done) done.trials = done.trials.filter((trial) => trial.id !== id);
}

async function dropErased() {
  for (const { done } of comparisons.values()) {
    if (!done?.trials.length || !session.get()) continue;
    // If the server cannot be reached, the next check will do.
    const erasedAt = await post("erased", { ids: done.trials.map(({ id }) => id) }).catch(() => ({}));
    for (const { id, recorded } of done.trials)
      if (erasedAt[id] * 1000 > Date.parse(recorded.started))
        erasures.dispatchEvent(new MessageEvent("message", { data: id }));
  }
}

setInterval(dropErased, CHECK_MS);
addEventListener("visibilitychange", dropErased);

const failures = (total) => Object.values(total.failures).reduce((sum, number) => sum + number, 0);
export const HEADS = ["Cost", "Calls", "Not ok", "Tokens in", "Tokens out"];
export const cellsOf = (total) => [
  dollars(total.cost_usd) +
    (total.cost_usd != null && total.unknown_cost + total.unknown_usage ? " or more" : ""),
  ...[total.calls, failures(total), total.input_tokens, total.output_tokens].map(count),
];

export const causeOf = (call) => plain(call.cause || call.faults.join("; ") || words(call.outcome));
const verdictOf = (trial) => (trial.new.outcome !== "ok" ? "failed" : trial.same ? "same" : "changed");

function trialOf(trial) {
  const { id, recorded, new: tried, differences } = trial;
  const verdict = verdictOf(trial);
  const side = (title, call) =>
    h(
      "div.stack",
      h(
        "div.row",
        h("strong", title),
        badge(call.outcome),
        h(
          "small",
          `${count(call.input_tokens)} in, ${count(call.output_tokens)} out · ${dollars(call.cost_usd)} · ${call.seconds} s`,
        ),
      ),
      h("pre", { tabIndex: 0 }, json(call.output)),
      [call.cause, ...call.faults].map((fault) => fault && h("p.notice.warn", fault)),
    );
  const line = (tag, sign, path, value) =>
    value != null && h(tag, `${sign} ${path}: ${JSON.stringify(value)}`);
  return h(
    "details.card",
    { open: verdict !== "same" },
    h(
      "summary",
      h("strong", id),
      h("small", `turn ${recorded.turn}`),
      h(`span.badge.${VERDICTS[verdict]}`, verdict),
    ),
    h(
      "div.stack",
      differences.length > 0 &&
        h(
          "pre",
          differences.map((one) => [
            line("del", "−", one.path, one.recorded),
            line("ins", "+", one.path, one.new),
          ]),
        ),
      h("div.halves", side("Recorded", recorded), side("New", tried)),
      h("details", h("summary", "Input"), h("div.stack", block("As recorded", recorded.input))),
      h("a", { href: route("conversation", { id, turn: recorded.turn }) }, "Open the conversation"),
    ),
  );
}

export function resultsOf({ trials, skipped, recorded, new: tried, version }) {
  const [failed, changed, same] = Object.keys(VERDICTS).map((verdict) =>
    trials.filter((trial) => verdictOf(trial) === verdict),
  );
  const outputs = changed.length + same.length;
  const causes = new Set(failed.map((trial) => causeOf(trial.new)));
  return [
    failed.length > 0 &&
      h("h2", outputs ? `${failed.length} of ${trials.length} calls failed` : "The calls failed"),
    [...causes].slice(0, 3).map((cause) => h("p.notice.bad", cause)),
    outputs > 0 && h("h2", `${changed.length} of ${outputs} outputs changed`),
    skipped > 0 && h("p.notice.warn", `${skipped} calls were skipped at the spending limit.`),
    table(
      ["Template", ...HEADS],
      [
        ["Recorded", ...cellsOf(recorded)],
        [`New (${version})`, ...cellsOf(tried)],
      ],
    ),
    [...failed, ...changed, ...same].map(trialOf),
  ];
}
