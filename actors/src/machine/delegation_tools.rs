//! The delegation tools: from a model's arguments to the same transitions that the host uses.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Machine;
use super::spawn::Spawner;
use crate::prompt::{calls, receipts};
use crate::protocol::{
    AgentId, CloseReason, DelegationTool, Effort, EventKind, Isolation, Outgoing, Party, Question,
    Receipt, Refusal, RunId, Spawn, Status, Wake, check_text,
};
use crate::state::run::{CallState, Calls};

/// A call's result: text, `None` while a foreground run works on it, or why it was refused.
pub(super) type ToolAnswer = Result<Option<String>, NotDone>;

/// Why a delegation tool did nothing, in words for the model.
pub(super) struct NotDone(pub(super) String);

impl From<Refusal> for NotDone {
    fn from(refusal: Refusal) -> Self {
        Self(receipts::refused(&refusal))
    }
}

pub(super) fn parse<T: DeserializeOwned>(arguments: &str) -> Result<T, NotDone> {
    calls::arguments(arguments).map_err(NotDone)
}

/// Models often send `""` for an argument that they mean to leave out.
pub(super) fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

#[derive(Deserialize)]
struct AgentArguments {
    prompt: String,
    description: Option<String>,
    subagent_type: Option<String>,
    name: Option<String>,
    run_in_background: Option<bool>,
    model: Option<String>,
    effort: Option<Effort>,
    isolation: Option<Isolation>,
    wake: Option<Wake>,
}

#[derive(Deserialize)]
struct SendArguments {
    to: String,
    message: String,
    summary: Option<String>,
    notify: Option<bool>,
}

#[derive(Deserialize)]
struct StopArguments {
    task_id: String,
}

#[derive(Deserialize)]
struct ManageArguments {
    id: Option<String>,
    message: Option<String>,
    background: Option<bool>,
    close: Option<bool>,
    run: Option<RunId>,
    offset: Option<u32>,
}

impl Machine {
    pub(super) fn delegation_tool(
        &mut self,
        by: AgentId,
        call: u32,
        tool: DelegationTool,
        json: &str,
    ) {
        let answer = match tool {
            DelegationTool::Agent => parse(json).and_then(|it| self.agent_tool(by, call, it)),
            DelegationTool::SendMessage => parse(json).and_then(|it| self.send_message(by, it)),
            DelegationTool::TaskStop => parse(json).and_then(|it| self.task_stop(by, &it)),
            DelegationTool::AgentManage => {
                parse(json).and_then(|it| self.agent_manage(by, call, it))
            }
            DelegationTool::TaskCreate => parse(json).and_then(|it| self.task_create(by, it)),
            DelegationTool::TaskGet => parse(json).and_then(|it| self.task_get(&it)),
            DelegationTool::TaskList => parse(json).map(|it| Some(self.task_list(&it))),
            DelegationTool::TaskUpdate => parse(json).and_then(|it| self.task_update(by, it)),
            DelegationTool::CronCreate => parse(json).and_then(|it| self.cron_create(by, it)),
            DelegationTool::CronList => parse(json).map(|it| Some(self.cron_list(by, &it))),
            DelegationTool::CronDelete => parse(json).and_then(|it| self.cron_delete(by, &it)),
            DelegationTool::AskParent | DelegationTool::AskUser => Ok(None), // Each is settled apart.
        };
        if let Some(output) =
            answer.map_err(|NotDone(text)| self.with_right_form(by, call, text)).transpose()
        {
            self.finish_call(by, call, output);
        }
    }

    /// Settles a reply's `AskParent` calls, which wait for its other calls to finish.
    pub(super) fn ask_parent(&mut self, by: AgentId, indices: &[u32]) {
        let mut asked = None;
        for &index in indices {
            let agent = &self.state.agents[by];
            let Some(run) = agent.run() else { return };
            let Some(call) = run.calls().and_then(|calls| calls.call(index)).cloned() else {
                return;
            };
            let refuse = |text: &str| Err(NotDone(text.into()));
            let question = if run.owns_work() {
                refuse(receipts::ASKED_WITH_LIVE_WORK)
            } else if run.calls().is_some_and(Calls::any_under_way) {
                return;
            } else if !agent.mailbox.is_empty() || run.calls().is_some_and(|it| it.foreground() > 0)
            {
                refuse(receipts::ASKED_WITH_MAIL)
            } else if asked.is_some() {
                refuse(receipts::ASKED_TWICE)
            } else {
                parse(&call.arguments).and_then(checked)
            };
            let output = question
                .map_err(|NotDone(text)| self.with_right_form(by, index, text))
                .map(|question| {
                    asked = Some(question);
                    self.emit(by, EventKind::ToolStarted { call: index, name: call.name.clone() });
                    receipts::ASKED.into()
                });
            self.finish_call(by, index, output);
        }
        if let Some(question) = asked {
            self.end_run(by, Status::AwaitingReply(Box::new(question)));
        }
    }

    fn agent_tool(&mut self, by: AgentId, call: u32, arguments: AgentArguments) -> ToolAnswer {
        let foreground = (arguments.run_in_background == Some(false)).then_some(call);
        let spawn = Spawn {
            definition: given(arguments.subagent_type),
            attachments: self.named_attachments(by, &arguments.prompt),
            task: arguments.prompt,
            description: given(arguments.description),
            name: given(arguments.name),
            model: given(arguments.model),
            effort: arguments.effort,
            isolation: arguments.isolation,
            reply_schema: None,
        };
        let (agent, _) =
            self.spawn(Spawner::Agent { by, foreground, wake: arguments.wake }, spawn)?;
        let in_background = self.state.agents[agent].run().is_some_and(|run| run.call.is_none());
        let note = self.note_of_new_name(agent).into_iter();
        let before = call.checked_sub(1).and_then(|before| self.calls(by)?.slot(before));
        let receipt = match before {
            Some(CallState::Done(it)) if receipts::is_of_a_start(&it.content) => {
                receipts::also_started(agent)
            }
            _ => receipts::started(agent, true),
        };
        Ok(in_background.then(|| note.fold(receipt, |receipt, note| format!("{receipt} {note}"))))
    }

    fn send_message(&mut self, by: AgentId, arguments: SendArguments) -> ToolAnswer {
        let message = Outgoing {
            to: arguments.to,
            attachments: self.named_attachments(by, &arguments.message),
            schema: None,
            message: arguments.message.into(),
            summary: given(arguments.summary),
            notify: arguments.notify.unwrap_or(true),
        };
        let receipt = self.send(Party::Agent(by), message, None)?;
        Ok(Some(self.describe(by, receipt)))
    }

    fn describe(&self, sender: AgentId, receipt: Receipt) -> String {
        let owns = self.state.owns(sender, receipt.to);
        receipts::delivered(&self.state.address(receipt.to), receipt.delivery, owns)
    }

    fn task_stop(&mut self, by: AgentId, arguments: &StopArguments) -> ToolAnswer {
        let reaches = |target| self.state.is_ancestor(by, target) || self.state.owns(by, target);
        if let Some((id, command)) = self.command_named(&arguments.task_id) {
            if command.agent != by && !reaches(command.agent) {
                let rule = "you can stop only your own commands and your descendants'";
                return Err(Refusal::OutOfReach { agent: id.to_string(), rule }.into());
            }
            let answer = receipts::stopped_command(id, self.is_live(id));
            self.stop_command(id);
            return Ok(Some(answer));
        }
        let target = self.state.find_among(&arguments.task_id, reaches)?;
        let agent = self.state.address(target);
        if !reaches(target) {
            let rule = "you can stop only your descendants and the runs that you own";
            return Err(Refusal::OutOfReach { agent, rule }.into());
        }
        if self.state.agents[target].run().is_none() {
            return Ok(Some(receipts::nothing_to_stop(&self.delegate_line(target))));
        }
        self.end_run(target, Status::Stopped);
        Ok(Some(receipts::stopped_agent(&agent)))
    }

    fn agent_manage(&mut self, by: AgentId, call: u32, arguments: ManageArguments) -> ToolAnswer {
        let offset = arguments.offset.unwrap_or(0) as usize;
        let Some(name) = given(arguments.id) else {
            return Ok(Some(self.list_delegates(by, offset)));
        };
        let is_child = |agent: AgentId| self.state.agents[agent].origin.parent == Some(by);
        let target = match self.state.find_among(&name, is_child) {
            Err(_)
                if self.state.agents[by].children.is_empty()
                    && self.state.agents[by].profile.grant("Agent").is_some() =>
            {
                return Err(NotDone(receipts::NO_SUCH_DELEGATE.into()));
            }
            found => found?,
        };
        let (message, close) = (given(arguments.message), arguments.close == Some(true));
        let agent = self.state.address(target);

        // A teammate's long result must stay readable to whoever it was cut for.
        let run = arguments.run.filter(|run| run.0 > 0).or(self.state.agents[target].last_run);
        let run = run.filter(|&run| self.state.run(run).is_some_and(|run| run.agent == target));
        let owned =
            run.and_then(|run| self.state.run(run)).is_some_and(|it| it.owner == Party::Agent(by));
        if !is_child(target) && (message.is_some() || close || !owned) {
            return Err(
                Refusal::OutOfReach { agent, rule: "only its parent manages an agent" }.into()
            );
        }
        match (message, close) {
            (Some(_), true) => Err(NotDone(receipts::MESSAGE_AND_CLOSE.into())),
            (Some(_), false) if self.state.agents[target].run().is_some() => {
                Err(Refusal::Busy { agent }.into())
            }
            (Some(body), false) => {
                let background = arguments.background == Some(true)
                    || self.state.agents[target].origin.is_remote()
                    || self.state.agents[target].profile.definition.background;
                let attachments = self.named_attachments(by, &body);
                let message = Outgoing { attachments, ..Outgoing::new(name, body) };
                let receipt =
                    self.send(Party::Agent(by), message, (!background).then_some(call))?;
                Ok(background.then(|| self.describe(by, receipt)))
            }
            (None, true) => {
                self.close_tree(target, CloseReason::Requested);
                Ok(Some(receipts::closed(&agent)))
            }
            (None, false) => {
                let run = run.ok_or_else(|| NotDone(receipts::no_such_run(&agent)))?;
                Ok(Some(self.inspect(target, run, offset)))
            }
        }
    }

    fn inspect(&self, agent: AgentId, run: RunId, offset: usize) -> String {
        let mut text = self.delegate_line(agent);
        if let Some(run) = self.ended_run(run) {
            text.push('\n');
            run.write_page(&mut text, offset, self.state.limits.max_result_chars as usize);
        }
        text
    }

    fn list_delegates(&self, parent: AgentId, offset: usize) -> String {
        let agents = &self.state.agents;
        let open = agents[parent].children.iter().filter(|&&child| !agents[child].is_closed());
        receipts::page_of_lines(open, offset, receipts::NO_DELEGATES, |&child| {
            self.delegate_line(child)
        })
    }
}

fn checked(question: Question) -> Result<Question, NotDone> {
    check_text("the question", &question.question)?;
    check_text("the question", &format!("{}{}", question.question, question.options.concat()))?;
    Ok(question)
}
