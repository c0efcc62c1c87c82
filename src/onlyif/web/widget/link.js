// The widget's link to the server: a token, the messages so far, and an outbox.
// A message leaves the outbox only once the server has answered it, and sending it again is always safe.

const RECHECK_SECONDS = 4;
const CLOSED_POLL_SECONDS = 20;
const REQUEST_SECONDS = 40;
const UPLOAD_SECONDS = 300;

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

// Files wait here until they are uploaded, since the other storage holds only text.
function shelf(act) {
  return new Promise((resolve, reject) => {
    const opening = Object.assign(indexedDB.open("onlyif"), { onerror: reject });
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onsuccess = () => {
      const files = opening.result.transaction("files", "readwrite").objectStore("files");
      // A key starts with its time. Those that a closed tab left behind go after a day.
      files.delete(IDBKeyRange.upperBound([Date.now() - 86_400_000]));
      const request = act(files);
      Object.assign(files.transaction, { oncomplete: () => resolve(request.result), onabort: reject });
      opening.result.close();
    };
  }).catch(() => null);
}

const mayPass = (error) => !error.status || error.status === 408 || error.status >= 500;

class Link {
  messages = [];
  // The name that the server gives this conversation, and the number of its last turn.
  chat = null;
  after = 0;
  // Null, "offline", or "refused" once the token is of no more use.
  trouble = null;
  watched = false;
  #stopped = new AbortController();
  #reading = new AbortController();
  #sleepers = new Set();
  #sending = false;
  #renewal = null;

  constructor({ server, flow, token, tokenUrl }, changed) {
    Object.assign(this, { server, flow, tokenUrl, changed, visitor: !token && !tokenUrl });
    this.key = `onlyif ${server} ${this.visitor ? flow : ""}`;
    this.token = this.visitor ? stored("localStorage", `${this.key} token`) : token;
    this.waiting = stored("sessionStorage", `${this.key} outbox`) ?? [];
    const { signal } = this.#stopped;
    addEventListener("online", () => this.wake(), { signal });
    document.addEventListener("visibilitychange", () => this.wake(), { signal });
    this.#follow();
    this.#sendAll();
  }

  // Another customer may have signed in on this tab, so each waiting message says whose it is.
  get #owner() {
    return this.visitor ? "" : (this.chat ?? this.token?.slice(-24) ?? "nobody yet");
  }

  get outbox() {
    const owners = [this.#owner, this.token?.slice(-24)];
    return this.waiting.filter((item) => item.isNew || owners.includes(item.owner));
  }

  send({ text = "", picks = {}, files = [] }) {
    const id = [...crypto.getRandomValues(new BigUint64Array(2))].map((n) => n.toString(36)).join("");
    // With no question on the screen, it must not answer one that is asked while it is on its way.
    const answers = this.messages.findLast((said) => said.sender !== "customer")?.question_id ?? "none";
    const named = files.map((blob, n) => ({ name: blob.name, blob, key: [Date.now(), id, n] }));
    for (const { blob, key } of named) shelf((kept) => kept.put(blob, key));
    this.waiting.push({ id, text, picks, answers, files: named, isNew: true });
    this.#save();
    this.#sendAll();
  }

  retry(item) {
    item.failed = item.accepted = item.answered = undefined;
    this.#save();
    this.#sendAll();
  }

  discard(item) {
    for (const { key } of item.files) shelf((kept) => kept.delete(key));
    this.waiting = this.waiting.filter((other) => other !== item);
    this.#save();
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

  forget() {
    stored("localStorage", `${this.key} token`, null);
    stored("sessionStorage", `${this.key} outbox`, null);
  }

  #save() {
    if (this.#stopped.signal.aborted) return;
    for (const item of this.outbox) item.owner = this.#owner;
    const kept = this.waiting
      .filter((item) => !item.answered && item.owner !== "nobody yet")
      .map(({ id, text, picks, answers, owner, failed, files }) => ({
        ...{ id, text, picks, answers, owner, failed },
        files: files.map(({ name, id, key }) => ({ name, id, key })),
      }));
    stored("sessionStorage", `${this.key} outbox`, kept.length ? kept : null);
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

  async #renew() {
    if (!this.visitor) return (this.token = (await this.#fetch(this.tokenUrl)).token);
    // Another tab may have got one meanwhile.
    const shared = stored("localStorage", `${this.key} token`);
    if (shared && shared !== this.token) return (this.token = shared);
    const url = `${this.server}api/chat/visitors`;
    this.token = (await this.#fetch(url, { json: { flow: this.flow } })).token;
    stored("localStorage", `${this.key} token`, this.token);
    this.wake();
  }

  async #call(path, options) {
    const renewed = () => (this.#renewal ??= this.#renew().finally(() => (this.#renewal = null)));
    const request = () =>
      this.#fetch(`${this.server}api/chat/${path}`, {
        ...options,
        headers: { Authorization: `Bearer ${this.token}` },
      });
    if (!this.token) await renewed();
    const used = this.token;
    return request().catch(async (error) => {
      if (error.status !== 401 || !(this.visitor || this.tokenUrl)) throw error;
      if (this.token === used) await renewed();
      return request();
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
        const again = this.#take(await this.#call(`messages?after=${before}&wait=${wait}`, { signal }));
        failures = 0;
        if (again || signal.aborted) continue;
        if (!this.watched) await this.#sleep(CLOSED_POLL_SECONDS);
        // The server does not wait on a job that has ended.
        else if (wait && this.after === before && performance.now() - began < 1000) await this.#sleep(5);
      } catch (error) {
        if (signal.aborted) continue;
        this.trouble = mayPass(error) || error.status === 429 ? "offline" : "refused";
        if (this.trouble === "refused") {
          console.error(`onlyif: ${error.message}`);
          [this.messages, this.after] = [[], 0];
        }
        this.changed();
        await (this.trouble === "refused" ? this.#sleep(300) : this.#backOff(++failures));
      }
    }
  }

  // True if it must be read again from its start, because it is another conversation than before.
  #take({ chat, messages, after }) {
    const other = this.chat !== null && chat !== this.chat;
    if (other && !this.visitor) for (const item of this.waiting) item.isNew = false;
    if (other) [this.messages, messages, after] = [[], [], 0];
    this.messages.push(...messages);
    Object.assign(this, { chat, after, trouble: null });
    const arrived = new Set(messages.map((said) => said.message_id));
    this.waiting = this.waiting.filter((item) => !arrived.has(item.id));
    this.#save();
    this.#sendAll();
    return other;
  }

  // One at a time, so that they arrive in order; but none waits for the reply to the one before.
  async #sendAll() {
    if (this.#sending) return;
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
      try {
        for (const file of item.files.filter((file) => !file.id)) {
          file.blob ??= await shelf((kept) => kept.get(file.key));
          if (!file.blob) throw Object.assign(new Error(""), { status: 400, lost: true });
          const upload = { method: "POST", body: file.blob, seconds: UPLOAD_SECONDS };
          file.id = (await this.#call(`files?name=${encodeURIComponent(file.name)}`, upload)).id;
          this.#save();
          shelf((kept) => kept.delete(file.key));
        }
        const { id, text, picks, answers } = item;
        const files = item.files.map((file) => file.id);
        await this.#call("messages", { json: { message_id: id, text, picks, answers, files, wait } });
        item.delayed = false;
        return true;
      } catch (error) {
        // While only asking for the reply, a limit or a long turn says nothing of the message.
        const passes = mayPass(error) || (wait && error.status === 429);
        item.delayed = passes && (!wait || error.status >= 500);
        if (!passes) item.failed = { status: error.status, lost: error.lost, detail: error.message };
        this.#save();
        if (item.failed) break;
        await this.#backOff(++failures);
      }
    }
    return false;
  }
}
