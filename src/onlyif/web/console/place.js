// Where the operator was on each page: how far down, and on which control. Going back returns there.

const main = document.querySelector("main");
// By the key that each entry of the browser's history is given.
const places = new Map();
let here, growing;

const controls = () => [...main.querySelectorAll("a, button, input, select, textarea, summary")];
const nameOf = (control) => control.ariaLabel ?? control.getAttribute("href") ?? control.textContent;

history.scrollRestoration = "manual";
for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => growing?.disconnect());

export function leave() {
  growing?.disconnect();
  if (!here) return;
  const control = document.activeElement;
  const focus = controls().includes(control) && nameOf(control);
  places.set(here.key, Object.assign(here, { top: scrollY, focus }));
}

export function arrive(page) {
  if (!history.state) history.replaceState({ key: Math.random() }, "");
  const { key } = history.state;
  // Another search on the same page starts at the top, but leaves the keyboard in the form.
  const { top = 0, focus } = places.get(key) ?? { focus: here?.page === page && here.focus };
  const restore = () => {
    const control = focus && controls().find((other) => nameOf(other) === focus);
    (control || (main.querySelector(".first") ?? main)).focus({ preventScroll: true });
    scrollTo(0, top);
    if (control || (!focus && Math.abs(scrollY - top) < 1)) growing.disconnect();
  };
  // The place may be in a part of the page that comes later.
  growing = new MutationObserver(restore);
  growing.observe(main, { childList: true, subtree: true });
  restore();
  here = { key, page };
}
