// The tree of agents beside its timeline. Only the lanes in sight exist, so its cost does not grow with the team.

/** @import { Agent, History } from "./history.js" */
import { make, say } from "./dom.js";
import * as words from "./words.js";

/** As in console.css. */
const LANE = 28;
const LEGEND = { model: "model", tool: "tools", queued: "queued", waiting: "waiting", retry: "retry", message: "message", cut: "cut short" };
const COLOURS = ["model", "tool", "queued", "waiting", "amber", "mail", "bad", "line", "card"];
const TICKS = [1, 10, 100, 250, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5];

export class Lanes {
  /** @type {Agent[]} */ #shown = [];
  /** @type {Map<Agent, HTMLAnchorElement>} */ #rows = new Map();
  /** @type {Record<string, string>} */ #colours = {};
  #listed = "";
  #selected = "";
  #canvas = make("canvas", { ariaHidden: "true" });
  #axis = make("div", { className: "axis", ariaHidden: "true" });
  #sheet = make("div", { className: "sheet" }, this.#canvas);
  #scroller = make("nav", { className: "lanes", ariaLabel: "Agents" }, this.#sheet);
  #search = make("input", { type: "search", placeholder: "Find by name or state", ariaLabel: "Find an agent" });

  /** @param {string} session @param {History} history @param {() => void} redraw @param {AbortSignal} signal */
  constructor(session, history, redraw, signal) {
    this.session = session;
    this.history = history;
    const legend = Object.entries(LEGEND).map(([className, name]) => make("li", {}, make("i", { className }), name));
    this.element = make("section", { className: "team" },
      make("header", {}, make("h2", {}, "Agents"), this.#search),
      this.#axis, this.#scroller, make("ul", { className: "legend" }, ...legend));
    this.#scroller.onscroll = this.#search.oninput = redraw;
    this.#scroller.onkeydown = (key) => this.#move(key);
    const forgetColours = () => {
      this.#colours = {};
      redraw();
    };
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", forgetColours, { signal });
  }

  /** @param {number} now @param {string} selected @returns {void} */
  draw(now, selected) {
    const wish = this.#search.value.trim().toLowerCase();
    const listed = wish ? `${wish} ${this.history.seq}` : String(this.history.agents.size);
    if (listed !== this.#listed) {
      /** @param {Agent} it @returns {boolean} */
      const fits = (it) => `${it.label} ${it.id} ${it.standing}`.toLowerCase().includes(wish);
      [this.#listed, this.#shown] = [listed, this.history.tree().filter(fits)];
      this.#sheet.style.height = `${this.#shown.length * LANE}px`;
    }
    const fresh = selected === this.#selected ? -1 : this.#shown.findIndex((it) => it.id === selected);
    if (fresh >= 0) {
      this.#selected = selected;
      this.#reveal(fresh);
    }
    const [first, inSight] = this.#place();
    this.#paint(first, inSight, now);
  }

  /** @param {number} index @returns {void} */
  #reveal(index) {
    const { scrollTop, clientHeight } = this.#scroller;
    this.#scroller.scrollTop = Math.min(index * LANE, Math.max(scrollTop, (index + 1) * LANE - clientHeight));
  }

  /** @param {KeyboardEvent} key @returns {void} */
  #move(key) {
    const page = Math.floor(this.#scroller.clientHeight / LANE);
    /** @type {Record<string, number>} */
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity };
    const [step, from] = [steps[key.key], this.#shown.findIndex((it) => this.#rows.get(it) === key.target)];
    if (step === undefined) return;
    key.preventDefault();
    const index = Math.max(0, Math.min(this.#shown.length - 1, from + step));
    const agent = this.#shown[index];
    this.#reveal(index);
    this.#place();
    if (agent) this.#rows.get(agent)?.focus({ preventScroll: true });
  }

  /** @returns {[number, Agent[]]} The first lane in sight, and the agents from there. */
  #place() {
    const first = Math.floor(this.#scroller.scrollTop / LANE);
    const inSight = this.#shown.slice(first, first + Math.ceil(this.#scroller.clientHeight / LANE) + 1);
    for (const [agent, row] of this.#rows) {
      if (inSight.includes(agent) || (row === document.activeElement && this.#shown.includes(agent))) continue;
      row.remove();
      this.#rows.delete(agent);
    }
    // The list is one stop for Tab, and the arrows move within it.
    const stop = inSight.find((it) => it.id === this.#selected) ?? inSight[0];
    const asking = new Set([...this.history.requests.values()].map((it) => it.agent));
    inSight.forEach((agent, offset) => {
      const row = this.#rows.get(agent) ?? this.#add(agent);
      const standing = asking.has(agent.id) ? "paused" : agent.standing;
      row.className = `lane is-${standing}`;
      row.style.top = `${(first + offset) * LANE}px`;
      row.tabIndex = agent === stop ? 0 : -1;
      row.ariaCurrent = agent.id === this.#selected ? "true" : null;
      row.title = row.ariaLabel = `${agent.label}: ${standing.replaceAll("_", " ")}`;
    });
    return [first, inSight];
  }

  /** @param {Agent} agent @returns {HTMLAnchorElement} */
  #add(agent) {
    const name = make("span", {}, make("i", { className: "dot" }), agent.label);
    name.style.paddingLeft = `${8 + Math.min(agent.depth, 6) * 14}px`;
    const row = make("a", { href: words.route(this.session, agent.id) }, name);
    this.#rows.set(agent, this.#sheet.appendChild(row));
    return row;
  }

  /** @param {number} first @param {Agent[]} agents @param {number} now @returns {void} */
  #paint(first, agents, now) {
    const canvas = this.#canvas;
    const [width, height, pen] = [canvas.clientWidth, agents.length * LANE, canvas.getContext("2d")];
    if (!pen || width === 0) return;
    Object.assign(canvas.style, { top: `${first * LANE}px`, height: `${height}px` });
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    // A live turn has room to grow into.
    const span = this.history.inTurn ? Math.max(now * 1.08, 10_000) : Math.max(now, 1);
    /** @param {number} at @returns {number} */
    const x = (at) => 5 + (at / span) * (width - 16);
    /** @type {(colour: string, left: number, middle: number, wide: number, tall: number, round: number) => void} */
    const box = (colour, left, middle, wide, tall, round) => {
      pen.fillStyle = this.#colour(colour);
      pen.beginPath();
      pen.roundRect(left, middle - tall / 2, wide, tall, round);
      pen.fill();
    };
    const least = (span * 70) / width;
    const step = TICKS.find((it) => it >= least) ?? Math.ceil(least / 36e5) * 36e5;
    const ticks = Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => index * step);
    for (const tick of ticks) box("line", Math.round(x(tick)), height / 2, 1, height, 0);
    this.#label(ticks, x);
    agents.forEach(({ stretches, marks }, lane) => {
      const middle = (lane + 0.5) * LANE;
      for (const { activity, from, to } of stretches) {
        const isIdle = activity === "queued" || activity === "waiting";
        if (isIdle && from === to) continue;
        const wide = Math.max(2, x(to ?? now) - x(from) - 1);
        box(activity === "backoff" ? "amber" : activity, x(from) + (activity === "tool" ? -2 : 0), middle, wide, isIdle ? 9 : 18, 2);
      }
      for (const { at, style } of marks) {
        box("card", x(at) - 5, middle, 10, 10, style === "mail" ? 5 : 0);
        box(style, x(at) - 4, middle, 8, 8, style === "mail" ? 4 : 0);
      }
    });
  }

  /** @param {number[]} ticks @param {(at: number) => number} x @returns {void} */
  #label(ticks, x) {
    const labels = this.#axis.getElementsByTagName("b");
    while (labels.length > ticks.length) this.#axis.lastChild?.remove();
    ticks.forEach((tick, index) => {
      const label = labels[index] ?? this.#axis.appendChild(make("b"));
      label.style.left = `${x(tick)}px`;
      say(label, words.time(tick));
    });
  }

  /**
   * A canvas cannot read a variable that depends on the colour scheme, so the style sheet resolves it.
   * @param {string} name @returns {string}
   */
  #colour(name) {
    for (const each of this.#colours[name] ? [] : COLOURS) {
      this.#canvas.style.color = `var(--${each})`;
      this.#colours[each] = getComputedStyle(this.#canvas).color;
    }
    return this.#colours[name] ?? "gray";
  }
}
