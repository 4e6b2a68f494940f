//! The HTTP client that rig sends one call through. It adds what the host has set, and bounds what
//! comes back.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, future, stream};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use rig_core::http_client::{
    self as http, BoxedStream, Error, HttpClientExt, LazyBody, MultipartForm, Request, Response,
    StreamingResponse,
};
use serde_json::{Map, Value};

use super::watch::{MAX_LINE_BYTES, StreamWatch};

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) client: reqwest::Client,
    pub(super) headers: HeaderMap,
    pub(super) extra_body: Map<String, Value>,
    pub(super) watch: Arc<Mutex<StreamWatch>>,
}

impl HttpClientExt for Transport {
    fn send_streaming<T: Into<Bytes> + Send>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = http::Result<StreamingResponse>> + Send {
        self.stream(request.map(Into::into))
    }

    fn send<T: Into<Bytes> + Send, U: From<Bytes> + Send + 'static>(
        &self,
        _: Request<T>,
    ) -> impl Future<Output = http::Result<Response<LazyBody<U>>>> + Send + 'static {
        future::ready(Err(only_streams()))
    }

    fn send_multipart<U: From<Bytes> + Send + 'static>(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = http::Result<Response<LazyBody<U>>>> + Send + 'static {
        future::ready(Err(only_streams()))
    }
}

fn only_streams() -> Error {
    Error::instance(std::io::Error::other("every model call is streamed"))
}

impl Transport {
    async fn stream(&self, request: Request<Bytes>) -> http::Result<StreamingResponse> {
        let (mut parts, mut body) = request.into_parts();
        if !self.extra_body.is_empty() {
            let mut fields = serde_json::from_slice(&body).map_err(Error::instance)?;
            merge(&mut fields, &self.extra_body);
            body = Value::Object(fields).to_string().into();
        }
        // rig is given no key, and leaves the places for one empty.
        parts.headers.remove("x-api-key");
        parts.headers.remove("authorization");
        for (name, value) in &self.headers {
            // The betas that rig asks for and those that the host does are all needed.
            let ours = parts.headers.get(name).filter(|_| name == "anthropic-beta");
            let joined =
                ours.and_then(|it| [it.as_bytes(), value.as_bytes()].join(&b',').try_into().ok());
            parts.headers.insert(name, joined.unwrap_or_else(|| value.clone()));
        }
        let url = parts.uri.to_string();
        let request = self.client.request(parts.method, url.strip_suffix("&key=").unwrap_or(&url));
        let mut response =
            request.headers(parts.headers).body(body).send().await.map_err(Error::instance)?;

        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        if !status.is_success() {
            return Err(Error::non_success_with_details(
                status,
                headers,
                beginning_of(response).await,
            ));
        }
        let lines: BoxedStream = Box::pin(watched_lines(response, self.watch.clone()));
        let mut streaming = Response::new(lines);
        (*streaming.status_mut(), *streaming.headers_mut()) = (status, headers);
        Ok(streaming)
    }
}

/// As a JSON merge patch does.
fn merge(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (field, value) in extra {
        match (body.get_mut(field), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            (_, Value::Null) => drop(body.shift_remove(field)),
            _ => drop(body.insert(field.clone(), value.clone())),
        }
    }
}

async fn beginning_of(mut response: reqwest::Response) -> String {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).into()
}

/// The body, a line at a time, since rig takes time by the square over a long line that comes in
/// pieces. At a line that the watch refuses it stands still, so that rig never works on that.
fn watched_lines(
    response: reqwest::Response,
    watch: Arc<Mutex<StreamWatch>>,
) -> impl Stream<Item = http::Result<Bytes>> + Send {
    let lines =
        stream::unfold((response, BytesMut::new()), |(mut response, mut buffer)| async move {
            let mut searched = 0;
            let line = loop {
                let unsearched = buffer.get(searched..).unwrap_or_default();
                if let Some(end) = memchr::memchr2(b'\n', b'\r', unsearched) {
                    break Ok(buffer.split_to(searched + end + 1).freeze());
                }
                searched = buffer.len();
                match if searched > MAX_LINE_BYTES { Ok(None) } else { response.chunk().await } {
                    Ok(Some(chunk)) => buffer.extend_from_slice(&chunk),
                    Ok(None) if buffer.is_empty() => break Err(None),
                    Ok(None) => break Ok(buffer.split().freeze()),
                    Err(error) => break Err(Some(error)),
                }
            };
            Some((line, (response, buffer)))
        });
    let joining = watch.clone();
    let lines = lines.flat_map(move |line| {
        let mut watch = joining.lock();
        watch.is_alive = true;
        let (passed, end) = match line {
            Ok(line) => (watch.joiner.push(line), None),
            Err(end) => (watch.joiner.flush(), Some(Err(end))),
        };
        stream::iter(passed.into_iter().map(Ok).chain(end))
    });
    let checked = lines.then(move |line| {
        let passes = match &line {
            Ok(line) => watch.lock().see(line),
            Err(_) => watch.lock().see_end(),
        };
        async move { if passes { line } else { future::pending().await } }
    });
    checked.take_while(|line| future::ready(!matches!(line, Err(None)))).filter_map(|line| {
        future::ready(
            line.map_or_else(
                |error| error.map(|it| Err(Error::instance(it))),
                |line| Some(Ok(line)),
            ),
        )
    })
}
