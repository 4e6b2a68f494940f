//! The part of the fold that keeps what waits for a person.

use std::sync::Arc;

use super::calls::{CallState, Calls};
use super::fold::require;
use super::session::{OpenApproval, SessionState};
use crate::protocol::{AgentId, ApprovalId, Decision, EventKind, ToolCall};

impl SessionState {
    pub(super) fn apply_to_approvals(&mut self, agent: AgentId, kind: &EventKind) -> Option<()> {
        match kind {
            EventKind::ToolScreening { call } => {
                let seq = self.seq;
                self.calls_of(agent)?.set(*call, CallState::Screening { seq })?;
            }
            EventKind::ApprovalRequested { call, request } => {
                self.approvals_opened = self.approvals_opened.checked_add(1)?;
                require(request.id.0 == self.approvals_opened && request.agent == agent)?;
                let calls = self.calls_of(agent)?;
                let is_mid_call = matches!(calls.slot(*call)?, CallState::Executing { .. });
                if is_mid_call {
                    require(request.rule.is_none())?;
                    self.tool_questions.insert(request.id);
                } else {
                    calls.ask(*call, request.id, request.expires_at)?;
                }
                let (request, call) = (request.clone(), *call);
                self.approvals.insert(
                    request.id,
                    OpenApproval { request, call, announced: false, is_mid_call },
                );
            }
            EventKind::ApprovalAnnounced { id } => self.approvals.get_mut(id)?.announced = true,
            EventKind::ApprovalWithdrawn { id } => drop(self.close_approval(agent, *id)?),
            EventKind::ApprovalDecided { id, decision, .. } => {
                self.decided(agent, *id, decision)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Each call that waited or was approved is judged afresh.
    pub(super) fn forget_approvals(&mut self) -> Option<()> {
        for open in std::mem::take(&mut self.approvals).into_values().filter(|it| !it.is_mid_call) {
            self.calls_of(open.request.agent)?.set(open.call, CallState::Pending)?;
        }
        for agent in self.live.clone() {
            self.calls_of(agent).into_iter().for_each(|calls| calls.approved.clear());
        }
        self.tool_questions.clear();
        self.granted = Arc::default();
        Some(())
    }

    /// A call that is not approved stays as it is until its result, which is the next event.
    fn decided(&mut self, agent: AgentId, id: ApprovalId, decision: &Decision) -> Option<()> {
        let index = self.close_approval(agent, id)?.call;
        let arguments = match decision {
            Decision::Approve { arguments } => arguments.as_ref(),
            Decision::ApproveForSession { rule } => {
                Arc::make_mut(&mut self.granted).push(rule.parse().ok()?);
                None
            }
            Decision::Deny { .. } | Decision::Answer { .. } => return Some(()),
        };
        let calls = self.calls_of(agent)?;
        let asked = calls.call(index)?;
        let rewritten =
            arguments.map(|it| ToolCall { arguments: it.to_string().into(), ..asked.clone() });
        calls.approved.insert(index, rewritten);
        calls.set(index, CallState::Pending)
    }

    fn close_approval(&mut self, agent: AgentId, id: ApprovalId) -> Option<OpenApproval> {
        self.tool_questions.remove(&id);
        self.approvals.remove(&id).filter(|open| open.request.agent == agent)
    }

    fn calls_of(&mut self, agent: AgentId) -> Option<&mut Calls> {
        self.agents[agent].run_mut()?.calls_mut()
    }
}
