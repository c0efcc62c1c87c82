// Plays a website's back end, with the operator's session: it signs a customer in, and adds the widget.

const SESSION = `onlyif session ${new URL(".", location).pathname}`;
const KEPT = "onlyif sample";
const [form, alert, boxes] = ["form", "[role=alert]", "#trusted"].map((name) => document.querySelector(name));
// What was chosen, and each flow's conversation, so that a reload finds them again.
const kept = JSON.parse(sessionStorage[KEPT] ?? '{"ids": {}, "trusted": {}}');
let flows = [];

async function api(path, body, token = localStorage[SESSION]) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
  });
  if (response.status === 401)
    throw new Error("Open the link that serve printed, or sign in to the console first.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function choose() {
  const flow = flows.find(({ name }) => name === form.flow.value);
  const who = flow.anonymous
    ? "Leave the boxes empty to be an anonymous visitor."
    : "It is for signed-in customers.";
  document.querySelector("#about").textContent = `${flow.about} ${who}`;
  boxes.replaceChildren();
  for (const [name, example] of Object.entries(flow.trusted)) {
    const value = kept.trusted[flow.name]?.[name] ?? (flow.anonymous ? "" : example);
    const input = Object.assign(document.createElement("input"), { name, value });
    boxes.appendChild(document.createElement("label")).append(`Signed in with ${name}`, input);
  }
}

async function show(anew) {
  document.querySelector("onlyif-chat")?.remove();
  const { name, anonymous } = flows.find((flow) => flow.name === form.flow.value);
  const typed = [...boxes.querySelectorAll("input")].map((input) => [input.name, input.value.trim()]);
  const trusted = Object.fromEntries(typed.filter(([, value]) => value));
  if (anew || JSON.stringify(trusted) !== JSON.stringify(kept.trusted[name]))
    kept.ids[name] = `sample-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  Object.assign(kept, { flow: name, color: form.color.value, rtl: form.rtl.checked }).trusted[name] = trusted;
  sessionStorage[KEPT] = JSON.stringify(kept);

  const visitor = anonymous && !Object.keys(trusted).length;
  const option = visitor ? `data-flow="${name}"` : 'data-token="FROM YOUR BACK END"';
  const source = new URL("widget.js", location).href;
  form.querySelector("pre").textContent =
    `<script async src="${source}"\n  ${option}\n  data-color="${kept.color}"></script>`;
  document.documentElement.dir = kept.rtl ? "rtl" : "ltr";
  if (anew && visitor) localStorage.removeItem(`onlyif ${new URL(".", location)} ${name} token`);
  const order = { flow: name, id: kept.ids[name], trusted, seconds: 86_400 };
  const who = visitor ? { flow: name } : { token: (await api("tokens", order)).token };
  const words = JSON.stringify({ title: name[0].toUpperCase() + name.slice(1).replaceAll("_", " ") });
  const chat = document.createElement("onlyif-chat");
  for (const pair of Object.entries({ ...who, words, color: kept.color })) chat.setAttribute(...pair);
  chat.toggleAttribute("open", anew || innerWidth > 1000);
  document.body.append(chat);
}

async function start() {
  if (location.hash.startsWith("#token=")) {
    const token = decodeURIComponent(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname);
    localStorage[SESSION] = (await api("session", {}, token)).token;
  }
  flows = await api("samples");
  if (!flows.length) throw new Error("This application has only jobs, so there is nothing to chat with.");
  form.flow.append(...flows.map(({ name }) => new Option(name, name, false, name === kept.flow)));
  [form.color.value, form.rtl.checked, form.hidden] = [kept.color ?? form.color.value, kept.rtl, false];
  choose();
  await show();
}

// One after another, so that the last choice is the one that shows.
let busy = Promise.resolve();
function run(work) {
  busy = busy
    .then(work)
    .then(
      () => "",
      (error) => error.message,
    )
    .then((text) => (alert.textContent = text));
}
form.onchange = ({ target }) => (target === form.flow && choose(), run(() => show(false)));
form.onsubmit = (event) => (event.preventDefault(), run(() => show(true)));
run(start);
