//! `deputize show`.

use std::io;

use anyhow::Result;
use deputize::event::EventKind;
use deputize::model::Message;
use deputize::session::{AgentInfo, BoardTask, RunInfo, View};
use deputize::workflow::{Lifecycle, StepInfo, WorkflowStatus};
use serde_json::json;

use super::Paging;
use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::output::{self, brief};
use crate::progress::Narrator;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize show 3f9a2c41d07b
  deputize show 3f9a2c41d07b main
  deputize show 3f9a2c41d07b --follow")]
pub(crate) struct Show {
    /// The session's id
    session: String,

    /// An agent's name or id, to show its thread
    agent: Option<String>,

    /// Print the events instead, and go on until the turn in progress ends or is suspended
    #[arg(long, short)]
    follow: bool,

    /// Print the events instead, from this seq on
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,

    #[command(flatten)]
    paging: Paging,

    #[command(flatten)]
    journal: JournalFlag,

    /// Print one JSON object, or events as JSON Lines
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) async fn run(self) -> Result<Exit> {
        let view = self.journal.reader().await?.view(&self.session).await?;
        let agent = match &self.agent {
            Some(name) => Some(view.agent(name).await?),
            None => None,
        };
        match agent {
            _ if self.follow || self.from.is_some() => self.events(&view, agent).await?,
            Some(agent) => self.thread(&view, agent).await?,
            None => self.overview(&view).await?,
        }
        Ok(Exit::Success)
    }

    async fn overview(&self, view: &View) -> Result<()> {
        let (setup, usage, quiet) =
            (view.setup().await?, view.usage().await?, view.is_quiet().await?);
        let range = || self.paging.range();
        let (agents, runs) = (view.agents(range()).await?, view.runs(range()).await?);
        let (board, workflow) = (view.board(range()).await?, view.workflow().await?);
        if self.json {
            return Ok(output::json(&json!({
                "session": view.id(), "quiet": quiet, "workspace": setup.workspace, "usage": usage,
                "limits": view.limits().await?, "last_turn": view.last_turn().await?,
                "agents": agents.items, "runs": runs.items, "board": board.items, "workflow": workflow,
                "totals": { "agents": agents.total, "runs": runs.total, "board": board.total },
            }))?);
        }
        let state = if quiet { "quiet" } else { "mid-turn" };
        output::line(format_args!(
            "Session {} in {} is {state}.",
            view.id(),
            setup.workspace.display()
        ))?;
        let (all_agents, all_runs) =
            (output::count(agents.total, "agent"), output::count(runs.total, "run"));
        output::line(format_args!("{all_agents}, {all_runs}, {}\n", output::usage(usage)))?;
        workflow.as_ref().map_or(Ok(()), print_workflow)?;
        let header = [
            "AGENT",
            "NAME",
            "PARENT",
            "DEFINITION",
            "MODEL",
            "STATE",
            "TOKENS",
            "COST",
            "DESCRIPTION",
        ];
        output::table(header, agents.items.iter().map(agent_row))?;
        output::line("")?;
        output::table(
            ["RUN", "AGENT", "OWNER", "OUTCOME", "TIME", "TEXT"],
            runs.items.iter().map(run_row),
        )?;
        if board.total > 0 {
            output::line("")?;
            output::table(
                ["TASK", "STATUS", "OWNER", "SUBJECT"],
                board.items.iter().map(task_row),
            )?;
        }
        Ok(())
    }

    async fn thread(&self, view: &View, agent: AgentInfo) -> Result<()> {
        let thread = view.thread(agent.id, self.paging.range()).await?;
        if self.json {
            let page = json!({ "agent": agent, "messages": thread.items, "total": thread.total });
            return Ok(output::json(&page)?);
        }
        let (label, usage) = (output::one_line(agent.origin.label()), output::usage(agent.usage));
        output::line(format_args!("{} ({label}) is {}: {usage}", agent.id, agent.state))?;
        Ok(thread.items.iter().try_for_each(print_message)?)
    }

    async fn events(&self, view: &View, agent: Option<AgentInfo>) -> Result<()> {
        let (stored, quiet) = (view.seq().await?, view.is_quiet().await?);
        let status = view.workflow().await?.map(|workflow| workflow.status);
        let ended = status
            .map_or(quiet, |it| matches!(it, WorkflowStatus::Completed | WorkflowStatus::Failed));
        let mut events = if self.follow && !ended { view.events().follow() } else { view.events() };
        let mut narrator = Narrator::default();
        while let Some(event) = events.next().await.transpose()? {
            let wanted = event.seq >= self.from.unwrap_or(1)
                && agent.as_ref().is_none_or(|agent| event.agent == Some(agent.id));
            match narrator.tell(&event) {
                _ if wanted && self.json => output::json(&event)?,
                Some(line) if wanted => output::line(output::one_line(line))?,
                _ => {}
            }
            let ends = match event.kind {
                EventKind::TurnFinished(_) => status.is_none(),
                EventKind::SessionSuspended { .. } | EventKind::WorkflowFinished { .. } => true,
                _ => false,
            };
            if ends && event.seq >= stored {
                break;
            }
        }
        Ok(())
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn agent_row(agent: &AgentInfo) -> [String; 9] {
    let origin = &agent.origin;
    [
        agent.id.to_string(),
        or_dash(origin.name.as_ref()),
        or_dash(origin.parent),
        origin.definition.to_string(),
        or_dash(origin.model.as_ref()),
        agent.state.to_string(),
        agent.usage.total().to_string(),
        output::cost(agent.usage),
        brief(&origin.description, 40),
    ]
}

fn run_row(run: &RunInfo) -> [String; 6] {
    let outcome = run.outcome.as_deref();
    let text = |it: &deputize::Outcome| {
        if it.status.is_abnormal() {
            brief(&it.status.to_string(), 100)
        } else {
            brief(&it.text, 60)
        }
    };
    [
        run.id.to_string(),
        run.agent.to_string(),
        run.owner.to_string(),
        or_dash(outcome.map(|it| it.status.name())),
        or_dash(outcome.map(|it| output::duration(it.duration))),
        outcome.map(text).unwrap_or_default(),
    ]
}

fn print_workflow(workflow: &Lifecycle) -> io::Result<()> {
    output::line(format_args!(
        "Workflow {} is {}.",
        output::one_line(&workflow.name),
        workflow.status
    ))?;
    let parts = [
        ("Input", Some(&workflow.input)),
        ("State", workflow.state.as_ref()),
        ("Output", workflow.output.as_ref()),
    ];
    let parts = parts.map(|(label, value)| (label, value.map(ToString::to_string)));
    for (label, text) in
        parts.into_iter().chain([("Cause", workflow.cause.as_ref().map(ToString::to_string))])
    {
        text.map_or(Ok(()), |text| output::line(format_args!("{label}: {}", brief(&text, 200))))?;
    }
    output::line("")?;
    output::table(
        ["STEP", "KIND", "STATUS", "ATTEMPTS", "AGENT", "RESULT"],
        workflow.steps.iter().map(step_row),
    )?;
    output::line("")
}

fn step_row(step: &StepInfo) -> [String; 6] {
    let result = step
        .output
        .as_ref()
        .map(ToString::to_string)
        .or_else(|| step.cause.as_ref().map(ToString::to_string));
    let result =
        result.or_else(|| step.until.map(|until| format!("until {until}"))).unwrap_or_default();
    [
        step.key.to_string(),
        step.kind.to_string(),
        step.status.to_string(),
        step.attempts.to_string(),
        or_dash(step.delegate),
        brief(&result, 60),
    ]
}

fn task_row(task: &BoardTask) -> [String; 4] {
    [task.id.to_string(), task.status.to_string(), or_dash(task.owner), task.subject.clone()]
}

/// Text is indented under its heading, so that none of it can pass for one.
fn print_message(message: &Message) -> io::Result<()> {
    let section = |heading: &str, text: &str| {
        output::line(format_args!("\n{}:", output::one_line(heading)))?;
        text.lines().try_for_each(|line| output::line(format_args!("  {line}")))
    };
    match message {
        Message::User(text) => section("user", text),
        Message::Assistant(reply) => {
            if !reply.text.is_empty() || reply.calls.is_empty() {
                section("assistant", &reply.text)?;
            }
            reply
                .calls
                .iter()
                .try_for_each(|it| section(&format!("assistant calls {}", it.name), &it.arguments))
        }
        Message::ToolResults(results) => results.iter().try_for_each(|it| {
            let kind = if it.is_error { "error" } else { "result" };
            section(&format!("{kind} of {}", it.name), &it.content)
        }),
        _ => Ok(()),
    }?;
    message.attachments().try_for_each(|it| {
        section("attached", &format!("{} ({}, {} bytes)", it.name(), it.media_type(), it.size()))
    })
}
