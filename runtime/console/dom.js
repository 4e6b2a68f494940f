// Making elements. Text only ever goes in as text nodes, which the content security policy enforces too.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, children);
  return element;
}

/** @param {Element} element @param {Child[]} children @returns {void} */
export function fill(element, children) {
  element.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/**
 * Leaves a text that has not changed alone, so that a selection in it survives.
 * @param {Element} element @param {string} text @returns {void}
 */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills an element only if its facts have changed, and keeps the focus on the link that had it.
 * @param {Element} element @param {unknown} facts @param {() => Child[]} draw @returns {void}
 */
export function refill(element, facts, draw) {
  const key = JSON.stringify(facts);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  fill(element, draw());
  if (focused) [...element.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

/** @param {string} id @returns {HTMLElement} */
export function byId(id) {
  return document.getElementById(id) ?? make("div");
}

let noticeTimer = 0;

/** @param {unknown} news @returns {void} */
export function notify(news) {
  const notice = byId("notice");
  notice.classList.toggle("bad", news instanceof Error);
  say(notice, news instanceof Error ? news.message : String(news));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say(notice, ""), 8000);
}

/**
 * A button that ignores clicks while its action runs, and shows the action's error.
 * @param {string} label @param {() => unknown} action @param {string} className @returns {HTMLButtonElement}
 */
export function button(label, action, className = "") {
  const element = make("button", { type: "button", className }, label);
  element.onclick = async () => {
    // `disabled` would take the focus away.
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      notify(error);
    }
    element.ariaBusy = "false";
  };
  return element;
}

/**
 * A field whose Enter presses a button. Shift-Enter breaks the line.
 * @param {string} label @param {HTMLButtonElement} submit @returns {HTMLTextAreaElement}
 */
export function field(label, submit) {
  const element = make("textarea", { placeholder: label, ariaLabel: label, rows: 1 });
  element.onkeydown = (key) => {
    if (key.key !== "Enter" || key.shiftKey || key.isComposing) return;
    key.preventDefault();
    submit.click();
  };
  return element;
}

/** @param {string} state @returns {HTMLElement} */
export function pill(state) {
  return make("span", { className: `pill is-${state}` }, state.replaceAll("_", " "));
}

/** @param {string[]} headings @param {Child[][]} rows @returns {HTMLElement} */
export function table(headings, rows) {
  const head = make("thead", {}, make("tr", {}, ...headings.map((text) => make("th", {}, text))));
  const body = rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell))));
  return make("div", { className: "table" }, make("table", {}, head, make("tbody", {}, ...body)));
}
