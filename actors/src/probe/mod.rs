//! Marks on the kernel's rare branches, and its checks on itself, for a hunt to read.
//!
//! A simulated world runs on one thread, so all of this is kept for each thread. Outside a hunt a probe costs
//! one addition, and nothing is checked.

use std::cell::{Cell, RefCell};

macro_rules! probes {
    ($($(#[$doc:meta])* $probe:ident $name:literal,)+) => {
        /// A branch that few runs take.
        #[derive(Clone, Copy, Debug)]
        pub enum Probe { $($(#[$doc])* $probe),+ }

        impl Probe {
            /// Their names, in the order of a [`Watch`]'s counts.
            pub const NAMES: &[&str] = &[$($name),+];
        }
    };
}

probes! {
    /// A resume takes a running delegate's permit back.
    ResumeRequeues "resume_requeues",
    /// A resume applies a posted command.
    InboxAtResume "inbox_at_resume",
    /// An alarm ends a run.
    RunTimesOut "run_times_out",
    /// An agent's actor panicked, and is started again.
    AgentRestarts "agent_restarts",
    /// It panicked once too often.
    RestartsRunOut "restarts_run_out",
    /// A spent budget ends every run.
    BudgetEndsTurn "budget_ends_turn",
    /// Mail arrives between an answer and the end of its run.
    MailAfterAnswer "mail_after_answer",
    /// An owner waits on, with a result that is not yet due.
    ResultsGather "results_gather",
    /// The time for that runs out.
    GatheringEnds "gathering_ends",
    /// An agent expires while a child of its is at work.
    ExpirySparesChild "expiry_spares_child",
    /// A stop reaches a run that the stopped one started and does not own.
    StopReachesUnownedWork "stop_reaches_unowned_work",
    /// A run is stopped since its owner was cut short.
    StopCascades "stop_cascades",
    /// A message goes back to its sender.
    MailReturned "mail_returned",
    /// Not all the mail fits one request.
    MailReadInTurns "mail_read_in_turns",
    /// One message does not fit one request.
    MessageReadInParts "message_read_in_parts",
    /// A compaction puts unanswered mail back.
    CompactionTakesMailBack "compaction_takes_mail_back",
    /// A thread is too long to be summarised in place.
    CompactionAsPlainText "compaction_as_plain_text",
    /// A compaction cuts the first message.
    FirstMessageCut "first_message_cut",
    /// A result comes for a model call that its run has left.
    StaleResult "stale_result",
    /// A compaction gives no summary.
    EmptySummary "empty_summary",
    /// An agent gives up on a model for its fallback.
    FallbackAfterFailure "fallback_after_failure",
    /// An agent leaves a model that another found down, or goes back to one.
    SwitchBeforeCall "switch_before_call",
    /// No compaction could mend an overflow.
    OverflowBeyondRepair "overflow_beyond_repair",
    /// A call waits for its provider's rates.
    HeldByRates "held_by_rates",
    /// A delegate wakes an idle ancestor other than the coordinator.
    MessageWakesAncestor "message_wakes_ancestor",
    /// A call that a crash or a restart cut off is taken up again.
    CallLostInFlight "call_lost_in_flight",
    /// That call had been approved, and so is not made again.
    ApprovedCallLost "approved_call_lost",
    /// A run ends while it waits for a person.
    RequestWithdrawn "request_withdrawn",
    /// Nobody decides a request in time.
    RequestExpires "request_expires",
    /// An approval for the session decides other requests too.
    RuleApprovesOthers "rule_approves_others",
    /// A tool's own question is answered in mid-call.
    ToolQuestionAnswered "tool_question_answered",
    /// A command comes again under its key.
    KeyRepeated "key_repeated",
    /// A resume finds a command of the last writer's.
    CommandLost "command_lost",
    /// A command is refused, since too many led up to it.
    ChainTooDeep "chain_too_deep",
    /// A retry gives a run back to the agent that owned it.
    RetryUnderOwner "retry_under_owner",
    /// A schedule fires while its last message is unread.
    FiringSkipped "firing_skipped",
    /// A worktree cannot be made.
    WorktreeRefused "worktree_refused",
    /// A worktree is left after its run was cut short, or after a merge.
    WorktreeOutlivesRun "worktree_outlives_run",
    /// A remote is asked to call a task off.
    RemoteCancelled "remote_cancelled",
    /// A task on the board goes back to the pool.
    TaskReleased "task_released",
    /// An answer never fits its schema.
    RepairsRunOut "repairs_run_out",
    /// A commit is refused, since another writer has the session.
    WriterFenced "writer_fenced",
    /// A call returns while its session is being suspended.
    ResultWhileDraining "result_while_draining",
}

thread_local! {
    static HITS: [Cell<u64>; Probe::NAMES.len()] = const { [const { Cell::new(0) }; Probe::NAMES.len()] };
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
    static BROKEN: RefCell<Vec<(u64, &'static str)>> = const { RefCell::new(Vec::new()) };
}

impl Probe {
    pub(crate) fn hit(self) {
        self.hit_if(true);
    }

    pub(crate) fn hit_if(self, is_reached: bool) {
        HITS.with(|hits| {
            hits.get(self as usize).map(|it| it.set(it.get().wrapping_add(is_reached.into())))
        });
    }
}

/// If a hunt is watching, runs a check of the kernel's own, and keeps the rule that it says is broken.
pub(crate) fn audit(seq: u64, check: impl FnOnce() -> Result<(), &'static str>) {
    if IS_WATCHED.get()
        && let Err(rule) = check()
    {
        BROKEN.with_borrow_mut(|broken| broken.push((seq, rule)));
    }
}

/// While this lives, the sessions on this thread check themselves.
#[derive(Debug)]
pub struct Watch(());

impl Watch {
    /// Starts from no counts.
    pub fn begin() -> Self {
        HITS.with(|hits| hits.iter().for_each(|it| it.set(0)));
        BROKEN.take();
        IS_WATCHED.set(true);
        Self(())
    }

    /// How often each probe was reached, and each rule that broke with the `seq` at which it did.
    pub fn end(self) -> (Vec<u64>, Vec<(u64, &'static str)>) {
        (HITS.with(|hits| hits.iter().map(Cell::get).collect()), BROKEN.take())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        IS_WATCHED.set(false);
    }
}
