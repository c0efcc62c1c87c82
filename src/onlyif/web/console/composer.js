// Writing to a conversation: as its customer, or as an operator.

import { newId, one, post, stored, upload } from "./api.js";
import { button, complain, fill, form, h, reconcile, route } from "./dom.js";

// A chat that was started in this browser: its origin, and the trusted fields that it was given.
export const trialOf = (id) => stored(`trial ${id}`);

// By a conversation's origin: what was typed and not sent. It lasts until the tab is closed or reloaded.
const drafts = new Map();

function trustedIn({ set = "{}" }) {
  try {
    return JSON.parse(set);
  } catch {
    throw new Error("This address is damaged. Start the chat again from its flow.");
  }
}

// `showing(sending, text, id, sender)` shows a message as on its way while it runs `sending`.
export function composer(id, values, showing, signal) {
  let flow = values.flow;
  let set = trustedIn(values);
  // The id of the question on the page. A message names it, so that it cannot answer a later one.
  let answers = null;
  let known = false;
  let files = [];
  // A message that failed keeps its id, so that sending it again cannot act twice.
  let failed = {};

  const text = h("textarea.grow.first", {
    rows: 1,
    ariaLabel: "Message",
    placeholder: "Write a message",
    dir: "auto",
  });
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => attach([...files, ...picker.files]),
  });
  const attaching = button("Attach", () => picker.click());
  const chips = h("div.row.chips");
  const choices = h("fieldset.row.choices", { ariaLabel: "Choices" });
  const role = h(
    "select",
    { ariaLabel: "Write as", onchange: () => writeAs(role.value) },
    h("option", { value: "say" }, "As customer"),
    h("option", { value: "reply" }, "As operator"),
  );

  function writeAs(verb) {
    role.value = verb;
    attaching.hidden = chips.hidden = choices.hidden = role.value !== "say";
  }

  function attach(list) {
    [files, picker.value] = [list, ""];
    const without = (file) => (attach(files.filter((other) => other !== file)), text.focus());
    fill(
      chips,
      files.map((file) =>
        h(
          "button.badge",
          { type: "button", ariaLabel: `Remove ${file.name}`, onclick: () => without(file) },
          `${file.name} ×`,
        ),
      ),
    );
  }

  async function send(shown, body, attached = []) {
    const key = JSON.stringify([role.value, body, attached.map((file) => [file.name, file.lastModified])]);
    const messageId = failed.key === key ? failed.messageId : newId("console");
    failed = {};
    const [verb, message, question] = [role.value, { ...body, message_id: messageId }, answers];
    const sending = async () => {
      const more = verb === "say" && { flow, set, answers: question, files: await upload(id, attached) };
      await post(`${one(id)}/${verb}`, { ...message, ...more });
    };
    await showing(sending, shown, messageId, verb === "say" ? "customer" : "operator").catch((error) => {
      failed = { key, messageId };
      throw error;
    });
  }

  function submit() {
    const [written, attached] = [text.value, role.value === "say" ? files : []];
    if (!written.trim() && !attached.length) return;
    text.value = "";
    text.focus();
    attach([]);
    // Not awaited, so that the next message can be sent while this one waits for its reply.
    send(written, { text: written }, attached).catch((error) => {
      text.value = [written, text.value].filter(Boolean).join("\n");
      attach([...attached, ...files]);
      complain(error);
    });
  }

  async function pick(label, body, event) {
    // The keyboard needs a new place. After a tap, this would only bring up a phone's keys.
    if (event.detail === 0) text.focus();
    choices.disabled = true;
    await send(label, body).finally(() => (choices.disabled = false));
  }

  function offersOf({ step, labels }) {
    if (step.kind === "confirm") return ["Yes", "No"].map((label) => [label, { text: label }]);
    return step.choices.map((value, place) => [labels[place], { picks: { [step.name]: value } }]);
  }

  // Only a chat that was started here is a trial. In any other, the customer is a real person.
  function recognise({ origin }, isJob) {
    if (values.flow) {
      trialOf(id).set(JSON.stringify({ origin, set }));
      // From now on the address names a conversation that exists, or one that is gone.
      history.replaceState(history.state, "", route("conversation", { id }));
    }
    const trial = JSON.parse(trialOf(id).get());
    if (trial?.origin === origin) set = trial.set;
    role.hidden = isJob;
    writeAs(isJob || trial?.origin === origin ? "say" : "reply");
    if (drafts.has(origin)) {
      const draft = drafts.get(origin);
      text.value = draft.text;
      attach(draft.files);
      if (draft.text) writeAs(draft.verb);
    }
    signal.addEventListener("abort", () => drafts.set(origin, { text: text.value, files, verb: role.value }));
  }

  function show(ledger, replies, isJob) {
    if (!known) recognise(ledger, isJob);
    [known, flow] = [true, ledger.flow];
    node.hidden = !ledger.open;
    answers = replies.at(-1)?.question ?? null;
    // A later turn can leave the question open without asking it again.
    const asks = ({ question, step }) => question === answers && ["ask", "confirm"].includes(step.kind);
    const asked = ledger.open && ledger.question && answers && replies.findLast(asks);
    reconcile(
      choices,
      (asked ? offersOf(asked) : []).map(([label, body]) => [
        [answers, label, body],
        () => button(label, (event) => pick(label, body, event)),
      ]),
    );
  }

  const node = form(
    "composer.stack",
    submit,
    chips,
    text,
    h("div.row", role, attaching, picker, h("button.primary.last", "Send")),
  );
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    node.requestSubmit();
  };
  writeAs("say");
  return { node, choices, show };
}
