//! The MCP server: one tool, and a conversation with each collaborator for each connection.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::StreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use super::conversation::{Conversation, RequestEnd};
use super::guard::MAX_BODY_BYTES;
use super::state::{Collaborator, ServerState};
use crate::Error;

const TOOL: &str = "AskCollaborator";

#[derive(Debug)]
pub(super) struct Connection {
    server: Arc<ServerState>,
    calls: AtomicU32,
    /// By collaborator. The lock has each take one call at a time, in the order in which they came.
    conversations: HashMap<Arc<str>, Mutex<Option<Conversation>>>,
}

#[derive(Deserialize)]
struct Arguments {
    id: String,
    message: String,
}

pub(super) async fn serve_connection(
    server: Arc<ServerState>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), Error> {
    let _close = server.closed.clone().drop_guard();
    let transport =
        AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_BODY_BYTES);
    let refuse = |error: &dyn std::error::Error| Error::Serve { cause: error.to_string() };
    match Connection::new(server).serve(transport).await {
        Ok(running) => running.waiting().await.map(drop).map_err(|error| refuse(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(refuse(&error)),
    }
}

impl Connection {
    pub(super) fn new(server: Arc<ServerState>) -> Self {
        let conversations =
            server.collaborators.iter().map(|it| (it.name.clone(), Mutex::default())).collect();
        Self { server, calls: AtomicU32::new(0), conversations }
    }

    fn tool(&self) -> Tool {
        let mut description = String::from(
            "Ask a collaborator, and wait for its answer. Each remembers your earlier messages to it. Ids:",
        );
        for Collaborator { name, description: purpose, .. } in &self.server.collaborators {
            let _ = write!(description, "\n- {name}: {purpose}");
        }
        let ids: Vec<&str> = self.server.collaborators.iter().map(|it| &*it.name).collect();
        let schema = json!({
            "type": "object",
            "properties": { "id": { "type": "string", "enum": ids }, "message": { "type": "string" } },
            "required": ["id", "message"],
        });
        Tool::new(TOOL, description, Arc::new(schema.as_object().cloned().unwrap_or_default()))
    }

    /// An error is for the calling model to read.
    async fn ask(
        &self,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<String, String> {
        let Arguments { id, message } =
            serde_json::from_value(arguments).map_err(|_| "give id and message, both as text")?;
        let collaborator = self.server.find(&id)?;
        let most = self.server.settings.max_calls;
        let counted = self.calls.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |calls| {
            (calls < most).then(|| calls + 1)
        });
        let call = counted.map_err(|_| {
            format!("this connection has made its max_calls ({most}); go on without asking")
        })?;

        let slot = self.conversations.get(&collaborator.name).ok_or("it is not served")?;
        let mut slot =
            context.ct.run_until_cancelled(slot.lock()).await.ok_or("the call was cancelled")?;
        let conversation = if let Some(conversation) = &mut *slot {
            conversation
        } else {
            let session = self.server.session().start().await.map_err(|error| error.to_string())?;
            slot.insert(Conversation::new(&self.server, session, collaborator.name.clone()))
        };
        match converse(conversation, collaborator, (message, call), context)
            .await
            .map_err(|error| error.to_string())?
        {
            RequestEnd::Done(text) => Ok(text.to_string()),
            RequestEnd::Asks { text, .. } => Ok(format!(
                "{text}\n\n[{} awaits your reply: ask it again with the answer.]",
                collaborator.name
            )),
            RequestEnd::Stopped(text) | RequestEnd::Failed(text) => Err(text),
        }
    }
}

/// Sees one call through, with its progress, and stops the run if the call is cancelled or too long.
async fn converse(
    conversation: &Conversation,
    collaborator: &Collaborator,
    (message, call): (String, u32),
    context: &RequestContext<RoleServer>,
) -> Result<RequestEnd, Error> {
    let state = conversation.say(message, format!("call {}", call + 1)).await?;
    let work = async {
        if let Some(token) = context.meta.get_progress_token() {
            let (mut lines, mut count) = (pin!(conversation.progress(&state)), 0.0);
            while let Some(line) = lines.next().await {
                count += 1.0;
                // A client that has gone is dealt with below.
                let _ = context
                    .peer
                    .notify_progress(
                        ProgressNotificationParam::new(token.clone(), count).with_message(line),
                    )
                    .await;
            }
        }
        conversation.answer(state.number).await
    };
    let why = match context
        .ct
        .run_until_cancelled(tokio::time::timeout(collaborator.timeout, work))
        .await
    {
        Some(Ok(answer)) => return answer,
        Some(Err(_)) => format!(
            "It took longer than its timeout of {}.",
            humantime::format_duration(collaborator.timeout)
        ),
        None => "The call was cancelled.".into(),
    };
    conversation.session.interrupt_all().await?;
    Ok(match conversation.answer(state.number).await? {
        RequestEnd::Stopped(text) => RequestEnd::Stopped(format!("{why} {text}")),
        won_the_race => won_the_race,
    })
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("deputize", env!("CARGO_PKG_VERSION")))
    }

    /// Later versions have no connection for a conversation to last for.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::LATEST_WITH_INITIALIZE).into()
    }

    fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<ListToolsResult, ErrorData>> + Send {
        std::future::ready(Ok(ListToolsResult::with_all_items(vec![self.tool()])))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL {
            return Err(ErrorData::invalid_params(format!("the only tool is {TOOL}"), None));
        }
        Ok(CallToolResponse::Complete(
            match self.ask(request.arguments.unwrap_or_default().into(), &context).await {
                Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
            },
        ))
    }
}
