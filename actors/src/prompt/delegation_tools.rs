//! The delegation tools as models see them. They are paid for on every call, so they are terse.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::protocol::{Definition, DelegationTool, FORK, Models, ToolSpec};

/// What an `Agent` tool may be asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpawnMenu<'a> {
    pub(crate) definitions: &'a [Arc<Definition>],
    pub(crate) fork: bool,
    pub(crate) models: &'a Models,
}

impl DelegationTool {
    pub(crate) fn spec(self, name: &str, menu: SpawnMenu<'_>) -> ToolSpec {
        let [string, boolean, integer] =
            ["string", "boolean", "integer"].map(|it| json!({ "type": it }));
        let strings = json!({ "type": "array", "items": string });
        let (description, properties, required): (String, Value, &[&str]) = match self {
            Self::Agent => (menu.description(), menu.properties(), &["description", "prompt"]),
            Self::SendMessage => (
                "Message an agent by name or id, or \"main\". An idle one resumes with its context, \
                 and you are notified of the outcome unless notify is false."
                    .into(),
                json!({ "to": string, "message": string, "summary": string, "notify": boolean }),
                &["to", "message"],
            ),
            Self::TaskStop => (
                "Stop a background command or an agent's run, by id or name. A message can resume an agent.".into(),
                json!({ "task_id": string }),
                &["task_id"],
            ),
            Self::AskParent => (
                "Ask whoever gave you your task a question that blocks you."
                    .into(),
                json!({ "question": string, "options": strings }),
                &["question"],
            ),
            Self::AskUser => (
                "Ask the user a question that blocks you, with options to choose from if there are \
                 any. The result is their answer."
                    .into(),
                json!({ "question": string, "options": strings }),
                &["question"],
            ),
            Self::AgentManage => (
                "Only for agents that you have already started with Agent. No id: list them. With id: read its result (run and offset page \
                 through a long one), continue it with a message and wait for the outcome unless \
                 background is true, or close it."
                    .into(),
                json!({
                    "id": string, "message": string, "background": boolean, "close": boolean,
                    "run": integer, "offset": integer,
                }),
                &[],
            ),
            Self::CronCreate => (
                "Have a prompt sent to you later: at each time that fits cron (five fields, UTC), or \
                 only the next if recurring is false, or once after a delay such as \"10m\"."
                    .into(),
                json!({ "prompt": string, "cron": string, "recurring": boolean, "delay": string }),
                &["prompt"],
            ),
            Self::CronList => ("List your schedules.".into(), json!({ "offset": integer }), &[]),
            Self::CronDelete => ("Delete a schedule of yours.".into(), json!({ "id": integer }), &["id"]),
            Self::TaskCreate => (
                "Put a task on the team's board. blockedBy lists ids that must complete first."
                    .into(),
                json!({ "subject": string, "description": string, "blockedBy": strings }),
                &["subject"],
            ),
            Self::TaskGet => {
                ("Read a task on the board.".into(), json!({ "taskId": string }), &["taskId"])
            }
            Self::TaskList => ("List the team's board.".into(), json!({ "offset": integer }), &[]),
            Self::TaskUpdate => (
                "Change a task. Status in_progress claims it for you, and fails if it is taken or \
                 blocked. Set completed when it is done."
                    .into(),
                json!({
                    "taskId": string,
                    "status": { "type": "string", "enum": ["pending", "in_progress", "completed"] },
                    "owner": string, "subject": string, "description": string,
                    "addBlockedBy": strings, "addBlocks": strings,
                }),
                &["taskId"],
            ),
        };
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        ToolSpec::new(name.into(), description, schema)
    }
}

impl SpawnMenu<'_> {
    fn description(&self) -> String {
        let mut text = String::from(
            "Delegate a task to a new agent, which sees only your prompt. It runs in the \
             background and you are notified when it ends; set run_in_background to false to wait \
             instead. With wake \"together\" you are notified once all have ended. Calls in one reply \
             run side by side. Types:",
        );
        for definition in self.definitions {
            let _ = write!(text, "\n- {}: {}", definition.name, definition.description);
        }
        if self.fork {
            let _ = write!(text, "\n- {FORK}: A copy of you, with this conversation.");
        }
        text
    }

    fn properties(&self) -> Value {
        let names = self.definitions.iter().map(|definition| &*definition.name);
        let types: Vec<&str> = names.chain(self.fork.then_some(FORK)).collect();
        let remote = self.models.remote(None).is_ok().then_some("remote");
        let isolations: Vec<&str> = ["worktree"].into_iter().chain(remote).collect();
        let mut properties = json!({
            "description": { "type": "string", "description": "A few words" },
            "prompt": { "type": "string", "description": "The whole task" },
            "subagent_type": { "type": "string", "enum": types },
            "name": { "type": "string", "description": "For messaging it" },
            "run_in_background": { "type": "boolean" },
            "wake": { "type": "string", "enum": ["each", "together"] },
            "effort": { "type": "string", "enum": ["low", "medium", "high"] },
            "isolation": { "type": "string", "enum": isolations },
        });
        let models = self.models.offered();
        if let Some(properties) = properties.as_object_mut().filter(|_| !models.is_empty()) {
            properties.insert("model".into(), json!({ "type": "string", "enum": models }));
        }
        properties
    }
}
