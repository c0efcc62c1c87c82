// Inputs for a flow's fields. The engine reads text as the field's type, and refuses what does not fit.

import { field, h, suggesting, words } from "./dom.js";

function textOf(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return value != null && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
}

function controlFor({ attachment, schema }) {
  if (attachment) return h("input", { type: "file", multiple: schema.type === "array" });
  const values = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (!values) return h("input", { dir: "auto" });
  return h(
    "select",
    ["", ...values].map((value) => h("option", textOf(value))),
  );
}

// `offers` holds the choices that each field was offered.
export function inputsFor(specs, offers = {}) {
  const inputs = specs.map((spec) => ({ spec, input: controlFor(spec), shown: "" }));
  const offered = ({ name }) =>
    offers[name]?.map(({ value, label }) => ({ value: textOf(value), label })) ?? [];
  const typed = inputs.filter(({ spec }) => !spec.attachment);
  return {
    nodes: inputs.map(({ spec, input }) =>
      field(words(spec.name), suggesting(input, offered(spec)), spec.about),
    ),
    // Shows a state's values, except where the operator has written another.
    show(state) {
      for (const one of typed.filter(({ input, shown }) => input.value === shown)) {
        one.input.value = textOf(state[one.spec.name]);
        one.shown = one.input.value;
      }
    },
    // Only those that were changed. One that was emptied is null.
    values: () =>
      Object.fromEntries(
        typed
          .filter(({ input, shown }) => input.value.trim() !== shown.trim())
          .map(({ spec, input }) => [spec.name, input.value.trim() || null]),
      ),
    files: () => inputs.flatMap(({ input }) => [...(input.files ?? [])]),
  };
}
