// What agents wrote and were given: prose, a call's arguments, diffs and files.

/** @import { Attachment } from "./types.js" */
import { request } from "./api.js";
import { button, make, notify } from "./dom.js";
import * as words from "./words.js";

/** Laying out more than this at once would stall the page. */
const MAX_CHARACTERS = 20_000;
const BLOCK = /(^```[^]*?^```|(?:^\|.*\|[ \t]*(?:\n|$))+)/m;

/**
 * Shows the start of a long text, and the rest on request.
 * @param {string} text @param {(text: string) => HTMLElement[]} draw @returns {HTMLElement}
 */
function abridged(text, draw) {
  const whole = make("div", {}, ...draw(text.slice(0, MAX_CHARACTERS)));
  const label = `Show all ${words.number(text.length)} characters`;
  if (text.length > MAX_CHARACTERS) whole.append(button(label, () => whole.replaceChildren(make("pre", {}, text))));
  return whole;
}

/**
 * Markdown is left as it was written, but code and tables get a font that lines them up.
 * @param {string} text @returns {HTMLElement}
 */
export function prose(text) {
  /** @type {(part: string, index: number) => HTMLElement[]} */
  const block = (part, index) => {
    if (!part.trim()) return [];
    return [index % 2 ? make("pre", { className: "block" }, part) : make("p", { className: "prose" }, part.trim())];
  };
  return abridged(text, (shown) => shown.split(BLOCK).flatMap(block));
}

/** @param {string} text @returns {HTMLElement} */
export function output(text) {
  const isDiff = /^@@ -\d/m.test(text);
  return abridged(text, (shown) => [isDiff ? coloured(shown.split("\n")) : make("pre", {}, shown)]);
}

/** @param {string[]} lines @returns {HTMLElement} */
function coloured(lines) {
  const diff = make("pre", { className: "diff" });
  for (const line of lines) diff.append(make(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", {}, line));
  return diff;
}

/** @param {string} before @param {string} after @returns {HTMLElement} */
function change(before, after) {
  const [old, fresh] = [before ? before.split("\n") : [], after ? after.split("\n") : []];
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  /** @type {(mark: string, lines: string[], from: number, to?: number) => string[]} */
  const marked = (mark, lines, from, to) => lines.slice(from, to).map((line) => `${mark} ${line}`);
  const lines = [
    marked(" ", old, 0, head),
    marked("-", old, head, old.length - tail),
    marked("+", fresh, head, fresh.length - tail),
    marked(" ", old, old.length - tail),
  ];
  return abridged(lines.flat().join("\n"), (shown) => [coloured(shown.split("\n"))]);
}

/**
 * Every argument of a call, with an edit as a diff.
 * @param {string} tool @param {Record<string, unknown>} values @returns {HTMLElement}
 */
export function call(tool, values) {
  /** @param {unknown} value @returns {string} */
  const text = (value) => words.visible(typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));
  const isEdit = tool === "Edit" && "old_string" in values && "new_string" in values;
  const isWrite = tool === "Write" && "content" in values;
  const inDiff = isEdit ? ["old_string", "new_string"] : isWrite ? ["content"] : [];
  const fields = Object.entries(values).filter(([name]) => !inDiff.includes(name));
  const rows = fields.flatMap(([name, value]) => [make("dt", {}, text(name)), make("dd", {}, output(text(value)))]);
  return make("div", { className: "call" },
    make("dl", {}, ...rows),
    isEdit && change(text(values.old_string), text(values.new_string)),
    isWrite && change("", text(values.content)));
}

/**
 * An `img` cannot send the token, so the bytes are fetched first.
 * @param {string} session @param {Attachment} file @returns {HTMLElement}
 */
export function attachment(session, { name, media_type, sha256 }) {
  const load = async () => URL.createObjectURL(await (await request(`sessions/${session}/attachments/${sha256}`)).blob());
  if (!media_type.startsWith("image/")) {
    return button(`Save ${name || "the PDF"}`, async () => {
      const href = await load();
      make("a", { href, download: `${name.replace(/\.pdf$/i, "") || "file"}.pdf` }).click();
      URL.revokeObjectURL(href);
    });
  }
  const image = make("img", { alt: name || "An attached image", onload: () => URL.revokeObjectURL(image.src) });
  load().then((url) => (image.src = url), notify);
  return image;
}
