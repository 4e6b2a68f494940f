//! What must be seen of a server's messages before rmcp has them: it drops those that it cannot parse,
//! takes any number of requests, and handles notifications out of order.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::{Notify, watch};

/// Room for a PDF of 20 MiB as base64.
pub(super) const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Nothing more is read from a server that has left this many answers of ours unread.
const MAX_UNSENT_ANSWERS: usize = 64;

/// What a server has let slip about its tools.
#[derive(Default)]
pub(super) struct Notices {
    tools_are_stale: AtomicBool,
    changed: Notify,
    /// Those that can be called only as tasks. rmcp's type for a tool has no field for that.
    need_tasks: Mutex<BTreeSet<String>>,
}

pub(super) enum Reading {
    Message(Box<ServerJsonRpcMessage>),
    /// Such as a banner.
    Noise,
    /// It may be the answer to any call.
    Garbled,
}

#[derive(Deserialize)]
struct Head {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Notices {
    /// An answer that cannot be parsed becomes an error for its call.
    pub(super) fn read(&self, text: &str) -> Reading {
        let text = text.trim().trim_start_matches('\u{feff}');
        if text.contains("taskSupport") {
            self.note_tasks(&serde_json::from_str(text).unwrap_or_default());
        }
        let error = match serde_json::from_str(text) {
            Ok(message) => return Reading::Message(message),
            Err(_) if !text.starts_with('{') || !text.contains("\"jsonrpc\"") => {
                return Reading::Noise;
            }
            Err(error) => error,
        };
        // Python writes these for numbers that JSON lacks.
        match serde_json::from_str(&text.replace("NaN", "0").replace("Infinity", "0")) {
            Ok(Head { id: Some(id), method: None }) => {
                let cause =
                    format!("its answer cannot be read, though the call may have worked: {error}");
                Reading::Message(Box::new(JsonRpcMessage::error(
                    ErrorData::parse_error(cause, None),
                    Some(id),
                )))
            }
            Ok(_) => Reading::Noise,
            Err(_) => Reading::Garbled,
        }
    }

    pub(super) fn needs_tasks(&self, tool: &str) -> bool {
        self.need_tasks.lock().contains(tool)
    }

    pub(super) fn tools_are_stale(&self) -> bool {
        self.tools_are_stale.load(Ordering::Relaxed)
    }

    pub(super) fn mark_tools_stale(&self) {
        self.tools_are_stale.store(true, Ordering::Relaxed);
    }

    /// For whoever is about to list them.
    pub(super) fn take_stale_tools(&self) -> bool {
        let are_stale = self.tools_are_stale.swap(false, Ordering::Relaxed);
        if are_stale {
            self.need_tasks.lock().clear();
        }
        are_stale
    }

    pub(super) async fn tools_changed(&self) {
        self.changed.notified().await;
    }

    fn note_tasks(&self, message: &Value) {
        let tools =
            message.pointer("/result/tools").and_then(Value::as_array).into_iter().flatten();
        let needy = tools
            .filter(|it| it.pointer("/execution/taskSupport").is_some_and(|it| it == "required"));
        self.need_tasks
            .lock()
            .extend(needy.filter_map(|it| Some(it.get("name")?.as_str()?.to_owned())));
    }
}

/// Any transport, with a bound on what a server can make us hold.
pub(super) struct Guarded<T> {
    transport: T,
    notices: Arc<Notices>,
    unsent_answers: watch::Sender<usize>,
}

impl<T> Guarded<T> {
    pub(super) fn new(transport: T, notices: Arc<Notices>) -> Self {
        Self { transport, notices, unsent_answers: watch::Sender::new(0) }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Guarded<T> {
    type Error = T::Error;

    /// Our own requests are not counted: a server may well write its answers before it reads more.
    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answers =
            usize::from(matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)));
        let (sending, unsent) = (self.transport.send(message), self.unsent_answers.clone());
        unsent.send_modify(|count| *count += answers);
        async move {
            let sent = sending.await;
            unsent.send_modify(|count| *count -= answers);
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.unsent_answers.subscribe().wait_for(|&count| count < MAX_UNSENT_ANSWERS).await.ok()?;
        // The task that handles each message must get its turn, or they would pile up.
        tokio::task::yield_now().await;
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(it) = &message
            && let ServerNotification::ToolListChangedNotification(_) = it.notification
        {
            self.notices.mark_tools_stale();
            self.notices.changed.notify_one();
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
