// Building the page. Strings only ever become text nodes, and the server's policy forbids any other way.

const SETTLING_MS = 600;

export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Makes the holder's children these `[key, make]` pairs. A child whose key is the same stays as it is,
// with its focus and what was typed in it.
export function reconcile(holder, entries, settlingMs = SETTLING_MS) {
  const before = [...holder.children];
  const nodes = entries.map(([parts, make]) => {
    const key = JSON.stringify(parts);
    return before.find((node) => node.key === key) ?? Object.assign(make(), { key });
  });
  if (nodes.length === before.length && nodes.every((node, place) => node === before[place])) return;
  for (const node of before) if (!nodes.includes(node)) node.remove();
  for (const [place, node] of nodes.entries())
    if (holder.children[place] !== node) holder.insertBefore(node, holder.children[place] ?? null);
  if (!holder.isConnected) return;
  // A tap that comes this soon was aimed at what was here before, as the second of a double tap is.
  holder.classList.add("settling");
  clearTimeout(holder.settling);
  holder.settling = setTimeout(() => holder.classList.remove("settling"), settlingMs);
}

// The server words its errors for the command line too. Sentences that name a command are no use here.
const COMMAND =
  /`(onlyif|python|list|show|say|chat|costs|erase|lift|hand-back|approve|deny|settle|open|event|start|check|doctor)\b[^`]*`|[ `]--[a-z]/;
export const plain = (text) =>
  text
    .split(/(?<=\.)(?= )/)
    .filter((sentence, place) => place === 0 || !COMMAND.test(sentence))
    .join("")
    .replace("`hand-back`", "a hand-back");

let complaint;

export function complain(error) {
  if (error?.name === "AbortError") return;
  complaint = error;
  fill(
    document.getElementById("alert"),
    error && [h("span", plain(error.message)), h("button", { onclick: () => complain() }, "Dismiss")],
  );
  error?.mended?.then(() => withdraw(error));
}

export const withdraw = (error) => error === complaint && complain();

// An event handler that cannot be set off twice at once, and that shows what went wrong.
export const guarded = (work) =>
  async function (event) {
    event.preventDefault();
    if (this.ariaBusy) return;
    this.ariaBusy = "true";
    complain();
    await Promise.resolve(event).then(work).catch(complain);
    this.ariaBusy = null;
  };

export const button = (label, work, look = "") =>
  h(`button.${look}`, { type: "button", onclick: guarded(work) }, label);
export const form = (look, work, ...children) => h(`form.${look}`, { onsubmit: guarded(work) }, children);
export const field = (label, control, hint) => h("label.field", label, control, hint && h("small", hint));
export const outside = (href, label) => h("a.button", { href, target: "_blank", rel: "noreferrer" }, label);
export const empty = (text) => h("p.empty", text);
export const trouble = (error) => h("p.notice.bad", { role: "alert" }, plain(error.message));
export const route = (page, values) => `#/${page}?${new URLSearchParams(values)}`;
// History sorts keys and a model does not, and outputs are easier to compare in one order.
const sorted = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(
        Object.keys(value)
          .sort()
          .map((key) => [key, value[key]]),
      )
    : value;
export const json = (value) => (typeof value === "string" ? value : JSON.stringify(value, sorted, 2));
export const block = (title, value) => [h("h3", title), h("pre", { tabIndex: 0 }, json(value))];
export const words = (name) => name.replaceAll("_", " ");
export const count = (number) => number.toLocaleString();
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const when = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const dollars = (amount) =>
  amount == null ? "unknown cost" : `$${amount.toLocaleString("en", { maximumSignificantDigits: 3 })}`;

// "5 minutes ago", or "in 3 days".
export function fromNow(at) {
  const minutes = (new Date(at) - Date.now()) / 60_000;
  const units = { day: minutes / 1440, hour: minutes / 60, minute: minutes };
  const found = Object.entries(units).find(([unit, amount]) => Math.abs(amount) >= (unit === "day" ? 2 : 1));
  if (!found) return minutes > 0 ? "within a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(found[1]), found[0]);
}

// Names with their values, or nothing if there are none.
export const facts = (values) =>
  Object.keys(values).length > 0 &&
  h(
    "dl",
    Object.entries(values).map(([name, value]) => [
      h("dt", words(name)),
      h("dd", { dir: "auto" }, json(value)),
    ]),
  );

const TONES = {
  good: ["ok"],
  warn: [
    "handed_over",
    "spending_limit",
    "approval",
    "attention",
    "retry_scheduled",
    "invalid",
    "truncated",
    "refused",
  ],
  bad: ["failed", "undelivered", "abandoned", "terminated", "timed_out"],
};

export const badge = (name) =>
  h(`span.badge.${Object.keys(TONES).find((tone) => TONES[tone].includes(name)) ?? ""}`, words(name));

export const table = (heads, rows) =>
  h(
    "div.card.scroll",
    { tabIndex: 0 },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          heads.map((head) => h("th", { scope: "col" }, head)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );

export function suggesting(input, options) {
  if (!options.length) return input;
  const id = `list-${Math.random()}`;
  input.setAttribute("list", id);
  return [
    input,
    h(
      "datalist",
      { id },
      options.map((option) => h("option", option)),
    ),
  ];
}

export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
