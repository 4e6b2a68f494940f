//! The commands that go through a session's inbox: `send`, `stop`, `approve`, `deny` and `answer`.

use anyhow::Result;
use deputize::command::{HostCommand, Outgoing};
use deputize::hook::{ApprovalRequest, Decision};
use deputize::recipe::Recipe;
use deputize::session::Posted;
use serde_json::{Value, json};

use crate::exit::{Exit, Usage};
use crate::journal::JournalFlag;
use crate::prompt::{FileFlag, read_prompt};
use crate::{output, request};

/// The session that a command is for.
#[derive(Debug, clap::Args)]
struct Target {
    /// The session's id
    session: String,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print one JSON object: whether a host has `applied` it, and that host's `reply`
    #[arg(long)]
    json: bool,
}

impl Target {
    async fn post(self, command: HostCommand) -> Result<Exit> {
        let runtime = self.journal.reader().await?;
        let posted = runtime.post(&self.session, command).await;
        let is_ours = async { Recipe::began(&runtime.view(&self.session).await?).await }.await;
        runtime.shutdown().await;
        let reply = if let Posted::Applied(reply) = posted? { Some(reply) } else { None };
        if self.json {
            output::json(&json!({ "applied": reply.is_some(), "reply": reply }))?;
        } else if reply.is_some() {
            output::note("Done.");
        } else {
            let resume = if is_ours? {
                self.journal.command("resume", &self.session)
            } else {
                "resume it with the program that started it".into()
            };
            output::note(format_args!(
                "Stored. No process hosts the session, so to go on: {resume}"
            ));
        }
        Ok(Exit::Success)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Send {
    #[command(flatten)]
    target: Target,
    /// The message, or - to read it from standard input
    text: String,
    /// The recipient's name or id
    #[arg(long, value_name = "AGENT", default_value = "main")]
    to: String,
    #[command(flatten)]
    files: FileFlag,
}

impl Send {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut message = Outgoing::new(self.to, read_prompt(self.text)?);
        message.attachments = self.files.read()?;
        self.target.post(HostCommand::Send(message)).await
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Stop {
    #[command(flatten)]
    target: Target,
    /// The agent's name or id [default: every agent, which ends the turn]
    agent: Option<String>,
}

impl Stop {
    pub(super) async fn run(self) -> Result<Exit> {
        self.target
            .post(self.agent.map_or_else(HostCommand::interrupt_all, HostCommand::interrupt))
            .await
    }
}

/// The request that a decision is for.
#[derive(Debug, clap::Args)]
struct Request {
    #[command(flatten)]
    target: Target,
    /// The request's id, as `deputize approvals` lists it
    id: u32,
    /// Who to record as having decided [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Request {
    /// `None` if it does not wait, which posting then explains.
    async fn find(&self) -> Result<Option<ApprovalRequest>> {
        let view = self.target.journal.reader().await?.view(&self.target.session).await?;
        Ok(view.approvals().await?.into_iter().find(|it| it.id.get() == self.id))
    }

    async fn decide(self, decision: Decision) -> Result<Exit> {
        self.target
            .post(HostCommand::decide(self.id, decision, self.by.unwrap_or_else(request::user)))
            .await
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Approve {
    #[command(flatten)]
    request: Request,
    /// Run the call with this JSON object as its arguments; denials still apply
    #[arg(long, value_name = "JSON")]
    arguments: Option<String>,
    /// Also approve, for the rest of the session, the rule that `deputize approvals` shows
    #[arg(long, conflicts_with = "arguments")]
    for_session: bool,
}

impl Approve {
    pub(super) async fn run(self) -> Result<Exit> {
        let parse = |json: String| {
            serde_json::from_str::<Value>(&json)
                .map_err(|it| Usage(format!("--arguments is not JSON: {it}")))
        };
        let shown =
            if self.for_session { self.request.find().await?.and_then(|it| it.rule) } else { None };
        let decision = self.arguments.map(parse).transpose()?.map(Decision::approve_with);
        self.request
            .decide(
                decision
                    .or(shown.map(Decision::approve_for_session))
                    .unwrap_or_else(Decision::approve),
            )
            .await
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Deny {
    #[command(flatten)]
    request: Request,
    /// Why, which the model reads
    reason: Option<String>,
}

impl Deny {
    pub(super) async fn run(self) -> Result<Exit> {
        self.request.decide(Decision::deny(self.reason.unwrap_or_default())).await
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Answer {
    #[command(flatten)]
    request: Request,
    /// The answer, or the number of an option
    text: String,
}

impl Answer {
    pub(super) async fn run(self) -> Result<Exit> {
        let asked = self.request.find().await?;
        self.request
            .decide(asked.map_or_else(
                || Decision::answer(&*self.text),
                |it| request::answer(&it, &self.text),
            ))
            .await
    }
}
