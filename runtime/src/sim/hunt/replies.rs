//! What an unruly model says.

use serde_json::{Value, json};

use super::feature::Feature;
use super::ledger::{Counts, World};
use super::ports::{DEFINITIONS, Job};
use super::script::Script;
use crate::model::{Message, Reply, Request, ToolCall};
use crate::sim::Dice;

pub(super) const NAMES: [&str; 4] = ["ann", "bo", "cy", "main"];

pub(super) const CALLS_AS_TEXT: [&str; 7] = [
    r#"{"name": "Look", "arguments": {}}"#,
    r#"[{"function": {"name": "look", "parameters": {}}}]"#,
    r#"<tool_call>{"name": "Look", "argu</tool_call>"#,
    "[TOOL_CALLS]Look{}",
    "<function=Look></function>",
    "```python\nLook(text_2 = 1)\n```",
    "Look({})",
];

/// Each tool, how much a model likes it, and the feature that it needs.
const CALLS: &[(&str, u32, Option<Feature>)] = &[
    ("Agent", 10, None),
    ("Look", 3, None),
    ("Change", 3, None),
    ("Secret", 1, None),
    ("SendMessage", 9, Some(Feature::Messages)),
    ("AgentManage", 4, Some(Feature::Messages)),
    ("TaskStop", 4, Some(Feature::Stops)),
    ("AgentManage", 2, Some(Feature::Stops)),
    ("AskParent", 4, Some(Feature::AskParent)),
    ("Start", 6, Some(Feature::Commands)),
    ("Deploy", 6, Some(Feature::Approvals)),
    ("Merge", 3, Some(Feature::Worktrees)),
    ("AskUserQuestion", 2, Some(Feature::Questions)),
    ("Consult", 2, Some(Feature::Questions)),
    ("CronCreate", 2, Some(Feature::Schedules)),
    ("CronDelete", 1, Some(Feature::Schedules)),
    ("CronList", 1, Some(Feature::Schedules)),
    ("TaskCreate", 2, Some(Feature::Team)),
    ("TaskUpdate", 4, Some(Feature::Team)),
    ("TaskGet", 1, Some(Feature::Team)),
    ("TaskList", 1, Some(Feature::Team)),
];

/// What a model says when nothing is out of the ordinary.
pub(super) fn plain(script: &Script, request: &Request) -> Reply {
    let mark = script.mark('r');
    let is_typed = request.reply_schema().is_some() && !request.is_compaction();
    Reply::text(if is_typed { json!({ "answer": mark }).to_string() } else { mark })
}

pub(super) fn describe(reply: &Reply) -> String {
    let calls: Vec<_> =
        reply.calls.iter().map(|it| format!("{} {}", it.name, it.arguments)).collect();
    let said = if calls.is_empty() {
        format!("says {:?}", reply.text)
    } else {
        format!("calls {}", calls.join(" and "))
    };
    if reply.cut { said + ", cut off" } else { said }
}

/// An id from 1 that is usually one of the last of `count`, and sometimes none at all.
pub(super) fn recent(count: u32, dice: &mut Dice) -> u32 {
    match dice.below(8) {
        0 => count + 1,
        1..=3 => 1 + dice.below(count),
        _ => count.saturating_sub(dice.below(2)).max(1),
    }
}

pub(super) fn address(counts: Counts, dice: &mut Dice) -> String {
    if let Some(idle) = dice.pick(&counts.rested).filter(|_| dice.chance(0.45)) {
        idle.to_string()
    } else if dice.chance(0.25) {
        dice.pick(&NAMES).into()
    } else {
        format!("agent:{}", recent(counts.agents, dice))
    }
}

/// An agent, or now and then a command.
pub(super) fn stoppable(counts: Counts, dice: &mut Dice) -> String {
    if let Some(waker) = counts.waker.filter(|_| dice.chance(0.7)) {
        waker.to_string()
    } else if dice.chance(0.25) && counts.commands > 0 {
        format!("command:{}", recent(counts.commands, dice))
    } else {
        address(counts, dice)
    }
}

pub(super) fn definition(script: &Script, dice: &mut Dice) -> &'static str {
    let on = DEFINITIONS.iter().filter(|(_, feature)| feature.is_none_or(|it| script.has(it)));
    dice.pick(&on.map(|&(name, _)| name).collect::<Vec<_>>())
}

pub(super) struct Author<'a> {
    pub(super) world: &'a World,
    pub(super) request: &'a Request,
    pub(super) counts: Counts,
    pub(super) dice: &'a mut Dice,
}

impl Author<'_> {
    fn sometimes(&mut self, feature: Feature, chance: f64) -> bool {
        self.dice.chance(chance) && self.world.script.has(feature)
    }

    fn text(&mut self, kind: char) -> String {
        self.world.script.text(kind, self.dice)
    }

    pub(super) fn answer(&mut self) -> Reply {
        let text = self.text('r');
        match self.request.reply_schema().filter(|_| self.dice.chance(0.6)) {
            Some(_) => Reply::text(json!({ "answer": text }).to_string()),
            None if self.request.must_report() && self.dice.chance(0.5) => {
                Reply::text(text + "\nTASK DONE")
            }
            None => Reply::text(text),
        }
    }

    pub(super) fn reply(&mut self, must_call: bool) -> Reply {
        if self.sometimes(Feature::Silence, 0.2) {
            return match self.dice.below(6) {
                0 => self.answer().cut(),
                1 => Reply::text(self.dice.pick(&CALLS_AS_TEXT)),
                2 => Reply::text(
                    self.dice.pick(&CALLS_AS_TEXT).to_owned()
                        + " is "
                        + &self.world.script.mark('r'),
                ),
                _ => Reply::text(""),
            };
        }
        let last = self.request.messages().iter().rev().find_map(|it| match it {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        // A message that was sent again would have the same mark twice.
        // And a fork can inherit a call that names a file, without the file.
        let lacks_file = |it: &ToolCall| {
            let is_named = |file: &crate::Attachment| it.arguments.contains(&file.handle());
            self.request.origin().fork
                && it.arguments.contains("attachment:")
                && !self.request.attachments().any(is_named)
        };
        let can_repeat = |it: &ToolCall| !it.arguments.contains("#m") && !lacks_file(it);
        if let Some(last) =
            last.filter(|it| !it.calls.is_empty() && it.calls.iter().all(can_repeat))
            && self.sometimes(Feature::Loops, 0.8)
        {
            return last
                .calls
                .iter()
                .fold(Reply::text(""), |reply, it| reply.and_call(it.name.clone(), &it.arguments));
        }
        if !must_call && self.dice.chance(if self.request.is_compaction() { 0.95 } else { 0.35 }) {
            return self.answer();
        }
        let mut reply =
            Reply::text(if self.dice.chance(0.2) { self.text('r') } else { String::new() });
        let twin = self.sometimes(Feature::BadCalls, 0.1).then(|| self.world.script.mark('c'));
        for _ in 0..self.dice.pick(&[1, 1, 1, 2, 2, 3, 7]) {
            let (name, arguments) = self.call();
            reply.calls.push(ToolCall::new(twin.clone().unwrap_or_default(), name, arguments));
        }
        if self.sometimes(Feature::Silence, 0.05) { reply.cut() } else { reply }
    }

    fn call(&mut self) -> (String, String) {
        let (script, own) = (&self.world.script, &self.world.hunt.tools);
        let usable = CALLS.iter().filter(|(.., feature)| feature.is_none_or(|it| script.has(it)));
        // A world in which one tool is used a great deal reaches states that an even mix does not.
        let habit = script.dice("habit").pick(&[
            "SendMessage",
            "SendMessage",
            "Agent",
            "Deploy",
            "Start",
            "Merge",
            "TaskUpdate",
            "",
        ]);
        let times = |name, weight| if name == habit { weight * 4 } else { weight };
        let tools: Vec<&str> = usable
            .flat_map(|&(name, weight, _)| (0..times(name, weight)).map(move |_| name))
            .collect();
        let users = own.get(self.dice.below(own.len().try_into().unwrap_or(u32::MAX)) as usize);
        let (name, mut arguments) =
            if let Some((tool, arguments)) = users.filter(|_| self.dice.chance(0.4)) {
                (tool.spec().name.to_string(), arguments(self.dice))
            } else {
                let name = self.dice.pick(&tools);
                (name.into(), self.arguments(name))
            };
        arguments.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        if !self.sometimes(Feature::BadCalls, 0.2) {
            return (name, arguments.to_string());
        }
        match self.dice.below(8) {
            0 => ("Nothing".into(), arguments.to_string()),
            1 => (String::new(), "{}".into()),
            2 => (name.to_lowercase(), arguments.to_string()),
            3 => (name, String::new()),
            4 => (name, "{\"cut".into()),
            5 => (name, "[1]".into()),
            way => {
                let fields = arguments.as_object_mut().into_iter().flat_map(|it| it.values_mut());
                for value in fields.filter(|it| !it.is_string()) {
                    *value = if way == 6 { value.to_string().into() } else { json!([[]]) };
                }
                (name, arguments.to_string())
            }
        }
    }

    fn arguments(&mut self, tool: &str) -> Value {
        let (script, counts) = (&self.world.script, self.counts);
        let file =
            self.request.attachments().last().map(crate::Attachment::handle).unwrap_or_default();
        let task = recent(counts.tasks, self.dice);
        match tool {
            "Agent" => json!({
                "prompt": script.mark('t') + &file + &".".repeat(if self.sometimes(Feature::LongText, 0.1) { 3_000 } else { 0 }),
                "subagent_type": definition(script, self.dice),
                "description": self.dice.chance(0.2).then(|| self.text('r')),
                "name": self.dice.chance(0.4).then(|| self.dice.pick(&NAMES)),
                "run_in_background": self.sometimes(Feature::Foreground, 0.5).then_some(false),
                "wake": self.sometimes(Feature::Wakes, 0.5).then(|| self.dice.pick(&["each", "together", "1s"])),
                "isolation": self.sometimes(Feature::Worktrees, 0.3).then_some("worktree"),
                "model": self.sometimes(Feature::Settings, 0.2).then(|| self.dice.pick(&["small", "unheard-of"])),
            }),
            "SendMessage" => json!({
                "to": self.request.origin().parent.filter(|_| self.dice.chance(0.3)).map_or_else(|| address(counts, self.dice), |it| it.to_string()),
                "message": self.text('m') + &file,
                "notify": self.dice.chance(0.5).then_some(false),
            }),
            "AgentManage" => json!({
                "id": self.dice.chance(0.9).then(|| address(counts, self.dice)),
                "message": self.sometimes(Feature::Messages, 0.5).then(|| self.text('m')),
                "close": self.sometimes(Feature::Stops, 0.4).then_some(true),
                "background": self.dice.chance(0.4).then_some(true),
                "offset": self.dice.chance(0.2).then(|| self.dice.pick(&[1, 100, 99_999])),
            }),
            "TaskStop" => json!({ "task_id": stoppable(counts, self.dice) }),
            "AskParent" | "AskUserQuestion" => json!({ "question": self.text('r') }),
            "Merge" => {
                json!({ "id": address(counts, self.dice), "time": super::script::While::draw(self.dice) })
            }
            "CronCreate" if self.dice.chance(0.5) => {
                json!({ "prompt": script.mark('s'), "cron": "* * * * *", "recurring": self.dice.chance(0.7) })
            }
            "CronCreate" => {
                json!({ "prompt": script.mark('s'), "delay": self.dice.pick(&["1s", "10s", "2m"]) })
            }
            "CronDelete" => json!({ "id": recent(counts.schedules, self.dice) }),
            "TaskCreate" => {
                json!({ "subject": script.mark('t'), "blockedBy": self.dice.chance(0.4).then_some([task]) })
            }
            "TaskGet" => json!({ "taskId": task }),
            "TaskUpdate" => json!({
                "taskId": task,
                "status": self.dice.chance(0.7).then(|| self.dice.pick(&["pending", "in_progress", "in_progress", "completed"])),
                "owner": self.dice.chance(0.2).then(|| address(counts, self.dice)),
                "addBlocks": self.dice.chance(0.15).then(|| [recent(counts.tasks, self.dice)]),
                "addBlockedBy": self.dice.chance(0.15).then(|| [recent(counts.tasks, self.dice)]),
            }),
            "CronList" | "TaskList" => json!({}),
            _ => json!(Job::draw(script, self.dice)),
        }
    }
}
