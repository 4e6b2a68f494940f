// What a thread shows for each event.

/** @import { Attachment, Call, Decision, Event } from "./types.js" */
/** @import { Child } from "./dom.js" */
/** @import { History } from "./history.js" */
import * as content from "./content.js";
import { make } from "./dom.js";
import * as words from "./words.js";

/** @typedef {{ style: string, heading: string, body?: () => Child, isFolded?: boolean, files?: Attachment[] }} Entry */

/** A result that is longer starts folded. */
const SHORT_LINES = 8;
const SHORT_CHARACTERS = 600;

/** @type {(style: string, heading: string, text: string, more?: Partial<Entry>) => Entry} */
const said = (style, heading, text, more) => ({ style, heading, body: () => content.prose(text), ...more });

/** @param {Event} event @param {History} history @returns {Entry[]} */
export function entriesOf(event, history) {
  switch (event.type) {
    case "agent.spawned": return event.parent ? [said("mail", "Task", event.task, { files: event.attachments })] : [];
    case "message.sent": return [said("mail", `From ${history.nameOf(event.from)}`, event.body, { files: event.attachments })];
    case "mail.read": {
      const count = event.runs.length + (event.commands?.length ?? 0);
      const heading = count === 1 ? "Notified of 1 result" : `Notified of ${words.number(count)} results`;
      return count ? [{ style: "mail", heading, body: () => content.output(event.text), isFolded: true }] : [];
    }
    case "model.replied": return [...(event.text ? [said("reply", "Reply", event.text)] : []), ...(event.calls ?? []).map(entryOfCall)];
    case "tool.finished": {
      const { name, content: text, is_error, attachments } = event.result;
      const isLong = text.length > SHORT_CHARACTERS || text.split("\n").length > SHORT_LINES;
      const [style, heading] = is_error ? ["fault", `${name} failed`] : ["result", `From ${name}`];
      return [{ style, heading, body: () => content.output(text), isFolded: isLong && !is_error, files: attachments }];
    }
    case "approval.requested": return [{ style: "ask", heading: `${event.request.tool} waits for a person` }];
    case "approval.decided": return [entryOfDecision(event.decision, event.by)];
    case "model.retrying": return [said("fault", `Retrying in ${words.time(event.delay_ms)}`, event.error.message)];
    case "model.rerouted": return [said("note", `Switched to ${event.to}`, event.cause ?? "")];
    case "agent.reminded": return [said("note", "Reminder", event.text, { isFolded: true })];
    case "thread.compacted": return [said("note", "Compacted", event.summary, { isFolded: true })];
    case "worktree.opened": return [said("note", `Works on ${event.branch}`, event.path, { isFolded: true })];
    case "agent.restarted": return [said("fault", "Restarted", event.cause)];
    case "message.returned": return [said("fault", "A message went back unread", event.body)];
    case "warning": return [said("fault", "Warning", event.message)];
    case "run.finished": {
      const { outcome } = event;
      return [said(words.isAbnormal(outcome) ? "fault" : "note", `The run ${words.ending(outcome)}`, outcome.question ?? "")];
    }
    default: return [];
  }
}

/** @param {Call} call @returns {Entry} */
function entryOfCall({ name, arguments: json }) {
  let values;
  try {
    values = JSON.parse(json);
  } catch {
    // A model's arguments need not be JSON, and are then shown as they came.
  }
  const fields = values?.constructor === Object ? values : { arguments: json };
  return { style: "call", heading: `Calls ${name}`, body: () => content.call(name, fields) };
}

/** @param {Decision} decision @param {string} by @returns {Entry} */
function entryOfDecision(decision, by) {
  if (decision.action === "answer") return said("ask", `Answered by ${by}`, decision.text);
  return decision.action === "deny" ? said("ask", `Denied by ${by}`, decision.reason) : { style: "ask", heading: `Approved by ${by}` };
}

/** @param {Entry} entry @param {number} at @param {string} session @returns {HTMLElement} */
export function drawEntry({ style, heading, body, isFolded, files = [] }, at, session) {
  const title = make("h3", {}, make("time", {}, words.time(at)), heading);
  const article = make("article", { className: `is-${style}` }, title, !isFolded && body?.());
  if (isFolded) {
    const fold = make("details", {}, make("summary", {}, title));
    fold.addEventListener("toggle", () => fold.append(body?.() || ""), { once: true });
    article.append(fold);
  }
  article.append(...files.map((file) => content.attachment(session, file)));
  return article;
}
