//! Questions that a tool puts to a person in the middle of a call, as an MCP server does.
//!
//! The call stays in flight, with its permit and under its timeout. Whatever ends the call withdraws
//! the question, since nothing would be left to hear the answer.

use serde_json::json;

use super::{CallTag, Machine};
use crate::protocol::{AgentId, ApprovalId, Question, check_text};
use crate::state::run::CallState;

impl Machine {
    /// Opens a request for the call at this index. `None` if the call is over, or the question unfit.
    pub(crate) fn ask_for_tool(
        &mut self,
        tag: CallTag,
        index: u32,
        question: &Question,
    ) -> Option<ApprovalId> {
        let slot = self.calls(tag.agent)?.slot(index)?;
        let is_running = matches!(slot, CallState::Executing { seq } if *seq == tag.seq);
        let question = json!(question);
        check_text("the question", &question.to_string()).ok().filter(|()| is_running)?;
        self.request_of_person(tag.agent, index, question, None, None)
    }

    /// Withdraws the questions of one of an agent's calls, or with no index, of all.
    pub(super) fn withdraw_tool_questions(&mut self, agent: AgentId, index: Option<u32>) {
        let open = self.state.tool_questions.iter().filter_map(|id| self.state.approvals.get(id));
        let open = open
            .filter(|it| it.request.agent == agent && index.is_none_or(|index| index == it.call));
        for id in open.map(|it| it.request.id).collect::<Vec<_>>() {
            self.withdraw_request(agent, id);
        }
    }
}
