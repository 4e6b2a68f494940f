// The calls and questions that wait for a person.

/** @import { Decision, Request } from "./types.js" */
import { post } from "./api.js";
import * as content from "./content.js";
import { button, field, make, say } from "./dom.js";
import * as words from "./words.js";

const SHOWN = 3;
/** A card that has just taken another's place ignores clicks, which were meant for that one. */
const SETTLE_MS = 500;

export class Approvals {
  /** @type {Map<number, HTMLElement>} */ #cards = new Map();
  #list = make("div", { className: "stack" });
  #more = make("p", { className: "note" });
  element = make("div", { className: "stack", role: "region", ariaLabel: "Waiting for a person", ariaLive: "polite" }, this.#list, this.#more);

  /** @param {string} session @param {boolean} canDecide */
  constructor(session, canDecide) {
    this.session = session;
    this.canDecide = canDecide;
  }

  /**
   * A card is drawn once, so that what a person is typing in it survives.
   * @param {Map<number, Request>} requests @returns {void}
   */
  draw(requests) {
    for (const [id, card] of this.#cards) {
      if (requests.has(id)) continue;
      card.remove();
      this.#cards.delete(id);
      this.#list.inert = this.#cards.size > 0 || requests.size > 0;
      setTimeout(() => (this.#list.inert = false), SETTLE_MS);
    }
    for (const request of requests.values()) {
      if (this.#cards.size === SHOWN) break;
      if (!this.#cards.has(request.id)) this.#cards.set(request.id, this.#list.appendChild(this.#card(request)));
    }
    this.element.hidden = requests.size === 0;
    this.#more.hidden = requests.size <= SHOWN;
    say(this.#more, `${words.number(requests.size - SHOWN)} more wait behind these.`);
  }

  /** @param {Request} request @returns {HTMLElement} */
  #card(request) {
    const { id, agent, label, tool, arguments: values, workspace, rule, expires_at } = request;
    /** @param {Decision} decision @returns {Promise<unknown>} */
    const decide = (decision) => post(`sessions/${this.session}/approvals/${id}`, decision);
    const question = !rule && typeof values.question === "string" ? values.question : null;
    const expiry = expires_at ? ` It is denied at ${new Date(expires_at).toLocaleTimeString()} if nobody decides.` : "";
    const controls = question === null ? judging(rule, decide) : answering(values.options, decide);
    return make("section", { className: "approval" },
      make("h2", {}, make("a", { href: words.route(this.session, agent) }, words.visible(label)), question === null ? ` wants to call ${tool}` : " asks"),
      make("p", { className: "note" }, `In ${workspace}.${expiry}`),
      question === null ? content.call(tool, values) : content.prose(question),
      this.canDecide
        ? make("div", { className: "row" }, ...controls)
        : make("p", { className: "note bad" }, "Deciding needs a token: start the server with DEPUTIZE_TOKEN set, or use deputize approve."));
  }
}

/** @param {string | undefined} rule @param {(decision: Decision) => unknown} decide @returns {HTMLElement[]} */
function judging(rule, decide) {
  const deny = button("Deny", () => decide({ action: "deny", reason: reason.value }), "danger");
  const reason = field("A reason to deny it, which the model reads", deny);
  const always = rule ? [button(`Always allow ${words.visible(rule)}`, () => decide({ action: "approve_for_session", rule }))] : [];
  return [button("Approve", () => decide({ action: "approve" }), "primary"), ...always, reason, deny];
}

/** @param {unknown} options @param {(decision: Decision) => unknown} decide @returns {HTMLElement[]} */
function answering(options, decide) {
  const answer = button("Answer", () => own.value.trim() && decide({ action: "answer", text: own.value }), "primary");
  const own = field("Your answer", answer);
  const choices = (Array.isArray(options) ? options.map(String) : []).map((text) => button(text, () => decide({ action: "answer", text })));
  return [...choices, own, answer, button("Decline", () => decide({ action: "deny", reason: "" }), "danger")];
}
