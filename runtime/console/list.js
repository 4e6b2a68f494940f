// The page that lists sessions, and starts one.

/** @import { List, Server, Summary } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { get, pause, post } from "./api.js";
import { button, field, make, pill, refill, table } from "./dom.js";
import * as words from "./words.js";

const POLL_MS = 1500;

export class ListPage {
  #sessions = make("section", { className: "sessions" }, make("p", { className: "note" }, "Reading the journal…"));

  /** @param {URLSearchParams} query @param {Server} server @param {AbortSignal} signal */
  constructor(query, server, signal) {
    this.query = query;
    this.signal = signal;
    const labels = query.getAll("label");
    const title = make("h1", {}, labels.length ? `Sessions with ${labels.join(", ")}` : "Sessions");
    this.element = make("div", { className: "stack list" }, title, server.can_start && starter(server), this.#sessions);
    document.title = "Sessions · Deputize";
  }

  /** @returns {Promise<void>} */
  async run() {
    while (!this.signal.aborted) {
      /** @type {List<Summary>} */
      const list = await get(`sessions?${this.query}`, this.signal);
      refill(this.#sessions, [list, list.data.map((it) => words.ago(it.updated_at))], () => this.#draw(list));
      do await pause(POLL_MS);
      while (document.hidden && !this.signal.aborted);
    }
  }

  /** @param {List<Summary>} list @returns {Child[]} */
  #draw({ data, has_more, next_cursor }) {
    if (data.length === 0) return [make("p", { className: "note" }, "There are none yet. One that any process starts on this journal appears here.")];
    const older = new URLSearchParams(this.query);
    older.set("cursor", next_cursor ?? "");
    return [
      table(["Session", "State", "Tokens", "Cost", "Last event"], data.map(row)),
      has_more && make("a", { href: `#/?${older}` }, "Older sessions"),
    ];
  }
}

/** @param {Summary} session @returns {Child[]} */
function row({ id, prompt, labels, state, waiting, usage, updated_at }) {
  const tags = Object.entries(labels).map((pair) => pair.join("="))
    .map((label) => make("a", { className: "tag", href: `#/?${new URLSearchParams({ label })}` }, label));
  const [first] = waiting;
  const more = waiting.length > 1 ? `, and ${waiting.length - 1} more` : "";
  return [
    make("div", {},
      make("a", { className: "prompt", href: words.route(id) }, prompt ?? "Nothing asked yet"),
      make("p", { className: "note" }, id, ...tags),
      first && make("p", { className: "waits" }, `Waits for you: ${first.tool} by ${first.label}${more}`)),
    pill(state), words.number(words.tokens(usage)), words.dollars(usage.cost), words.ago(updated_at),
  ];
}

/** @param {Server} server @returns {HTMLElement} */
function starter({ coordinators }) {
  const options = ["", ...coordinators].map((value) => make("option", { value }, value || "The usual coordinator"));
  const choice = make("select", { ariaLabel: "Coordinator", hidden: coordinators.length === 0 }, ...options);
  const start = button("Start", async () => {
    if (!prompt.value.trim()) return;
    const { id } = await post("sessions", choice.value ? { coordinator: choice.value } : {});
    await post(`sessions/${id}/messages`, { message: prompt.value });
    location.hash = words.route(id);
  }, "primary");
  const prompt = field("What should the team do?", start);
  return make("section", { className: "row" }, prompt, choice, start);
}
