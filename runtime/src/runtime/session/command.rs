//! A command on its way to a session.

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::command::{HostCommand, HostReply};
use crate::{Error, Session};

/// Gives a session a command when it is awaited, and then its reply.
#[derive(Debug)]
#[must_use = "nothing is done until this is awaited"]
pub struct CommandRequest {
    session: Session,
    command: HostCommand,
    key: Option<Arc<str>>,
}

impl CommandRequest {
    pub(super) fn new(session: Session, command: HostCommand) -> Self {
        Self { session, command, key: None }
    }

    /// Makes the command safe to repeat, across a crash too. If the session has had a command of this
    /// type with this key, this one does nothing and gets the first one's reply, or the words of its
    /// refusal. A key has 1 to 256 bytes.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

impl IntoFuture for CommandRequest {
    type Output = Result<HostReply, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.session.submit(self.command, self.key).await })
    }
}

impl Session {
    pub(super) async fn submit(
        &self,
        command: HostCommand,
        key: Option<Arc<str>>,
    ) -> Result<HostReply, Error> {
        Ok(self.handle().command(command, key).await.map_err(Error::ended)??)
    }
}

/// Each type of command has one type of reply, so another is a bug.
pub(crate) fn unexpected(reply: &HostReply) -> Error {
    Error::Internal(format!("a command was answered with {reply:?}").into())
}
