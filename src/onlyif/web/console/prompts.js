// What each prompt costs, its failed calls, and trying another template on its recorded calls.

import { erasures, get, post, stored } from "./api.js";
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

const COUNTED = 200;

export async function prompts() {
  const [all, costs] = await Promise.all([get("prompts"), get("costs", { by: "prompt", limit: COUNTED })]);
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
      `Totals for the newest ${count(costs.conversations)} conversations and jobs. Open a prompt to try another template on its recorded calls.`,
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
  get(`${path}/failures`)
    .then(draw, trouble)
    .then((content) => fill(holder, content));
  return h("section.stack", { ariaLabel: "Failed calls" }, h("h2", "Newest failed calls"), holder);
}

export async function prompt({ values: { name }, signal }) {
  const found = (await get("prompts")).find((other) => other.name === name);
  if (!found) return empty("There is no such prompt.");
  const path = `prompts/${encodeURIComponent(name)}`;
  const draft = stored(`template ${name}`);
  const template = h("textarea.code", { rows: 18, spellcheck: false, value: draft.get() ?? found.template });
  const edited = h("span.badge.warn", "edited");
  const model = h("input", { value: comparisons.get(name)?.model ?? found.model });
  const which = h("select", h("option", "The newest calls"), h("option", "The newest failed calls"));
  const limit = h("input", { type: "number", min: 1, max: 1000, value: 10, required: true });
  const results = h("div.stack", { role: "status" });

  function keep() {
    edited.hidden = template.value === found.template;
    if (edited.hidden) draft.clear();
    else draft.set(template.value);
  }

  function reset() {
    if (edited.hidden || !confirm("Discard your edit of the template?")) return;
    template.value = found.template;
    keep();
  }

  async function draw() {
    const comparison = comparisons.get(name);
    if (!comparison) return fill(results);
    fill(results, h("p.notice", "Calling the model…"));
    await comparison.running;
    const { error, done } = comparison;
    const discard = () => (comparisons.delete(name), draw());
    fill(
      results,
      error && trouble(error),
      done && [resultsOf(done), h("div", button("Discard these results", discard))],
    );
  }

  // If it is refused, the last results stay.
  async function compare(choice) {
    const comparison = { model: model.value, done: comparisons.get(name)?.done };
    const body = { template: template.value, model: model.value, limit: limit.valueAsNumber, ...choice };
    comparison.running = post(`${path}/experiment`, body).then(
      (done) => (comparison.done = done),
      (error) => (comparison.error = error),
    );
    comparisons.set(name, comparison);
    await draw();
    results.firstChild?.scrollIntoView({ block: "center" });
  }

  template.oninput = keep;
  keep();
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
      field("Template", template, hint),
      h("div.thirds", field("Model", model), field("Calls to make again", which), field("How many", limit)),
      h(
        "div.row",
        h("button.primary", "Compare"),
        button("Download", () => save(found.file.split("/").at(-1), template.value)),
        button("Reset", reset),
      ),
    ),
    results,
    failuresOf(path, compare),
  ];
}
