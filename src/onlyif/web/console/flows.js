// The application's flows, and starting a conversation or job.

import { ledgerOf, newId, one, post, upload } from "./api.js";
import { diagram } from "./diagram.js";
import { badge, empty, field, fill, form, h, outside, route } from "./dom.js";
import { inputsFor } from "./fields.js";

export function flows({ application }) {
  const card = ({ name, kind, about, offers }) => {
    const page = route("flow", { name });
    const chat = route("conversation", { id: newId(name), flow: name });
    return h(
      "section.card.stack",
      { ariaLabel: name },
      h("div.row", h("h2", name), badge(kind)),
      h("p.dim", about),
      offers.length > 0 &&
        h(
          "p.row.dim",
          "Also offers",
          offers.map((other) => h("a", { href: route("flow", { name: other }) }, other)),
        ),
      h(
        "div.row",
        kind === "job"
          ? h("a.button.primary", { href: page }, "Start a job")
          : [
              h("a.button.primary", { href: chat }, "Chat"),
              h("a.button", { href: page }, "Diagram and options"),
            ],
      ),
    );
  };
  // A flow that another offers is listed under that one.
  const entries = application.flows.filter(
    ({ name }) => !application.flows.some((other) => other.offers.includes(name)),
  );
  return [
    h("div.row", h("h1.grow", "Flows"), outside("sample", "Try the widget")),
    !application.has_model &&
      h("p.notice", "No model is configured, so messages are read by pattern and replies use fixed wording."),
    h("div.cards", entries.map(card)),
  ];
}

export function flow({ values: { name }, application }) {
  const found = application.flows.find((other) => other.name === name);
  if (!found) return empty("There is no such flow.");
  const isJob = found.kind === "job";
  const idInput = h("input", { value: newId(name), required: true });
  const notice = h("div.stack", { role: "alert" });
  const inputs = inputsFor(found.fields.filter((spec) => isJob && !spec.trusted));
  // What a job remembers is its output.
  const trusted = inputsFor(
    found.fields.filter(
      (spec) =>
        spec.trusted && !(isJob && spec.remembered) && !["object", "array"].includes(spec.schema.type),
    ),
  );
  const more =
    trusted.nodes.length > 0 &&
    h("details", { open: !isJob }, h("summary", "Trusted fields"), h("div.stack", trusted.nodes));

  function taken(id) {
    const link = h("a", { href: route("conversation", { id }) }, id);
    fill(notice, h("p.notice.warn", "Nothing was started: the id ", link, " is already used. Give another."));
    idInput.focus();
  }

  async function start({ submitter }) {
    const [id, set] = [idInput.value.trim(), { ...inputs.values(), ...trusted.values() }];
    fill(notice);
    const isUsed = Boolean(await ledgerOf(id, { after: -1 }));
    if (submitter?.value === "open") {
      const warning = `${id} already exists, and its customer will get this message. Open ${name} in it?`;
      if (isUsed && !confirm(warning)) return;
      await post(`${one(id)}/open`, { flow: name, set });
    } else if (isUsed) {
      return taken(id);
    } else if (isJob) {
      await post(`${one(id)}/start`, { flow: name, set, files: await upload(id, inputs.files()) });
    }
    // A chat that begins here is a trial, in which the operator writes as the customer.
    const trial = !isJob && !isUsed && { flow: name, set: JSON.stringify(set) };
    location.hash = route("conversation", { id, ...trial });
  }

  return [
    h("div.row", h("h1", name), badge(found.kind)),
    h(
      "div.split.start",
      form(
        "card.stack.panel",
        start,
        h("p.dim", found.about),
        inputs.nodes,
        more,
        field("id", idInput),
        notice,
        h(
          "div.row",
          h("button.primary", isJob ? "Start" : "Chat"),
          !isJob && h("button", { value: "open" }, "Let it speak first"),
        ),
      ),
      h("div.card", h("div.panel", { tabIndex: 0 }, diagram(name))),
    ),
  ];
}
