// Signing in, and showing the page that the address names.

import { get, post, session, signIn, signOut, turnPage } from "./api.js";
import { conversation } from "./conversation.js";
import { button, complain, empty, field, fill, form, h, outside, trouble } from "./dom.js";
import { flow, flows } from "./flows.js";
import { conversations, queue } from "./lists.js";
import { figure, overview } from "./overview.js";
import { arrive, leave } from "./place.js";
import { prompt, prompts } from "./prompts.js";

const PAGES = new Map(
  Object.entries({
    "": overview,
    figure,
    flows,
    flow,
    conversations,
    conversation,
    queue,
    prompts,
    prompt,
    temporal,
  }),
);
const SECTIONS = { figure: "", flow: "flows", conversation: "conversations", prompt: "prompts" };
const main = document.querySelector("main");
const nav = document.querySelector("nav");
// The operator whose name this tab last showed.
let acting;

function askForToken(problem) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  nav.hidden = true;
  document.title = "Sign in · onlyif";
  fill(
    main,
    form(
      "card.stack.narrow",
      () => ((acting = null), enter(input.value)),
      h("h1", "Sign in"),
      problem && trouble(problem),
      field("Operator's token", input, "Paste yours, or ask whoever runs this server for one."),
      h("div", h("button.primary", "Sign in")),
    ),
  );
  input.focus();
}

const enter = (token) =>
  signIn(token.trim()).then(show, (error) =>
    askForToken([401, 403].includes(error.status) ? new Error("That is not an operator's token.") : error),
  );

function temporal({ application }) {
  const address = h("div.stack", { role: "status" });
  const make = async () => {
    const { path } = await post("codec-link");
    fill(
      address,
      h("h3", "Codec address, good for twelve hours"),
      h("pre.secret", { tabIndex: 0 }, new URL(`.${path}`, location).href),
    );
  };
  return h(
    "section.card.stack.narrow",
    h("h1", "Temporal"),
    h("p", "Every conversation is a workflow, and its page here links to its history there."),
    application.temporal_ui
      ? h("div.row", outside(application.temporal_ui, "Open the Temporal UI"))
      : h("p.notice", "Set ONLYIF_UI_URL to get links into your cluster's UI."),
    h("h2", "Reading encrypted histories"),
    application.encrypted
      ? [
          h(
            "p",
            "In the Temporal UI, press the glasses icon (Codec Server), choose your browser's setting, paste this address, apply, and reload the page. Whoever has the address can decrypt payloads, so keep it to yourself.",
          ),
          h("div", button("Make a codec address", make, "primary")),
          address,
        ]
      : h("p.dim", "No encryption key is set, so the Temporal UI shows payloads as they are."),
  );
}

async function show() {
  const [signal, address] = [turnPage(), location.hash];
  leave();
  complain();
  if (address.startsWith("#token=") || address === "#/sign-out") {
    history.replaceState(null, "", "#/");
    if (address === "#/sign-out") return signOut().catch(() => {});
    acting = null;
    return enter(new URLSearchParams(address.slice(1).replaceAll("+", "%2B")).get("token"));
  }
  if (!session.get()) return askForToken();
  const [, name = "", query] = address.match(/^#\/([^?]*)\??(.*)/) ?? [];
  let content;
  try {
    const [application, operator] = await Promise.all([get("application"), get("session")]);
    fill(nav.lastElementChild, "Sign out", h("small", ` ${operator.name}`));
    if (acting && acting !== operator.name)
      complain(
        new Error(`Another tab signed in as ${operator.name}. This one now acts as them, not as ${acting}.`),
      );
    acting = operator.name;
    const values = Object.fromEntries(new URLSearchParams(query));
    content =
      (await PAGES.get(name)?.({ values, application, signal, again: show })) ??
      empty("There is no such page.");
  } catch (error) {
    content = trouble(error);
    error.mended?.then(() => signal.aborted || show());
  }
  if (signal.aborted) return;
  fill(main, content);
  nav.hidden = false;
  for (const link of nav.children)
    link.ariaCurrent = link.hash === `#/${SECTIONS[name] ?? name}` ? "page" : null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · onlyif`;
  arrive(name);
}

addEventListener("hashchange", show);
// Another tab signed in or out.
addEventListener("storage", ({ key }) => key === session.key && show());
show();
