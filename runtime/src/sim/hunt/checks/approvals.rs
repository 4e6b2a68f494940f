//! A person is asked about a spawn just when a rule says so, and a decision reaches just the requests that it is for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deputize_actors::protocol::ApprovalRequest;

use super::super::acts::decider_of;
use super::super::ports::{MARKED_SPAWN, marks_spawns};
use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::AgentId;
use crate::event::{Event, EventKind};
use crate::hook::Decision;

pub(super) struct Approvals<'a> {
    case: Case<'a>,
    /// Each open request, and the place of its call.
    open: BTreeMap<u32, (Arc<ApprovalRequest>, u32)>,
    /// The requests that a rule has just been granted for, and that must be approved at once.
    covered: BTreeSet<u32>,
    /// The calls of each agent's last reply that were approved, and what the others' results must say.
    approved: BTreeSet<(AgentId, u32)>,
    replies: BTreeMap<(AgentId, u32), (Arc<str>, bool)>,
    are_spawns_granted: bool,
}

impl<'a> Approvals<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (open, covered, approved, replies, are_spawns_granted) = Default::default();
        Self { case, open, covered, approved, replies, are_spawns_granted }
    }

    /// Whether a call is a spawn that needs a person.
    fn is_marked(&self, event: &Event, index: u32, runs: &Runs) -> bool {
        let call = runs.of(event).and_then(|(.., run)| run.call(index));
        let is_narrow = call.is_some_and(|it| {
            &*it.name == "Agent" && it.arguments.contains(r#""subagent_type":"narrow""#)
        });
        is_narrow && marks_spawns(self.case.script) && !self.are_spawns_granted
    }

    fn decided(&mut self, id: u32, decision: &Decision, by: &str) -> Verdict {
        let Some((request, call)) = self.open.remove(&id) else {
            return Err((Some(crate::sim::Guarantee::G13), format!("request {id} was not open")));
        };
        let is_its_own = !by.starts_with("host") || by == decider_of(id);
        require!(
            self.covered.remove(&id) || is_its_own,
            G13,
            "request {id} got another's decision"
        );
        let (place, is_question) = ((request.agent, call), request.rule.is_none());
        require!(!is_question || !decision.approves(), G13, "question {id} was approved");
        match decision {
            Decision::Answer { text, .. } => {
                require!(is_question, G13, "request {id} is a call, and was answered");
                self.replies.insert(place, (text.clone(), false));
            }
            Decision::Deny { reason, .. } => {
                let what = if is_question { "gave no answer" } else { "denied this call" };
                self.replies.insert(place, (format!("{what}. {reason}").into(), true));
            }
            Decision::ApproveForSession { rule, .. } => {
                require!(rule.starts_with(&*request.tool), G13, "request {id} granted {rule}");
                let others = self.open.iter().filter(|(_, (it, _))| it.rule.as_ref() == Some(rule));
                self.covered.extend(others.map(|(&id, _)| id));
                self.are_spawns_granted |= &**rule == MARKED_SPAWN;
            }
            _ => {}
        }
        // A tool's own question is answered to the tool, and not to the model.
        self.replies.retain(|&it, _| it != place || &*request.tool != "Consult");
        self.approved.extend(decision.approves().then_some(place));
        Ok(())
    }
}

impl Check for Approvals<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let Some(agent) = event.agent.filter(|_| self.case.past == 0 && self.case.is_our_team)
        else {
            return Ok(());
        };
        if let EventKind::ApprovalDecided { id, decision, by, .. } = &event.kind {
            return self.decided(id.get(), decision, by);
        }
        require!(
            self.covered.is_empty(),
            G13,
            "the requests {:?} still wait under a granted rule",
            self.covered
        );
        match &event.kind {
            EventKind::ModelReplied(_) => self.approved.retain(|it| it.0 != agent),
            EventKind::ApprovalRequested { call, request, .. } => {
                let is_due = match &*request.tool {
                    "Agent" => self.is_marked(event, *call, runs),
                    tool => ["Deploy", "Consult", "AskUserQuestion"].contains(&tool),
                };
                require!(is_due, -, "a person was asked about {} for no reason", request.tool);
                self.open.insert(request.id.get(), (request.clone(), *call));
            }
            EventKind::ApprovalWithdrawn { id, .. } => _ = self.open.remove(&id.get()),
            &EventKind::ToolStarted { call, .. } => {
                let is_cleared =
                    self.approved.contains(&(agent, call)) || !self.is_marked(event, call, runs);
                require!(is_cleared, G13, "{agent} made a marked spawn with no approval");
            }
            EventKind::ToolFinished { call, result, .. } => {
                let is_told = |(words, is_error): (Arc<str>, bool)| {
                    result.content.contains(&*words) && result.is_error == is_error
                };
                require!(
                    self.replies.remove(&(agent, *call)).is_none_or(is_told),
                    G13,
                    "{agent} was not told what a person said"
                );
            }
            _ => {}
        }
        Ok(())
    }
}
