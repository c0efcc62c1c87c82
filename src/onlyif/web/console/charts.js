// Bars by day. Each part of a bar is a link to its conversations.

import { h } from "./dom.js";

const DAY_MS = 86_400_000;
// Beyond this many, days on which nothing happened are left out.
const MOST_DAYS = 400;

export const isoDay = (time) => new Date(time).toISOString().slice(0, 10);
export const daysAgo = (number) => isoDay(Date.now() - number * DAY_MS);
const dayName = (day) =>
  new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });

// Every day of a report's period, the empty ones too.
export function daysOf({ since, until, days }) {
  const known = new Map(days.map((one) => [one.day, one]));
  const first = Date.parse(since ? isoDay(since) : days[0].day);
  const last = Math.max(
    Date.parse(days.at(-1).day),
    Math.min(until ? Date.parse(until) - 1 : Infinity, Date.now()),
  );
  const length = Math.floor((last - first) / DAY_MS) + 1;
  if (length > MOST_DAYS) return days;
  return Array.from({ length }, (_, n) => isoDay(first + n * DAY_MS)).map(
    (day) => known.get(day) ?? { day, outcomes: {}, turns: 0, cost_usd: 0 },
  );
}

// `partsOf(day)` gives `{ value, look, label, href }` for each part of its bar, lowest first.
export function bars(days, partsOf, format) {
  const stacks = days.map((day) => partsOf(day).filter(({ value }) => value > 0));
  const sums = stacks.map((parts) => parts.reduce((sum, { value }) => sum + value, 0));
  const most = Math.max(...sums);
  const step = Math.ceil(days.length / 7);
  const column = ({ day }, n) => {
    const part = ({ value, look, label, href }) => {
      const title = `${dayName(day)}: ${format(value)} ${label}`.trim();
      // The tables lead to the same conversations, so the keyboard need not pass through every bar.
      const node = h(`a.${look}`, { href, title, ariaLabel: title, tabIndex: -1 });
      node.style.height = `${(100 * value) / most}%`;
      return node;
    };
    const hasTotal = sums[n] > 0 && (step === 1 || n === sums.indexOf(most));
    return h(
      "div.day",
      h("div.bar", stacks[n].map(part), hasTotal && h("small", format(sums[n]))),
      h("small", (days.length - 1 - n) % step === 0 && dayName(day)),
    );
  };
  return h(`div.bars.${step > 2 ? "dense" : ""}`, days.map(column));
}
