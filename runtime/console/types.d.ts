// The parts of the API's JSON that the console reads.

export interface Usage { input_tokens: number; output_tokens: number; cache_read_tokens: number; cost: number | null }
export interface Attachment { name: string; media_type: string; sha256: string }
export interface Limits { max_concurrent: number; max_tokens: number | null; max_cost: number | null }
export interface Balance { max_tokens: number | null; max_cost: number | null; spent: { tokens: number; cost: number } }
export interface Status { status: string; cause?: string; limit?: string; budget?: string; question?: string }
export interface Fault { kind: string; cause?: string }
export interface Call { name: string; arguments: string }
export interface Result { name: string; content: string; is_error?: boolean; attachments?: Attachment[] }
export interface Task { id: number; subject: string; status: string; owner: string | null; blocked_by: number[] }

export interface Origin {
  name: string | null;
  definition: string;
  description: string;
  task: string;
  parent: string | null;
  model: string | null;
  attachments?: Attachment[];
}

export interface Request {
  id: number;
  agent: string;
  label: string;
  tool: string;
  arguments: Record<string, unknown>;
  workspace: string;
  rule?: string;
  expires_at?: string;
}

export type Decision =
  | { action: "approve" }
  | { action: "approve_for_session"; rule: string }
  | { action: "deny"; reason: string }
  | { action: "answer"; text: string };

export type Event = { seq: number; at: string; agent: string | null } & (
  | { type: "session.started"; setup: { limits: Limits } }
  | { type: "session.resumed" | "limits.changed"; limits: Limits }
  | { type: "session.branched"; from: string; at_seq: number }
  | { type: "session.suspended" | "turn.started" | "turn.paused" | "turn.finished" }
  | ({ type: "agent.spawned" } & Origin)
  | { type: "agent.restarted"; cause: string }
  | { type: "agent.reminded" | "agent.briefed"; text: string }
  | { type: "agent.stopped" | "agent.closed" | "model.requested" | "tool.started" }
  | { type: "run.queued" | "run.requeued" | "run.started" | "run.continued" | "run.waiting" }
  | { type: "run.finished"; outcome: Status }
  | { type: "command.finished"; command: string; outcome: Status }
  | { type: "model.replied"; text: string; calls?: Call[]; usage: Usage }
  | { type: "model.retrying"; delay_ms: number; error: { message: string; usage?: Usage } }
  | { type: "model.failed"; error: { message: string; usage?: Usage } }
  | { type: "model.rerouted"; from: string; to: string; cause?: string }
  | { type: "thread.compacted"; summary: string; usage: Usage }
  | { type: "tool.finished"; result: Result }
  | { type: "approval.requested"; request: Request }
  | { type: "approval.decided"; id: number; decision: Decision; by: string }
  | { type: "approval.withdrawn"; id: number }
  | { type: "message.sent"; from: string; body: string; attachments?: Attachment[] }
  | { type: "message.returned"; from: string; body: string }
  | { type: "mail.read"; runs: unknown[]; commands?: unknown[]; text: string }
  | { type: "worktree.opened"; branch: string; path: string }
  | { type: "task.created" | "task.updated"; task: Task }
  | { type: "step.started"; key: string; kind: string; attempt: number; delegate: string | null }
  | { type: "step.completed" | "step.abandoned"; key: string }
  | { type: "step.failed"; key: string; error: Fault; retry_at: string | null }
  | { type: "workflow.finished"; error: Fault | null }
  | { type: "warning"; message: string }
);

export type Piece =
  | { type: "delta"; agent: string; kind: "text" | "reasoning" | "arguments"; text: string }
  | { type: "discard"; agent: string }
  | { type: "gap" };

export interface Summary {
  id: string;
  state: "quiet" | "running" | "paused" | "suspended" | "unreadable";
  hosted: boolean;
  events: number;
  updated_at: string;
  workspace: string;
  labels: Record<string, string>;
  prompt: string | null;
  usage: Usage;
  waiting: { id: number; label: string; tool: string }[];
}

export interface Session extends Summary { model: string | null; budgets: Record<string, Balance> }
export interface Server { can_start: boolean; can_decide: boolean; coordinators: string[] }
export interface List<T> { data: T[]; has_more: boolean; next_cursor: string | null }
