// The HTTP API, the session that calls it, and keeping a page up to date.

import { complain, withdraw, words } from "./dom.js";

const RETRY_SECONDS = 3;
const MOUNT = new URL(".", location).pathname;

// A value that all of this browser's tabs share, and that outlives them.
export function stored(name) {
  const key = `onlyif ${name} ${MOUNT}`;
  return {
    key,
    get: () => localStorage.getItem(key),
    set: (value) => localStorage.setItem(key, value),
    clear: () => localStorage.removeItem(key),
  };
}

export const session = stored("session");
// Tells the other tabs the id of what was erased.
export const erasures = new BroadcastChannel(`onlyif erasures ${MOUNT}`);

let page = new AbortController();

// Ends the last page's reads, and gives the signal that will end the next one's.
export function turnPage() {
  page.abort();
  page = new AbortController();
  return page.signal;
}

// Ends early when there is reason to look again.
function pause(seconds) {
  const over = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, seconds * 1000);
    for (const name of ["online", "visibilitychange"])
      addEventListener(name, resolve, { signal: over.signal });
    erasures.addEventListener("message", resolve, { signal: over.signal });
  }).then(() => over.abort());
}

let outage;

// Its `mended` settles when the server can be reached again.
function unreachable() {
  outage ??= (async () => {
    do await pause(RETRY_SECONDS);
    while (!(await fetch("console/icon.svg", { method: "HEAD" }).catch(() => null))?.ok);
    outage = null;
  })();
  return Object.assign(new Error("The server cannot be reached. Check your connection."), { mended: outage });
}

// The API words these for whoever wrote the request.
const inPlainWords = (detail) =>
  detail
    .replace("The request is not valid: ", "That cannot be used. ")
    .replace(/ A body is JSON.*/, "")
    .replace(/\b(?:body|query|path)\.([\w.]+): Input should/g, (_, name) => `The ${words(name)} should`)
    .replace(/\b(?:body|query|path)\./g, "");

async function call(path, { read = (response) => response.text(), ...options }) {
  const headers = { Authorization: `Bearer ${session.get()}`, ...options.headers };
  let response, text;
  try {
    response = await fetch(`api/${path}`, { ...options, headers });
    text = await (response.ok ? read(response) : response.text());
  } catch (error) {
    throw error.name === "AbortError" ? error : unreachable();
  }
  const body = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
  // A list that has a next page gets the `after` with which to ask for it.
  const next = response.headers.get("Link")?.match(/<\?(.*)>; rel="next"/)?.[1];
  if (next) body.after = new URLSearchParams(next).get("after");
  if (response.ok) return body;
  if (response.status === 401 && headers.Authorization === `Bearer ${session.get()}`) endSession();
  const detail = body.detail ?? `The server could not answer (${response.status}). Try again.`;
  throw Object.assign(new Error(inPlainWords(detail)), { status: response.status });
}

function endSession() {
  session.clear();
  // The browser tells only the other tabs.
  dispatchEvent(new StorageEvent("storage", { key: session.key }));
}

// The browser keeps a session, which signing out ends, and never the token itself.
export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw Object.assign(new Error("That is no token."), { status: 401 });
  const headers = { Authorization: `Bearer ${token}` };
  session.set((await call("session", { method: "POST", headers })).token);
}

export const signOut = () => remove("session").finally(endSession);

export const get = (path, values = {}) =>
  call(`${path}?${new URLSearchParams(values)}`, { signal: page.signal });
export const remove = (path) => call(path, { method: "DELETE" });
export const post = (path, body = {}, more = {}) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    ...more,
  });

// For an answer in lines of JSON. `onLine` gets each as it comes, and the last is the result.
export function postForLines(path, body, onLine, signal) {
  async function read(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, last] = ["", "{}"];
    for (let chunk; !(chunk = await reader.read()).done;) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (last of lines) onLine(JSON.parse(last));
    }
    return last;
  }
  return post(path, body, { read, signal });
}

export const one = (id) => `conversations/${encodeURIComponent(id)}`;
export const newId = (name) =>
  `${name}-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36).slice(-8)}`;

// Null if there is no such conversation or job.
export const ledgerOf = (id, values) =>
  get(`${one(id)}/ledger`, values).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });

export async function upload(id, files) {
  const send = (body) =>
    call(`${one(id)}/files`, {
      method: "POST",
      body,
      headers: { "File-Name": encodeURIComponent(body.name) },
    });
  return (await Promise.all([...files].map(send))).map((file) => file.id);
}

// Runs `load` again and again until `signal` ends it, with `rest()` seconds between.
// A hidden tab does not load, since a browser has only six connections to a host.
export async function keepUp(signal, load, rest) {
  let failure;
  for (;;) {
    const seconds = failure || document.hidden ? RETRY_SECONDS : rest();
    if (seconds) await pause(seconds);
    if (signal.aborted) return;
    if (document.hidden) continue;
    try {
      await load();
      withdraw(failure);
      failure = null;
    } catch (error) {
      complain((failure = error));
    }
  }
}
