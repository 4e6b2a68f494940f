//! Tool calls: which may run, and making sure that each gets exactly one result.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::IgnoredAny;

use super::mail::BATCH;
use super::{CallTag, Effect, Machine, arguments};
use crate::probe::Probe;
use crate::profile::{Grant, Profile};
use crate::prompt::calls::{self, NEVER_STARTED, OUTCOME_UNKNOWN};
use crate::prompt::permissions;
use crate::prompt::text::clip;
use crate::protocol::DelegationTool;
use crate::protocol::{
    AgentId, Attachment, EventKind, Party, Reply, ToolCall, ToolResult, ToolSpec,
};
use crate::state::run::{CallState, Calls};

/// No result is cut below this for the sake of its batch.
const LEAST_RESULT: usize = 1_000;

impl Machine {
    /// The call to run, and the profile of the agent that makes it. `None` if it is stale.
    pub(crate) fn tool_request(
        &self,
        tag: CallTag,
        index: u32,
    ) -> Option<(&ToolCall, &Arc<Profile>)> {
        let calls = self.calls(tag.agent)?;
        let current = matches!(calls.slot(index)?, CallState::Screening { seq } | CallState::Executing { seq } if *seq == tag.seq);
        let call = calls.call(index).filter(|_| current)?;
        Some((call, &self.state.agents[tag.agent].profile))
    }

    /// Offers more tools until the turn in progress ends.
    pub(crate) fn attach(&mut self, tools: Vec<Arc<ToolSpec>>) {
        let replaced = self.state.reprofile(Arc::new(self.state.profiles.with(tools)));
        self.usual_profiles.get_or_insert(replaced);
    }

    /// Offers these in place of all the tools that MCP servers had.
    pub(super) fn server_tools_changed(&mut self, tools: &[Arc<ToolSpec>]) {
        let before: Vec<_> = self.state.profiles.server_tools().cloned().collect();
        if before == tools {
            return;
        }
        let names = |tools: &[Arc<ToolSpec>]| -> BTreeSet<Arc<str>> {
            tools.iter().map(|it| it.name.clone()).collect()
        };
        let (before, now) = (names(&before), names(tools));
        let added = now.difference(&before).cloned().collect();
        let removed = before.difference(&now).cloned().collect();
        self.emit(None, EventKind::ToolsChanged { added, removed });
        self.state.reprofile(Arc::new(self.state.profiles.with_server_tools(tools)));
        if let Some(usual) = &mut self.usual_profiles {
            *usual = Arc::new(usual.with_server_tools(tools));
        }
    }

    /// A tool returned.
    pub(super) fn tool_returned(
        &mut self,
        tag: CallTag,
        index: u32,
        output: Result<String, String>,
        attachments: Vec<Attachment>,
    ) {
        if self.tool_request(tag, index).is_some() {
            let most = self.share_of_batch(tag.agent);
            let (attachments, unshown) = self.files_that_fit_result(tag.agent, attachments);
            let notes = self.pass_over(tag.agent, &unshown);
            let output = output
                .map(|text| clip(text, most) + &notes)
                .map_err(|text| self.with_right_form(tag.agent, index, clip(text, most) + &notes));
            let attachments = self.store(attachments);
            self.finish_call_with(tag.agent, index, output, attachments);
        }
    }

    /// A call's error, with the right form of an argument whose type is wrong.
    pub(super) fn with_right_form(&self, agent: AgentId, index: u32, error: String) -> String {
        let call = self.calls(agent).and_then(|calls| calls.call(index));
        let form =
            call.and_then(|call| arguments::right_form(call, &self.state.agents[agent].profile));
        error + &form.unwrap_or_default()
    }

    /// How long a result may be, given the other tools that its reply called.
    fn share_of_batch(&self, agent: AgentId) -> usize {
        let most = self.state.limits.max_result_chars as usize;
        let among = self.calls(agent).map_or(1, |calls| calls.of_tools.max(1));
        most.min((BATCH * most / among).max(LEAST_RESULT))
    }

    /// Starts or refuses each call of the last reply that has not been started.
    pub(super) fn start_calls(&mut self, agent: AgentId) {
        if self.state.spent().is_some() {
            return; // No model could read the results.
        }
        if self.awaits_worktree(agent) || self.awaits_named_worktree(agent) {
            return;
        }
        let Some(calls) = self.calls(agent) else { return };
        let (reply, first_open) = (calls.reply.clone(), calls.first_open());
        let profile = self.state.agents[agent].profile.clone();
        let is_ordered =
            |call: &ToolCall| profile.grant(&call.name).is_some_and(|it| it.spec.traits.ordered);
        let (mut questions, seq_before) = (Vec::new(), self.state.seq);
        for (index, call) in (first_open..).zip(reply.calls.iter().skip(first_open as usize)) {
            // An earlier call may have ended this very run, so look each time.
            let Some(calls) = self.calls(agent).filter(|it| it.any_unstarted()) else { break };
            let interrupted = match calls.slot(index) {
                _ if calls.any_under_way()
                    && is_ordered(call)
                    && !matches!(calls.slot(index), Some(CallState::Done(_))) =>
                {
                    break;
                }
                Some(CallState::Pending) => false,
                Some(CallState::Interrupted) => true,
                _ => continue,
            };
            Probe::CallLostInFlight.hit_if(interrupted);
            let is_approved = calls.approved.contains_key(&index);
            let grant = match check(&reply, index, call, &profile, interrupted) {
                // An approval is for one start.
                Ok(_) if interrupted && is_approved => {
                    Probe::ApprovedCallLost.hit();
                    Err(OUTCOME_UNKNOWN.into())
                }
                Ok(_) if let Some(Err(refusal)) = self.named_worktree(agent, call) => Err(refusal),
                checked => checked,
            };
            let grant = match grant {
                Ok(grant) => grant,
                Err(refusal) => {
                    let outage = self.state.profiles.outage(&call.name).filter(|_| !interrupted);
                    self.finish_call(agent, index, Err(outage.map_or(refusal, calls::unavailable)));
                    continue;
                }
            };
            if is_approved || !self.hold_for_person(agent, index, grant, call) {
                if grant.delegation == Some(DelegationTool::AskParent) {
                    questions.push(index);
                    continue;
                }
                self.start_call(agent, index);
            }
            if grant.spec.traits.ordered {
                break;
            }
        }
        self.ask_parent(agent, &questions);
        match self.calls(agent) {
            Some(calls) if calls.any_executing() => {}
            // All that is left stands behind a call that waits for a person.
            Some(calls) if calls.any_under_way() && self.state.seq == seq_before => {
                self.wait(agent);
            }
            _ => self.mark(agent),
        }
    }

    pub(super) fn start_call(&mut self, agent: AgentId, index: u32) {
        let Some(call) = self.calls(agent).and_then(|calls| calls.call(index)) else { return };
        let grant = self.state.agents[agent].profile.grant(&call.name);
        let name = grant.map_or(&call.name, |it| &it.spec.name).clone();
        let delegation =
            grant.and_then(|it| it.delegation).map(|tool| (tool, call.arguments.clone()));
        let claimed = self.named_worktree(agent, call).and_then(Result::ok);
        self.emit(agent, EventKind::ToolStarted { call: index, name });
        match delegation {
            Some((tool, arguments)) => self.delegation_tool(agent, index, tool, &arguments),
            None => self.after_commit(Effect::CallTool(self.tag(agent), index)),
        }
        if let Some(owner) = claimed {
            self.emit(
                owner,
                EventKind::WorktreeClaimed { by: Party::Agent(agent), call: Some(index) },
            );
        }
    }

    /// Records a call's result, unless it has one.
    pub(super) fn finish_call(
        &mut self,
        agent: AgentId,
        index: u32,
        output: Result<String, String>,
    ) {
        self.finish_call_with(agent, index, output, Vec::new());
    }

    fn finish_call_with(
        &mut self,
        agent: AgentId,
        index: u32,
        output: Result<String, String>,
        attachments: Vec<Attachment>,
    ) {
        let open = |calls: &&Calls| !matches!(calls.slot(index), Some(CallState::Done(_)));
        if let Some((calls, call)) =
            self.calls(agent).filter(open).and_then(|it| Some((it, it.call(index)?)))
        {
            let has_started = !matches!(calls.slot(index), Some(CallState::Pending));
            let told = |text: String| match calls.rewritten(index).filter(|_| has_started) {
                Some(rewritten) => permissions::rewritten(&rewritten.arguments, &text),
                None => text,
            };
            let result = ToolResult::new(call, output.map(told).map_err(told), attachments);
            self.withdraw_tool_questions(agent, Some(index));
            self.emit(agent, EventKind::ToolFinished { call: index, result });
            self.mark(agent);
        }
    }

    /// Gives a result to each call that has none, so that the transcript is valid for a later run.
    pub(super) fn abandon_calls(&mut self, agent: AgentId) {
        let count = self.calls(agent).map_or(0, |calls| calls.reply.calls.len());
        for index in (0..).take(count) {
            let note = match self.calls(agent).and_then(|calls| calls.slot(index)) {
                Some(&CallState::Asking(id)) => {
                    self.withdraw_request(agent, id);
                    NEVER_STARTED
                }
                Some(CallState::Pending | CallState::Screening { .. }) => NEVER_STARTED,
                Some(CallState::Done(_)) | None => continue,
                Some(_) => OUTCOME_UNKNOWN,
            };
            self.finish_call(agent, index, Err(note.into()));
        }
    }

    pub(super) fn calls(&self, agent: AgentId) -> Option<&Calls> {
        self.state.agents[agent].run()?.calls()
    }
}

/// The grant under which a call may run, or the words that tell the model why it may not.
fn check<'a>(
    reply: &Reply,
    index: u32,
    call: &ToolCall,
    profile: &'a Profile,
    interrupted: bool,
) -> Result<&'a Grant, String> {
    let grant = profile.grant(&call.name);
    if interrupted {
        return grant.filter(|grant| grant.spec.idempotent).ok_or_else(|| OUTCOME_UNKNOWN.into());
    }
    // Even if it parses: a call cut before its first argument looks like one that has none.
    if reply.cut && index as usize + 1 == reply.calls.len() {
        return Err(calls::CUT_OFF.into());
    }
    if let Some(refusal) = &call.refusal {
        return Err(refusal.to_string());
    }
    let grant = grant.ok_or_else(|| calls::unknown_tool(&call.name, &profile.specs))?;
    match serde_json::from_str::<IgnoredAny>(&call.arguments) {
        Ok(_) if call.arguments.trim_start().starts_with('{') => Ok(grant),
        Ok(_) => Err(calls::NOT_AN_OBJECT.into()),
        Err(error) => Err(calls::not_json(&error)),
    }
}
