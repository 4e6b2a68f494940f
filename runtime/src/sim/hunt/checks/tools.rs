//! Each tool that ran, held against its agent's permissions and what a person decided.

use std::collections::BTreeMap;

use super::super::ledger::ToolRun;
use super::super::ports::NARROW_TOOLS;
use super::runs::{Runs, is_resume};
use super::{Case, Check, Verdict, require};
use crate::AgentId;
use crate::definition::Isolation;
use crate::event::{Event, EventKind};
use crate::hook::Decision;

pub(super) struct Tools<'a> {
    case: Case<'a>,
    /// The runs of each call, by its id, that no `tool.started` has yet accounted for.
    unexplained: BTreeMap<&'a str, Vec<&'a ToolRun>>,
    /// Each request's call, and then whether its approval rewrote it.
    requests: BTreeMap<u32, String>,
    approved: BTreeMap<String, bool>,
    granted: Vec<String>,
    in_flight: Vec<(AgentId, &'a ToolRun)>,
    /// The calls that went on as commands.
    commands: BTreeMap<String, &'a ToolRun>,
}

impl<'a> Tools<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (mut unexplained, session) =
            (BTreeMap::<_, Vec<_>>::new(), case.log.first().map(|it| &it.session));
        for run in case.ledger.tool_runs.iter().filter(|it| Some(&it.session) == session) {
            unexplained.entry(run.call.as_str()).or_default().push(run);
        }
        let (requests, approved, granted, in_flight, commands) = Default::default();
        Self { case, unexplained, requests, approved, granted, in_flight, commands }
    }

    fn ran(&mut self, id: AgentId, run: &'a ToolRun, event: &Event, runs: &Runs) -> Verdict {
        let ToolRun { tool, call, .. } = run;
        require!(run.committed >= event.seq, G9, "{tool} ran before its start was committed");
        require!(*tool != "Secret", G11, "{id} ran a tool that is denied");
        let mut lineage = runs.lineage(id);
        require!(
            *tool == "Look" || lineage.all(|(_, it)| &*it.origin.definition != "reader"),
            G11,
            "{id} is read-only, and ran {tool}"
        );
        let is_narrow = runs.agents.get(&id).is_some_and(|it| &*it.origin.definition == "narrow");
        require!(
            !is_narrow || NARROW_TOOLS.contains(tool),
            G11,
            "{id} ran {tool}, which its definition lacks"
        );
        let is_isolated =
            runs.lineage(id).any(|(_, it)| it.origin.isolation == Some(Isolation::Worktree));
        require!(run.is_in_worktree == is_isolated, G11, "{id} ran {tool} in the wrong folder");

        let approval = self.approved.get(call).copied();
        require!(
            *tool != "Deploy" || approval.is_some() || self.granted.iter().any(|it| it == tool),
            G13,
            "{id} ran {tool} with no approval"
        );
        require!(
            run.is_rewritten == (approval == Some(true)),
            G13,
            "{id} ran {tool} with other arguments than were approved"
        );
        let again = self.unexplained.get(call.as_str()).is_some_and(|it| !it.is_empty());
        require!(!again || approval.is_none(), G13, "{id} ran an approved call twice");
        require!(
            !again || ["Look", "Deploy"].contains(tool),
            G9,
            "{id} ran one call of {tool} twice"
        );
        let beside = self
            .in_flight
            .iter()
            .find(|(agent, other)| *agent == id && !self.case.had_ended(other.work, event));
        require!(*tool != "Change" || beside.is_none(), -, "{id} ran {tool} before its earlier calls had ended");
        self.in_flight.push((id, run));
        Ok(())
    }
}

impl Check for Tools<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if is_resume(event) {
            self.in_flight.clear();
            self.commands.clear();
        }
        let Some(id) = event.agent else { return Ok(()) };
        let call_at = |index: u32| {
            Some(runs.of(event)?.2.replies.last()?.calls.get(index as usize)?.id.to_string())
        };
        match &event.kind {
            EventKind::ApprovalRequested { call, request, .. } => {
                self.requests.extend(call_at(*call).map(|call| (request.id.get(), call)));
            }
            EventKind::ApprovalDecided { id: request, decision, .. } if decision.approves() => {
                let is_rewritten =
                    matches!(**decision, Decision::Approve { arguments: Some(_), .. });
                self.approved
                    .extend(self.requests.remove(&request.get()).map(|call| (call, is_rewritten)));
                if let Decision::ApproveForSession { rule, .. } = &**decision {
                    self.granted.push(rule.to_string());
                }
            }
            EventKind::ToolStarted { call, .. } if event.seq > self.case.past => {
                let waiting =
                    call_at(*call).and_then(|call| self.unexplained.get_mut(call.as_str()));
                // A start that a crash cut off has no run, and a fenced writer's run may come after its successor's.
                let next_writer =
                    self.case.log.iter().find(|it| it.seq > event.seq && is_resume(it));
                let is_of_this_start =
                    |run: &&ToolRun| next_writer.is_none_or(|next| run.committed < next.seq);
                if let Some(run) =
                    waiting.and_then(|it| Some(it.remove(it.iter().position(is_of_this_start)?)))
                {
                    self.ran(id, run, event, runs)?;
                }
            }
            EventKind::CommandStarted { command, description, .. } => {
                let run = self.in_flight.iter().find(|(_, run)| *run.call == **description);
                self.commands.extend(run.map(|&(_, run)| (command.to_string(), run)));
            }
            EventKind::CommandFinished { command, .. } => {
                let work = self.commands.remove(&command.to_string()).and_then(|it| it.command);
                require!(
                    work.is_none_or(|it| self.case.had_ended(it, event)),
                    G7,
                    "{command} outlived its end"
                );
            }
            EventKind::RunFinished { .. } => {
                for (_, run) in self.in_flight.extract_if(.., |(agent, _)| *agent == id) {
                    require!(
                        self.case.had_ended(run.work, event),
                        G7,
                        "a call of {} outlived the run of {id}",
                        run.tool
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        let stray = self.unexplained.values().flatten().next();
        require!(stray.is_none(), G9, "{:?} ran with no start in the log", stray.map(|it| it.tool));
        Ok(())
    }
}
