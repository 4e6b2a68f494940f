//! One MCP server as a source of tools. No type of rmcp's leaves this module.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::port::ToolOutput;
use deputize_actors::prompt::attachments;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use rmcp::service::{Peer, RoleClient, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout, timeout_at};

use super::worktree::{Resident, Residents};
use crate::definition::mcp_server::{self, McpServer, Transport};
use crate::support::process::{Group, Launcher};
use crate::tool::{ToolContext, ToolError, ToolSpec};
use crate::{Attachment, Tool};

/// How long a server has to leave by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);
/// The longest name that every provider takes.
const MAX_NAME: usize = 64;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Client {
    pub(crate) name: Arc<str>,
    /// Whether only the definitions that declare it may use it.
    private: bool,
    server: McpServer,
    launcher: Launcher,
    folder: Arc<Path>,
    /// Holds its copies in worktrees. A copy has none of its own.
    residents: Residents,
    link: Mutex<Link>,
    /// Held while it starts, so that agents who need it at once start it once.
    starting: tokio::sync::Mutex<()>,
}

enum Link {
    Down,
    Up(Box<Connection>),
    Closed,
}

struct Connection {
    service: RunningService<RoleClient, ()>,
    process: Option<Group>,
}

impl Resident for Client {
    fn leave(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.close())
    }
}

impl Client {
    pub(super) fn new(
        name: &str,
        server: McpServer,
        private: bool,
        launcher: Launcher,
        folder: Arc<Path>,
        residents: Residents,
    ) -> Self {
        let (link, starting) = (Mutex::new(Link::Down), tokio::sync::Mutex::default());
        Self { name: name.into(), private, server, launcher, folder, residents, link, starting }
    }

    /// Every tool of the server, from all the pages of its list.
    pub(crate) async fn tools(self: &Arc<Self>) -> Result<Vec<Tool>, String> {
        let listed =
            self.starting_up(async { Ok(self.peer().await?.list_all_tools().await?) }).await;
        let listed = listed.map_err(|cause| self.blame("failed to start", &cause))?;
        let mut names = BTreeSet::new();
        let tool = |listed: rmcp::model::Tool| {
            let full =
                format!("{}{}", mcp_server::prefix(&self.name), mcp_server::plain(&listed.name));
            let numbered =
                (2..).take(names.len()).map(|number| format!("{full:.0$}_{number}", MAX_NAME - 8));
            let name = std::iter::once(format!("{full:.MAX_NAME$}"))
                .chain(numbered)
                .find(|name| names.insert(name.clone()))?;
            Some(self.tool(name, listed))
        };
        Ok(listed.into_iter().filter_map(tool).collect())
    }

    /// Ends the server for good. A program is killed when the future ends or is dropped.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        let link = std::mem::replace(&mut *self.link.lock(), Link::Closed);
        async {
            let Link::Up(connection) = link else { return };
            let Connection { service, process } = *connection;
            let _ = timeout(GRACE, service.cancel()).await;
            if let Some(mut process) = process
                && timeout(GRACE, process.wait()).await.is_err()
            {
                process.kill();
                let _ = process.wait().await;
            }
        }
    }

    fn tool(self: &Arc<Self>, name: String, listed: rmcp::model::Tool) -> Tool {
        let mut schema = (*listed.input_schema).clone();
        schema.entry("type").or_insert_with(|| json!("object"));
        schema.entry("properties").or_insert_with(|| json!({}));
        let mut spec = ToolSpec::new(
            name.into(),
            listed.description.unwrap_or_default().into(),
            Value::Object(schema),
        );
        let hints = listed.annotations.unwrap_or_default();
        spec.read_only = hints.read_only_hint == Some(true);
        spec.idempotent = spec.read_only || hints.idempotent_hint == Some(true);
        (spec.traits.server, spec.traits.private) = (Some(self.name.clone()), self.private);
        let (client, name) = (self.clone(), listed.name.into_owned());
        Tool::raw(Arc::new(spec), move |context, arguments| {
            Box::pin(client.for_caller(&context).call(name.clone(), arguments, context))
        })
    }

    /// An isolated agent gets a program of its own, which works in its worktree.
    fn for_caller(self: &Arc<Self>, context: &ToolContext) -> Arc<Self> {
        let is_local = matches!(self.server.transport, Transport::Stdio { .. });
        let copy = context.worktree().filter(|_| is_local).and_then(|worktree| {
            self.residents.get(&worktree.root, &self.name, || {
                let server =
                    self.server.moved(&self.folder, context.main_workspace(), &worktree.path);
                Self::new(
                    &self.name,
                    server,
                    self.private,
                    self.launcher.clone(),
                    worktree.path.clone(),
                    Residents::default(),
                )
            })
        });
        copy.unwrap_or_else(|| self.clone())
    }

    async fn call(
        self: Arc<Self>,
        tool: String,
        arguments: Arc<str>,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let mut request = CallToolRequestParams::new(tool);
        request.arguments = Some(serde_json::from_str(&arguments)?);
        let peer = self
            .starting_up(self.peer())
            .await
            .map_err(|cause| self.blame("failed to start", &cause))?;
        let own_limit =
            self.server.call_timeout.and_then(|limit| Instant::now().checked_add(limit));
        let deadline = own_limit.map_or(context.deadline(), |it| it.min(context.deadline()));
        let answered = timeout_at(deadline, peer.call_tool(request)).await;
        let result = answered
            .map_err(|_| self.blame("did not answer in time", &"the call's outcome is unknown"))?;
        let result = result.map_err(|error| self.blame("failed", &error))?;
        if result.is_error == Some(true) {
            Err(text(result, &context).into())
        } else {
            Ok(ToolOutput::Text(text(result, &context)))
        }
    }

    async fn starting_up<T>(
        &self,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Cause> {
        let limit = self.server.startup_timeout;
        timeout(limit, work)
            .await
            .unwrap_or_else(|_| Err(format!("it did not answer in {limit:?}").into()))
    }

    fn blame(&self, what: &str, cause: &dyn fmt::Display) -> String {
        let cause = cause.to_string();
        let cause = match &self.server.transport {
            Transport::Http { url } => cause.replace(url, "its URL"),
            Transport::Stdio { .. } => cause,
        };
        format!("the MCP server {:?} {what}: {cause:.500}", self.name)
    }

    /// The live connection, made if there is none or it has died.
    async fn peer(&self) -> Result<Peer<RoleClient>, Cause> {
        let _starting = self.starting.lock().await;
        match &*self.link.lock() {
            Link::Up(it) if !it.service.is_transport_closed() => {
                return Ok(it.service.peer().clone());
            }
            Link::Closed => return Err("the runtime has shut down".into()),
            Link::Up(_) | Link::Down => {}
        }
        let connection = match &self.server.transport {
            Transport::Stdio { program, arguments } => {
                Box::pin(self.launch(program, arguments)).await?
            }
            Transport::Http { url } => Box::pin(self.dial(url)).await?,
        };
        let (peer, mut link) = (connection.service.peer().clone(), self.link.lock());
        if !matches!(*link, Link::Closed) {
            *link = Link::Up(Box::new(connection));
        }
        Ok(peer)
    }

    async fn launch(&self, program: &str, arguments: &[String]) -> Result<Connection, Cause> {
        let mut command = self.launcher.command(program);
        command
            .args(arguments)
            .envs(&self.server.settings)
            .current_dir(&self.folder)
            .stdin(Stdio::piped());
        let mut process = Group::spawn(command).map_err(|error| format!("{program}: {error}"))?;
        let pipes = process.child.stdout().take().zip(process.child.stdin().take());
        let complaints =
            tokio::spawn(last_line(process.child.stderr().take().ok_or("it has no pipes")?));
        match ().serve(pipes.ok_or("it has no pipes")?).await {
            Ok(service) => Ok(Connection { service, process: Some(process) }),
            Err(error) => {
                process.kill();
                let said = timeout(GRACE, complaints)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .filter(|line| !line.is_empty());
                Err(said
                    .map_or_else(|| error.to_string(), |line| format!("it said {line:?}"))
                    .into())
            }
        }
    }

    async fn dial(&self, url: &str) -> Result<Connection, Cause> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        for (name, value) in &self.server.settings {
            config.custom_headers.insert(name.parse()?, value.parse()?);
        }
        let client = crate::support::http::client_for(&url.parse()?)?;
        Ok(Connection {
            service: ().serve(StreamableHttpClientTransport::with_client(client, config)).await?,
            process: None,
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.name).finish()
    }
}

/// Drains a server's log, which would block it if left unread.
async fn last_line(mut log: impl AsyncRead + Unpin) -> String {
    let mut tail = Vec::new();
    while let Ok(1..) = log.read_buf(&mut tail).await {
        tail.drain(..tail.len().saturating_sub(2_000));
    }
    String::from_utf8_lossy(&tail).trim().lines().last().unwrap_or_default().into()
}

/// Images and PDFs are attached to the call's result, and the text says where each stood.
fn text(result: CallToolResult, context: &ToolContext) -> String {
    let attach = |name: &str, base64: &str| {
        let file = Attachment::from_base64(name, base64).map_err(|it| it.cause)?;
        let text = attachments::given(&file);
        context.attach(file).map(|()| text).map_err(ToolError::into_text)
    };
    let file = |name: &str, base64: &str| {
        attach(name, base64)
            .unwrap_or_else(|cause| format!("[Binary data, which cannot be shown: {cause}]"))
    };
    let part = |block: ContentBlock| match block {
        ContentBlock::Text(it) => it.text,
        ContentBlock::Image(image) => file("image", &image.data),
        ContentBlock::ResourceLink(link) => format!("[A link to {}]", link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, blob, .. } => file(&uri, &blob),
            _ => "[Binary data, which cannot be shown]".into(),
        },
        _ => "[A sound, which cannot be shown]".into(),
    };
    match result.structured_content {
        Some(value) if result.content.is_empty() => value.to_string(),
        _ => result.content.into_iter().map(part).collect::<Vec<_>>().join("\n"),
    }
}
