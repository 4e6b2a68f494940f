//! A provider on loopback that speaks all five protocols, and is as strict as the hosted ones.

mod decode;
mod encode;

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub(crate) use self::decode::Item;
use super::*;

pub(crate) const PROTOCOLS: [&str; 5] = ["anthropic", "openai", "openai-chat", "gemini", "ollama"];

/// A request that the mock accepted.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
    pub(crate) items: Vec<Item>,
}

impl Seen {
    /// All the user text, of which the first part is the task, without what it says of the environment.
    pub(crate) fn mail(&self) -> String {
        let text = |item: &Item| {
            if let Item::User(text) = item { Some(without_environment(text)) } else { None }
        };
        self.items.iter().filter_map(text).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn results(&self) -> Vec<&str> {
        self.items
            .iter()
            .filter_map(
                |it| if let Item::Result(_, text) = it { Some(text.as_str()) } else { None },
            )
            .collect()
    }

    pub(crate) fn replies(&self) -> usize {
        self.items.iter().filter(|item| matches!(item, Item::Assistant(_))).count()
    }
}

fn without_environment(text: &str) -> String {
    let (before, rest) = text.split_once("\n\n<agent-environment>").unwrap_or((text, ""));
    format!("{before}{}", rest.split_once("</agent-environment>").unwrap_or_default().1)
}

#[derive(Clone)]
pub(crate) enum Answer {
    Reply(Reply),
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// A stream that stops before its end.
    Cut(Reply),
    /// A stream of nothing but keep-alives.
    Stall,
    /// A body in these pieces, with a pause after each.
    Pieces(u16, Duration, Arc<dyn Fn() -> Box<dyn Iterator<Item = String> + Send> + Send + Sync>),
    After(Duration, Box<Answer>),
}

impl Answer {
    pub(crate) fn http(status: u16, body: impl Into<String>) -> Self {
        Self::Http { status, headers: Vec::new(), body: body.into() }
    }

    pub(crate) fn stream(body: impl Into<String>) -> Self {
        Self::http(200, body).header("content-type", "text/event-stream")
    }

    pub(crate) fn pieces(
        status: u16,
        pause: Duration,
        pieces: impl Iterator<Item = String> + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::Pieces(status, pause, Arc::new(move || Box::new(pieces.clone())))
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        if let Self::Http { headers, .. } = &mut self {
            headers.push((name, value.into()));
        }
        self
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

pub(crate) struct Mock {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    server: JoinHandle<()>,
}

impl Mock {
    pub(crate) async fn start<A: Into<Answer>>(
        answer: impl Fn(&Seen) -> A + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let record = seen.clone();
        let serve = move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let protocol = protocol_of(uri.path());
            let body: Value = serde_json::from_slice(&body).unwrap();
            let answer = match protocol
                .ok_or("no such path".into())
                .and_then(|it| decode::transcript(it, &body))
            {
                Ok(items) => {
                    let seen = Seen { uri, headers, body, items };
                    record.lock().push(seen.clone());
                    answer(&seen).into()
                }
                Err(fault) => {
                    let status = if protocol.is_some() { 400 } else { 404 };
                    Answer::http(status, json!({ "error": { "message": fault } }).to_string())
                }
            };
            respond(protocol.unwrap_or_default(), answer)
        };
        let app = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, seen, server }
    }

    /// Gives these answers in turn, and then the last for ever.
    pub(crate) async fn playing(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = Mutex::new(answers.into_iter().collect::<Vec<_>>());
        Self::start(move |_| match &mut *answers.lock() {
            answers if answers.len() > 1 => answers.remove(0),
            answers => answers[0].clone(),
        })
        .await
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// A runtime whose model is this server, under a provider that reads no variable for its key.
    pub(crate) fn runtime(&self, protocol: &str) -> RuntimeBuilder {
        Runtime::builder().provider("mock", self.provider(protocol)).model("mock:small")
    }

    pub(crate) fn provider(&self, protocol: &str) -> deputize::model::Provider {
        use deputize::model::Protocol::{Anthropic, Gemini, Ollama, OpenAi, OpenAiChat};
        let index = PROTOCOLS.iter().position(|it| *it == protocol).unwrap();
        deputize::model::Provider::http([Anthropic, OpenAi, OpenAiChat, Gemini, Ollama][index])
            .base_url(&self.url)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn protocol_of(path: &str) -> Option<&'static str> {
    match path {
        "/v1/messages" => Some("anthropic"),
        "/v1/responses" => Some("openai"),
        _ if path.ends_with("/v1/chat/completions") => Some("openai-chat"), // Ollama's too.
        _ => (path.starts_with("/v1beta/models/") && path.ends_with(":streamGenerateContent"))
            .then_some("gemini"),
    }
}

async fn respond(protocol: &str, mut answer: Answer) -> Response {
    while let Answer::After(delay, later) = answer {
        sleep(delay).await;
        answer = *later;
    }
    let streaming = Response::builder().header("content-type", "text/event-stream");
    let response = match answer {
        Answer::Reply(reply) => streaming.body(encode::chunks(protocol, &reply).concat().into()),
        Answer::Cut(reply) => {
            let chunks = encode::chunks(protocol, &reply);
            streaming.body(chunks[..chunks.len().div_ceil(3)].concat().into())
        }
        Answer::Http { status, headers, body } => {
            let response = Response::builder().status(status);
            headers
                .into_iter()
                .fold(response, |it, (name, value)| it.header(name, value))
                .body(body.into())
        }
        Answer::Pieces(status, pause, pieces) => {
            let pieces = futures::stream::iter(pieces()).then(move |piece| async move {
                sleep(pause).await;
                Ok::<_, Infallible>(piece)
            });
            streaming.status(status).body(Body::from_stream(pieces))
        }
        Answer::Stall | Answer::After(..) => {
            let pings = futures::stream::repeat(()).then(|()| async {
                sleep(Duration::from_millis(20)).await;
                Ok::<_, Infallible>(": ping\n\n")
            });
            streaming.body(Body::from_stream(pings))
        }
    };
    response.unwrap()
}
