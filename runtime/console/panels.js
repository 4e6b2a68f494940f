// A session's figures and tables: the tiles, the cap and budgets, failures, the board and a workflow's steps.

/** @import { Session } from "./types.js" */
/** @import { Child } from "./dom.js" */
/** @import { History } from "./history.js" */
import { make, pill, refill, table } from "./dom.js";
import * as words from "./words.js";

const MAX_ROWS = 200;

export class Panels {
  tiles = make("dl", { className: "tiles" });
  room = make("section", { className: "room" });
  failures = make("section");
  board = make("section");
  steps = make("section");

  /** @param {string} session @param {History} history */
  constructor(session, history) {
    this.session = session;
    this.history = history;
  }

  /** @param {number} now @param {Session} detail @returns {void} */
  draw(now, detail) {
    this.#drawTiles(now);
    this.#drawRoom(detail);
    const { troubles, tasks, steps } = this.history;
    this.#list(this.failures, "Failures and warnings", troubles, ["When", "Agent", "Cause"], (it) => [
      words.time(it.at), this.#link(it.agent), make("span", { className: it.isWarning ? "" : "bad" }, it.text),
    ]);
    this.#list(this.board, "Board", [...tasks.values()], ["Task", "Status", "Owner", "Blocked by"], (it) => [
      `${it.id}. ${it.subject}`, pill(it.status), this.#link(it.owner), it.blocked_by.join(", "),
    ]);
    this.#list(this.steps, "Workflow steps", [...steps.values()], ["Step", "Kind", "Status", "Attempt", "Agent", "Cause"], (it) => [
      it.key, it.kind, pill(it.status), String(it.attempt), this.#link(it.agent), it.cause,
    ]);
  }

  /** @param {number} now @returns {void} */
  #drawTiles(now) {
    const { agents, outcomes, calls, retries, usage, wakes, inTurn } = this.history;
    const wakeCost = wakes.count > 0 && wakes.usage.cost !== null ? `, ${words.dollars(wakes.usage.cost)}` : "";
    const ending = agents.get("main")?.status;
    const ended = [...outcomes].sort().map(([status, count]) => `${words.number(count)} ${status.replaceAll("_", " ")}`);
    const tiles = [
      ["Time", words.time(inTurn ? now - (now % 1000) : now), inTurn ? "the turn has not ended" : ending ? `the coordinator ${words.ending(ending)}` : ""],
      ["Delegates", words.number(Math.max(agents.size - 1, 0)), ended.join(", ")],
      ["Model calls", words.number(calls), `${words.number(retries)} retried`],
      ["Tokens", words.number(words.tokens(usage)), `${words.number(usage.input_tokens)} in, ${words.number(usage.output_tokens)} out`],
      ["Cost", words.dollars(usage.cost), usage.cost === null ? "a model has no price" : ""],
      ["Cache hits", usage.input_tokens ? `${Math.round((100 * usage.cache_read_tokens) / usage.input_tokens)}%` : "none", "of the input tokens"],
      ["Coordinator's wakes", words.number(wakes.count), `${words.number(words.tokens(wakes.usage))} tokens${wakeCost}`],
    ];
    refill(this.tiles, tiles, () => tiles.map(([label, figure, note]) =>
      make("div", {}, make("dt", {}, label), make("dd", {}, figure), make("dd", { className: "note", title: note }, note))));
  }

  /** @param {Session} detail @returns {void} */
  #drawRoom({ budgets }) {
    const { agents, limits, usage } = this.history;
    const count = { running: 0, queued: 0, waiting: 0, idle: 0, closed: 0 };
    for (const agent of agents.values()) if (agent.id !== "main") count[agent.state]++;
    const cap = limits?.max_concurrent ?? 0;
    const own = { max_tokens: limits?.max_tokens ?? null, max_cost: limits?.max_cost ?? null, spent: { tokens: words.tokens(usage), cost: usage.cost ?? 0 } };
    const balances = [{ name: "This session", ...own }, ...Object.entries(budgets).map(([name, it]) => ({ name: `Budget ${name}`, ...it }))];
    refill(this.room, [count.running, count.queued, cap, balances], () => [
      make("div", {},
        make("span", { className: "slots" }, ...Array.from({ length: cap }, (_, slot) => make("i", { className: slot < count.running ? "model" : "waiting" }))),
        `${count.running} of ${cap} running, ${words.number(count.queued)} queued`),
      ...balances.flatMap(({ name, max_tokens, max_cost, spent }) => [
        max_tokens !== null && meter(spent.tokens, max_tokens, `${name}: ${words.number(spent.tokens)} of ${words.number(max_tokens)} tokens`),
        max_cost !== null && meter(spent.cost, max_cost, `${name}: ${words.dollars(spent.cost)} of ${words.dollars(max_cost)}`),
      ]),
    ]);
  }

  /**
   * @template T
   * @param {HTMLElement} section @param {string} title @param {T[]} items @param {string[]} headings
   * @param {(item: T) => Child[]} cells
   * @returns {void}
   */
  #list(section, title, items, headings, cells) {
    const shown = items.slice(-MAX_ROWS);
    const count = `${shown.length < items.length ? `the last ${MAX_ROWS} of ` : ""}${words.number(items.length)}`;
    section.hidden = items.length === 0;
    refill(section, [count, shown], () => [make("h2", {}, title, make("span", { className: "note" }, ` ${count}`)), table(headings, shown.map(cells))]);
  }

  /** @param {string | null} agent @returns {Child} */
  #link(agent) {
    return agent && make("a", { href: words.route(this.session, agent) }, this.history.nameOf(agent));
  }
}

/** @param {number} spent @param {number} most @param {string} text @returns {HTMLElement} */
function meter(spent, most, text) {
  const bar = make("i");
  bar.style.width = `${spent < most ? (100 * spent) / most : 100}%`;
  return make("div", { className: spent < most ? "" : "bad" }, make("span", { className: "meter" }, bar), text);
}
