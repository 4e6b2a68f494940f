//! What the machine asks of the actor around it, and when the actor may do it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::WorktreeJob;
use crate::protocol::{
    AgentId, ApprovalId, Attachment, CommandId, Event, ModelName, RemoteTask, RunId, Spending, Turn,
};

/// Tags a call with the `seq` that announced it, so that a late result is known to be stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CallTag {
    /// The agent that makes the call.
    pub(crate) agent: AgentId,
    pub(crate) seq: u64,
}

/// Something that the outside world can notice. The only way to get one is [`Batch::commit`], so
/// none can happen before the events that led to it are in the journal.
#[derive(Debug)]
pub(crate) enum Effect {
    CallModel(CallTag),
    /// Run the last reply's call at this index.
    CallTool(CallTag, u32),
    /// Judge whether that call needs a person.
    ScreenTool(CallTag, u32),
    /// Give this request to the host's callbacks.
    Attend(ApprovalId),
    /// Give a tool the answer to its question. There is none if the person declined.
    AnswerTool(ApprovalId, Option<String>),
    /// Start the work that a tool handed over for the background.
    StartCommand(CommandId),
    /// See to this agent's worktree.
    Worktree(AgentId, WorktreeJob),
    CancelRemoteTask(ModelName, Arc<RemoteTask>),
    /// Tell whoever waits for this run.
    RunFinished(RunId),
    /// Tell whoever waits for this turn that it has finished.
    TurnFinished(Arc<Turn>),
    /// Tell whoever waits for the turn that it paused at this `seq`.
    TurnPaused(u64),
}

/// An effect that does not wait for its commit. Each only gives something up, as a crash at this
/// moment would, so a commit that then fails leaves nothing that a resume does not expect.
#[derive(Debug)]
pub(crate) enum EarlyEffect {
    /// The run is waiting. Its permit is only in memory, and the next run's `run.started` is in
    /// the same commit or a later one.
    ReleasePermit(AgentId),
    /// The run has ended: stop its actor, and take back its permit. To wait would let a stopped
    /// agent go on working and spending for as long as the journal takes.
    StopRun {
        agent: AgentId,
        /// Whether a call is still in flight, and so must be aborted first.
        in_flight: bool,
    },
    /// The command has ended: drop its work, which must not go on any more than a run's.
    StopCommand(CommandId),
    /// The request is closed, so what the host's callbacks come to is of no use.
    StopAttending(ApprovalId),
    /// The turn has ended. Its tools are only in memory, and the next turn may bring its own
    /// before this commit is done.
    DropTurnTools,
}

/// All that one commit puts in the journal.
#[derive(Debug, Default)]
pub(crate) struct Writes {
    pub(crate) events: Vec<Event>,
    /// Those that the events refer to, with their bytes.
    pub(crate) attachments: Vec<Attachment>,
    /// What the events spent of each shared budget.
    pub(crate) charges: BTreeMap<String, Spending>,
}

/// One commit, and the effects that wait for it.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(super) writes: Writes,
    pub(super) effects: Vec<Effect>,
}

impl Batch {
    /// Has `store` write the events, all or none, and only then gives up the effects.
    pub(crate) async fn commit<F, T, E>(
        self,
        store: impl FnOnce(Writes) -> F,
    ) -> Result<(T, Vec<Effect>), E>
    where
        F: Future<Output = Result<T, E>>,
    {
        Ok((store(self.writes).await?, self.effects))
    }

    /// The events alone, for a replay, in which nothing is carried out.
    pub(crate) fn into_events(self) -> Vec<Event> {
        self.writes.events
    }
}
