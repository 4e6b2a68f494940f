// Figures as people read them, in the report's forms.

/** @import { Fault, Status, Usage } from "./types.js" */

const grouped = new Intl.NumberFormat("en-US");

/** @param {number} value @returns {string} */
export const number = (value) => grouped.format(value);

/** @param {Usage} usage @returns {number} */
export const tokens = (usage) => usage.input_tokens + usage.output_tokens;

/** @param {number} milliseconds @returns {string} */
export function time(milliseconds) {
  /** @type {(large: number, unit: string, small: number, smallUnit: string) => string} */
  const pair = (large, unit, small, smallUnit) => `${number(large)} ${unit}${small ? ` ${small} ${smallUnit}` : ""}`;
  const seconds = Math.floor(milliseconds / 1000);
  if (milliseconds === 0) return "0 s";
  if (seconds === 0) return `${Math.floor(milliseconds)} ms`;
  if (seconds < 60) return `${Math.round(milliseconds / 100) / 10} s`;
  if (seconds < 3600) return pair(Math.floor(seconds / 60), "min", seconds % 60, "s");
  return pair(Math.floor(seconds / 3600), "h", Math.floor(seconds / 60) % 60, "min");
}

/** @param {string} moment @returns {string} */
export function ago(moment) {
  const minutes = Math.floor((Date.now() - Date.parse(moment)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : new Date(moment).toLocaleDateString();
}

/** @param {number | null} amount @returns {string} */
export function dollars(amount) {
  if (amount === null) return "unknown";
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: amount < 1 ? 4 : 2 })}`;
}

/**
 * Reads as the rest of a sentence that begins with an agent's name.
 * @param {Status} status @returns {string}
 */
export function ending({ status, cause, limit, budget }) {
  switch (status) {
    case "awaiting_reply": return "is awaiting a reply";
    case "failed": return `failed: ${cause}`;
    case "stopped": return "was stopped";
    case "timed_out": return "timed out; raise run_timeout to allow longer";
    case "exhausted": return budget ? `found the budget "${budget}" spent` : `reached ${limit}`;
    default: return status.replaceAll("_", " ");
  }
}

/** @param {Status} status @returns {boolean} */
export const isAbnormal = ({ status }) => status !== "completed" && status !== "awaiting_reply";

/** @param {Fault} fault @returns {string} */
export const cause = (fault) => fault.cause ?? fault.kind.replaceAll("_", " ");

/**
 * Spells out the characters that could hide or reorder what a person is asked to approve.
 * @param {string} text @returns {string}
 */
export function visible(text) {
  return text.replace(/[^\P{C}\n\t]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

/** @param {string} session @param {string} [agent] @returns {string} */
export const route = (session, agent) => `#/s/${session}${agent ? `/${agent}` : ""}`;
