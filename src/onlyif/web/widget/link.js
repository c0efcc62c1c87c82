// The widget's link to one conversation: a token, the messages so far, and an outbox.
// When its token comes to stand for another conversation, the link ends, and all that it held goes with it.
// A message leaves the outbox only once the server has answered it, and sending it again is always safe.

const RECHECK_SECONDS = 4;
const CLOSED_POLL_SECONDS = 20;
const REQUEST_SECONDS = 40;
const UPLOAD_SECONDS = 300;
// How long a new page waits for the server before it goes on from what the browser has kept.
const PATIENCE_SECONDS = 3;
// How long a browser keeps what a closed tab left unsent.
const UNSENT_MS = 7 * 86_400_000;
const UNSENT = "onlyif unsent ";

// A browser may refuse storage. The chat then works until the page is left.
function stored(area, key, value) {
  try {
    if (value === undefined) return JSON.parse(window[area].getItem(key));
    if (value === null) window[area].removeItem(key);
    else window[area].setItem(key, JSON.stringify(value));
  } catch {
    return null;
  }
}

function unsent() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(UNSENT));
    const items = keys.map((key) => stored("localStorage", key)).sort((a, b) => a.at - b.at);
    return items.filter(({ id, at }) => at > Date.now() - UNSENT_MS || stored("localStorage", UNSENT + id, null));
  } catch {
    return [];
  }
}

// Files wait here until they are uploaded, since the other storage holds only text.
function shelf(act) {
  return new Promise((resolve, reject) => {
    const opening = Object.assign(indexedDB.open("onlyif"), { onerror: reject });
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onsuccess = () => {
      const files = opening.result.transaction("files", "readwrite").objectStore("files");
      // A key starts with its time.
      files.delete(IDBKeyRange.upperBound([Date.now() - UNSENT_MS]));
      const request = act(files);
      Object.assign(files.transaction, { oncomplete: () => resolve(request.result), onabort: reject });
      opening.result.close();
    };
  }).catch(() => null);
}

const mayPass = (error) => !error.status || error.status === 408 || error.status >= 500;

class Link {
  messages = [];
  outbox = [];
  // The name that the server gives this conversation, and the number of its last turn.
  chat = null;
  after = 0;
  // Null, "offline", or "refused" once the token is of no more use.
  trouble = null;
  watched = false;
  // The server has answered or has been given up on, so the customer can write.
  awake = false;
  #stopped = new AbortController();
  #reading = new AbortController();
  #sleepers = new Set();
  #sending = false;
  #renewal = null;
  // The visitor's token as this tab last saw it in storage.
  #shared = null;

  constructor({ server, flow, token, tokenUrl }, changed, ended) {
    Object.assign(this, { server, flow, tokenUrl, changed, ended, visitor: !token && !tokenUrl });
    this.key = `onlyif ${server} ${this.visitor ? flow : ""}`;
    this.token = this.visitor ? (this.#shared = this.#visitorsToken()) : token;
    this.idle = this.visitor && !flow;
    if (this.idle) return;
    // A new visitor has no conversation to wait for.
    if (this.visitor && !this.token) this.#goOnAlone();
    else setTimeout(() => (this.#goOnAlone(), this.#save()), PATIENCE_SECONDS * 1000);
    const { signal } = this.#stopped;
    addEventListener("online", () => this.wake(), { signal });
    addEventListener("storage", () => this.#joinOtherTabs(), { signal });
    document.addEventListener("visibilitychange", () => this.wake(), { signal });
    this.#follow();
    this.#sendAll();
  }

  // Stands for whoever is writing, with no help from the server: a customer's tokens all end alike.
  get #writer() {
    return this.visitor ? this.key : this.token && `onlyif ${this.token.slice(-32)}`;
  }

  // What unsent messages and drafts are kept under. Nothing can be sent while there is none.
  get owner() {
    if (this.chat || !this.awake || !this.#writer) return this.chat;
    return (this.token && stored("localStorage", `${this.#writer} chat`)) || this.#writer;
  }

  #goOnAlone() {
    if (this.chat || this.trouble === "refused") return;
    this.awake = true;
    this.#adopt();
  }

  #visitorsToken(value) {
    return stored("localStorage", `${this.key} token`, value);
  }

  // A visitor's tabs share one conversation, which any of them may begin or leave.
  #joinOtherTabs() {
    if (!this.visitor || this.#shared === this.#visitorsToken()) return;
    if (this.token) return this.#end();
    this.token = this.#shared = this.#visitorsToken();
    this.wake();
  }

  // Takes on what an earlier page left unsent in this conversation, and in no other.
  #adopt() {
    const isOurs = ({ owner }) => owner === this.owner || owner === this.#writer;
    const isNew = ({ id }) => !this.outbox.some((item) => item.id === id);
    this.outbox.unshift(...unsent().filter(isOurs).filter(isNew));
  }

  send({ text = "", picks = {}, files = [] }) {
    const id = [...crypto.getRandomValues(new BigUint64Array(2))].map((n) => n.toString(36)).join("");
    // With no question on the screen, it must not answer one that is asked while it is on its way.
    const answers = this.messages.findLast((said) => said.sender !== "customer")?.question_id ?? "none";
    const named = files.map((blob, n) => ({ name: blob.name, blob, key: [Date.now(), id, n] }));
    for (const { blob, key } of named) shelf((kept) => kept.put(blob, key));
    const at = Math.max(Date.now(), (this.outbox.at(-1)?.at ?? 0) + 1);
    this.outbox.push({ owner: this.#writer, id, at, text, picks, answers, files: named });
    this.#save();
    this.#sendAll();
  }

  retry(item) {
    item.failed = item.accepted = item.answered = undefined;
    this.#save();
    this.#sendAll();
  }

  sendWithout(item, file) {
    shelf((kept) => kept.delete(file.key));
    item.files = item.files.filter((other) => other !== file);
    this.retry(item);
  }

  discard(item) {
    this.#drop(item);
    this.#save();
  }

  #drop(item) {
    for (const { key } of item.files) shelf((kept) => kept.delete(key));
    stored("localStorage", UNSENT + item.id, null);
    this.outbox = this.outbox.filter((other) => other !== item);
  }

  // The chat is on the screen, so replies must come at once.
  watch(watched) {
    this.watched = watched;
    this.wake();
  }

  wake() {
    this.#reading.abort();
    for (const sleeper of this.#sleepers) sleeper();
  }

  stop() {
    this.#stopped.abort();
    this.wake();
  }

  #end() {
    if (this.#stopped.signal.aborted) return;
    this.stop();
    this.ended();
  }

  // A visitor leaves this conversation for good, in every tab.
  leave() {
    for (const item of this.outbox) this.#drop(item);
    if (this.#visitorsToken() === this.token) {
      this.#visitorsToken(null);
      stored("localStorage", `${this.key} chat`, null);
    }
    this.#end();
  }

  #save() {
    if (this.#stopped.signal.aborted) return;
    for (const { owner, id, at, text, picks, answers, failed, answered, files } of this.outbox) {
      const named = files.map(({ name, id, key }) => ({ name, id, key }));
      const kept = { owner: this.chat ?? owner, id, at, text, picks, answers, failed, files: named };
      stored("localStorage", UNSENT + id, answered ? null : kept);
    }
    this.changed();
  }

  #sleep(seconds) {
    return new Promise((resolve) => {
      const done = () => (clearTimeout(timer), this.#sleepers.delete(done), resolve());
      const timer = setTimeout(done, seconds * 1000);
      this.#sleepers.add(done);
    });
  }

  #backOff(failures) {
    return this.#sleep(Math.min(2 ** failures / 4, 15) * (0.5 + Math.random()));
  }

  async #fetch(url, { json, seconds = REQUEST_SECONDS, signal, ...options } = {}) {
    if (json) {
      options = { ...options, method: "POST", body: JSON.stringify(json) };
      options.headers = { ...options.headers, "Content-Type": "application/json" };
    }
    const ends = [this.#stopped.signal, AbortSignal.timeout(seconds * 1000), ...(signal ? [signal] : [])];
    const response = await fetch(url, { ...options, cache: "no-store", signal: AbortSignal.any(ends) });
    if (response.ok) return response.json();
    const { detail } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(detail ?? response.statusText), { status: response.status });
  }

  #api(token, path, options) {
    const headers = { ...options?.headers, Authorization: `Bearer ${token}` };
    return this.#fetch(`${this.server}api/chat/${path}`, { ...options, headers });
  }

  async #renew() {
    if (this.visitor) return this.token ? this.leave() : this.#visit();
    const { token } = await this.#fetch(this.tokenUrl);
    // Someone else may have signed in since, or the conversation may have been erased.
    if (this.chat && this.chat !== (await this.#api(token, `messages?after=${this.after}`)).chat) this.#end();
    else this.token = token;
  }

  async #visit() {
    const { token } = await this.#fetch(`${this.server}api/chat/visitors`, { json: { flow: this.flow } });
    // Another tab may have got one meanwhile.
    this.#joinOtherTabs();
    if (this.token) return;
    this.#visitorsToken((this.token = token));
    this.#shared = this.#visitorsToken();
    this.wake();
  }

  async #call(path, options) {
    const renewed = () => (this.#renewal ??= this.#renew().finally(() => (this.#renewal = null)));
    this.#joinOtherTabs();
    if (!this.token) await renewed();
    const used = this.token;
    return this.#api(used, path, options).catch(async (error) => {
      if (error.status !== 401 || !(this.visitor || this.tokenUrl)) throw error;
      if (this.token === used) await renewed();
      return this.#api(this.token, path, options);
    });
  }

  async #follow() {
    for (let failures = 0; !this.#stopped.signal.aborted;) {
      // A hidden tab holds no connection, since a browser has only six for each server.
      if (document.hidden || (this.visitor && !this.token)) {
        await this.#sleep(CLOSED_POLL_SECONDS);
        continue;
      }
      const { signal } = (this.#reading = new AbortController());
      const wait = this.watched && this.chat && !this.trouble ? 25 : 0;
      try {
        const [before, began] = [this.after, performance.now()];
        this.#take(await this.#call(`messages?after=${before}&wait=${wait}`, { signal }));
        failures = 0;
        if (signal.aborted) continue;
        if (!this.watched) await this.#sleep(CLOSED_POLL_SECONDS);
        // The server does not wait on a job that has ended.
        else if (wait && this.after === before && performance.now() - began < 1000) await this.#sleep(5);
      } catch (error) {
        if (signal.aborted) continue;
        this.trouble = mayPass(error) || error.status === 429 ? "offline" : "refused";
        if (this.trouble === "refused") {
          console.error(`onlyif: ${error.message}`);
          [this.messages, this.after] = [[], 0];
          if (!this.chat) [this.outbox, this.awake] = [[], false];
        }
        this.#goOnAlone();
        this.changed();
        await (this.trouble === "refused" ? this.#sleep(300) : this.#backOff(++failures));
      }
    }
  }

  #take({ chat, messages, after, skipped }) {
    if (this.#stopped.signal.aborted) return;
    if (this.chat && chat !== this.chat) return this.#end();
    const isFirst = !this.chat;
    this.messages.push(...(skipped ? [{ skipped }] : []), ...messages);
    Object.assign(this, { chat, after, trouble: null, awake: true });
    if (isFirst) {
      // The conversation that an earlier page wrote to may have been erased since.
      for (const item of this.outbox) if (![chat, this.#writer].includes(item.owner)) this.#drop(item);
      stored("localStorage", `${this.#writer} chat`, chat);
      this.#adopt();
    }
    const arrived = new Set(messages.map((said) => said.message_id));
    for (const item of this.outbox) if (arrived.has(item.id)) this.#drop(item);
    this.#save();
    this.#sendAll();
  }

  // One at a time, so that they arrive in order; but none waits for the reply to the one before.
  async #sendAll() {
    // Only a new visitor's first message goes before the server has named the conversation.
    if (this.#sending || (!this.chat && this.token)) return;
    this.#sending = true;
    for (let item; !this.#stopped.signal.aborted;) {
      if (!(item = this.outbox.find((next) => !next.accepted && !next.failed))) break;
      if (!(await this.#post(item, false))) continue;
      item.accepted = true;
      this.#save();
      setTimeout(this.#recheck.bind(this, item), RECHECK_SECONDS * 1000);
    }
    this.#sending = false;
  }

  // A message that the flow refuses never shows among the others. Asking for its reply gives the reason.
  async #recheck(item) {
    if (!(await this.#post(item, true))) return;
    item.answered = true;
    this.#save();
  }

  async #post(item, wait) {
    for (let failures = 0; this.outbox.includes(item) && !this.#stopped.signal.aborted;) {
      let file;
      try {
        while ((file = item.files.find(({ id }) => !id))) {
          file.blob ??= await shelf((kept) => kept.get(file.key));
          if (!file.blob) throw Object.assign(new Error(""), { status: 400, lost: true });
          const headers = { "File-Name": encodeURIComponent(file.name) };
          const upload = { method: "POST", headers, body: file.blob, seconds: UPLOAD_SECONDS };
          file.id = (await this.#call("files", upload)).id;
          this.#save();
        }
        const { id, text, picks, answers } = item;
        const files = item.files.map(({ id }) => id);
        await this.#call("messages", { json: { message_id: id, text, picks, answers, files, wait } });
        item.delayed = false;
        return true;
      } catch (error) {
        // While only asking for the reply, a limit or a long turn says nothing of the message.
        const passes = mayPass(error) || (wait && error.status === 429);
        item.delayed = passes && (!wait || error.status >= 500);
        const { status, lost, message: detail } = error;
        if (!passes) item.failed = { status, lost, detail, file: item.files.indexOf(file) };
        this.#save();
        if (item.failed) break;
        await this.#backOff(++failures);
      }
    }
    return false;
  }
}
