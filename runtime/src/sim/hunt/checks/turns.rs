//! What a turn and an outcome say of themselves is true, and a turn pauses just when only people can move it on.

use super::super::feature::Feature;
use super::runs::{Runs, is_resume};
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, MessageId, Timestamp};
use crate::{AgentId, AgentState, RunId, Status, Turn, Usage};

pub(super) struct Turns<'a> {
    case: Case<'a>,
    number: u32,
    started_at: Timestamp,
    usage: Usage,
    coordinator: Option<Status>,
    unfinished: Vec<RunId>,
    returned: Vec<MessageId>,
    has_paused: bool,
}

impl<'a> Turns<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (number, started_at, usage, coordinator, unfinished, returned, has_paused) =
            Default::default();
        Self { case, number, started_at, usage, coordinator, unfinished, returned, has_paused }
    }

    fn is_stuck(runs: &Runs) -> bool {
        !runs.requests.is_empty()
            && runs.agents.values().all(|it| it.run.is_none() || it.state == AgentState::Waiting)
            && !runs.agents.values().any(super::wakes::is_gathering)
            && runs.commands.values().all(|&(_, is_live)| !is_live)
    }

    fn finished(&self, turn: &Turn, event: &Event, runs: &Runs) -> Verdict {
        let is_true = turn.number() == self.number
            && turn.duration() == event.at.since(self.started_at)
            && turn.coordinator().map(|it| &it.status) == self.coordinator.as_ref()
            && turn.returned().map(|it| it.id).eq(self.returned.iter().copied());
        require!(is_true, G6, "the summary of turn {} is not what happened", self.number);
        require!(
            turn.usage().total() == self.usage.total(),
            G12,
            "the usage of turn {} is not its calls'",
            self.number
        );
        let is_listed = |run: &RunId| turn.unfinished().iter().any(|it| it.run == *run);
        let last_ends = runs
            .agents
            .values()
            .filter_map(|it| it.last_run)
            .filter(|it| self.unfinished.contains(it));
        require!(
            turn.unfinished().iter().all(|it| self.unfinished.contains(&it.run))
                && last_ends.into_iter().all(|it| is_listed(&it)),
            G6,
            "turn {} lists the wrong runs as unfinished",
            self.number
        );
        let asking =
            runs.agents.values().filter(|it| it.has_question && it.state != AgentState::Closed);
        require!(
            turn.questions().len() == asking.count(),
            G6,
            "turn {} lists the wrong questions",
            self.number
        );
        Ok(())
    }
}

impl Check for Turns<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let is_present = event.seq > self.case.past.max(1) && !is_resume(event);
        // The log does not say when a callback, which follows its commit, or a job on a worktree begins.
        let may_be_busy_unseen = [Feature::Approver, Feature::Worktrees, Feature::SlowCommits]
            .iter()
            .any(|&it| self.case.script.has(it));
        if is_present
            && event.at > runs.at
            && !may_be_busy_unseen
            && !self.case.ledger.was_interrupted
        {
            require!(
                self.has_paused || !Self::is_stuck(runs),
                G4,
                "only people could move the turn on, and it did not pause"
            );
        }
        self.usage += event.kind.usage().unwrap_or_default();
        match &event.kind {
            &EventKind::TurnStarted { turn, .. } => {
                require!(turn == self.number + 1, -, "turn {turn} follows turn {}", self.number);
                *self = Self { number: turn, started_at: event.at, ..Self::new(self.case) };
            }
            EventKind::TurnPaused { turn, waiting, .. } => {
                let is_true = *turn == self.number
                    && waiting.iter().map(|it| it.get()).eq(runs
                        .requests
                        .iter()
                        .copied()
                        .take(100));
                require!(
                    is_true && Self::is_stuck(runs),
                    G6,
                    "turn {turn} paused while it could go on"
                );
                self.has_paused = true;
            }
            EventKind::TurnFinished(turn) if self.case.past == 0 => {
                self.finished(turn, event, runs)?;
            }
            EventKind::RunContinued { .. } | EventKind::RunStarted { .. } => {
                self.has_paused = false;
            }
            EventKind::MessageReturned(it) if it.from.agent().is_none() => {
                self.returned.push(it.id);
            }
            EventKind::RunFinished { outcome, .. } => {
                let Some((id, _, run)) = runs.of(event) else { return Ok(()) };
                if id == AgentId::MAIN {
                    self.coordinator = Some(outcome.status.clone());
                } else if outcome.status.is_abnormal() {
                    self.unfinished.push(run.id);
                }
                let calls: usize = run.replies.iter().map(|it| it.calls.len()).sum();
                let is_true = (outcome.usage.total(), outcome.duration)
                    == (run.usage.total(), event.at.since(run.queued_at))
                    && (outcome.tool_uses as usize == calls || outcome.status.is_abnormal());
                require!(
                    is_true || self.case.past > 0,
                    G12,
                    "the figures in the outcome of {id} are not its run's"
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Whoever waits for a turn is told at the moment that it ends or pauses.
    fn finish(&mut self) -> Verdict {
        let Case { log, ledger, script, .. } = self.case;
        let waits = ledger
            .waits
            .iter()
            .filter(|(session, ..)| log.first().is_some_and(|it| it.session == *session));
        // The answer also waits for its commit, and for remote tasks to be called off.
        for (_, seq, answered) in
            waits.filter(|_| !script.has(Feature::SlowCommits) && !script.has(Feature::Remotes))
        {
            let stops = |it: &&Event| {
                matches!(it.kind, EventKind::TurnFinished(_) | EventKind::TurnPaused { .. })
            };
            let stop = log.iter().skip_while(|it| it.seq <= *seq).find(stops);
            require!(
                stop.is_none_or(|it| *answered <= it.at),
                G4,
                "the host waited on after its turn had stopped"
            );
        }
        Ok(())
    }
}
