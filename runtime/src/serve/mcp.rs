//! The MCP server: one tool, and a conversation with each collaborator for each connection. Where
//! there is no connection, the client names the conversation.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::request::Parts;
use deputize_actors::protocol::check_text;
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
use tracing::Instrument;

use super::contexts::{Context, Contexts, Purpose};
use super::conversation::Conversation;
use super::guard::MAX_BODY_BYTES;
use super::requests::{RequestEnd, Requests};
use super::state::{Collaborator, ServerState};
use crate::Error;
use crate::support::trace;

const TOOL: &str = "AskCollaborator";

#[derive(Debug)]
pub(super) struct Connection {
    server: Arc<ServerState>,
    calls: AtomicU32,
    /// By collaborator. The lock has each take one call at a time, in the order in which they came.
    conversations: HashMap<Arc<str>, Mutex<Option<Conversation>>>,
    /// Over HTTP, the conversations that clients name.
    named: Option<Arc<Contexts>>,
}

#[derive(Deserialize)]
struct Arguments {
    id: String,
    message: String,
    conversation: Option<String>,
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
    fn new(server: Arc<ServerState>) -> Self {
        let conversations =
            server.collaborators.iter().map(|it| (it.name.clone(), Mutex::default())).collect();
        Self { server, calls: AtomicU32::new(0), conversations, named: None }
    }

    pub(super) fn over_http(server: Arc<ServerState>, named: Arc<Contexts>) -> Self {
        Self { named: Some(named), ..Self::new(server) }
    }

    /// `None` if the request belongs to a connection.
    fn named_for(&self, context: &RequestContext<RoleServer>) -> Option<&Contexts> {
        self.named
            .as_deref()
            .filter(|_| context.protocol_version().is_some_and(|it| !it.has_initialize()))
    }

    fn tool(&self, is_stateless: bool) -> Tool {
        let memory = if is_stateless {
            "It remembers your earlier messages only if you pass the conversation that its answer gave."
        } else {
            "Each remembers your earlier messages to it."
        };
        let mut description = format!("Ask a collaborator, and wait for its answer. {memory} Ids:");
        for Collaborator { name, description: purpose, .. } in &self.server.collaborators {
            let _ = write!(description, "\n- {name}: {purpose}");
        }
        let ids: Vec<&str> = self.server.collaborators.iter().map(|it| &*it.name).collect();
        let mut fields = vec![
            ("id", json!({ "type": "string", "enum": ids })),
            ("message", json!({ "type": "string" })),
        ];
        fields.extend(is_stateless.then(|| ("conversation", json!({ "type": "string" }))));
        let schema = json!({ "type": "object", "properties": Value::from_iter(fields), "required": ["id", "message"] });
        Tool::new(TOOL, description, Arc::new(schema.as_object().cloned().unwrap_or_default()))
    }

    /// An error is for the calling model to read.
    async fn ask(
        &self,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, String> {
        let Arguments { id, message, conversation } =
            serde_json::from_value(arguments).map_err(|_| "give id and message, both as text")?;
        let collaborator = self.server.find(&id)?;
        check_text("the message", &message).map_err(|refusal| refusal.to_string())?;
        let Some(named) = self.named_for(context) else {
            return Ok(result_of(self.ask_on_connection(collaborator, message, context).await));
        };
        let named = find_or_begin(named, collaborator, conversation).await?;
        let answer = self.ask_in(&named, collaborator, message, context).await;
        let (Ok(text) | Err(text)) = &answer;
        let structured = json!({ "answer": text, "conversation": named.id });
        let mut result = result_of(answer);
        // Some hosts show a model only the text.
        result
            .content
            .push(ContentBlock::text(format!("[To go on, pass the conversation {}]", named.id)));
        result.structured_content = Some(structured);
        Ok(result)
    }

    async fn ask_in(
        &self,
        named: &Context,
        collaborator: &Collaborator,
        message: String,
        context: &RequestContext<RoleServer>,
    ) -> Result<String, String> {
        let _calling = context
            .ct
            .run_until_cancelled(named.calling.lock())
            .await
            .ok_or("the call was cancelled")?;
        let heard =
            named.conversation.read(Requests::messages_heard).await.map_err(|it| it.to_string())?;
        let most = self.server.settings.max_calls;
        let call = u32::try_from(heard).ok().filter(|&it| it < most);
        let call = call.ok_or_else(|| {
            format!("this conversation has had its max_calls ({most}); go on without asking")
        })?;
        text_of(
            converse(&named.conversation, collaborator, (message, call), context).await,
            collaborator,
        )
    }

    async fn ask_on_connection(
        &self,
        collaborator: &Collaborator,
        message: String,
        context: &RequestContext<RoleServer>,
    ) -> Result<String, String> {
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
        text_of(converse(conversation, collaborator, (message, call), context).await, collaborator)
    }
}

/// Whoever knows a conversation's name can go on with it, so no client chooses one.
async fn find_or_begin(
    named: &Contexts,
    collaborator: &Collaborator,
    name: Option<String>,
) -> Result<Arc<Context>, String> {
    let found = if let Some(name) = name.filter(|it| !it.trim().is_empty()) {
        named.of_session(&named.session_of(&collaborator.name, name.trim()), Purpose::Work).await
    } else {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| error.to_string())?;
        named
            .open(&collaborator.name, format!("{:032x}", u128::from_be_bytes(random)))
            .await
            .map(Some)
    };
    found.map_err(|error| format!("{error}; try again later"))?.ok_or_else(|| {
        format!("{} has no such conversation; leave it out to begin another", collaborator.name)
    })
}

fn text_of(
    ended: Result<RequestEnd, Error>,
    collaborator: &Collaborator,
) -> Result<String, String> {
    match ended.map_err(|error| error.to_string())? {
        RequestEnd::Done(text) => Ok(text.to_string()),
        RequestEnd::Asks { text, .. } => Ok(format!(
            "{text}\n\n[{} awaits your reply: ask it again with the answer.]",
            collaborator.name
        )),
        RequestEnd::Stopped(text) | RequestEnd::Failed(text) => Err(text),
    }
}

fn result_of(answer: Result<String, String>) -> CallToolResult {
    match answer {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
    }
}

/// Sees one call through, with its progress, and stops the run if the call is cancelled or too long.
async fn converse(
    conversation: &Conversation,
    collaborator: &Collaborator,
    (message, call): (String, u32),
    context: &RequestContext<RoleServer>,
) -> Result<RequestEnd, Error> {
    let state = conversation.say(message, Vec::new(), format!("call {}", call + 1)).await?;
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
        conversation.settled(state.number).await.map(|(_, end)| end)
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
    Ok(match conversation.settled(state.number).await?.1 {
        RequestEnd::Stopped(text) => RequestEnd::Stopped(format!("{why} {text}")),
        won_the_race => won_the_race,
    })
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("deputize", env!("CARGO_PKG_VERSION")))
    }

    /// A client that chooses the newest revision by itself would lose its conversations over HTTP.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let offers_all = self.named.is_none() || self.server.settings.stateless;
        let newest = if offers_all {
            ProtocolVersion::V_2026_07_28
        } else {
            ProtocolVersion::LATEST_WITH_INITIALIZE
        };
        ProtocolVersion::known_up_to(&newest).into()
    }

    fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<ListToolsResult, ErrorData>> + Send {
        std::future::ready(Ok(ListToolsResult::with_all_items(vec![
            self.tool(self.named_for(&context).is_some()),
        ])))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL {
            return Err(ErrorData::invalid_params(format!("the only tool is {TOOL}"), None));
        }
        let span = trace::incoming("tools/call AskCollaborator", |name| {
            let header = || context.extensions.get::<Parts>()?.headers.get(name)?.to_str().ok();
            context.meta.get(name).and_then(Value::as_str).or_else(header)
        });
        let result =
            self.ask(request.arguments.unwrap_or_default().into(), &context).instrument(span).await;
        Ok(CallToolResponse::Complete(result.unwrap_or_else(|refusal| result_of(Err(refusal)))))
    }
}
