//! Calls and questions that wait for a person.
//!
//! A call that may need one is first screened behind the port, where patterns and hooks are. If it does,
//! it becomes a request, and its run gives up its permit once nothing else of its reply can go on. An
//! approval makes the call startable again, and is spent by that start.

use std::sync::Arc;

use serde_json::Value;

use super::{CallTag, EarlyEffect, Effect, Machine};
use crate::port::Screening;
use crate::probe::Probe;
use crate::profile::{Grant, lists};
use crate::prompt::text::head;
use crate::prompt::{calls, permissions, receipts};
use crate::protocol::{
    AgentId, ApprovalId, ApprovalRequest, DEFAULT_DEFINITION, Decision, DelegationTool, EventKind,
    Question, Refusal, Scope, Timestamp, ToolCall, ToolRule, check_text, check_value,
};
use crate::state::run::{CallState, Permit};

const MAX_NAME_CHARS: usize = 200;
/// A turn pauses again after each decision, so listing all its requests would fill the log by the square.
const MAX_LISTED: usize = 100;

impl Machine {
    /// Holds back a call that a person may have to decide, and says whether it did.
    pub(super) fn hold_for_person(
        &mut self,
        agent: AgentId,
        index: u32,
        grant: &Grant,
        call: &ToolCall,
    ) -> bool {
        if grant.gate.screens {
            self.emit(agent, EventKind::ToolScreening { call: index });
            self.after_commit(Effect::ScreenTool(self.tag(agent), index));
        } else if grant.delegation == Some(DelegationTool::AskUser) {
            self.ask_user(agent, index, call);
        } else if let Some(rule) = self.rule_for_marked_delegation(agent, grant, call) {
            self.open_request(agent, index, Some(rule.into()));
        } else {
            return false;
        }
        true
    }

    pub(super) fn tool_screened(
        &mut self,
        tag: CallTag,
        index: u32,
        screening: Result<Screening, String>,
    ) {
        if self.tool_request(tag, index).is_none() {
            return;
        }
        match screening {
            Ok(Screening::Clear) => self.start_call(tag.agent, index),
            Ok(Screening::Ask(rule)) => self.open_request(tag.agent, index, Some(rule)),
            Err(refusal) => self.finish_call(tag.agent, index, Err(refusal)),
        }
        self.mark(tag.agent);
    }

    pub(super) fn decide(
        &mut self,
        id: ApprovalId,
        decision: Decision,
        by: &str,
    ) -> Result<(), Refusal> {
        let why = if (1..=self.state.approvals_opened).contains(&id.0) {
            "it was decided, it expired, or its agent was stopped"
        } else {
            "there is no such request"
        };
        let request =
            self.state.approvals.get(&id).ok_or(Refusal::NotWaiting { id, why })?.request.clone();
        check_text("the name of who decides", by)?;
        let rule = check_decision(&request, &decision)?;
        let by: Arc<str> = head(by, MAX_NAME_CHARS).into();
        self.record_decision(id, decision, by.clone());
        let Some(rule) = rule else { return Ok(()) };
        // The others that were offered this very rule, or any of the tool's if it has no pattern.
        let is_covered = |other: &&Arc<ApprovalRequest>| {
            let offered = other.rule.as_ref().and_then(|it| it.parse::<ToolRule>().ok());
            offered
                .is_some_and(|it| it == rule || rule.pattern().is_none() && rule.names(&other.tool))
        };
        for other in self.state.approvals().filter(is_covered).map(|it| it.id).collect::<Vec<_>>() {
            Probe::RuleApprovesOthers.hit();
            self.record_decision(other, Decision::approve(), by.clone());
        }
        Ok(())
    }

    pub(super) fn expire_requests(&mut self, agent: AgentId) {
        let expiries = self.calls(agent).into_iter().flat_map(|calls| &calls.expiries);
        let expired = expiries.take_while(|(at, _)| *at <= self.now);
        for id in expired.map(|&(_, id)| id).collect::<Vec<_>>() {
            Probe::RequestExpires.hit();
            self.record_decision(
                id,
                Decision::deny(permissions::EXPIRED),
                "approval_timeout".into(),
            );
        }
    }

    pub(crate) fn expire_all_requests(&mut self) {
        self.state.live.clone().into_iter().for_each(|agent| self.expire_requests(agent));
    }

    pub(super) fn withdraw_request(&mut self, agent: AgentId, id: ApprovalId) {
        Probe::RequestWithdrawn.hit();
        self.emit(agent, EventKind::ApprovalWithdrawn { id });
        self.stop_attending(id);
    }

    /// Gives a request to the host's own ways of telling someone, and of deciding.
    pub(super) fn attend(&mut self, id: ApprovalId) {
        self.attended.insert(id);
        self.after_commit(Effect::Attend(id));
    }

    pub(super) fn announced(&mut self, id: ApprovalId, result: Result<(), String>) {
        let Some(agent) = self.state.approvals.get(&id).map(|open| open.request.agent) else {
            return;
        };
        let failed = |cause| EventKind::Warning {
            message: format!("nobody was told of request {id}: {cause}").into(),
        };
        self.emit(agent, result.map_or_else(failed, |()| EventKind::ApprovalAnnounced { id }));
    }

    pub(super) fn attended(&mut self, id: ApprovalId, decision: Option<Decision>) {
        self.attended.remove(&id);
        if let Some(Err(refusal)) = decision.map(|decision| self.decide(id, decision, "approver")) {
            self.record_decision(id, Decision::deny(refusal.to_string()), "approver".into());
        }
    }

    /// Records that only a person can move the turn on, if that has just come about.
    pub(super) fn pause_turn_if_stuck(&mut self) {
        let state = &self.state;
        let Some(turn) =
            state.turn.as_ref().filter(|it| it.paused_at.is_none() && !state.approvals.is_empty())
        else {
            return;
        };
        let waits = |&agent: &AgentId| {
            let agent = &state.agents[agent];
            agent.run().is_some_and(|run| run.permit == Permit::Waiting)
                && agent.gathers_until().is_none()
        };
        let is_busy = state.running > 0 || state.has_queued() || !state.live_commands.is_empty();
        if !is_busy
            && self.attended.is_empty()
            && self.worktree_jobs.is_empty()
            && state.live.iter().all(waits)
        {
            let waiting = state.approvals.keys().copied().take(MAX_LISTED).collect();
            self.emit(None, EventKind::TurnPaused { turn: turn.number, waiting });
            self.after_commit(Effect::TurnPaused(self.state.seq));
        }
    }

    fn ask_user(&mut self, agent: AgentId, index: u32, call: &ToolCall) {
        let refusal = match calls::arguments::<Question>(&call.arguments) {
            // A fork has its parent's tools, so that the provider's cache serves it.
            _ if agent != AgentId::MAIN => permissions::ONLY_THE_COORDINATOR_ASKS.into(),
            Ok(asked) => match check_text("the question", &asked.question) {
                Ok(()) => return self.open_request(agent, index, None),
                Err(refusal) => receipts::refused(&refusal),
            },
            Err(error) => self.with_right_form(agent, index, error),
        };
        self.finish_call(agent, index, Err(refusal));
    }

    /// Only `Agent` takes a pattern. On any other delegation tool, one marks every call.
    fn rule_for_marked_delegation(
        &self,
        agent: AgentId,
        grant: &Grant,
        call: &ToolCall,
    ) -> Option<String> {
        let (tool, marked) = (&*grant.spec.name, grant.delegation.and(grant.gate.marked.as_ref())?);
        let granted = Scope::of(tool, Some(&self.state.granted), &[]);
        if grant.delegation != Some(DelegationTool::Agent) {
            return (!granted.is_some_and(|it| it.is_whole())).then(|| tool.into());
        }
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let named = arguments
            .get("subagent_type")
            .and_then(Value::as_str)
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let definition =
            named.unwrap_or(match self.state.agents[agent].profile.spawnable.as_slice() {
                [only] => &only.name,
                _ => DEFAULT_DEFINITION,
            });
        let asks = marked.allows(lists(definition))
            && !granted.is_some_and(|it| it.allows(lists(definition)));
        asks.then(|| format!("{tool}({})", head(definition, MAX_NAME_CHARS)))
    }

    fn open_request(&mut self, agent: AgentId, index: u32, rule: Option<Arc<str>>) {
        let Some(call) = self.calls(agent).and_then(|calls| calls.call(index)) else { return };
        let arguments =
            serde_json::from_str(&call.arguments).map_err(|error| calls::not_json(&error));
        let arguments = arguments.and_then(|it| {
            check_value("the call", &it).map(|()| it).map_err(|it| receipts::refused(&it))
        });
        let arguments = match arguments {
            Ok(arguments) => arguments,
            Err(refusal) => return self.finish_call(agent, index, Err(refusal)),
        };
        let expires_at = self.state.limits.approval_timeout.map(|timeout| self.now + timeout);
        self.request_of_person(agent, index, arguments, rule, expires_at);
    }

    pub(super) fn request_of_person(
        &mut self,
        agent: AgentId,
        index: u32,
        arguments: Value,
        rule: Option<Arc<str>>,
        expires_at: Option<Timestamp>,
    ) -> Option<ApprovalId> {
        let (record, call) = (&self.state.agents[agent], self.calls(agent)?.call(index)?);
        let id = ApprovalId(self.state.approvals_opened.saturating_add(1));
        let request = ApprovalRequest {
            id,
            agent,
            label: record.origin.label().clone(),
            tool: record.profile.grant(&call.name).map_or(&call.name, |it| &it.spec.name).clone(),
            arguments,
            workspace: self.state.workspace_of(agent).clone(),
            rule,
            expires_at,
        };
        self.emit(agent, EventKind::ApprovalRequested { call: index, request: Arc::new(request) });
        self.attend(id);
        Some(id)
    }

    fn record_decision(&mut self, id: ApprovalId, decision: Decision, by: Arc<str>) {
        let Some(open) = self.state.approvals.get(&id).cloned() else { return };
        let agent = open.request.agent;
        let result = match &decision {
            Decision::Answer { text } => Some(Ok(text.to_string())),
            Decision::Deny { reason } if open.request.rule.is_none() => {
                Some(Err(permissions::unanswered(reason)))
            }
            Decision::Deny { reason } => Some(Err(permissions::denied(reason))),
            Decision::Approve { .. } | Decision::ApproveForSession { .. } => None,
        };
        self.emit(agent, EventKind::ApprovalDecided { id, decision: Box::new(decision), by });
        self.stop_attending(id);
        match result {
            Some(answer) if open.is_mid_call => {
                Probe::ToolQuestionAnswered.hit();
                self.after_commit(Effect::AnswerTool(id, answer.ok()));
            }
            Some(result) => self.finish_call(agent, open.call, result),
            None => {}
        }
        self.mark(agent);
    }

    fn stop_attending(&mut self, id: ApprovalId) {
        self.attended.remove(&id);
        self.early_effects.push(EarlyEffect::StopAttending(id));
    }

    /// Whether a call of a run that waits could start now, as after a decision.
    pub(super) fn has_startable_call(&self, agent: AgentId) -> bool {
        self.calls(agent).is_some_and(|calls| {
            let is_approved = |&index: &u32| matches!(calls.slot(index), Some(CallState::Pending));
            calls.any_unstarted()
                && (calls.asking.is_empty() || calls.approved.keys().rev().any(is_approved))
        })
    }
}

/// Gives the rule that the decision grants, if it grants one.
fn check_decision(
    request: &ApprovalRequest,
    decision: &Decision,
) -> Result<Option<ToolRule>, Refusal> {
    let unfit = |why: String| Refusal::UnfitDecision { id: request.id, why };
    match (decision, request.rule.is_none()) {
        (Decision::Deny { reason }, _) if !reason.trim().is_empty() => {
            check_text("the reason", reason)?;
        }
        (Decision::Deny { .. }, _) | (Decision::Approve { arguments: None }, false) => {}
        (Decision::Answer { text }, true) => check_text("the answer", text)?,
        (Decision::Answer { .. }, false) => {
            return Err(unfit("it is a call, so approve or deny it".into()));
        }
        (_, true) => return Err(unfit("it is a question, so answer it".into())),
        (Decision::Approve { arguments: Some(arguments) }, _) => {
            arguments
                .as_object()
                .ok_or_else(|| unfit("the arguments must be a JSON object".into()))?;
            check_value("the call", arguments)?;
            check_text("the call", &arguments.to_string())?;
        }
        (Decision::ApproveForSession { rule }, _) => {
            check_text("the rule", rule)?;
            let rule = rule.parse::<ToolRule>().map_err(|error| unfit(error.to_string()))?;
            let is_about_it = rule.names(&request.tool);
            return is_about_it
                .then_some(Some(rule))
                .ok_or_else(|| unfit(format!("the rule must be about {}", request.tool)));
        }
    }
    Ok(None)
}
