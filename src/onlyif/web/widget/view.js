// The <onlyif-chat> element. It builds nodes and never parses HTML, so every message stays text.

const WORDS = {
  title: "Chat",
  greeting: "Hello! How can I help?",
  open: "Open the chat",
  close: "Close the chat",
  restart: "Start a new chat",
  restarting: "Start a new chat? This one will no longer be shown.",
  unread: "New messages",
  history: "Messages",
  message: "Write a message",
  attach: "Attach a photo or file",
  send: "Send",
  answers: "Answers",
  yes: "Yes",
  no: "No",
  customer: "You",
  bot: "Assistant",
  operator: "Support team",
  typing: "Writing a reply…",
  sending: "Sending…",
  failed: "Not sent.",
  lost: "The page was left before the file had gone. Attach it again.",
  tooLarge: "A message can have 10 files, of up to 32 MB each.",
  retry: "Try again",
  remove: "Remove",
  without: "Send without",
  skipped: "Earlier messages are not shown.",
  offline: "No connection. Your messages are kept, and will go when this chat is online again.",
  unknown: "No connection. You can write now, and send when this chat is online again.",
  refused: "This chat is no longer available. Reload the page.",
};
const ICONS = {
  open: "M5 4h14a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-8l-5 4v-4H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z",
  close: "M6 6l12 12M18 6L6 18",
  restart: "M5 12a7 7 0 1 0 2.5-5.4M7 3v4h4",
  attach: "M9 8v8a3 3 0 0 0 6 0V7a4.5 4.5 0 0 0-9 0v9a6 6 0 0 0 12 0V8",
  send: "M12 19V5M6 11l6-6 6 6",
};
// Longer than a double tap, so that its second half cannot land on the next question's button.
const ARMING_MS = 700;
const [FILES, FILE_BYTES, MESSAGE_CHARS] = [10, 32_000_000, 20_000];
const script = document.currentScript;

function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = true;
  svg.appendChild(path).setAttribute("d", ICONS[name]);
  return svg;
}

const outside = (href, text) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, text);
const linked = (text) =>
  text.split(/(https:\/\/[^\s<>"]*[^\s<>".,;:!?)])/).map((part, n) => (n % 2 ? outside(part, part) : part));

// A canvas, since a site's security policy may forbid an image from a blob.
// The source is a file, or the address of one, which is fetched when it comes into view.
function thumbnail(source) {
  const canvas = h("canvas", { hidden: true, ariaHidden: true });
  const holder = h("div", {}, canvas);
  const draw = (image) => {
    Object.assign(canvas, { width: image.width, height: image.height, hidden: false });
    canvas.getContext("2d").drawImage(image, 0, 0);
  };
  const show = async () => {
    const file = source instanceof Blob ? source : await (await fetch(source)).blob();
    if (file.type.startsWith("image/")) draw(await createImageBitmap(file, { resizeWidth: 360 }));
  };
  const watcher = new IntersectionObserver((changes) => {
    if (!changes.some((change) => change.isIntersecting)) return;
    watcher.disconnect();
    // If it cannot be shown, its name is enough.
    show().catch(() => {});
  });
  watcher.observe(holder);
  return holder;
}

class Chat extends HTMLElement {
  static observedAttributes = ["flow", "token", "token-url"];
  #connected = false;
  // The files that were chosen and not yet sent, by conversation.
  #setAside = new Map();

  #given = (name) => this.getAttribute(name)?.trim() || undefined;

  connectedCallback() {
    const given = this.#given;
    this.words = { ...WORDS };
    try {
      Object.assign(this.words, JSON.parse(given("words") ?? "{}"));
    } catch (error) {
      console.error(`onlyif: words is not JSON, so English is used: ${error.message}`);
    }
    this.#build(given("color"));
    this.#start();
    this.#connected = true;
    visualViewport.addEventListener("resize", this.#fit);
    if (this.link.idle) console.warn("onlyif: the chat is hidden until it has a flow, token or token-url.");
  }

  attributeChangedCallback(name, before, now) {
    if (this.#connected && before !== now) this.#start();
  }

  disconnectedCallback() {
    this.#connected = false;
    this.link.stop();
    visualViewport.removeEventListener("resize", this.#fit);
  }

  // A phone's keyboard covers the page without making it shorter.
  #fit = () => {
    const { height, offsetTop, scale } = visualViewport;
    const covered = this.panel.matches(":modal") && scale === 1 && height < innerHeight;
    this.panel.style.cssText = covered ? `top: ${offsetTop}px; height: ${height}px` : "";
  };

  #build(color) {
    const { words } = this;
    const tool = (name, onclick, type = "button") =>
      h(`button.${name}`, { type, ariaLabel: words[name], title: words[name], onclick }, icon(name));
    const picker = h("input", { type: "file", multiple: true, hidden: true, accept: "image/*,.pdf,.txt" });
    picker.onchange = () => (this.#attach(picker.files), (picker.value = ""));
    this.input = h("textarea", {
      ...{ rows: 1, dir: "auto", ariaLabel: words.message, placeholder: words.message },
      ...{ maxLength: MESSAGE_CHARS, enterKeyHint: "send" },
      oninput: () => this.#drafted(),
      onpaste: ({ clipboardData }) => this.#attach(clipboardData.files),
      onkeydown: (event) => {
        if (event.key === "Enter" && !event.shiftKey && !event.isComposing) this.#submit(event);
      },
    });
    this.launcher = tool("open", () => this.#show(true));
    this.restart = tool("restart", () => this.#restart());
    this.scroller = h(
      "div.scroller",
      { tabIndex: 0, role: "group", ariaLabel: words.history },
      (this.log = h("div.list", { role: "log", ariaLive: "polite" })),
      (this.pending = h("div.list")),
      (this.typing = h("div.typing", { role: "status" })),
      (this.choices = h("div.choices", { role: "group", ariaLabel: words.answers, hidden: true })),
    );
    this.panel = h(
      "dialog",
      { ariaLabel: words.title, onclose: () => this.panel.open || this.#show(false) },
      h(
        "header",
        { role: "none" },
        h("h2", {}, h("bdi", {}, words.title)),
        this.restart,
        tool("close", () => this.#show(false)),
      ),
      this.scroller,
      (this.notice = h("p.notice", { role: "status", dir: "auto" })),
      (this.chips = h("div.chips")),
      h("form", { onsubmit: (event) => this.#submit(event) }, [
        picker,
        tool("attach", () => picker.click()),
        this.input,
        (this.sender = tool("send", null, "submit")),
      ]),
    );
    // Typing here must not set off the page's own shortcuts.
    this.panel.onkeyup = this.panel.onkeypress = (event) => event.stopPropagation();
    this.panel.onkeydown = (event) => {
      event.stopPropagation();
      if (event.key === "Escape" && !event.isComposing) this.#show(false);
    };
    this.news = h("span.unseen", { role: "status" });
    const frame = (this.frame = h("div.frame", { hidden: true }, this.launcher, this.news, this.panel));
    if (color && CSS.supports("color", color)) frame.style.setProperty("--color", color);
    const [root, sheet] = [this.shadowRoot ?? this.attachShadow({ mode: "open" }), new CSSStyleSheet()];
    sheet.replaceSync(STYLE);
    root.adoptedStyleSheets = [sheet];
    root.replaceChildren(frame);
    // In the top layer, it is placed by the window even if an ancestor has a transform or a filter.
    frame.popover = "manual";
    frame.showPopover();
    const resized = new ResizeObserver(() => this.following && this.#toEnd());
    for (const part of [this.scroller, ...this.scroller.children]) resized.observe(part);
    this.scroller.onscroll = ({ target }) => {
      const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 40;
      this.following = atEnd || (this.following && target.scrollTop >= this.scrolled);
      this.scrolled = target.scrollTop;
    };
  }

  // Begins from nothing, so that no trace of one conversation is left in the next.
  #start() {
    const { frame, panel } = this;
    const [flow, token, tokenUrl] = Chat.observedAttributes.map(this.#given);
    this.link?.stop();
    if (this.draftOf) this.#setAside.set(this.draftOf, this.chosen);
    Object.assign(this, { shown: null, asking: null, draftOf: null, read: 0, following: true });
    Object.assign(this, { rows: new Map(), pictures: new Map() });
    this.input.value = "";
    this.#choose([]);
    const options = { server: new URL(".", script.src).href, flow, token, tokenUrl };
    this.link = new Link(
      options,
      () => this.#render(),
      () => this.#start(),
    );
    const opens = this.hasAttribute("open") || stored("sessionStorage", `${this.link.key} open`);
    const open = !this.link.idle && Boolean(frame.hidden ? opens : panel.open);
    frame.hidden = this.link.idle;
    open === panel.open ? this.link.watch(open) : this.#show(open, false);
    this.#render();
  }

  #restart() {
    if (!confirm(this.words.restarting)) return;
    this.link.leave();
    this.#focus();
  }

  #show(open, focus = true) {
    const { panel } = this;
    const before = document.activeElement;
    this.launcher.hidden = open;
    stored("sessionStorage", `${this.link.key} open`, open || null);
    // On a phone it covers the page, so the page must be out of reach of the keyboard and a screen reader.
    if (open && !panel.open) matchMedia("(max-width: 520px)").matches ? panel.showModal() : panel.show();
    if (!open) panel.close();
    this.link.watch(open);
    this.#render();
    this.#drafted();
    if (open) this.#toEnd();
    if (!focus && !panel.matches(":modal")) return (this.shadowRoot.activeElement?.blur(), before?.focus());
    open ? this.#focus() : this.launcher.focus();
  }

  // On a touch screen, focusing the box would cover the choices with a keyboard.
  #focus() {
    (matchMedia("(pointer: coarse)").matches ? this.scroller : this.input).focus({ preventScroll: true });
  }

  #toEnd() {
    this.scroller.scrollTop = this.scrolled = this.scroller.scrollHeight - this.scroller.clientHeight;
    this.following = true;
  }

  #drafted() {
    const { input, draftOf } = this;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    if (draftOf) stored("sessionStorage", draftOf, input.value || null);
  }

  #attach(files) {
    if (this.link.awake) this.#choose([...this.chosen, ...files]);
    if (!matchMedia("(pointer: coarse)").matches) this.input.focus();
  }

  #choose(all) {
    this.chosen = all.filter((file) => file.size <= FILE_BYTES).slice(0, FILES);
    const chip = (file) => {
      const onclick = () => {
        this.chosen = this.chosen.filter((other) => other !== file);
        this.#attach([]);
      };
      const ariaLabel = `${this.words.remove} ${file.name}`;
      return h("button", { type: "button", ariaLabel, onclick }, h("bdi", {}, file.name), icon("close"));
    };
    this.chips.replaceChildren(...this.chosen.map(chip));
    if (this.chosen.length < all.length)
      this.chips.append(h("p.bad", { role: "alert" }, this.words.tooLarge));
  }

  #submit(event) {
    event.preventDefault();
    const [text, files] = [this.input.value.trim(), this.chosen];
    if (!this.link.owner || (!text && !files.length)) return;
    this.link.send({ text, files });
    [this.input.value, this.chosen] = ["", []];
    this.#attach([]);
    this.#drafted();
    this.#toEnd();
  }

  #bubble(sender, body, ...more) {
    const who = h(sender === "operator" ? "small" : "span.unseen", {}, `${this.words[sender]}: `);
    return h(`div.said.${sender}`, {}, who, h("div.bubble", { dir: "auto" }, ...body), ...more);
  }

  // What the customer sent, in the words of the button that they pressed.
  #own({ text, picks }, names, pictures, earlier) {
    const asked = earlier.findLast((said) => said.sender !== "customer")?.question;
    const offered = earlier.flatMap((said) => said.question?.choices ?? []);
    const label = (value) =>
      offered.findLast((choice) => JSON.stringify(choice.value) === JSON.stringify(value))?.label ?? value;
    const word = asked?.kind === "confirm" && ["yes", "no"].includes(text) ? this.words[text] : text;
    const files = names.map((name, n) => h("div.file", {}, pictures?.[n], h("bdi", {}, name)));
    return [...files, [word, ...Object.values(picks).map(label)].filter((part) => part !== "").join("\n")];
  }

  #row(said, earlier) {
    if (said.skipped) return h("p.note.skipped", { dir: "auto" }, this.words.skipped);
    const address = (path) => this.link.server + path.slice(1);
    if (said.sender === "customer") {
      const drawn = this.pictures.get(said.message_id);
      const pictures = said.pictures.map((path, n) => path && (drawn?.[n] ?? thumbnail(address(path))));
      return this.#bubble("customer", this.#own(said, said.files, pictures, earlier));
    }
    // The buttons show the choices. A screen reader still hears them with the question.
    const list = (said.question?.choices ?? []).map(({ label }, n) => `\n${n + 1}. ${label}`).join("");
    const listed = list && said.text.endsWith(list);
    const files = said.downloads.map(({ name, url }) => h("div", {}, outside(address(url), name)));
    const text = linked(listed ? said.text.slice(0, -list.length) : said.text);
    return this.#bubble(said.sender, [...text, listed && h("span.unseen", {}, list), ...files]);
  }

  #unsent(item) {
    const { words, link } = this;
    const action = (label, act) =>
      h("button", { type: "button", onclick: () => (act(), this.#focus()) }, label);
    const { status, lost, detail, file } = item.failed ?? {};
    // The file that was refused, if the message has anything besides.
    const bad = (item.text || item.files.length > 1) && item.files[file];
    const cause = lost ? words.lost : [401, 403].includes(status) ? words.refused : detail;
    const note = item.failed
      ? h("div.note.bad", { role: "alert" }, h("bdi", {}, `${words.failed} ${cause}`), [
          bad && action(`${words.without} ${bad.name}`, () => link.sendWithout(item, bad)),
          !lost && action(words.retry, () => link.retry(item)),
          action(words.remove, () => link.discard(item)),
        ])
      : !item.accepted && h("div.note.late", { dir: "auto" }, words.sending);
    const names = item.files.map((file) => file.name);
    const pictures = item.files.map((file) => (file.picture ??= file.blob && thumbnail(file.blob)));
    this.pictures.set(item.id, pictures);
    return this.#bubble("customer", this.#own(item, names, pictures, link.messages), note);
  }

  #renderLog() {
    const { messages, chat, owner, awake } = this.link;
    // What was said before this page opened is not read out. What follows is.
    if (chat !== this.chat && messages.length && !this.rows.size) {
      this.log.ariaLive = "off";
      setTimeout(() => (this.log.ariaLive = "polite"), 500);
    }
    this.chat = chat;
    if (this.shown !== messages) {
      this.log.replaceChildren(...(this.words.greeting ? [this.#bubble("bot", [this.words.greeting])] : []));
      [this.shown, this.count] = [messages, 0];
    }
    if (!this.count && messages[0]?.skipped) this.log.replaceChildren();
    for (; this.count < messages.length; this.count++)
      this.log.append(this.#row(messages[this.count], messages.slice(0, this.count)));
    const draftOf = owner && `onlyif ${owner} draft`;
    if (draftOf !== this.draftOf) {
      if (this.draftOf) stored("sessionStorage", this.draftOf, null);
      this.input.value ||= stored("sessionStorage", draftOf) ?? "";
      if (this.#setAside.has(draftOf)) this.#choose(this.#setAside.get(draftOf));
      this.#setAside.clear();
      this.draftOf = draftOf;
      this.#drafted();
    }
    this.input.readOnly = !awake;
    this.sender.disabled = !owner;
  }

  #renderOutbox(outbox) {
    // A row is built again only when its state changes, so that it keeps the focus and is announced once.
    const key = (item) => `${item.id} ${!!item.failed} ${!!item.accepted} ${item.files.length}`;
    const rows = new Map(outbox.map((item) => [key(item), this.rows.get(key(item)) ?? this.#unsent(item)]));
    if (`${[...rows.keys()]}` !== `${[...this.rows.keys()]}` || !rows.size)
      this.pending.replaceChildren(...rows.values());
    this.rows = rows;
    const awaited = (item) => item.accepted && !item.answered && !item.failed && !item.delayed;
    const typing = !this.link.trouble && outbox.some(awaited);
    if (typing !== this.typing.hasChildNodes())
      this.typing.replaceChildren(
        ...(typing ? [h("span.unseen", {}, this.words.typing), h("i"), h("i"), h("i")] : []),
      );
  }

  #renderChoices(said) {
    if (said === this.asking) return;
    this.asking = said;
    const { kind, name, choices = [] } = said?.question ?? {};
    const offers =
      kind === "confirm"
        ? ["yes", "no"].map((text) => [this.words[text], { text }])
        : choices.map(({ label, value }) => [label, { picks: { [name]: value } }]);
    const buttons = offers.map(([label, message]) => {
      const onclick = () => (this.#focus(), this.link.send(message), this.#toEnd());
      return h("button", { type: "button", dir: "auto", disabled: true, onclick }, label);
    });
    this.choices.replaceChildren(...buttons);
    this.choices.hidden = !buttons.length;
    setTimeout(() => buttons.forEach((button) => (button.disabled = false)), ARMING_MS);
  }

  #renderUnread() {
    const { chat, after, messages } = this.link;
    if (this.panel.open && chat) stored("localStorage", `onlyif ${chat} read`, (this.read = after) || null);
    const isNew = chat && after > (stored("localStorage", `onlyif ${chat} read`) ?? this.read ?? 0);
    const unread = isNew && messages.length > 0 && messages.at(-1).sender !== "customer";
    const news = unread ? this.words.unread : "";
    this.launcher.classList.toggle("unread", !!unread);
    this.launcher.ariaLabel = [this.words.open, news].filter(Boolean).join(". ");
    if (this.news.textContent !== news) this.news.textContent = news;
  }

  #render() {
    const { outbox, messages, trouble, visitor, owner } = this.link;
    const busy = outbox.some((item) => !item.failed && !item.answered);
    this.#renderLog();
    this.#renderOutbox(outbox);
    this.#renderChoices(busy ? undefined : messages.findLast((said) => said.sender !== "customer"));
    this.#renderUnread();
    const fault = trouble ?? (outbox.some((item) => item.delayed) ? "offline" : "");
    const notice = this.words[fault === "offline" && !owner ? "unknown" : fault] ?? "";
    if (this.notice.textContent !== notice) this.notice.textContent = notice;
    this.restart.hidden = !visitor || !messages.length;
  }
}

if (!customElements.get("onlyif-chat")) customElements.define("onlyif-chat", Chat);

// A tag with options makes the element. A page that signs people in and out can make its own.
if (Object.keys(script.dataset).length) {
  const chat = document.createElement("onlyif-chat");
  for (const { name, value } of script.attributes)
    if (name.startsWith("data-")) chat.setAttribute(name.slice(5), value);
  if (document.body) document.body.append(chat);
  else addEventListener("DOMContentLoaded", () => document.body.append(chat));
}
