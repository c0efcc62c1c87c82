// What each prompt costs, its failed calls, and trying another template on its recorded calls.

import { erasures, get, postForLines, stored } from "./api.js";
import { HEADS, causeOf, cellsOf, comparisons, resultsOf } from "./comparison.js";
import {
  badge,
  button,
  count,
  empty,
  field,
  fill,
  form,
  h,
  route,
  save,
  table,
  trouble,
  when,
} from "./dom.js";

export async function prompts() {
  const [all, costs] = await Promise.all([get("prompts"), get("costs", { by: "prompt" })]);
  const totals = new Map(costs.groups.map((total) => [total.group.prompt, total]));
  const row = ({ name, model }) => [
    [h("a", { href: route("prompt", { name }) }, name), h("br"), h("small", model)],
    ...(totals.has(name) ? cellsOf(totals.get(name)) : HEADS.map(() => h("span.dim", "—"))),
  ];
  const spent = ({ name }) => totals.get(name)?.cost_usd ?? -1;
  return [
    h("h1", "Prompts"),
    h(
      "p.dim",
      `Totals for all ${count(costs.conversations)} conversations and jobs. Open a prompt to try another template on its recorded calls.`,
    ),
    table(["Prompt", ...HEADS], all.sort((a, b) => spent(b) - spent(a)).map(row)),
  ];
}

function failuresOf(path, compare) {
  const holder = h("div.stack", h("p.dim", "Looking for failed calls…"));
  const row = ({ id, call }) => [
    [
      h("a", { href: route("conversation", { id, turn: call.turn }) }, `${id}, turn ${call.turn}`),
      h("br"),
      h("small", when(call.started)),
    ],
    [badge(call.outcome), " ", h("small", causeOf(call))],
    button("Try this one", () => compare({ ids: [id], turn: call.turn, failed: true })),
  ];
  const draw = (calls) =>
    calls.length ? table(["Call", "Why", ""], calls.map(row)) : h("p.dim", "None was found.");
  const searched = h("small", "Among the 200 conversations and jobs that were active last.");
  get(`${path}/failures`)
    .then(draw, trouble)
    .then((content) => fill(holder, content));
  return h("section.stack", { ariaLabel: "Failed calls" }, h("h2", "Newest failed calls"), searched, holder);
}

export async function prompt({ values: { name }, signal }) {
  const found = (await get("prompts")).find((other) => other.name === name);
  if (!found) return empty("There is no such prompt.");
  const path = `prompts/${encodeURIComponent(name)}`;
  const draft = stored(`template ${name}`);
  // The version of the file that the draft began from.
  const base = stored(`template-base ${name}`);
  const template = h("textarea.code", { rows: 18, spellcheck: false, value: draft.get() ?? found.template });
  const edited = h("span.badge.warn", "edited");
  const model = h("input", { value: comparisons.get(name)?.model ?? found.model });
  const which = h("select", h("option", "The newest calls"), h("option", "The newest failed calls"));
  const limit = h("input", { type: "number", min: 1, max: 1000, value: 10, required: true });
  const results = h("div.stack", { role: "status" });
  const outdated = h(
    "p.notice.warn",
    "The file has changed since you began this edit. Reset shows the new one.",
  );
  const stale = h("p.notice.warn", "The results below are from an earlier comparison.");
  if (!comparisons.has(name)) comparisons.set(name, {});
  const comparison = comparisons.get(name);

  function keep() {
    edited.hidden = template.value === found.template;
    if (edited.hidden) for (const kept of [draft, base]) kept.clear();
    else {
      draft.set(template.value);
      base.set(base.get() ?? found.version);
    }
    outdated.hidden = edited.hidden || base.get() === found.version;
    const { running, error, done } = comparison;
    const isCurrent = !error && done?.tried.template === template.value && done.tried.model === model.value;
    stale.hidden = Boolean(running || !done || isCurrent);
  }

  function reset() {
    if (edited.hidden || !confirm("Discard your edit of the template?")) return;
    template.value = found.template;
    keep();
  }

  function draw() {
    const { running, error, done } = comparison;
    const discard = () => (Object.assign(comparison, { done: null, error: null }), draw());
    keep();
    fill(
      results,
      running?.node ?? [
        error && trouble(error),
        done && [resultsOf(done), h("div", button("Discard these results", discard))],
      ],
    );
  }

  // If it is refused or cancelled, the last results stay.
  async function compare(choice) {
    if (comparison.running) return;
    const tried = { template: template.value, model: model.value };
    const [stop, bar, said] = [new AbortController(), h("progress.grow"), h("span", "Calling the model…")];
    const onLine = ({ done, of }) => {
      if (!of) return;
      Object.assign(bar, { max: of, value: done });
      fill(said, `${count(done)} of ${count(of)} calls`);
    };
    const node = h(
      "div.row.notice",
      said,
      bar,
      button("Cancel", () => stop.abort()),
    );
    Object.assign(comparison, { model: model.value, error: null, running: { node } });
    draw();
    node.scrollIntoView({ block: "nearest" });
    try {
      const body = { ...tried, limit: limit.valueAsNumber, ...choice };
      const { result, detail } = await postForLines(
        `${path}/experiment?progress=true`,
        body,
        onLine,
        stop.signal,
      );
      if (!result) throw new Error(detail ?? "The comparison was cut short. The server's log says why.");
      comparison.done = { ...result, tried };
    } catch (error) {
      comparison.error = stop.signal.aborted ? new Error("The comparison was cancelled.") : error;
    }
    comparison.running = null;
    comparison.draw();
    results.firstChild?.scrollIntoView({ block: "center" });
  }

  // The page may have been left and opened again while a comparison ran.
  comparison.draw = draw;
  template.oninput = model.oninput = keep;
  draw();
  erasures.addEventListener("message", draw, { signal });
  const hint = [
    "Comparing makes real model calls, and changes no file. To use your text, download it, save it as ",
    h("code", found.file),
    " and restart the workers.",
  ];
  return [
    h("div.row", h("h1", name), h("span.dim", `version ${found.version}`), edited),
    form(
      "card.stack",
      () => compare({ failed: which.selectedIndex === 1 }),
      outdated,
      field("Template", template, hint),
      h("div.thirds", field("Model", model), field("Calls to make again", which), field("How many", limit)),
      h(
        "div.row",
        h("button.primary", "Compare"),
        button("Download", () => save(found.file.split("/").at(-1), template.value)),
        button("Reset", reset),
      ),
    ),
    stale,
    results,
    failuresOf(path, compare),
  ];
}
