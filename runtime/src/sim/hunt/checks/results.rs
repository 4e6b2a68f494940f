//! Each call is taken as it was plainly meant, is refused only for a reason, and has its own result.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::super::feature::Feature;
use super::super::ledger::ModelCall;
use super::super::models::windows;
use super::super::script::marks;
use super::runs::{Run, Runs, is_resume};
use super::{Case, Check, Verdict, require};
use crate::AgentId;
use crate::event::{Event, EventKind};
use crate::model::{Reply, Request, ToolCall, ToolResult};

/// No result is cut below this for the sake of the others in its reply, which share four times `max_result_chars`.
const LEAST_SHARE: usize = 1_000;

pub(super) struct Results<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    /// The calls of each agent's last reply that began, or went to a person.
    begun: BTreeSet<(AgentId, u32)>,
    /// Calls that were refused for no reason yet. The end of their run is one.
    refused: BTreeMap<AgentId, String>,
}

fn offers(request: &Request, name: &str) -> bool {
    request.tools().any(|it| *it.name == *name)
}

fn is_mended(call: &ToolCall, request: &Request) -> bool {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let is_quoted = |(name, value): (&String, &Value)| {
        let inside = value.as_str().and_then(|it| serde_json::from_str::<Value>(it).ok());
        name != "taskId" && inside.is_some_and(|it| !it.is_string())
    };
    if offers(request, &call.name) {
        !arguments.as_object().is_some_and(|it| it.iter().any(is_quoted))
            && !arguments.get("taskId").is_some_and(Value::is_number)
    } else {
        !request.tools().any(|it| it.name.eq_ignore_ascii_case(&call.name))
    }
}

/// Whether a reply was recorded with no change but to the form of its calls, and ids that could not be kept.
fn is_as_given(recorded: &Reply, given: &Reply, must_report: bool) -> bool {
    let bare = |it: &ToolCall| {
        let arguments = if it.arguments.is_empty() { "{}" } else { &it.arguments };
        (it.name.to_lowercase(), arguments.replace(['"', '\\'], ""))
    };
    let mut ids = BTreeSet::new();
    let mut calls = recorded.calls.iter().zip(&given.calls);
    let report = given.text.strip_suffix("\nTASK DONE").filter(|_| must_report);
    recorded.calls.iter().map(bare).eq(given.calls.iter().map(bare))
        && calls.all(|(it, given)| {
            (it.id == given.id) == (!given.id.is_empty() && ids.insert(&given.id))
        })
        && (&*recorded.text, recorded.task_done, recorded.cut)
            == (report.unwrap_or(&given.text), report.is_some(), given.cut)
}

impl<'a> Results<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        Self { case, calls: case.calls_by_seq(), begun: BTreeSet::new(), refused: BTreeMap::new() }
    }

    fn finished(
        &mut self,
        (id, run): (AgentId, &Run),
        index: u32,
        result: &ToolResult,
        runs: &Runs,
    ) -> Verdict {
        let (Some(reply), Some(call)) = (run.replies.last(), run.call(index)) else {
            return Ok(());
        };
        require!(result.id == call.id, G8, "a result of {id} has the id of another call");
        let Some(ModelCall { request, .. }) = self.calls.get(&run.request) else { return Ok(()) };
        let arguments =
            serde_json::from_str::<Value>(&call.arguments).ok().filter(Value::is_object);
        let is_cut = reply.cut && index as usize + 1 == reply.calls.len();
        let is_sound = offers(request, &call.name) && arguments.is_some() && !is_cut;
        let has_begun = self.begun.contains(&(id, index));
        require!(
            is_sound || result.is_error && !has_begun,
            G11,
            "{id} ran a call that was cut off or malformed"
        );
        if !has_begun {
            require!(result.is_error, -, "a call of {id} that never ran is a success");
            let has_own_rules =
                ["AskParent", "AskUserQuestion", "Merge", "Secret"].contains(&&*call.name);
            self.refused
                .extend((is_sound && !has_own_rules).then(|| (id, result.content.to_string())));
        }
        let text = arguments
            .as_ref()
            .and_then(|it| it.get("text")?.as_str())
            .map(|it| it.replace('<', ""));
        let is_plain = !result.is_error
            && ["Look", "Change"].contains(&&*call.name)
            && !run.is_rewritten(index);
        if let Some(text) = text.filter(|_| is_plain) {
            let most = runs.limits.max_result_chars as usize;
            let share = most.min((4 * most / reply.calls.len()).max(LEAST_SHARE));
            let is_whole = text.len() > share || result.content.starts_with(&text);
            require!(is_whole && marks(&result.content, 'r').eq(marks(&text, 'r')), -, "{id} was not given what its tool returned");
            // Each of the hunt's files is larger than its two smaller windows.
            let script = self.case.script;
            let fits = !script.has(Feature::Window) || windows(script).0 > 1_000;
            let has_file = arguments.as_ref().is_some_and(|it| it.get("file").is_some());
            require!(result.attachments.is_empty() != (has_file && fits), -, "{id} was given a file that it has no room for, or not one that it has");
            require!(
                result.content.len() < most + LEAST_SHARE,
                G5,
                "a result of {id} is past max_result_chars"
            );
        }
        Ok(())
    }
}

impl Check for Results<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if is_resume(event) {
            self.refused.clear();
        }
        let Some((id, _, run)) = runs.of(event).filter(|_| event.seq > self.case.past) else {
            return Ok(());
        };
        match &event.kind {
            EventKind::ModelReplied(reply) => {
                self.begun.retain(|&(agent, _)| agent != id);
                let Some(ModelCall { request, reply: Some(given), .. }) =
                    self.calls.get(&run.request)
                else {
                    return Ok(());
                };
                require!(
                    !self.case.is_our_team || is_as_given(reply, given, request.must_report()),
                    G8,
                    "the reply of {id} was changed"
                );
                let may_delegate = runs.lineage(id).count() <= runs.limits.max_depth as usize;
                let is_fixed = !request.origin().fork && !self.case.script.has(Feature::Settings);
                require!(may_delegate || !is_fixed || !offers(request, "Agent"), -, "{id} was offered Agent at max_depth");
                let unmended = reply.calls.iter().find(|it| !is_mended(it, request));
                require!(unmended.is_none(), -, "{id} was not taken to mean what it plainly did by {unmended:?}");
            }
            &(EventKind::ToolStarted { call, .. } | EventKind::ApprovalRequested { call, .. }) => {
                _ = self.begun.insert((id, call));
            }
            EventKind::ToolFinished { call, result, .. } => {
                self.finished((id, run), *call, result, runs)?;
            }
            EventKind::ThreadCompacted { .. } => {
                let given = self.calls.get(&run.request).and_then(|it| it.reply.as_ref());
                require!(
                    given.is_none_or(|it| it.calls.is_empty() && !it.text.is_empty()),
                    G8,
                    "the thread of {id} was replaced by what is no summary"
                );
            }
            EventKind::RunFinished { .. } => _ = self.refused.remove(&id),
            EventKind::ModelRequested { .. } => {
                let refusal = self.refused.get(&id);
                require!(refusal.is_none(), -, "a sound call of {id} was refused: {refusal:?}");
            }
            _ => {}
        }
        Ok(())
    }
}
