//! The routes that give a session a command.

use std::sync::Arc;

use futures::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::call::{Call, Nothing};
use super::error::ApiError;
use super::events::{Following, follow};
use super::host::{Host, Reached};
use super::reply::Commanded;
use crate::command::{HostCommand, HostReply, Outgoing, Prompt, Spawn};
use crate::definition::Isolation;
use crate::event::{Event, EventKind};
use crate::hook::Decision;
use crate::model::Effort;
use crate::runtime::session::{Update, View};
use crate::{Attachment, Error, Turn};

type Done = Result<Commanded, ApiError>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewMessage {
    /// The text, of up to 1 MiB.
    #[schemars(regex(pattern = r"\S"))]
    message: Arc<str>,
    /// The name or id of the recipient. The default is the coordinator.
    to: Option<String>,
    #[serde(default)]
    #[schemars(length(max = 20))]
    attachments: Vec<Upload>,
    /// A JSON schema that the recipient's answer must fit.
    schema: Option<Map<String, Value>>,
    /// Whether to answer only when the turn has ended or paused, and give it as `turn`.
    #[serde(default)]
    wait: bool,
}

/// A PNG, JPEG, GIF or WebP of up to 5 MiB, or a PDF of up to 20 MiB.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    #[serde(default)]
    name: String,
    /// The file, as base64.
    data: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAgent {
    #[schemars(regex(pattern = r"\S"))]
    task: String,
    /// The name of a definition, or `fork`. The default is the only one, or else `general-purpose`.
    definition: Option<String>,
    /// A name to message it by.
    name: Option<String>,
    /// A few words on its task.
    description: Option<String>,
    /// A model or an alias, among those that the server allows.
    model: Option<String>,
    effort: Option<Effort>,
    isolation: Option<Isolation>,
    #[serde(default)]
    #[schemars(length(max = 20))]
    attachments: Vec<Upload>,
}

fn attachments(uploads: &[Upload]) -> Result<Vec<Attachment>, Error> {
    uploads.iter().map(|it| Ok(Attachment::from_base64(&it.name, &it.data)?)).collect()
}

async fn give<Input>(call: Call<Nothing, Input>, command: HostCommand) -> Done {
    let session = call.session().await?;
    Ok(call.host.command(&session, command, call.key).await?.into())
}

pub(super) async fn send(call: Call<Nothing, NewMessage>) -> Done {
    let (session, Call { host, body, key, .. }) = (call.session().await?, call);
    let mut prompt = Prompt::new(body.message);
    (prompt.attachments, prompt.schema) =
        (attachments(&body.attachments)?, body.schema.map(|it| Arc::new(it.into())));
    let command = match body.to {
        None => HostCommand::Ask(prompt),
        Some(to) => {
            let mut message = Outgoing::from(prompt);
            message.to = to;
            HostCommand::Send(message)
        }
    };
    let place = body.wait.then(|| host.lasting_place()).transpose()?;
    let mut done = Commanded::from(host.command(&session, command, key).await?);
    if let Some(reply) = done.reply.as_ref().filter(|_| place.is_some()) {
        done.turn = Some(turn_of(&host, &session, reply).await?);
    }
    Ok(done)
}

/// Waits until the turn that took a message has ended or paused.
async fn turn_of(host: &Arc<Host>, session: &Reached, reply: &HostReply) -> Result<Turn, Error> {
    let (asked, run) = match reply {
        HostReply::Asked { turn, .. } => (Some(*turn), None),
        HostReply::Sent(receipt) => (None, Some(receipt.run)),
        _ => (None, None),
    };
    let look = |view: View| async move {
        view.look(move |state| {
            let number = asked.or_else(|| state.turn_of(run?)).unwrap_or_default();
            (state.seq(), state.finished_turn(number).cloned().or_else(|| state.paused_turn()))
        })
        .await
    };
    loop {
        let (seq, turn) = host.look(session, look).await?;
        if let Some(turn) = turn {
            return Ok(Arc::unwrap_or_clone(turn));
        }
        let mut updates = follow(host.clone(), session.id.clone(), Following::from_seq(seq + 1));
        loop {
            match updates.next().await.ok_or(Error::Suspended)?? {
                Update::Event(Event { kind: EventKind::TurnFinished(turn), .. }) => {
                    return Ok(Arc::unwrap_or_clone(turn));
                }
                // The event has only the ids of what waits.
                Update::Event(Event { kind: EventKind::TurnPaused { .. }, .. }) => break,
                _ => {}
            }
        }
    }
}

pub(super) async fn spawn(call: Call<Nothing, NewAgent>) -> Done {
    let (session, Call { host, body, key, .. }) = (call.session().await?, call);
    let mut spawn = Spawn::default();
    (spawn.task, spawn.definition, spawn.name, spawn.description) =
        (body.task, body.definition, body.name, body.description);
    (spawn.model, spawn.effort, spawn.isolation) = (body.model, body.effort, body.isolation);
    spawn.attachments = attachments(&body.attachments)?;
    Ok(host.command(&session, HostCommand::Spawn(spawn), key).await?.into())
}

pub(super) async fn interrupt(call: Call) -> Done {
    let command = HostCommand::interrupt(call.named("agent"));
    give(call, command).await
}

pub(super) async fn stop(call: Call) -> Done {
    let command = HostCommand::stop(call.named("agent"));
    give(call, command).await
}

pub(super) async fn close(call: Call) -> Done {
    let command = HostCommand::close(call.named("agent"));
    give(call, command).await
}

pub(super) async fn interrupt_all(call: Call) -> Done {
    give(call, HostCommand::interrupt_all()).await
}

pub(super) async fn retry(call: Call) -> Done {
    give(call, HostCommand::retry()).await
}

pub(super) async fn decide(call: Call<Nothing, Decision>) -> Done {
    if !call.caller.decides {
        return Err(ApiError::forbidden(
            "this caller may not decide; a server with no authoriser needs a token for that, such as in DEPUTIZE_TOKEN",
        ));
    }
    let id: u32 = call
        .named("number")
        .parse()
        .map_err(|_| ApiError::not_found("a request's id is a number"))?;
    let command = HostCommand::decide(id, call.body.clone(), call.caller.name.clone());
    give(call, command).await
}
