//! The team, and the tools, worktrees and callbacks that stand in for real ones.

use std::path::Path;
use std::sync::Arc;

use deputize_actors::port::{Background, Left, ToolOutput, WorktreeOwner, Worktrees};
use deputize_actors::protocol::Worktree;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::feature::Feature;
use super::ledger::{Process, ToolRun};
use super::models::windows;
use super::script::{Script, While};
use crate::hook::Approval;
use crate::model::{ModelOptions, Price, Provider};
use crate::runtime::StandIns;
use crate::sim::Dice;
use crate::sim::faults::simulate_panic;
use crate::tool::{ToolContext, ToolError};
use crate::{Attachment, Definition, Error, Failure, Limits, Remote, Runtime, Status, Tool};

pub(super) const DEFINITIONS: &[(&str, Option<Feature>)] = &[
    ("general-purpose", None),
    ("general-purpose", None),
    ("general-purpose", None),
    ("reader", None),
    ("narrow", None),
    ("hasty", None),
    ("typed", Some(Feature::Schemas)),
    ("far", Some(Feature::Remotes)),
    ("fork", Some(Feature::Forks)),
];
pub(super) const NARROW_TOOLS: [&str; 4] = ["Look", "Deploy", "Agent", "SendMessage"];
pub(super) const FALLBACKS: [(&str, &[&str]); 3] = [
    ("sim:large", &["sim:small", "spare:large"]),
    ("sim:small", &["spare:large"]),
    ("spare:large", &[]),
];
pub(super) const HASTY_TURNS: u32 = 3;
pub(super) const BUDGET: &str = "shared";
pub(super) const MARKED_SPAWN: &str = "Agent(narrow)";

/// Whether a [`MARKED_SPAWN`] needs a person.
pub(super) fn marks_spawns(script: &Script) -> bool {
    script.has(Feature::Approvals) && script.dice("marked spawns").chance(0.3)
}

pub(super) fn schema() -> Value {
    json!({ "type": "object", "properties": { "answer": { "type": "string" } }, "required": ["answer"] })
}

pub(super) fn file(number: u32) -> Option<Attachment> {
    Attachment::new("file.pdf", format!("%PDF-1.4 {number}").into_bytes()).ok()
}

/// A tool's arguments, which say how its call goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Job {
    time: While,
    #[serde(skip_serializing_if = "Option::is_none")]
    ending: Option<Ending>,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<u32>,
    wake: bool,
    /// Only a person's rewriting sets this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_rewritten: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Fails,
    Hangs,
    Panics,
}

impl Job {
    pub(super) fn draw(script: &Script, dice: &mut Dice) -> Self {
        let (ending, needs) = dice.pick(&[
            (Ending::Fails, Feature::PortFaults),
            (Ending::Fails, Feature::Loops),
            (Ending::Hangs, Feature::PortFaults),
            (Ending::Panics, Feature::Panics),
        ]);
        Self {
            time: While::draw(dice),
            ending: (dice.chance(0.4) && script.has(needs)).then_some(ending),
            text: script.text('r', dice),
            file: (dice.chance(0.3) && script.has(Feature::Files)).then(|| dice.below(3)),
            wake: dice.chance(0.7),
            is_rewritten: false,
        }
    }

    async fn run(self) -> Result<String, String> {
        self.time.pass().await;
        match self.ending {
            None => Ok(self.text),
            Some(Ending::Fails) => Err(self.text),
            Some(Ending::Hangs) => {
                tokio::time::sleep(std::time::Duration::from_hours(1)).await;
                Err(self.text)
            }
            Some(Ending::Panics) => simulate_panic(),
        }
    }
}

impl Process {
    pub(super) fn runtime(&self, limits: Limits) -> Result<Runtime, Error> {
        let (script, hunt) = (&self.world.script, &self.world.hunt);
        let mut provider = Provider::custom(self.clone());
        if script.has(Feature::Rates) {
            provider = provider.requests_per_minute(script.dice("rates").pick(&[2, 5, 20]));
        }
        let mut builder = Runtime::builder()
            .provider("sim", provider)
            .provider("spare", Provider::custom(self.clone()))
            .model("sim:large")
            .alias("small", "sim:small")
            .remote("far", Remote::new("https://remote.invalid"))
            .agent(Definition::new("coordinator", "Leads."))
            .agent(Definition::new("general-purpose", "Works."))
            .agent(Definition::new("reader", "Reads.").read_only())
            .agent(Definition::new("narrow", "Has few tools.").tools(NARROW_TOOLS))
            .agent(
                Definition::new("hasty", "Is brief.")
                    .max_turns(HASTY_TURNS)
                    .background()
                    .model("small"),
            )
            .agent(Definition::new("typed", "Answers in JSON.").output_schema(schema()))
            .agent(Definition::new("far", "Is elsewhere.").remote("far"))
            .coordinator("coordinator")
            .without_file_tools()
            .tool(self.tool("Look").read_only().idempotent())
            .tool(self.tool("Change").with_traits(|it| it.ordered = true))
            .tool(self.tool("Deploy").idempotent())
            .tool(
                self.tool("Merge").with_traits(|it| (it.names_worktree, it.ordered) = (true, true)),
            )
            .tool(self.tool("Consult"))
            .tool(self.tool("Start"))
            .tool(self.tool("Secret"))
            .deny("Secret")
            .ask("Deploy")
            .questions(script.has(Feature::Questions))
            .team(script.has(Feature::Team))
            .limits(limits)
            .seed(script.seed);
        for (model, fallbacks) in FALLBACKS {
            builder = builder.price(model, Price::per_million(1.0, 5.0));
            if script.has(Feature::Window) {
                builder = builder.context_window(model, windows(script).0);
            }
            if script.has(Feature::Fallback) {
                builder = builder
                    .model_options(model, ModelOptions::new().fallback(fallbacks.iter().copied()));
            }
        }
        if script.has(Feature::Schedules) {
            builder = ["CronCreate", "CronList", "CronDelete"]
                .into_iter()
                .fold(builder, crate::RuntimeBuilder::allow);
        }
        if marks_spawns(script) {
            builder = builder.ask(MARKED_SPAWN);
        }
        if script.has(Feature::Approver) {
            let (announcer, approver) = (self.clone(), self.clone());
            builder = builder
                .notify(move |_, _| announcer.mishap_of("announcing a request"))
                .approver(move |_| {
                    let decided = approver.mishap_of("an approver");
                    async { decided.await.map_or_else(Approval::Deny, |()| Approval::Allow) }
                });
            builder = builder.ask_above_ceiling(false);
        }
        builder = hunt.tools.iter().fold(builder, |builder, (tool, _)| builder.tool(tool.clone()));
        builder = hunt.configure.iter().fold(builder, |builder, configure| configure(builder));
        let process = Arc::new(self.clone());
        builder.stand_ins =
            Some(StandIns { worktrees: process.clone(), remotes: (process.clone(), process) });
        builder.clock = Some(script.clock);
        builder.journal(self.clone()).build()
    }

    /// Takes a while, and may fail.
    pub(super) fn mishap_of(
        &self,
        what: &'static str,
    ) -> impl Future<Output = Result<(), String>> + use<> {
        let number = self.world.turn("port");
        let plan =
            self.world.script.fault(Feature::PortFaults, format_args!("p{number}"), 0.6).map(
                |mut choice| {
                    let (time, fails) = (While::draw(&mut choice.dice), choice.dice.chance(0.3));
                    choice.tell(format_args!(
                        "{what} takes {}s{}",
                        time.seconds,
                        if fails { ", and fails" } else { "" }
                    ));
                    (time, fails)
                },
            );
        async move {
            let (time, fails) = plan.unwrap_or_default();
            time.pass().await;
            if fails { Err(format!("{what} failed")) } else { Ok(()) }
        }
    }

    fn tool(&self, name: &'static str) -> Tool {
        let process = self.clone();
        Tool::detachable(name.into(), "Stands in for a real tool.".into(), move |job, context| {
            process.clone().run(name, job, context)
        })
    }

    async fn run(
        self,
        tool: &'static str,
        job: Job,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        self.while_alive().await;
        let (work, command) =
            (self.world.begin_work(), (tool == "Start").then(|| self.world.begin_work()));
        self.world.ledger.lock().tool_runs.push(ToolRun {
            session: context.session().clone(),
            call: context.call_id().into(),
            tool,
            is_rewritten: job.is_rewritten,
            is_in_worktree: context.worktree().is_some(),
            committed: self.committed(context.session()),
            work: work.number,
            command: command.as_ref().map(|it| it.number),
        });
        if let Some(command) = command {
            let (description, wake) = (context.call_id().into(), job.wake);
            let work = Box::pin(async move {
                let _command = command;
                match job.run().await {
                    Ok(output) => (Status::Completed, output),
                    Err(output) => (Status::failed(Failure::Command, "it exited with 1"), output),
                }
            });
            return Ok(ToolOutput::Background(Background { description, wake, work }));
        }
        if tool == "Consult" {
            context.ask_person("Go on?".into(), Vec::new()).await;
        }
        job.file.and_then(file).map(|it| context.attach(it)).transpose()?;
        // A tool's own result is not inside any tag of ours, so it has nothing to break out of.
        let plain = |text: String| text.replace('<', "");
        Ok(ToolOutput::Text(job.run().await.map(plain).map_err(plain)?))
    }
}

impl Worktrees for Process {
    fn open(
        &self,
        owner: WorktreeOwner,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>> {
        let opened = self.mishap_of("opening a worktree");
        Box::pin(async move {
            opened.await?;
            let path = Path::new("/simulated").join(owner.agent.index().to_string());
            let mut new = Worktree::new(
                path.clone().into(),
                "work".into(),
                "base".into(),
                path.clone(),
                path,
            );
            new.lacks.extend(owner.agent.index().is_multiple_of(3).then(|| "notes.txt".into()));
            Ok(known.map_or(new, Arc::unwrap_or_clone))
        })
    }

    fn close(&self, owner: WorktreeOwner, _: Arc<Worktree>) -> BoxFuture<'static, Left> {
        let holds_work = self
            .world
            .script
            .dice(&format!("{} left {}", owner.agent, self.world.turn("left")))
            .chance(0.6);
        let closed = self.mishap_of("leaving a worktree");
        Box::pin(async move {
            if closed.await.is_err() || holds_work { Left::Kept(None) } else { Left::Gone }
        })
    }
}
