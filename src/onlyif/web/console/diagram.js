// A flow's diagram, and why a turn went the way it did.

import { post } from "./api.js";
import { facts, fill, h, plain, trouble, words } from "./dom.js";

const DATA_CHARS = 240;
const OPERATORS = {
  "is not None": "is known",
  "is None": "is missing",
  "not in": "is not among",
  in: "is among",
  "==": "is",
  "!=": "is not",
  ">=": "is at least",
  "<=": "is at most",
  ">": "is over",
  "<": "is under",
};
// Quoted text is matched first, so that it stays as it is.
const PARTS = new RegExp(
  `'[^']*'|"[^"]*"|(?<= )(?:${Object.keys(OPERATORS).join("|")})(?![\\w=])|[a-z_][\\w.]*\\(?`,
  "gi",
);

// `state.order_id is None` as "order id is missing".
const inWords = (source) =>
  source.replace(PARTS, (part) => {
    if (/^['"]/.test(part)) return part;
    if (Object.hasOwn(OPERATORS, part)) return OPERATORS[part];
    return words(part.replace(/^state\./, ""))
      .replaceAll(".", "’s ")
      .replace("(", " (")
      .trim();
  });

// The last condition that the flow evaluated is the one that decided its step, unless something went wrong.
export function why({ path, reply: { step, problem } }) {
  if (problem) return h("p.why", plain(problem));
  const [, written, verdict] = path.at(-1);
  const source = written.replace(/\bawait /g, "");
  const denied = /^not (?!.* (and|or) )/.test(source);
  const condition = inWords(denied ? source.slice("not ".length) : source);
  return h(
    "p.why",
    h("strong", `${step.kind}: ${words(step.name)}`),
    `, because “${condition}” was ${verdict !== denied}.`,
  );
}

// What that condition was judged on: the fields that it names; and if it names more, what was looked up.
function dataOf({ path, calls, reply: { state } }) {
  const source = path.at(-1)[1].replace(/'[^']*'|"[^"]*"/g, "");
  const named = [...source.matchAll(/\bstate\.(\w+)/g)].map(([, name]) => [name, state[name]]);
  const others = source.replace(/\bstate\.[\w.]+|\b(?:is|not|in|and|or|await|None|True|False)\b/g, "");
  const read = /[a-z_]/i.test(others)
    ? calls.filter(({ kind, outcome }) => kind === "lookup" && outcome === "ok")
    : [];
  const found = read.map(({ name, output }) => [
    name,
    JSON.stringify(output, null, " ").replace(/\n */g, " "),
  ]);
  const short = ([name, text]) => [name, text.length > DATA_CHARS ? `${text.slice(0, DATA_CHARS)}…` : text];
  return facts(
    Object.fromEntries([...named.filter(([, value]) => value != null), ...found.slice(-2).map(short)]),
  );
}

// Empty if the step was the engine's own, such as a goodbye: then none of the flow's conditions led to it.
export function reasonFor(name, turn) {
  const holder = h("div.reason");
  if (turn.reply.problem) return fill(holder, why(turn));
  post(`flows/${encodeURIComponent(name)}/reached`, { path: turn.path }).then(
    (steps) => steps.includes(turn.reply.step.name) && fill(holder, why(turn), dataOf(turn)),
    // The diagram below says what went wrong.
    () => {},
  );
  return holder;
}

// Where the marked path ends, or else where the flow starts, as fractions of the drawing's width and height.
function focusOf(svg) {
  const numbers = (text, pattern) => text.match(pattern).slice(1).map(Number);
  const [width, height] = numbers(svg, /viewBox="\S+ \S+ (\S+) (\S+)"/);
  const [left, top] = numbers(svg, /translate\((\S+) (\S+)\)/);
  const nodes = svg.match(/class="node">.*?<\/g>/gs).filter((node) => node.includes("<text"));
  const marked = nodes.filter((node) => node.includes("stroke-width"));
  // A node's longest line starts furthest left.
  const corner = (node) =>
    ["x", "y"].map((axis) => Math.min(...node.match(RegExp(`(?<= ${axis}=")[^"]+`, "g"))));
  const points = (marked.length ? marked : nodes).map(corner);
  const [x, y] = points.sort((a, b) => a[1] - b[1]).at(marked.length ? -1 : 0);
  return [(x + left) / width, (y + top) / height];
}

// The call at which a turn that went wrong stopped.
const stopOf = ({ reply, calls }) =>
  reply?.problem && calls.findLast(({ kind, outcome }) => kind !== "delivery" && outcome !== "ok")?.name;

export function zoomable(holder, svg, alt) {
  const image = h("img.diagram", { alt, src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  const zoom = h("button.zoom", { title: "Full size", ariaPressed: "false" }, image);
  zoom.onclick = () => {
    zoom.ariaPressed = String(zoom.ariaPressed === "false");
    const [x, y] = focusOf(svg);
    // A step's text starts at its left edge, and what led to it is above.
    holder.scrollTo(x * image.width - holder.clientWidth * 0.1, y * image.height - holder.clientHeight * 0.7);
    (holder.parentNode.querySelector(".why") ?? holder).scrollIntoView({ block: "nearest" });
    holder.scrollIntoView({ block: "nearest" });
  };
  return fill(holder, zoom);
}

export function diagram(name, turn) {
  const [path, stopped_at] = turn ? [turn.path, stopOf(turn)] : [[]];
  const holder = h("div.drawing");
  const draw = (svg) =>
    zoomable(holder, svg, `Diagram of ${name}${path.length ? ", with the path that this turn took" : ""}`);
  const load = () =>
    post(`flows/${encodeURIComponent(name)}/diagram`, { path, stopped_at }).then(draw, (error) => {
      fill(holder, trouble(error));
      error.mended?.then(load);
    });
  load();
  return holder;
}
