//! What really reached the ports and the host, which the checkers hold against the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::Hunt;
use super::checks::Fault;
use super::script::Script;
use crate::command::{HostCommand, HostReply};
use crate::event::{EventKind, Timestamp};
use crate::journal::MemoryJournal;
use crate::model::{Reply, Request};
use crate::{AgentId, Party, SessionId, Usage};

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) model_calls: Vec<ModelCall>,
    pub(super) tool_runs: Vec<ToolRun>,
    /// When each call was dropped or returned, by its `work`.
    pub(super) ends: Vec<Option<Timestamp>>,
    pub(super) answers: Vec<Answer>,
    /// Each wait for quiet that was answered: its session, the last commit before it, and when the answer came.
    pub(super) waits: Vec<(SessionId, u64, Timestamp)>,
    pub(super) keyed: BTreeMap<String, HostCommand>,
    /// The keys of the commands that an inbox took.
    pub(super) posted: Vec<(SessionId, String)>,
    /// When the host gave a command that stops work, or took up a session with one in its inbox.
    pub(super) halts: BTreeSet<Timestamp>,
    /// When the host let a session go. No alarm rings from then until it is resumed.
    pub(super) suspensions: BTreeSet<Timestamp>,
    pub(super) cancelled_tasks: BTreeSet<Arc<str>>,
    /// The key of each step whose code ran, and the last event whose commit its process had heard of.
    pub(super) step_runs: Vec<(Arc<str>, u64)>,
    /// The session that the host ended with. It left any other for a branch.
    pub(super) last_session: Option<SessionId>,
    /// Whether anything has cut a writer off.
    pub(super) was_interrupted: bool,
    pub(super) counts: Counts,
    /// How often each thing that has dice of its own has happened.
    turns: BTreeMap<String, u32>,
    pub(super) faults: Vec<Fault>,
}

pub(super) struct ModelCall {
    pub(super) request: Request,
    /// Its `model.requested`, and the last event whose commit its process had heard of.
    pub(super) seq: u64,
    pub(super) committed: u64,
    pub(super) usage: Usage,
    pub(super) reply: Option<Reply>,
    pub(super) panics: bool,
    pub(super) work: usize,
}

pub(super) struct ToolRun {
    pub(super) session: SessionId,
    pub(super) call: String,
    pub(super) tool: &'static str,
    pub(super) is_rewritten: bool,
    pub(super) is_in_worktree: bool,
    pub(super) committed: u64,
    pub(super) work: usize,
    /// What it went on with in the background.
    pub(super) command: Option<usize>,
}

/// What the host was told of a command.
pub(super) struct Answer {
    pub(super) session: SessionId,
    pub(super) command: HostCommand,
    pub(super) key: Option<String>,
    pub(super) reply: Option<HostReply>,
    /// The last event that had been committed when it was given, and when it was answered.
    pub(super) between: (u64, u64),
}

/// How many of each thing there have been, so that an id can be drawn that is likely to exist.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) agents: u32,
    pub(super) approvals: u32,
    pub(super) schedules: u32,
    pub(super) commands: u32,
    pub(super) tasks: u32,
    pub(super) events: u32,
    /// The last delegate whose run ended, and the last whose owner was a delegate too.
    pub(super) rested: [Option<AgentId>; 2],
    /// The last delegate to start a run that it does not own.
    pub(super) waker: Option<AgentId>,
}

impl Counts {
    pub(super) fn see(&mut self, agent: Option<AgentId>, kind: &EventKind) {
        self.events += 1;
        match kind {
            EventKind::AgentSpawned(_) if agent != Some(AgentId::MAIN) => self.agents += 1,
            EventKind::RunFinished { owner, .. } if agent != Some(AgentId::MAIN) => {
                let [_, nested] = self.rested;
                self.rested = [
                    agent,
                    owner.agent().filter(|&it| it != AgentId::MAIN).map_or(nested, |_| agent),
                ];
            }
            &EventKind::RunQueued {
                owner: Party::Session, started_by: Party::Agent(by), ..
            } if by != AgentId::MAIN => self.waker = Some(by),
            EventKind::ApprovalRequested { .. } => self.approvals += 1,
            EventKind::ScheduleCreated { .. } => self.schedules += 1,
            EventKind::CommandStarted { .. } => self.commands += 1,
            EventKind::TaskCreated { .. } => self.tasks += 1,
            _ => {}
        }
    }
}

/// All that outlasts a crash.
pub(super) struct World {
    pub(super) hunt: Hunt,
    pub(super) script: Script,
    pub(super) store: MemoryJournal,
    pub(super) ledger: Mutex<Ledger>,
}

impl World {
    /// How often this has been called before with this name.
    pub(super) fn turn(&self, of: &str) -> u32 {
        let mut ledger = self.ledger.lock();
        let turns = ledger.turns.entry(of.into()).or_default();
        std::mem::replace(turns, *turns + 1)
    }

    pub(super) fn begin_work(self: &Arc<Self>) -> Work {
        let ends = &mut self.ledger.lock().ends;
        ends.push(None);
        Work { world: self.clone(), number: ends.len() - 1 }
    }

    pub(super) fn report(&self, fault: Fault) {
        self.ledger.lock().faults.push(fault);
    }
}

/// Notes when a call is dropped.
pub(super) struct Work {
    world: Arc<World>,
    pub(super) number: usize,
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some(end) = self.world.ledger.lock().ends.get_mut(self.number) {
            *end = Some(self.world.script.clock.now());
        }
    }
}

/// One life of the host's program, and its ports.
#[derive(Clone)]
pub(super) struct Process {
    pub(super) world: Arc<World>,
    is_dead: Arc<AtomicBool>,
    committed: Arc<Mutex<BTreeMap<SessionId, u64>>>,
}

impl Process {
    pub(super) fn new(world: Arc<World>) -> Self {
        Self { world, is_dead: Arc::default(), committed: Arc::default() }
    }

    pub(super) fn is_dead(&self) -> bool {
        self.is_dead.load(Ordering::Relaxed)
    }

    pub(super) fn kill(&self) {
        self.is_dead.store(true, Ordering::Relaxed);
    }

    /// Never returns once the process is dead.
    pub(super) async fn while_alive(&self) {
        if self.is_dead() {
            std::future::pending::<()>().await;
        }
    }

    pub(super) fn committed(&self, session: &SessionId) -> u64 {
        self.committed.lock().get(session).copied().unwrap_or(0)
    }

    pub(super) fn note_commit(&self, session: &SessionId, seq: u64) {
        self.committed.lock().insert(session.clone(), seq);
    }
}
