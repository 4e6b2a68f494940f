//! Events and the pieces of replies, merged into one order.
//!
//! Events come from the journal and deltas from a channel that drops the oldest when it is full. A call's
//! deltas are all sent after its `model.requested` is committed and before its result is reported. So each
//! is held until that event has been given, and the channel is emptied before any later event is.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use serde::Serialize;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::Events;
use crate::event::{Event, EventKind};
use crate::model::{Delta, DeltaKind};
use crate::{AgentId, Error};

/// One item of [`Updates`]. As JSON it is the event itself, or has the `type` `delta`, `discard` or `gap`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Update {
    /// A piece of the reply that an agent is writing.
    Delta(Delta),
    /// The deltas of this agent's `model_call` are void: it failed or was stopped, or a hook changed its reply.
    /// Erase them. Any text that takes their place follows.
    #[non_exhaustive]
    Discard { agent: AgentId, model_call: u64 },
    /// The reader fell behind, and this many deltas were `lost`. The text among them still comes, just before
    /// its `model.replied`. Reasoning and arguments do not.
    #[non_exhaustive]
    Gap { lost: u64 },
    /// An event, which is in the journal.
    #[serde(untagged)]
    Event(Event),
}

/// A session's events and deltas in one order, for a user interface. An error is its last item.
///
/// Append each text delta, and erase at a [`Discard`](Update::Discard). At its `model.replied` you then have
/// exactly the reply's text, whether or not the model streams and however slowly you read.
///
/// ```
/// use deputize::{model::DeltaKind, session::Update};
///
/// # async fn show(session: deputize::Session) -> Result<(), deputize::Error> {
/// let mut updates = session.ask("Where is my order?").stream().await?; // ends with the turn
/// while let Some(update) = updates.next().await {
///     match update? {
///         Update::Delta(delta) if delta.kind == DeltaKind::Text => print!("{}", delta.text),
///         Update::Discard { .. } => println!(" [starting again]"),
///         _ => {}
///     }
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "a stream does nothing until it is read"]
pub struct Updates(BoxStream<'static, Result<Update, Error>>);

struct Merger {
    events: Events,
    deltas: Option<Receiver<Delta>>,
    /// The `seq` of the last event that was taken.
    seq: u64,
    /// The deltas of calls whose `model.requested` is yet to come, by its `seq`.
    early: BTreeMap<u64, Vec<Delta>>,
    calls: BTreeMap<AgentId, OpenCall>,
    ready: VecDeque<Update>,
}

#[derive(Default)]
struct OpenCall {
    seq: u64,
    /// How many of its deltas have been given. After one is lost, no later one is.
    pieces: usize,
    text: String,
}

impl Updates {
    pub(super) fn new(events: Events, deltas: Option<Receiver<Delta>>) -> Self {
        let (seq, early, calls, ready) = Default::default();
        let merger = Merger { events, deltas, seq, early, calls, ready };
        let next = |mut merger: Merger| async move { Some((merger.next().await?, merger)) };
        Self(stream::unfold(merger, next).fuse().boxed())
    }

    /// The next update. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Update, Error>> {
        self.0.next().await
    }
}

impl Merger {
    async fn next(&mut self) -> Option<Result<Update, Error>> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Some(Ok(update));
            }
            tokio::select! {
                biased;
                event = self.events.next() => match event? {
                    Ok(event) => self.take_event(event),
                    Err(error) => return Some(Err(error)),
                },
                Some(received) = OptionFuture::from(self.deltas.as_mut().map(Receiver::recv)) => match received {
                    Ok(delta) => self.take_delta(delta),
                    Err(RecvError::Lagged(lost)) => self.ready.push_back(Update::Gap { lost }),
                    Err(RecvError::Closed) => self.deltas = None,
                },
            }
        }
    }

    fn take_event(&mut self, event: Event) {
        // No more than are there now, since models go on writing.
        for _ in 0..self.deltas.as_ref().map_or(0, Receiver::len) {
            match self.deltas.as_mut().map(Receiver::try_recv) {
                Some(Ok(delta)) => self.take_delta(delta),
                Some(Err(TryRecvError::Lagged(lost))) => self.ready.push_back(Update::Gap { lost }),
                _ => break,
            }
        }
        match (event.agent, &event.kind) {
            (Some(agent), EventKind::ModelRequested { compaction: false, .. }) => {
                self.discard(agent);
                self.calls.insert(agent, OpenCall { seq: event.seq, ..OpenCall::default() });
            }
            (Some(agent), EventKind::ModelReplied(reply)) => self.complete(agent, &reply.text),
            (
                Some(agent),
                EventKind::ModelRetrying { .. }
                | EventKind::ModelFailed { .. }
                | EventKind::AgentRestarted { .. }
                | EventKind::RunFinished { .. },
            ) => self.discard(agent),
            (None, EventKind::SessionSuspended { .. }) => {
                self.calls
                    .keys()
                    .copied()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|it| self.discard(it));
            }
            _ => {}
        }
        self.seq = event.seq;
        self.ready.push_back(Update::Event(event));
        let later = self.early.split_off(&(self.seq + 1));
        for delta in std::mem::replace(&mut self.early, later).into_values().flatten() {
            self.take_delta(delta);
        }
    }

    fn take_delta(&mut self, delta: Delta) {
        if delta.model_call > self.seq {
            if self.events.shows_calls_of(delta.agent) {
                self.early.entry(delta.model_call).or_default().push(delta);
            }
        } else if let Some(call) = self.calls.get_mut(&delta.agent)
            && (call.seq, call.pieces) == (delta.model_call, delta.index)
        {
            call.pieces += 1;
            call.text.extend((delta.kind == DeltaKind::Text).then_some(&*delta.text));
            self.ready.push_back(Update::Delta(delta));
        }
    }

    fn discard(&mut self, agent: AgentId) {
        if let Some(call) = self.calls.remove(&agent).filter(|call| call.pieces > 0) {
            self.ready.push_back(Update::Discard { agent, model_call: call.seq });
        }
    }

    /// Gives what the deltas so far lack of a reply's text.
    fn complete(&mut self, agent: AgentId, text: &str) {
        // A stream that began in the middle of the call has not seen its request.
        let call = self.calls.remove(&agent).unwrap_or_default();
        let rest = text.strip_prefix(&call.text).unwrap_or_else(|| {
            self.ready.push_back(Update::Discard { agent, model_call: call.seq });
            text
        });
        if !rest.is_empty() {
            self.ready.push_back(Update::Delta(Delta::rest(agent, call.seq, rest)));
        }
    }
}

impl Stream for Updates {
    type Item = Result<Update, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}
