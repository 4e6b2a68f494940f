//! Each call of a delegation tool is granted when the rules allow it, and then does what it asked for.

use std::collections::BTreeMap;

use deputize_actors::protocol::{BoardTask, TaskStatus};
use serde_json::Value;

use super::super::script::marks;
use super::rules::is_always_in_background;
use super::runs::Runs;
use super::{Check, Verdict, require};
use crate::definition::Isolation;
use crate::event::{Event, EventKind, Origin};
use crate::model::ToolResult;
use crate::session::Timing;
use crate::{AgentId, AgentState, Attachment, Party};

#[derive(Default)]
pub(super) struct Delegation {
    /// The kernel settles one such call at a time.
    call: Option<Call>,
    tasks: BTreeMap<u64, BoardTask>,
}

struct Call {
    by: AgentId,
    index: u32,
    tool: String,
    arguments: Value,
    is_allowed: Option<bool>,
    /// The agent that it names.
    target: Option<AgentId>,
    /// What its result must say, and what it must not.
    says: Vec<String>,
    omits: Vec<String>,
    has_acted: bool,
}

impl Call {
    fn text(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.arguments.get(name)?.as_bool()
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.text(name)
            .and_then(|it| it.parse().ok())
            .or_else(|| self.arguments.get(name)?.as_u64())
    }

    fn is_in_foreground(&self, runs: &Runs) -> bool {
        let definition =
            self.target.and_then(|it| runs.agents.get(&it)).map(|it| &*it.origin.definition);
        match &*self.tool {
            "Agent" => {
                self.flag("run_in_background") == Some(false)
                    && !self.text("subagent_type").is_some_and(is_always_in_background)
            }
            "AgentManage" => {
                self.flag("background") != Some(true)
                    && !definition.is_some_and(is_always_in_background)
            }
            _ => false,
        }
    }

    fn manage(&mut self, runs: &Runs) -> Option<bool> {
        let Some(name) = self.text("id") else {
            let is_first_page = self.number("offset").is_none();
            let children = runs.agents.iter().filter(|(_, it)| it.origin.parent == Some(self.by));
            for (id, child) in children.filter(|_| is_first_page) {
                let list = if child.state == AgentState::Closed {
                    &mut self.omits
                } else {
                    &mut self.says
                };
                list.push(format!("{id} "));
            }
            return Some(true);
        };
        let Some(target) = self.target else { return Some(false) };
        let is_child = runs.parent_of(target) == Some(self.by);
        match (self.text("message").is_some(), self.flag("close") == Some(true)) {
            (true, true) => Some(false),
            (true, false) => Some(
                is_child
                    && !runs.is_busy(target)
                    && runs.may_send(Party::Agent(self.by), name, self.is_in_foreground(runs)),
            ),
            (false, true) => Some(is_child),
            (false, false) => {
                let agent = runs.agents.get(&target)?;
                let (owner, outcome) = agent.last_end.as_ref().filter(|_| agent.run.is_none())?;
                let mark =
                    marks(&outcome.text, 'r').next().filter(|_| self.number("offset").is_none());
                self.says.extend(mark.map(String::from));
                Some(is_child || *owner == Party::Agent(self.by))
            }
        }
    }

    fn may_stop(&self, runs: &Runs) -> Option<bool> {
        let reaches =
            |it| runs.is_above(self.by, it) || runs.owner_of(it) == Some(Party::Agent(self.by));
        let starter = runs.commands.get(self.text("task_id")?).map(|&(agent, _)| agent);
        Some(
            starter.map_or_else(
                || self.target.is_some_and(reaches),
                |it| it == self.by || reaches(it),
            ),
        )
    }

    fn may_update(&self, tasks: &BTreeMap<u64, BoardTask>) -> Option<bool> {
        let Some(task) = tasks.get(&self.number("taskId")?) else { return Some(false) };
        let is_plain = ["owner", "addBlocks", "addBlockedBy"]
            .iter()
            .all(|it| self.arguments.get(it).is_none());
        let is_free = task.owner.is_none_or(|it| it == self.by)
            && task.blocked_by.is_empty()
            && task.status != TaskStatus::Completed;
        let is_taken_back = self.by == AgentId::MAIN && self.text("status") == Some("pending");
        (is_plain && (is_free || is_taken_back)).then_some(true)
    }

    fn judge(&mut self, runs: &Runs, tasks: &BTreeMap<u64, BoardTask>) -> Option<bool> {
        let by = Party::Agent(self.by);
        match &*self.tool {
            "Agent" => runs.may_spawn(
                by,
                self.text("subagent_type")?,
                self.text("name"),
                self.is_in_foreground(runs),
            ),
            "SendMessage" => Some(runs.may_send(by, self.text("to")?, false)),
            "AgentManage" => self.manage(runs),
            "TaskStop" => self.may_stop(runs),
            "CronCreate" => self.text("prompt").map(|_| runs.may_schedule(self.by)),
            "CronDelete" => Some(
                runs.schedules
                    .get(&self.number("id")?.try_into().ok()?)
                    .is_some_and(|it| it.0 == self.by),
            ),
            "TaskCreate" => self
                .text("subject")
                .filter(|_| self.arguments.get("blockedBy").is_none())
                .map(|_| true),
            "TaskUpdate" => self.may_update(tasks),
            "TaskGet" => {
                let task = tasks.get(&self.number("taskId")?);
                self.says.extend(task.map(|it| it.subject.clone()));
                Some(task.is_some())
            }
            "CronList" => Some(true),
            "TaskList" => {
                self.says.extend(tasks.values().map(|it| it.subject.clone()));
                Some(true)
            }
            _ => None,
        }
    }

    fn is_as_asked(&self, origin: &Origin, runs: &Runs) -> bool {
        let (definition, parent) =
            (self.text("subagent_type").unwrap_or_default(), runs.agents.get(&self.by));
        let model = match (definition, self.text("model")) {
            ("far", _) => Some("a2a:far"),
            ("fork", _) => parent.map(|it| it.model.as_str()),
            (_, Some("small")) | ("hasty", None) => Some("sim:small"),
            _ => parent.map(|it| it.model.as_str()),
        };
        let prompt = self.text("prompt").unwrap_or_default();
        *origin.task == *prompt
            && origin.parent == Some(self.by)
            && (origin.fork == (definition == "fork")
                && (origin.fork || *origin.definition == *definition))
            && origin.asked_name.as_deref().or(origin.name.as_deref()) == self.text("name")
            && origin.model.as_ref().map(crate::model::ModelName::as_str) == model
            && (origin.isolation == Some(Isolation::Worktree))
                == (self.text("isolation").is_some() && definition != "far")
            && has_named_files(prompt, &origin.attachments)
    }

    /// Takes an event between the call's start and its end.
    fn effect(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let (tool, id) = (self.tool.clone(), event.agent.unwrap_or(AgentId::MAIN));
        let is_as_asked = match &event.kind {
            EventKind::AgentSpawned(origin) => {
                self.says.extend([id.to_string()].into_iter().chain(
                    origin.asked_name.as_ref().and(origin.name.as_deref()).map(String::from),
                ));
                self.text("subagent_type").is_none() || self.is_as_asked(origin, runs)
            }
            EventKind::MessageSent(it) => {
                let name = runs.agents.get(&id).and_then(|it| it.origin.name.as_deref());
                self.says.push(name.map_or_else(|| id.to_string(), String::from));
                (Some(it.to), Some(&*it.body), it.from)
                    == (self.target, self.text("message"), Party::Agent(self.by))
                    && has_named_files(&it.body, &it.attachments)
            }
            EventKind::RunQueued { owner, call, .. } => {
                *owner
                    == runs.owner_for(Party::Agent(self.by), id, self.flag("notify") != Some(false))
                    && *call == self.is_in_foreground(runs).then_some(self.index)
            }
            EventKind::ScheduleCreated { schedule, .. } => match schedule.timing {
                Timing::After(_) => self.text("delay").is_some(),
                _ => self.flag("recurring") == Some(matches!(schedule.timing, Timing::Cron(_))),
            },
            EventKind::ScheduleDeleted { .. }
            | EventKind::TaskCreated { .. }
            | EventKind::TaskUpdated { .. } => true,
            _ => return Ok(()),
        };
        self.has_acted = true;
        require!(self.is_allowed != Some(false), -, "{} was granted a {tool} that the rules refuse", self.by);
        require!(is_as_asked, -, "the {tool} of {} did something else than it asked for", self.by);
        Ok(())
    }

    fn ended(&self, result: &ToolResult, runs: &Runs, tasks: &BTreeMap<u64, BoardTask>) -> Verdict {
        let Self { by, tool, .. } = self;
        require!(self.is_allowed.is_none_or(|it| it != result.is_error), -, "the {tool} of {by} was answered against the rules: {}", result.content);
        require!(!result.is_error || !self.has_acted, -, "the {tool} of {by} was refused, and yet took effect");
        if result.is_error {
            let has_children = runs.agents.values().any(|it| it.origin.parent == Some(*by));
            require!(!has_children || !result.content.contains("started no agent"), -, "{by} was told that it has started no agent");
            let is_offered = |id: &AgentId| {
                runs.agents.get(id).is_none_or(|it| {
                    it.state != AgentState::Closed
                        && (tool != "AgentManage" || it.origin.parent == Some(*by))
                })
            };
            let words = result.content.split(|it: char| !it.is_alphanumeric() && it != ':');
            let mut listed = words.filter(|it| it.starts_with("agent:")).flat_map(str::parse);
            require!(self.target.is_some() || tool == "TaskUpdate" || listed.all(|it| is_offered(&it)), -, "the {tool} of {by} was offered an agent that it cannot use");
            return Ok(());
        }
        let is_told = self.says.iter().all(|it| result.content.contains(it))
            && !self.omits.iter().any(|it| result.content.contains(it));
        require!(is_told && !result.content.is_empty(), -, "the {tool} of {by} had the wrong result: {}", result.content);
        let is_done = match &**tool {
            "TaskStop" => {
                let command = self.text("task_id").and_then(|it| runs.commands.get(it));
                !command.is_some_and(|&(_, is_live)| is_live)
                    && !self.target.is_some_and(|it| runs.is_busy(it))
            }
            "AgentManage" if self.flag("close") == Some(true) => self.target.is_none_or(|target| {
                let mut tree = runs
                    .agents
                    .iter()
                    .filter(|&(&id, _)| id == target || runs.is_above(target, id));
                tree.all(|(_, it)| it.state == AgentState::Closed)
            }),
            "TaskUpdate" => {
                self.number("taskId").and_then(|it| tasks.get(&it)).is_some_and(|task| {
                    let named = |name| {
                        self.arguments
                            .get(name)?
                            .get(0)
                            .and_then(|it| it.as_u64().or(it.as_str()?.parse().ok()))
                    };
                    let blocks = |blocker: u64, task: &BoardTask| {
                        task.blocked_by.iter().any(|it| u64::from(it.get()) == blocker)
                    };
                    self.arguments
                        .get("status")
                        .is_none_or(|it| *it == serde_json::json!(task.status))
                        && self.text("owner").is_none_or(|it| runs.find(it) == task.owner)
                        && named("addBlockedBy").is_none_or(|it| blocks(it, task))
                        && named("addBlocks").is_none_or(|it| {
                            tasks.get(&it).is_some_and(|it| blocks(task.id.get().into(), it))
                        })
                })
            }
            "CronList" => {
                marks(&result.content, 's').count()
                    == runs.schedules.values().filter(|it| it.0 == *by).count()
            }
            "Agent" | "SendMessage" | "CronCreate" | "CronDelete" | "TaskCreate" => self.has_acted,
            _ => true,
        };
        require!(is_done, -, "the {tool} of {by} was granted, and not done");
        Ok(())
    }
}

/// The hunt's models name at most one file in a text, and only one that they have.
fn has_named_files(text: &str, files: &[Attachment]) -> bool {
    files.len() == usize::from(text.contains("attachment:"))
        && files.iter().all(|it| text.contains(&it.handle()))
}

const TOOLS: [&str; 11] = [
    "CronList",
    "Agent",
    "SendMessage",
    "AgentManage",
    "TaskStop",
    "CronCreate",
    "CronDelete",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
];

impl Check for Delegation {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if let EventKind::TaskCreated { task, .. } | EventKind::TaskUpdated { task, .. } =
            &event.kind
        {
            self.tasks.insert(task.id.get().into(), BoardTask::clone(task));
        }
        match (&event.kind, &mut self.call) {
            // It can begin in the middle of a call, whose outcome is then unknown.
            (EventKind::SessionBranched { .. }, _) => self.call = None,
            (EventKind::ToolStarted { call: index, name, .. }, None)
                if TOOLS.contains(&&**name) =>
            {
                let Some((by, _, run)) = runs.of(event) else { return Ok(()) };
                let arguments = run
                    .call(*index)
                    .filter(|it| !it.arguments.contains("[[]]") && !run.is_rewritten(*index));
                let Some(arguments) =
                    arguments.and_then(|it| serde_json::from_str::<Value>(&it.arguments).ok())
                else {
                    return Ok(());
                };
                let target = ["to", "id", "task_id"]
                    .iter()
                    .find_map(|it| runs.find(arguments.get(it)?.as_str()?));
                let (is_allowed, says, omits, has_acted) = Default::default();
                let mut call = Call {
                    by,
                    index: *index,
                    tool: name.to_string(),
                    arguments,
                    target,
                    is_allowed,
                    says,
                    omits,
                    has_acted,
                };
                call.is_allowed = call.judge(runs, &self.tasks);
                self.call = Some(call);
            }
            (EventKind::ToolFinished { call: index, result, .. }, Some(call))
                if (event.agent, *index) == (Some(call.by), call.index) =>
            {
                call.ended(result, runs, &self.tasks)?;
                self.call = None;
            }
            (kind, Some(call)) => {
                call.effect(event, runs)?;
                if matches!(kind, EventKind::RunQueued { call: Some(_), .. }) {
                    self.call = None;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
