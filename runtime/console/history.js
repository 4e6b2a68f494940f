// A session as the fold of its events. As in the report, time leaves out downtime and the time between turns.

/** @import { Event, Limits, Origin, Piece, Request, Status, Task, Usage } from "./types.js" */
import * as words from "./words.js";

/** @typedef {"queued" | "model" | "tool" | "backoff" | "waiting"} Activity */
/** @typedef {{ activity: Activity, from: number, to: number | null }} Stretch */
/** @typedef {{ key: string, kind: string, status: string, attempt: number, agent: string | null, cause?: string }} Step */
/** @typedef {{ at: number, agent: string | null, text: string, isWarning: boolean }} Trouble */

/** @type {Partial<Record<Event["type"], Activity>>} */
const ACTIVITIES = {
  "run.queued": "queued",
  "run.requeued": "queued",
  "run.waiting": "waiting",
  "model.requested": "model",
  "model.retrying": "backoff",
  "tool.started": "tool",
};

/** @type {Partial<Record<Event["type"], Agent["state"]>>} */
const STATES = {
  "run.queued": "queued",
  "run.requeued": "queued",
  "run.started": "running",
  "run.continued": "running",
  "run.waiting": "waiting",
  "run.finished": "idle",
  "agent.closed": "closed",
};

/** @type {Usage} */
const NO_USAGE = { input_tokens: 0, output_tokens: 0, cache_read_tokens: 0, cost: 0 };

/** After these, what was streamed is in the log or is void. */
const ENDS_DRAFT = ["model.requested", "model.replied", "model.retrying", "model.failed", "run.finished"];

export class Agent {
  /** @type {"queued" | "running" | "waiting" | "idle" | "closed"} */ state = "idle";
  /** @type {Status | null} How its last run ended, unless that is live. */ status = null;
  /** @type {Usage} */ usage = NO_USAGE;
  /** @type {{ at: number, event: Event }[]} */ events = [];
  /** @type {Stretch[]} */ stretches = [];
  /** @type {{ at: number, style: "mail" | "amber" | "bad" }[]} */ marks = [];
  /** @type {Agent[]} */ children = [];
  draft = { text: "", reasoning: "", arguments: "" };
  isStopped = false;
  depth = 0;

  /** @param {string} id @param {Origin} origin @param {Agent | undefined} parent */
  constructor(id, origin, parent) {
    this.id = id;
    this.origin = origin;
    this.label = origin.name ?? origin.description;
    this.depth = parent ? parent.depth + 1 : 0;
    parent?.children.push(this);
  }

  /** @returns {string} */
  get standing() {
    return this.state === "idle" ? (this.status?.status ?? "idle") : this.state;
  }

  /** @returns {void} */
  dropDraft() {
    this.draft = { text: "", reasoning: "", arguments: "" };
  }

  /** @param {Activity | null} activity @param {number} now @returns {void} */
  turnTo(activity, now) {
    const last = this.stretches.at(-1);
    if (last?.to === null) {
      // The calls of one reply make one stretch.
      if (activity === "tool" && last.activity === "tool") return;
      last.to = now;
    }
    if (activity) this.stretches.push({ activity, from: now, to: null });
  }
}

export class History {
  /** @type {Map<string, Agent>} */ agents = new Map();
  /** @type {Map<number, Request>} */ requests = new Map();
  /** @type {Map<number, Task>} */ tasks = new Map();
  /** @type {Map<string, Step>} */ steps = new Map();
  /** @type {Map<string, number>} Delegates' runs, by their status. */ outcomes = new Map();
  /** @type {Trouble[]} */ troubles = [];
  /** @type {Usage} */ usage = NO_USAGE;
  /** @type {Limits | null} */ limits = null;
  /** @type {string | null} */ branchedFrom = null;
  seq = 0;
  now = 0;
  lastAt = 0;
  inTurn = false;
  calls = 0;
  retries = 0;
  /** The coordinator's calls for mail that came after it had ended its reply. */
  wakes = { count: 0, usage: NO_USAGE };
  /** @type {"at work" | "replied" | "woken"} */ #coordinator = "at work";

  /** @param {Event} event @returns {void} */
  read(event) {
    const at = Date.parse(event.at);
    if (this.inTurn && event.type !== "session.resumed") this.now += at - this.lastAt;
    [this.lastAt, this.seq] = [at, event.seq];
    if (event.type === "agent.spawned" && event.agent) {
      this.agents.set(event.agent, new Agent(event.agent, event, this.agents.get(event.parent ?? "")));
    }
    this.#readSession(event);
    this.#readTrouble(event);
    if (event.agent === "main") this.#readWake(event);
    const agent = this.agents.get(event.agent ?? "");
    if (agent) this.#readAgent(agent, event);
  }

  /** @param {Piece} piece @returns {void} */
  readPiece(piece) {
    if (piece.type === "gap") return;
    const agent = this.agents.get(piece.agent);
    if (piece.type === "discard") agent?.dropDraft();
    else if (agent) agent.draft[piece.kind] += piece.text;
  }

  /** @param {string} party @returns {string} */
  nameOf(party) {
    return this.agents.get(party)?.label ?? party;
  }

  /** @returns {Agent[]} Each agent, followed by its descendants. */
  tree() {
    const ordered = [];
    const stack = [...this.agents.values()].filter((it) => it.depth === 0).reverse();
    for (let agent; (agent = stack.pop()); ) {
      ordered.push(agent);
      for (const child of agent.children.toReversed()) stack.push(child);
    }
    return ordered;
  }

  /** @param {Event} event @returns {unknown} */
  #readSession(event) {
    switch (event.type) {
      case "session.started": return (this.limits = event.setup.limits);
      case "session.resumed":
      case "limits.changed": return (this.limits = event.limits);
      case "session.branched":
        this.requests.clear();
        return (this.branchedFrom = event.from);
      case "turn.started": return (this.inTurn = true);
      case "turn.finished": return (this.inTurn = false);
      case "model.requested": return this.calls++;
      case "model.retrying": return this.retries++;
      case "approval.requested": return this.requests.set(event.request.id, event.request);
      case "approval.decided":
      case "approval.withdrawn": return this.requests.delete(event.id);
      case "task.created":
      case "task.updated": return this.tasks.set(event.task.id, event.task);
      case "step.started": {
        const { key, kind, attempt, delegate } = event;
        return this.steps.set(key, { key, kind, attempt, agent: delegate, status: "running" });
      }
      case "step.completed":
      case "step.abandoned": return this.#changeStep(event.key, { status: event.type.slice("step.".length) });
      case "step.failed":
        return this.#changeStep(event.key, { status: event.retry_at ? "retrying" : "failed", cause: words.cause(event.error) });
      default: return null;
    }
  }

  /** @param {string} key @param {Partial<Step>} change @returns {void} */
  #changeStep(key, change) {
    const step = this.steps.get(key) ?? { key, kind: "code", status: "running", attempt: 1, agent: null };
    this.steps.set(key, { ...step, ...change });
  }

  /** @param {Event} event @returns {void} */
  #readWake(event) {
    const [was, used] = [this.#coordinator, usageOf(event)];
    if (was === "woken" && used) this.wakes.usage = sum(this.wakes.usage, used);
    if (event.type === "model.replied") {
      this.#coordinator = event.calls?.length ? "at work" : "replied";
    } else if (event.type === "mail.read" && was === "replied") {
      this.wakes.count++;
      this.#coordinator = "woken";
    } else if (event.type === "run.finished" || (event.type === "agent.reminded" && was === "replied")) {
      this.#coordinator = "at work";
    }
  }

  /** @param {Event} event @returns {void} */
  #readTrouble(event) {
    const text = troubleOf(event);
    if (text) this.troubles.push({ at: this.now, agent: event.agent, text, isWarning: event.type === "warning" });
  }

  /** @param {Agent} agent @param {Event} event @returns {void} */
  #readAgent(agent, event) {
    const [at, activity, used] = [this.now, ACTIVITIES[event.type], usageOf(event)];
    agent.events.push({ at, event });
    agent.state = STATES[event.type] ?? agent.state;
    if (activity) agent.turnTo(activity, at);
    if (used) [agent.usage, this.usage] = [sum(agent.usage, used), sum(this.usage, used)];
    if (ENDS_DRAFT.includes(event.type)) agent.dropDraft();
    if (event.type === "run.queued") agent.status = null;
    if (event.type === "agent.stopped") agent.isStopped = true;
    if (event.type === "message.sent") agent.marks.push({ at, style: "mail" });
    if (event.type === "model.retrying") agent.marks.push({ at, style: "amber" });
    if (event.type !== "run.finished") return;
    const { status } = (agent.status = event.outcome);
    agent.turnTo(null, at);
    if (words.isAbnormal(event.outcome)) agent.marks.push({ at, style: "bad" });
    if (agent.id !== "main") this.outcomes.set(status, (this.outcomes.get(status) ?? 0) + 1);
  }
}

/** @param {Event} event @returns {string | null} */
function troubleOf(event) {
  switch (event.type) {
    case "run.finished": return words.isAbnormal(event.outcome) ? `The run ${words.ending(event.outcome)}` : null;
    case "command.finished": return words.isAbnormal(event.outcome) ? `${event.command} ${words.ending(event.outcome)}` : null;
    case "agent.restarted": return `It was restarted: ${event.cause}`;
    case "message.returned": return `A message from ${event.from} went back unread`;
    case "step.failed": return `The step "${event.key}" failed: ${words.cause(event.error)}`;
    case "workflow.finished": return event.error && `The workflow failed: ${words.cause(event.error)}`;
    case "warning": return event.message;
    default: return null;
  }
}

/** @param {Event} event @returns {Usage | undefined} */
function usageOf(event) {
  if (event.type === "model.replied" || event.type === "thread.compacted") return event.usage;
  return event.type === "model.retrying" || event.type === "model.failed" ? event.error.usage : undefined;
}

/** @param {Usage} a @param {Usage} b @returns {Usage} */
function sum(a, b) {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cache_read_tokens: a.cache_read_tokens + b.cache_read_tokens,
    cost: a.cost === null || b.cost === null ? null : a.cost + b.cost,
  };
}
