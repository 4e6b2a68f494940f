//! The HTTP API, as a client with nothing but HTTP sees it. These tests use real sockets, and so real time.

mod guards;
mod hosts;
mod registry;
mod sessions;

use deputize::journal::MemoryJournal;
use deputize::model::ModelChoice;
use deputize::serve::{Api, Listening};
use reqwest::{Method, RequestBuilder, Response};

use crate::support::*;

const TOKEN: &str = "sesame";

fn team(model: impl Into<ModelChoice>) -> RuntimeBuilder {
    led_by_all_tools(model).tool(Naps::default().tool()).journal(MemoryJournal::new())
}

/// Naps for an hour on "nap", and otherwise repeats all its mail.
fn echo() -> impl deputize::model::Model {
    model_fn(|request| async move {
        let is_sleepy = request.last_text().is_some_and(|it| it.ends_with("nap"));
        Ok(if is_sleepy { nap(3600) } else { say(format!("heard: {}", user_text(&request))) })
    })
}

#[derive(Clone)]
struct Client {
    url: String,
    headers: Vec<(&'static str, String)>,
    _server: Option<Arc<Listening>>,
}

async fn serve(runtime: &Runtime) -> Client {
    listen(Api::new(runtime).token(TOKEN)).await.with("authorization", &format!("Bearer {TOKEN}"))
}

async fn listen(api: Api) -> Client {
    let server = api.listen(([127, 0, 0, 1], 0)).await.unwrap();
    Client { url: server.api_url(), headers: Vec::new(), _server: Some(Arc::new(server)) }
}

impl Client {
    fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((header, value.into()));
        client
    }

    fn keyed(&self, key: &str) -> Self {
        self.with("idempotency-key", key)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value))
    }

    async fn get(&self, path: &str) -> Answer {
        Answer::of(self.request(Method::GET, path)).await
    }

    async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::of(self.request(Method::POST, path).json(&body)).await
    }

    async fn delete(&self, path: &str) -> Answer {
        Answer::of(self.request(Method::DELETE, path)).await
    }

    /// Gives the new session's path.
    async fn start(&self, body: Value) -> String {
        format!("/sessions/{}", self.post("/sessions", body).await.is(201)["id"].as_str().unwrap())
    }

    /// Gives the turn.
    async fn ask(&self, session: &str, message: &str) -> Value {
        let body = json!({ "message": message, "wait": true });
        self.post(&format!("{session}/messages"), body).await.is(200)["turn"].take()
    }

    /// One field of each item of a list.
    async fn column(&self, path: &str, field: &str) -> Vec<Value> {
        let list = self.get(path).await.is(200);
        list["data"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
    }

    async fn stream(&self, path: &str) -> Stream {
        let response = self.request(Method::GET, path).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Stream { response, unread: Vec::new() }
    }
}

struct Answer(u16, Value);

impl Answer {
    async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self(response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    #[track_caller]
    fn is(self, status: u16) -> Value {
        assert_eq!(self.0, status, "{}", self.1);
        self.1
    }

    /// The message of an error, which must have the one form.
    #[track_caller]
    fn fails(self, status: u16) -> String {
        let body = self.is(status);
        assert!(body["error"]["type"].is_string(), "{body}");
        body["error"]["message"].as_str().unwrap().into()
    }
}

struct Stream {
    response: Response,
    unread: Vec<u8>,
}

impl Stream {
    /// The `data` of the next frame. An event's `id` must be its `seq`, and nothing else may have one.
    async fn next(&mut self) -> Option<Value> {
        loop {
            let Some(end) = self.unread.windows(2).position(|it| it == b"\n\n") else {
                let chunk = tokio::time::timeout(secs(60), self.response.chunk()).await.unwrap();
                self.unread.extend(chunk.ok()??);
                continue;
            };
            let frame = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name: &str| frame.lines().find_map(|it| it.strip_prefix(name));
            if let Some(data) = field("data: ") {
                let data: Value = serde_json::from_str(data).unwrap();
                assert_eq!(field("id: ").map(|it| it.parse().unwrap()), data["seq"].as_u64());
                return Some(data);
            }
        }
    }

    /// All up to and with the first of this type.
    async fn through(&mut self, kind: &str) -> Vec<Value> {
        let mut seen = Vec::<Value>::new();
        while seen.last().is_none_or(|it| it["type"] != kind) {
            seen.push(self.next().await.unwrap());
        }
        seen
    }

    async fn rest(mut self) -> Vec<Value> {
        let mut seen = Vec::new();
        while let Some(data) = self.next().await {
            seen.push(data);
        }
        seen
    }
}

fn seqs(events: &[Value]) -> Vec<u64> {
    events.iter().map(|it| it["seq"].as_u64().unwrap()).collect()
}
