// The page of one session.

/** @import { Event, Server, Session } from "./types.js" */
import { follow, get, pause, post } from "./api.js";
import { Approvals } from "./approvals.js";
import { button, make, pill, refill } from "./dom.js";
import { History } from "./history.js";
import { Lanes } from "./lanes.js";
import { Panels } from "./panels.js";
import { Thread } from "./thread.js";
import * as words from "./words.js";

const FRAME_MS = 50;
/** Only the server knows whether a session's host lives, and what other sessions spent of a shared budget. */
const DETAIL_MS = 3000;

export class SessionPage {
  history = new History();
  selected = "main";
  /** @type {Map<string, string>} What was typed to an agent and not sent. */ #unsent = new Map();
  /** @type {Thread | null} */ #thread = null;
  #title = make("div");
  #side = make("div", { className: "side" });
  #isDue = false;
  #isConnected = true;

  /** @param {Session} detail @param {Server} server @param {AbortSignal} signal */
  constructor(detail, server, signal) {
    const { id } = (this.detail = detail);
    this.signal = signal;
    this.panels = new Panels(id, this.history);
    this.approvals = new Approvals(id, server.can_decide);
    this.lanes = new Lanes(id, this.history, () => this.#drawLanes(), signal);
    this.interrupt = button("Interrupt all", () => post(`sessions/${id}/interrupt`), "danger");
    this.retry = button("Retry", () => post(`sessions/${id}/retry`));
    const branch = button("Branch", async () => (location.hash = words.route((await post(`sessions/${id}/branch`)).id)));
    const { tiles, room, failures, board, steps } = this.panels;
    const overview = make("div", { className: "stack" }, tiles, this.approvals.element, room, this.lanes.element, failures, board, steps);
    this.element = make("div", { className: "session" },
      make("header", { className: "row" }, this.#title, this.interrupt, this.retry, branch), overview, this.#side);
    addEventListener("resize", () => this.#redraw(), { signal });
  }

  /**
   * Follows the session until the page is left.
   * @returns {Promise<unknown>}
   */
  run() {
    const { history } = this;
    this.#draw();
    const following = follow(this.detail.id, this.signal, {
      event: (event) => this.#read(event),
      piece: (piece) => {
        history.readPiece(piece);
        if (piece.type !== "gap" && piece.agent === this.selected) this.#redraw();
      },
      lost: () => {
        this.#isConnected = false;
        for (const agent of history.agents.values()) agent.dropDraft();
        this.#redraw();
      },
    });
    return Promise.all([following, this.#poll()]);
  }

  /** @param {string | undefined} agent @returns {void} */
  select(agent) {
    this.selected = agent ?? "main";
    this.#draw();
    if (agent && matchMedia("(width < 1000px)").matches) this.#side.scrollIntoView();
  }

  /** @returns {Promise<void>} */
  async #poll() {
    while (!this.signal.aborted) {
      await pause(DETAIL_MS);
      const { state, events, budgets } = this.detail;
      const isSettled = state === "quiet" && events === this.history.seq && Object.keys(budgets).length === 0;
      if (document.hidden || isSettled) continue;
      this.detail = await get(`sessions/${this.detail.id}`, this.signal);
      this.#isConnected = true;
      this.#redraw();
    }
  }

  /** @param {Event} event @returns {void} */
  #read(event) {
    this.history.read(event);
    this.#isConnected = true;
    if (event.seq > this.detail.events) {
      this.detail.hosted = event.type !== "session.suspended";
      if (event.type === "message.sent") this.detail.prompt ??= event.body.slice(0, 300);
    }
    this.#redraw();
  }

  /** @returns {Session["state"]} */
  get #state() {
    const { seq, inTurn, requests, agents } = this.history;
    if (seq < this.detail.events) return this.detail.state;
    if (!inTurn) return "quiet";
    if (requests.size > 0 && ![...agents.values()].some((it) => it.state === "running")) return "paused";
    return this.detail.hosted ? "running" : "suspended";
  }

  /** @returns {boolean} */
  get #isTicking() {
    return this.history.inTurn && this.detail.hosted && this.#isConnected && this.history.seq >= this.detail.events;
  }

  /** @returns {number} */
  get #now() {
    return this.history.now + (this.#isTicking ? Math.max(0, Date.now() - this.history.lastAt) : 0);
  }

  /**
   * However many events come, the page is drawn a bounded number of times.
   * @returns {void}
   */
  #redraw() {
    if (this.#isDue || this.signal.aborted) return;
    this.#isDue = true;
    setTimeout(() => requestAnimationFrame(() => {
      this.#isDue = false;
      if (!this.signal.aborted) this.#draw();
    }), FRAME_MS);
  }

  /** @returns {void} */
  #draw() {
    const [{ id, prompt, workspace, model }, { requests, agents, branchedFrom, inTurn }, state] = [this.detail, this.history, this.#state];
    document.title = `${requests.size ? `(${requests.size}) ` : ""}${prompt ?? id} · Deputize`;
    refill(this.#title, [prompt, state, model, branchedFrom], () => [
      make("h1", { title: prompt ?? "" }, prompt ?? "A new session"),
      make("p", { className: "note" }, pill(state), ` ${model ?? "no model"} · ${workspace}`,
        branchedFrom && " · a branch of ", branchedFrom && make("a", { href: words.route(branchedFrom) }, branchedFrom)),
    ]);
    this.interrupt.hidden = !inTurn;
    this.retry.hidden = inTurn || !["failed", "exhausted"].includes(agents.get("main")?.standing ?? "");
    this.panels.draw(this.#now, this.detail);
    // A request that the past has decided must not flash by.
    if (this.history.seq >= this.detail.events) this.approvals.draw(requests);
    else this.approvals.element.hidden = true;
    this.#drawLanes();
    this.#drawThread();
    if (this.#isTicking) this.#redraw();
  }

  /** @returns {void} */
  #drawLanes() {
    this.lanes.draw(this.#now, this.selected);
  }

  /** @returns {void} */
  #drawThread() {
    const [agent, before] = [this.history.agents.get(this.selected), this.#thread];
    if (agent !== before?.agent) {
      if (before) this.#unsent.set(before.agent.id, before.message.value);
      this.#thread = agent ? new Thread(this.detail.id, this.history, agent) : null;
      if (this.#thread) this.#thread.message.value = this.#unsent.get(this.selected) ?? "";
      this.#side.replaceChildren(this.#thread?.element ?? "");
    }
    this.#thread?.draw();
  }
}
