//! A session's events as server-sent events. A reader is only a position in the journal, so a slow one stalls
//! nothing, and its stream goes on while the session is evicted, opened again or moved to another process.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::host::Host;
use super::reply::Answer;
use crate::runtime::session::{Events, Update, View};
use crate::{AgentId, Error, SessionId};

type Updates = BoxStream<'static, Result<Update, Error>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wish {
    /// The `seq` to start at. The default is 1, and `Last-Event-ID` wins over this.
    from: Option<u32>,
    /// Only the events of the agent with this name or id, and the messages that it sent.
    thread: Option<String>,
    /// Only the coordinator's view: its own work, the turns, what passes to and from delegates, and approvals.
    #[serde(default)]
    condensed: bool,
    /// Adds the pieces of replies, as the named events `delta`, `discard` and `gap`, which have no id.
    #[serde(default)]
    deltas: bool,
    /// With `false`, the stream ends at the last event that there is now.
    follow: Option<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Following {
    next: u64,
    thread: Option<AgentId>,
    condensed: bool,
    deltas: bool,
}

impl Following {
    pub(super) fn from_seq(next: u64) -> Self {
        Self { next, thread: None, condensed: false, deltas: false }
    }

    fn read(self, events: Events) -> Updates {
        let events = if self.condensed { events.condensed() } else { events };
        let events = self.thread.into_iter().fold(events.from_seq(self.next), Events::thread);
        if self.deltas {
            events.with_deltas().boxed()
        } else {
            events.map(|it| it.map(Update::Event)).boxed()
        }
    }
}

pub(super) struct EventStream(BoxStream<'static, Result<sse::Event, Infallible>>);

pub(super) async fn stream(call: Call<Wish>) -> Result<EventStream, ApiError> {
    let (session, Call { host, head, query, .. }) = (call.session().await?, call);
    let last = head.headers.get("last-event-id").filter(|it| !it.is_empty()).map(|it| {
        let seq = it.to_str().ok().filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
        seq.and_then(|it| it.parse::<u64>().ok())
            .ok_or_else(|| ApiError::malformed("Last-Event-ID must be a seq"))
    });
    let next = last.transpose()?.map(|seq| seq.saturating_add(1)).or(query.from.map(u64::from));
    let thread = match query.thread.as_deref() {
        Some(_) if query.condensed => {
            return Err(ApiError::unprocessable("choose a thread or the condensed view, not both"));
        }
        Some(name) => {
            Some(host.look(&session, |view: View| async move { view.agent(name).await }).await?.id)
        }
        None => None,
    };
    let following = Following {
        next: next.unwrap_or(1),
        thread,
        condensed: query.condensed,
        deltas: query.deltas,
    };
    let place = host.lasting_place()?;
    let updates = match query.follow {
        Some(false) => {
            following.read(Events::new(session.id, host.runtime().journal()?.clone(), None))
        }
        _ => follow(host, session.id, following),
    };
    let frames = updates.map(move |update| {
        let _held_while_it_streams = &place;
        Ok(frame(&update))
    });
    // Some proxies and clients show no head until there is a body.
    Ok(EventStream(stream::iter([Ok(sse::Event::default().comment("open"))]).chain(frames).boxed()))
}

fn frame(update: &Result<Update, Error>) -> sse::Event {
    let frame = sse::Event::default();
    let framed = match update {
        Ok(Update::Event(event)) => frame.id(event.seq.to_string()).json_data(event),
        Ok(other @ Update::Delta(_)) => frame.event("delta").json_data(other),
        Ok(other @ Update::Discard { .. }) => frame.event("discard").json_data(other),
        Ok(other @ Update::Gap { .. }) => frame.event("gap").json_data(other),
        Err(error) => frame
            .event("failure")
            .json_data(json!({ "type": "failure", "message": error.to_string() })),
    };
    framed.unwrap_or_else(|_| sse::Event::default().comment("an update could not be written"))
}

/// Goes on until the server closes, or after an error.
pub(super) fn follow(host: Arc<Host>, id: SessionId, following: Following) -> Updates {
    let closed = host.closed.clone().cancelled_owned();
    let follower = Follower { host, id, following, source: None };
    let next = |follower: Option<Follower>| async {
        let mut follower = follower?;
        let update = follower.next().await?;
        let goes_on = update.is_ok();
        Some((update, goes_on.then_some(follower)))
    };
    stream::unfold(Some(follower), next).take_until(closed).boxed()
}

struct Follower {
    host: Arc<Host>,
    id: SessionId,
    following: Following,
    /// With whether it is a live session's. Otherwise the journal is polled.
    source: Option<(Updates, bool)>,
}

impl Follower {
    async fn next(&mut self) -> Option<Result<Update, Error>> {
        let (runtime, id) = (self.host.runtime(), &self.id);
        let (live, journal) = (&runtime.inner.live, runtime.journal().ok()?);
        let open = |following: Following, handle: Option<_>| {
            let is_live = handle.is_some();
            (following.read(Events::new(id.clone(), journal.clone(), handle).follow()), is_live)
        };
        loop {
            let (updates, is_live) = self.source.get_or_insert_with(|| {
                open(self.following, live.get(id).filter(|it| !it.has_ended()))
            });
            tokio::select! {
                biased;
                update = updates.next() => match update {
                    None => self.source = None,
                    Some(update) => {
                        if let Ok(Update::Event(event)) = &update {
                            self.following.next = event.seq + 1;
                        }
                        return Some(update);
                    }
                },
                handle = live.wait_for(id), if !*is_live => self.source = Some(open(self.following, Some(handle?))),
            }
        }
    }
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        // nginx would otherwise hold events back.
        ([("x-accel-buffering", "no")], Sse::new(self.0).keep_alive(KeepAlive::default()))
            .into_response()
    }
}

impl Answer for EventStream {
    fn describe(_: &mut SchemaGenerator) -> Value {
        let description = "Server-sent events. Each `data` is an event's JSON, with `seq`, `at`, `session`, `agent` \
            and `type`, and each `id` is its `seq`. A named event `failure` ends a stream that cannot go on.";
        json!({ "200": { "description": description, "content": { "text/event-stream": {} } } })
    }
}
