//! A transport made of a stream of texts from the server, and a way to send it one.

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;

use super::wire::{Notices, Reading};

type Sender = dyn Fn(String) -> BoxFuture<'static, io::Result<()>> + Send;

pub(super) struct Channel {
    incoming: BoxStream<'static, String>,
    notices: Arc<Notices>,
    /// `None` once it is closed.
    send: Option<Box<Sender>>,
}

impl Channel {
    pub(super) fn new<F: Future<Output = io::Result<()>> + Send + 'static>(
        incoming: impl Stream<Item = String> + Send + 'static,
        notices: Arc<Notices>,
        send: impl Fn(String) -> F + Send + 'static,
    ) -> Self {
        Self {
            incoming: incoming.boxed(),
            notices,
            send: Some(Box::new(move |it| send(it).boxed())),
        }
    }
}

impl Transport<RoleClient> for Channel {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sending = self
            .send
            .as_ref()
            .zip(serde_json::to_string(&message).ok())
            .map(|(send, text)| send(text));
        async { sending.ok_or(io::ErrorKind::NotConnected)?.await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.notices.read(&self.incoming.next().await?) {
                Reading::Message(message) => return Some(*message),
                Reading::Noise => {}
                Reading::Garbled => return None,
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.send = None;
        std::future::ready(Ok(()))
    }
}
