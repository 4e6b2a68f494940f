//! The delegation tools: from a model's arguments to the same transitions that the host uses.

use std::fmt::Write;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::spawn::check_text;
use super::{Machine, Outgoing, Spawn};
use crate::protocol::{
    AgentId, CloseReason, Delivery, Effort, EventKind, Isolation, Party, Question, Receipt,
    Refusal, RunId, Status, ToolCall,
};
use crate::state::delegation::Delegation;
use crate::state::run::Calls;

/// How many agents or tasks one result lists.
pub(super) const LIST_PAGE: usize = 100;

/// A call's result: text, `None` while a foreground run works on it, or why it was refused.
pub(super) type Answer = Result<Option<String>, Rebuff>;

/// Why a delegation tool did nothing, in words for the model.
pub(super) struct Rebuff(String);

impl From<Refusal> for Rebuff {
    fn from(refusal: Refusal) -> Self {
        Self(format!("Refused: {refusal}."))
    }
}

pub(super) fn parse<T: DeserializeOwned>(arguments: &str) -> Result<T, Rebuff> {
    serde_json::from_str(arguments).map_err(|error| Rebuff(crate::protocol::misfit(&error)))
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
    pub(super) fn delegation_tool(&mut self, by: AgentId, call: u32, tool: Delegation, json: &str) {
        let answer = match tool {
            Delegation::Agent => parse(json).and_then(|it| self.agent_tool(by, call, it)),
            Delegation::SendMessage => parse(json).and_then(|it| self.send_message(by, it)),
            Delegation::TaskStop => parse(json).and_then(|it| self.task_stop(by, &it)),
            Delegation::AgentManage => parse(json).and_then(|it| self.agent_manage(by, call, it)),
            Delegation::TaskCreate => parse(json).and_then(|it| self.task_create(by, it)),
            Delegation::TaskGet => parse(json).and_then(|it| self.task_get(&it)),
            Delegation::TaskList => parse(json).map(|it| Some(self.task_list(&it))),
            Delegation::TaskUpdate => parse(json).and_then(|it| self.task_update(by, it)),
            Delegation::AskParent => Ok(None), // See `ask_parent`.
        };
        if let Some(output) = answer.map_err(|Rebuff(text)| text).transpose() {
            self.finish_call(by, call, output);
        }
    }

    /// Settles a reply's `AskParent` calls, which wait for its other calls to finish.
    pub(super) fn ask_parent(&mut self, by: AgentId, calls: &[(u32, &ToolCall)]) {
        let mut asked = None;
        for &(index, call) in calls {
            let agent = &self.state.agents[by];
            let Some(run) = agent.run() else { return };
            let refuse = |text: &str| Err(Rebuff(text.into()));
            let question = if run.owns_work() {
                refuse(
                    "Refused: your delegates or commands are still at work. Wait for them or stop them, then ask.",
                )
            } else if run.calls().is_some_and(Calls::any_executing) {
                return;
            } else if !agent.mailbox.is_empty() {
                refuse(
                    "Not asked: you have new mail, which follows. Ask again if you still need to.",
                )
            } else if asked.is_some() {
                refuse("Not asked: ask one question at a time.")
            } else {
                parse(&call.arguments).and_then(checked)
            };
            let output = question.map_err(|Rebuff(text)| text).map(|question| {
                asked = Some(question);
                self.emit(by, EventKind::ToolStarted { call: index, name: call.name.clone() });
                "Asked. The answer will come as a message.".into()
            });
            self.finish_call(by, index, output);
        }
        if let Some(question) = asked {
            self.end_run(by, Status::AwaitingReply(Box::new(question)));
        }
    }

    fn agent_tool(&mut self, by: AgentId, call: u32, arguments: AgentArguments) -> Answer {
        let foreground = (arguments.run_in_background == Some(false)).then_some(call);
        let spawn = Spawn {
            definition: given(arguments.subagent_type),
            task: arguments.prompt,
            description: given(arguments.description),
            name: given(arguments.name),
            model: given(arguments.model),
            effort: arguments.effort,
            isolation: arguments.isolation,
            ..Spawn::default()
        };
        let (agent, _) = self.spawn_for(Party::Agent(by), spawn, foreground)?;
        let in_background = self.state.agents[agent].run().is_some_and(|run| run.call.is_none());
        Ok(in_background.then(|| {
            format!(
                "Started {agent} in the background. You will be notified when it ends; do not poll."
            )
        }))
    }

    fn send_message(&mut self, by: AgentId, arguments: SendArguments) -> Answer {
        let message = Outgoing {
            to: arguments.to,
            body: arguments.message.into(),
            summary: given(arguments.summary),
            notify: arguments.notify.unwrap_or(true),
        };
        let receipt = self.send_for(Party::Agent(by), message, None)?;
        Ok(Some(self.describe(by, receipt)))
    }

    fn describe(&self, sender: AgentId, receipt: Receipt) -> String {
        let to = self.state.address(receipt.to);
        match (receipt.delivery, self.state.owns(sender, receipt.to)) {
            (Delivery::Mailbox, true) => format!(
                "Delivered: {to} is busy, and reads it before its next step. No outcome follows \
                 beyond the one that you are already due."
            ),
            (Delivery::Mailbox, false) => format!(
                "Delivered: {to} is busy, and reads it before its next step. No outcome follows."
            ),
            (Delivery::NewRun { .. }, true) => {
                format!(
                    "Delivered: {to} was idle, and runs again. You will be notified when it ends."
                )
            }
            (Delivery::NewRun { .. }, false) => {
                format!("Delivered: {to} was idle, and runs again. You will not be notified.")
            }
        }
    }

    fn task_stop(&mut self, by: AgentId, arguments: &StopArguments) -> Answer {
        let reaches = |target| self.state.is_ancestor(by, target) || self.state.owns(by, target);
        if let Some((id, command)) = self.command_named(&arguments.task_id) {
            if command.agent != by && !reaches(command.agent) {
                let rule = "you can stop only your own commands and your descendants'";
                return Err(Refusal::OutOfReach { agent: id.to_string(), rule }.into());
            }
            let answer = if self.is_live(id) {
                format!("Stopped {id}.")
            } else {
                format!("Nothing to stop: {id} has ended.")
            };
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
            return Ok(Some(format!("Nothing to stop: {}.", self.state.render_delegate(target))));
        }
        self.end_run(target, Status::Stopped);
        Ok(Some(format!("Stopped {agent}. A message can resume it.")))
    }

    fn agent_manage(&mut self, by: AgentId, call: u32, arguments: ManageArguments) -> Answer {
        let offset = arguments.offset.unwrap_or(0) as usize;
        let Some(name) = given(arguments.id) else {
            return Ok(Some(self.list_delegates(by, offset)));
        };
        let is_child = |agent: AgentId| self.state.agents[agent].origin.parent == Some(by);
        let target = self.state.find_among(&name, is_child)?;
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
            (Some(_), true) => Err(Rebuff("Refused: give message or close, not both.".into())),
            (Some(_), false) if self.state.agents[target].run().is_some() => {
                Err(Refusal::Busy { agent }.into())
            }
            (Some(body), false) => {
                let background = arguments.background == Some(true)
                    || self.state.agents[target].origin.is_remote()
                    || self.state.agents[target].profile.definition.background;
                let message = Outgoing { to: name, body: body.into(), summary: None, notify: true };
                let receipt =
                    self.send_for(Party::Agent(by), message, (!background).then_some(call))?;
                Ok(background.then(|| self.describe(by, receipt)))
            }
            (None, true) => {
                self.close_tree(target, CloseReason::Requested);
                Ok(Some(format!("Closed {agent}.")))
            }
            (None, false) => {
                let run =
                    run.ok_or_else(|| Rebuff(format!("Refused: {agent} has had no such run.")))?;
                Ok(Some(self.inspect(target, run, offset)))
            }
        }
    }

    fn inspect(&self, agent: AgentId, run: RunId, offset: usize) -> String {
        let mut text = self.state.render_delegate(agent);
        if self.state.outcome(run).is_some() {
            text.push_str("\n<result>");
            self.state.write_page(
                &mut text,
                run,
                offset,
                self.state.limits.max_result_chars as usize,
            );
            text.push_str("</result>");
        }
        text
    }

    fn list_delegates(&self, parent: AgentId, offset: usize) -> String {
        let agents = &self.state.agents;
        let open = agents[parent].children.iter().filter(|&&child| !agents[child].is_closed());
        page_of_lines(open, offset, "You have no open delegates.", |&child| {
            self.state.render_delegate(child)
        })
    }
}

fn checked(question: Question) -> Result<Question, Rebuff> {
    check_text("the question", &question.question)?;
    check_text("the question", &format!("{}{}", question.question, question.options.concat()))?;
    Ok(question)
}

/// One line for each item of a page, and how to get the next page if there is one.
pub(super) fn page_of_lines<T>(
    items: impl Iterator<Item = T>,
    offset: usize,
    if_none: &str,
    line: impl Fn(T) -> String,
) -> String {
    let mut items = items.skip(offset);
    let mut text = items.by_ref().take(LIST_PAGE).map(line).collect::<Vec<_>>().join("\n");
    if text.is_empty() {
        text.push_str(if_none);
    } else if items.next().is_some() {
        let _ = write!(text, "\n[There are more. List again with offset {}.]", offset + LIST_PAGE);
    }
    text
}
