//! A reply that is no answer is never taken for one, a loop is noticed, and no reminder comes without its cause.

use std::collections::BTreeMap;

use deputize_actors::protocol::Reminder;

use super::super::ledger::ModelCall;
use super::super::replies::CALLS_AS_TEXT;
use super::runs::{Agent, Run, Runs};
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, Timestamp};
use crate::model::Reply;
use crate::{AgentId, Budget, Failure, RunId, Status};

const REPEATS_NOTED: usize = 4;
const LONGEST_CYCLE: usize = 4;
const MOST_NON_ANSWERS: usize = 3;

pub(super) struct Reminders<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    /// Each run's replies that called tools, since it last read mail.
    rounds: BTreeMap<AgentId, Vec<Round>>,
    /// For each run, and whether the reminder is of a loop: the last reply that got one, and how many in a row had.
    streaks: BTreeMap<(RunId, bool), (usize, usize)>,
}

/// Each call's name and arguments, its result, and whether that is an error.
type Round = Vec<(String, String, bool)>;

/// The most times that the last rounds go through one cycle, among the cycles that pass a test.
fn repeats(rounds: &[Round], test: impl Fn(&[Round]) -> bool) -> usize {
    let times = |length| {
        let last = rounds.rchunks_exact(length).next().filter(|it| test(it))?;
        Some(rounds.rchunks_exact(length).take_while(|&it| it == last).count())
    };
    (1..=LONGEST_CYCLE).filter_map(times).max().unwrap_or(0)
}

fn fails(cycle: &[Round]) -> bool {
    cycle.iter().flatten().any(|&(.., is_error)| is_error)
}

impl<'a> Reminders<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        Self { case, calls: case.calls_by_seq(), rounds: BTreeMap::new(), streaks: BTreeMap::new() }
    }

    /// `None` if it depends on whether JSON was asked for, or on a request that the ledger lacks.
    fn is_call_as_text(&self, run: &Run, reply: &Reply) -> Option<bool> {
        let request = &self.calls.get(&run.request)?.request;
        let is_call = CALLS_AS_TEXT.contains(&&*reply.text)
            && !reply.cut
            && request.tools().any(|it| &*it.name == "Look");
        (!is_call || request.reply_schema().is_none()).then_some(is_call)
    }

    fn nags(&mut self, run: &Run, reason: Reminder) -> bool {
        let most = match reason {
            Reminder::Repeating => 1,
            Reminder::EmptyReply | Reminder::CallAsText => MOST_NON_ANSWERS - 1,
            _ => return false,
        };
        let (last, streak) =
            self.streaks.entry((run.id, reason == Reminder::Repeating)).or_default();
        *streak = if *last + 1 == run.replies.len() { *streak + 1 } else { 1 };
        *last = run.replies.len();
        *streak > most
    }

    fn had_to_report(&self, run: &Run) -> bool {
        self.calls.get(&run.request).is_some_and(|it| it.request.must_report())
    }

    fn has_cause(
        &self,
        (id, agent, run): (AgentId, &Agent, &Run),
        reason: Reminder,
        now: Timestamp,
        runs: &Runs,
    ) -> bool {
        let (last, limits) = (run.replies.last(), &runs.limits);
        match reason {
            Reminder::CallAsText => {
                last.is_some_and(|it| self.is_call_as_text(run, it) != Some(false))
                    && !self.had_to_report(run)
            }
            Reminder::EmptyReply => {
                last.is_some_and(|it| it.text.trim().is_empty()) && !runs.owns_work(id)
            }
            Reminder::Repeating => {
                self.rounds.get(&id).is_some_and(|it| repeats(it, |_| true) >= REPEATS_NOTED)
            }
            Reminder::MaxTurns => {
                runs.max_turns(agent).is_some_and(|most| run.requests + 1 >= most)
            }
            Reminder::AgentMaxTokens => id != AgentId::MAIN && limits.agent_max_tokens.is_some(),
            Reminder::AgentMaxCost => id != AgentId::MAIN && limits.agent_max_cost.is_some(),
            Reminder::RunTimeout => {
                id != AgentId::MAIN && run.ran + now.since(runs.at) >= limits.run_timeout / 2
            }
            _ => true,
        }
    }

    fn finished(
        &self,
        (id, agent, run): (AgentId, &Agent, &Run),
        status: &Status,
        runs: &Runs,
    ) -> Verdict {
        let (rounds, is_remote) =
            (self.rounds.get(&id).map_or(&[][..], Vec::as_slice), agent.is_remote());
        match (status, run.replies.last()) {
            (Status::Completed, Some(last)) if !is_remote => {
                let has_spoken = run.replies.iter().any(|it| !it.text.trim().is_empty());
                let is_answer = !last.cut
                    && self.is_call_as_text(run, last) != Some(true)
                    && (!last.text.trim().is_empty() || has_spoken && id != AgentId::MAIN);
                require!(is_answer, G6, "{id} completed on a reply that is no answer");
                require!(
                    last.task_done || !self.had_to_report(run),
                    G6,
                    "{id} was cut short, and is said to have completed"
                );
            }
            (Status::Failed { failure: Failure::NoAnswer, .. }, _) => {
                let mut last = run.replies.iter().rev().take(MOST_NON_ANSWERS);
                require!(
                    last.all(|it| first_mark(&it.text).is_none() || !it.calls.is_empty()),
                    G10,
                    "{id} gave an answer, and failed for want of one"
                );
            }
            (Status::Exhausted { limit: Budget::MaxRepeats, .. }, _) => {
                require!(
                    repeats(rounds, fails) >= runs.limits.max_repeats as usize,
                    G10,
                    "{id} was ended for a loop that it was not in"
                );
            }
            _ => {}
        }
        Ok(())
    }
}

fn first_mark(text: &str) -> Option<&str> {
    super::super::script::marks(text, 'r').next()
}

impl Check for Reminders<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let Some(all @ (id, agent, run)) = runs.of(event).filter(|(_, agent, _)| agent.is_ours())
        else {
            return Ok(());
        };
        let is_present = event.seq > self.case.past;
        match &event.kind {
            EventKind::ModelReplied(reply) if !reply.calls.is_empty() => {
                let calls = reply
                    .calls
                    .iter()
                    .map(|it| (format!("{}{}", it.name, it.arguments), String::new(), false));
                self.rounds.entry(id).or_default().push(calls.collect());
            }
            EventKind::ToolFinished { call, result, .. } => {
                if let Some(call) =
                    self.rounds.get_mut(&id).and_then(|it| it.last_mut()?.get_mut(*call as usize))
                {
                    (call.1, call.2) = (result.content.to_string(), result.is_error);
                }
            }
            EventKind::MailRead { .. } => drop(self.rounds.remove(&id)),
            EventKind::AgentReminded { reason, text, .. } if is_present => {
                require!(self.has_cause(all, *reason, event.at, runs) && !text.is_empty(), -, "{id} was reminded of {reason:?} without cause");
                require!(
                    !self.nags(run, *reason),
                    G5,
                    "{id} was reminded of {reason:?} once too often"
                );
            }
            EventKind::ModelRequested { attempt: 1, compaction: false, .. }
                if is_present && !agent.is_remote() =>
            {
                let rounds = self.rounds.get(&id).map_or(&[][..], Vec::as_slice);
                require!(
                    repeats(rounds, fails) < runs.limits.max_repeats as usize,
                    G5,
                    "{id} passed max_repeats"
                );
                require!(repeats(rounds, |_| true) < REPEATS_NOTED || !run.reminders.is_empty(), -, "{id} was not told that it repeats itself");
                let is_last = run.requests > 0 && runs.max_turns(agent) == Some(run.requests + 1);
                let has_answered = run.replies.iter().any(|it| it.calls.is_empty());
                require!(!is_last || has_answered || !run.reminders.is_empty(), -, "{id} was not told of its last call");
            }
            EventKind::RunFinished { outcome, .. } => {
                if is_present {
                    self.finished(all, &outcome.status, runs)?;
                }
                self.rounds.remove(&id);
            }
            _ => {}
        }
        Ok(())
    }
}
