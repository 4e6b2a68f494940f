// One agent's thread as it streams, and what a person can do to that agent.

/** @import { Agent, History } from "./history.js" */
import { post } from "./api.js";
import { button, field, make, pill, refill, say } from "./dom.js";
import { drawEntry, entriesOf } from "./entries.js";
import * as words from "./words.js";

/** How many entries are drawn at first, and added by each "Show earlier". */
const PAGE = 150;
const DRAFT_CHARACTERS = 8000;

export class Thread {
  /** The agent's events from `#first` up to `#next` are drawn. */
  #first = 0;
  #next = 0;
  #follows = true;
  #title = make("h2");
  #facts = make("p", { className: "note" });
  #entries = make("div");
  #draft = make("p", { className: "prose" });
  #activity = make("h3");
  #live = make("article", { className: "is-reply is-live" }, this.#activity, this.#draft);
  #earlier = button("Show earlier", () => this.#drawEarlier());
  #scroller = make("div", { className: "entries", tabIndex: 0, role: "region", ariaLabel: "Thread" }, this.#earlier, this.#entries, this.#live);

  /** @param {string} session @param {History} history @param {Agent} agent */
  constructor(session, history, agent) {
    this.session = session;
    this.history = history;
    this.agent = agent;
    const path = `sessions/${session}/agents/${agent.id}`;
    this.interrupt = button("Interrupt", () => post(`${path}/interrupt`));
    this.stop = button("Stop", () => confirm(`Stop ${agent.label} for good?`) && post(`${path}/stop`), "danger");
    const send = button("Send", () => this.#send(), "primary");
    this.message = field(`Message ${agent.label}`, send);
    this.composer = make("footer", { className: "row" }, this.message, send);
    const header = make("header", {}, make("div", { className: "row" }, this.#title, this.interrupt, this.stop), this.#facts);
    this.element = make("section", { className: "thread" }, header, this.#scroller, this.composer);
    this.#scroller.onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      this.#follows = scrollHeight - scrollTop - clientHeight < 40;
    };
  }

  /** @returns {void} */
  draw() {
    const { id, label, origin, usage, standing, state, isStopped, draft, events, stretches } = this.agent;
    refill(this.#title, standing, () => [make("span", {}, label), pill(standing)]);
    const spent = `${words.number(words.tokens(usage))} tokens · cost ${words.dollars(usage.cost)}`;
    say(this.#facts, `${id} · ${origin.definition} · ${origin.model ?? "no model"} · ${spent}`);
    this.composer.hidden = isStopped || state === "closed";
    this.interrupt.hidden = state === "idle" || state === "closed";
    this.stop.hidden = this.composer.hidden || id === "main";

    if (this.#next === 0 || events.length - this.#next > PAGE * 4) {
      this.#entries.replaceChildren();
      this.#first = this.#next = events.length;
      this.#drawEarlier();
    }
    while (this.#next < events.length) this.#entries.append(...this.#drawEvent(this.#next++));

    const last = stretches.at(-1);
    this.#live.hidden = last?.activity !== "model" || last.to !== null || state !== "running";
    say(this.#activity, draft.arguments ? "Writing a call…" : draft.text ? "Writing…" : "Thinking…");
    say(this.#draft, (draft.text || draft.arguments || draft.reasoning).slice(-DRAFT_CHARACTERS));
    if (this.#follows) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** @returns {void} */
  #drawEarlier() {
    for (let count = 0; this.#first > 0 && count < PAGE; ) {
      const drawn = this.#drawEvent(--this.#first);
      this.#entries.prepend(...drawn);
      count += drawn.length;
    }
    this.#earlier.hidden = this.#first === 0;
  }

  /** @param {number} index @returns {HTMLElement[]} */
  #drawEvent(index) {
    const item = this.agent.events[index];
    return item ? entriesOf(item.event, this.history).map((entry) => drawEntry(entry, item.at, this.session)) : [];
  }

  /** @returns {Promise<void>} */
  async #send() {
    const message = this.message.value;
    if (!message.trim()) return;
    await post(`sessions/${this.session}/messages`, this.agent.id === "main" ? { message } : { message, to: this.agent.id });
    // Whatever was typed meanwhile stays.
    if (this.message.value.startsWith(message)) this.message.value = this.message.value.slice(message.length);
    this.#follows = true;
  }
}
