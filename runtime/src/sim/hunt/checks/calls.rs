//! Each call that a provider received: announced first, made once, well formed, counted, and dropped with its run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::super::ledger::{Ledger, ModelCall};
use super::runs::{Runs, is_resume};
use super::{Case, Check, Fault, Verdict, require};
use crate::event::{Event, EventKind};
use crate::sim::Guarantee;
use crate::testing::check_transcript;
use crate::{AgentId, Status};

pub(super) struct Calls<'a> {
    case: Case<'a>,
    by_seq: BTreeMap<u64, &'a ModelCall>,
    /// The last resume. A call from before it belongs to a writer that cannot stop it on this log's word.
    resumed: u64,
    remote_tasks: BTreeMap<AgentId, Arc<str>>,
}

impl<'a> Case<'a> {
    pub(super) fn model_calls(self) -> impl Iterator<Item = &'a ModelCall> {
        let session = self.log.first().map(|it| &it.session);
        self.ledger.model_calls.iter().filter(move |it| Some(it.request.session()) == session)
    }

    pub(super) fn calls_by_seq(self) -> BTreeMap<u64, &'a ModelCall> {
        self.model_calls().map(|it| (it.seq, it)).collect()
    }

    /// Whether a piece of work had ended by an event's time.
    pub(super) fn had_ended(self, work: usize, by: &Event) -> bool {
        self.ledger.ends.get(work).copied().flatten().is_some_and(|end| end <= by.at)
    }
}

impl<'a> Calls<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        Self { case, by_seq: case.calls_by_seq(), resumed: 0, remote_tasks: BTreeMap::new() }
    }
}

impl Check for Calls<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if is_resume(event) {
            self.resumed = event.seq;
        }
        let Some((id, _, run)) = runs.of(event).filter(|_| event.seq > self.case.past) else {
            return Ok(());
        };
        let call = self.by_seq.get(&run.request);
        match &event.kind {
            EventKind::ModelRequested { compaction, .. } => {
                let Some(ModelCall { request, .. }) = self.by_seq.get(&event.seq) else {
                    return Ok(());
                };
                require!(
                    (request.agent(), request.is_compaction()) == (id, *compaction),
                    G9,
                    "another call was made than {id} announced"
                );
                check_transcript(request).map_err(|fault| (Some(Guarantee::G8), fault))?;
                require!(
                    request.attachments().all(|it| it.bytes().is_some()),
                    G8,
                    "{id} sent a file with no bytes"
                );
            }
            EventKind::ModelReplied(_) | EventKind::ThreadCompacted { .. } => {
                let usage = event.kind.usage().unwrap_or_default();
                require!(
                    call.is_some_and(|it| it.usage.total() == usage.total()),
                    G12,
                    "{id} was charged what no provider reported"
                );
                require!(usage.cost.is_some(), G12, "a call of {id} was not priced");
                self.remote_tasks.remove(&id);
            }
            EventKind::RemoteAttached(remote) => {
                self.remote_tasks.extend(remote.task.clone().map(|task| (id, task)));
            }
            EventKind::RunFinished { outcome, .. } => {
                let lives_on = call.is_some_and(|it| {
                    it.seq > self.resumed && !self.case.had_ended(it.work, event)
                });
                require!(!lives_on, G7, "a model call of {id} outlived its run");
                let task = self
                    .remote_tasks
                    .remove(&id)
                    .filter(|_| matches!(outcome.status, Status::Stopped | Status::TimedOut));
                let ledger = self.case.ledger;
                require!(
                    task.is_none_or(
                        |it| ledger.was_interrupted || ledger.cancelled_tasks.contains(&it)
                    ),
                    G7,
                    "the remote task of {id} was not cancelled"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        require!(
            self.by_seq.len() == self.case.model_calls().count(),
            G9,
            "a model call was made twice"
        );
        for ModelCall { seq, committed, .. } in self.case.model_calls() {
            let announcement =
                usize::try_from(*seq).ok().and_then(|it| self.case.log.get(it.checked_sub(1)?));
            let is_announced =
                announcement.is_some_and(|it| matches!(it.kind, EventKind::ModelRequested { .. }));
            require!(
                is_announced && seq <= committed,
                G9,
                "the model call of event {seq} was made before that was committed"
            );
        }
        Ok(())
    }
}

/// A shared budget is charged all that was recorded, and more only for commits that were lost.
pub(super) fn check_charges(ledger: &Ledger, logs: &[Vec<Event>], charged: u64) -> Option<Fault> {
    let is_drawing = |event: &&Event| !matches!(&event.kind, EventKind::LimitsChanged { limits, .. } if limits.budgets.is_empty());
    let events = logs.iter().flat_map(|log| log.iter().take_while(is_drawing));
    let recorded: u64 = events.filter_map(|it| it.kind.usage()).map(|it| it.total()).sum();
    let adds_up = charged == recorded || ledger.was_interrupted && charged > recorded;
    (!adds_up).then(|| {
        Fault::new(
            Guarantee::G12,
            "calls",
            0,
            format_args!("the budget was charged {charged} tokens for {recorded}"),
        )
    })
}
