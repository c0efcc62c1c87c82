// What one turn did: its path through the flow, its calls, the state that it left, and the files it made.

import { diagram, reasonFor } from "./diagram.js";
import { badge, block, count, dollars, empty, fill, h, json, outside, route } from "./dom.js";

function callOf(call) {
  const isPrompt = call.kind === "prompt";
  const facts = [
    call.kind,
    call.repairs > 0 && `repair ${call.repairs}`,
    call.attempts > 1 && `${call.attempts} attempts`,
    call.seconds != null && `${count(Math.round(call.seconds * 1000))} ms`,
    isPrompt && `${count(call.input_tokens)} in, ${count(call.output_tokens)} out`,
    isPrompt && dollars(call.cost_usd),
  ];
  return h(
    "details",
    { open: Boolean(call.cause || call.faults.length) },
    h("summary", h("strong", call.name), badge(call.outcome), h("small", facts.filter(Boolean).join(" · "))),
    h(
      "div.stack",
      isPrompt &&
        h(
          "small",
          `${call.model ?? "No reply yet"} · template `,
          h("a", { href: route("prompt", { name: call.name }) }, call.version ?? call.name),
        ),
      call.guards.length > 0 && h("p.notice.good", `Guards that held: ${call.guards.join(", ")}`),
      [call.cause, ...call.faults].map((fault) => fault && h("p.notice.warn", fault)),
      block("Input", call.input),
      block("Output", call.output),
    ),
  );
}

function fileOf({ name, size, media_type, url }) {
  const frame = /^(text\/html|image\/svg)/.test(media_type) && h("iframe", { title: name });
  if (frame) Object.assign(frame, { sandbox: "allow-popups allow-popups-to-escape-sandbox", src: `.${url}` });
  return [
    h(
      "div.row",
      h("span.grow", h("strong", name), h("small", ` ${count(size)} bytes`)),
      frame && outside(`.${url}`, "Open"),
      h("a.button", { href: `.${url}?save=true` }, "Download"),
    ),
    frame,
  ];
}

export function inspector(files, tab = "Path") {
  let flow, turn;
  // A state names its files by ref, at any depth.
  const made = (state = JSON.stringify(turn?.reply?.state ?? {})) =>
    [...files.values()]
      .filter((file) => file.is_artifact && state.includes(file.id))
      .sort((a, b) => b.media_type.includes("html") - a.media_type.includes("html"));
  const views = {
    Path: () => [
      turn?.reply && turn.path.length > 0 && reasonFor(flow, turn),
      diagram(flow, turn),
      turn?.path.length > 0 &&
        h(
          "details",
          h("summary", "Conditions, in order"),
          h(
            "div.stack",
            turn.path.map(([, source, verdict]) => h("p", h("code", source), " ", badge(String(verdict)))),
          ),
        ),
    ],
    Calls: () => [
      turn?.calls.length ? turn.calls.map(callOf) : empty("This turn made no calls."),
      turn && h("small", turn.notes.join(" · ")),
    ],
    State: () =>
      turn?.reply
        ? h(
            "dl",
            Object.entries(turn.reply.state).map(([name, value]) => [
              h("dt", name),
              h(
                "dd",
                value == null
                  ? h("span.dim", "—")
                  : h(typeof value === "object" ? "pre" : "span", json(value)),
              ),
            ]),
          )
        : empty("The state shows when a turn has ended."),
    Files: () => made().map(fileOf),
  };
  const panel = h("div.panel.stack", { tabIndex: 0 });
  const label = h("small");
  const tabs = Object.keys(views).map((name) =>
    h("button", { value: name, onclick: () => draw(name) }, name),
  );

  function draw(name) {
    tab = name;
    for (const other of tabs) other.ariaPressed = String(other.value === name);
    fill(panel, views[name]());
  }

  function show(shownFlow, shownTurn) {
    [flow, turn] = [shownFlow, shownTurn];
    const [, calls, , downloads] = tabs;
    const hadFiles = panel.firstChild ? !downloads.hidden : tab !== "Path";
    fill(label, turn && `Turn ${turn.number}`);
    fill(calls, "Calls", turn?.calls.length > 0 && ` (${turn.calls.length})`);
    downloads.hidden = !made().length;
    draw(!downloads.hidden && !hadFiles ? "Files" : downloads.hidden && tab === "Files" ? "Path" : tab);
  }

  return { node: h("section.card", { ariaLabel: "Turn" }, h("div.tabs", tabs, label), panel), show };
}
