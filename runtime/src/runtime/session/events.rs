//! Subscriptions. A subscriber is only a position in the journal, so it can be as slow as it likes.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use deputize_actors::actor::SessionHandle;
use deputize_actors::port::DynJournal;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;

use super::Updates;
use crate::event::{Event, EventKind};
use crate::model::Delta;
use crate::{AgentId, Error, Party, Session, SessionId};

const PAGE: u64 = 512;
/// How often to look for events that another process writes.
const POLL: Duration = Duration::from_millis(100);
/// A session that has long been still is looked at less often, since a server may follow thousands.
const LONGEST_POLL: Duration = Duration::from_millis(500);

/// A session's events in order, each once it is in the journal. It neither slows the agents nor
/// misses an event. An error is its last item.
#[must_use = "a stream does nothing until it is read"]
pub struct Events {
    cursor: Cursor,
    filter: Filter,
    ready: VecDeque<Event>,
    reading: Option<BoxFuture<'static, Result<Vec<Event>, Error>>>,
    ended: bool,
    /// If set, the stream ends with the turn in progress, and keeps its session live until then.
    turn_of: Option<Session>,
    /// If the session is live in this runtime.
    handle: Option<SessionHandle>,
}

#[derive(Clone, Debug)]
struct Cursor {
    session: SessionId,
    journal: Arc<dyn DynJournal>,
    next: u64,
    /// The last committed `seq`, if the session is live in this runtime.
    committed: Option<watch::Receiver<u64>>,
    follow: bool,
}

#[derive(Clone, Copy, Debug)]
enum Filter {
    All,
    Thread(AgentId),
    Condensed,
}

impl Events {
    pub(crate) fn new(
        session: SessionId,
        journal: Arc<dyn DynJournal>,
        handle: Option<SessionHandle>,
    ) -> Self {
        let committed = handle.as_ref().map(SessionHandle::committed);
        let cursor = Cursor { session, journal, next: 1, committed, follow: false };
        Self {
            cursor,
            filter: Filter::All,
            ready: VecDeque::new(),
            reading: None,
            ended: false,
            turn_of: None,
            handle,
        }
    }

    pub(super) fn until_quiet(self, session: Session) -> Self {
        Self { turn_of: Some(session), ..self }
    }

    pub(super) fn shows_calls_of(&self, agent: AgentId) -> bool {
        match self.filter {
            Filter::All => true,
            Filter::Thread(shown) => agent == shown,
            Filter::Condensed => agent == AgentId::MAIN,
        }
    }

    /// Starts at the event with this `seq`.
    pub fn from_seq(mut self, seq: u64) -> Self {
        self.cursor.next = seq.max(1);
        Self { ready: VecDeque::new(), reading: None, ended: false, ..self }
    }

    /// Keeps only one agent's events, and the messages that it sent.
    pub fn thread(self, agent: AgentId) -> Self {
        Self { filter: Filter::Thread(agent), ..self }
    }

    /// Keeps the coordinator's view: its own work, the turns, and each task, message and outcome
    /// that goes to or comes from a delegate, and all that waits for a person.
    pub fn condensed(self) -> Self {
        Self { filter: Filter::Condensed, ..self }
    }

    /// On a stored session, waits for the events that another process will write, and never ends.
    pub fn follow(mut self) -> Self {
        self.cursor.follow = true;
        self
    }

    /// Adds the pieces of each reply, in order between its `model.requested` and its `model.replied`. A reply
    /// that was written earlier, or in another process, comes as one piece.
    pub fn with_deltas(self) -> Updates {
        let deltas = self.handle.as_ref().map(SessionHandle::deltas);
        Updates::new(self, deltas)
    }

    /// The next event. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        StreamExt::next(self).await
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            let next = this.ready.pop_front();
            if this
                .turn_of
                .take_if(|_| {
                    matches!(
                        next,
                        Some(Event {
                            kind: EventKind::TurnFinished(_) | EventKind::TurnPaused { .. },
                            ..
                        })
                    )
                })
                .is_some()
            {
                (this.ready, this.ended) = (VecDeque::new(), true);
            }
            match next {
                Some(event) if this.filter.keeps(&event) => return Poll::Ready(Some(Ok(event))),
                Some(_) => continue,
                None if this.ended => return Poll::Ready(None),
                None => {}
            }
            let reading = this.reading.get_or_insert_with(|| this.cursor.clone().read().boxed());
            let page = ready!(reading.poll_unpin(context));
            this.reading = None;
            this.ended = !page.as_ref().is_ok_and(|page| !page.is_empty());
            this.ready = page?.into();
            this.cursor.next += this.ready.len() as u64;
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events")
            .field("cursor", &self.cursor)
            .field("filter", &self.filter)
            .finish_non_exhaustive()
    }
}

impl Cursor {
    /// The next page, which is empty only at the end.
    async fn read(mut self) -> Result<Vec<Event>, Error> {
        let next = self.next;
        if let Some(committed) = &mut self.committed {
            // An error means that the session has stopped, and the journal has all there will be.
            let _ = committed.wait_for(|&seq| seq >= next).await;
        }
        let mut pause = POLL;
        loop {
            let page = self.journal.read(&self.session, next..next.saturating_add(PAGE)).await?;
            if !page.is_empty() || !self.follow || self.committed.is_some() {
                return Ok(page);
            }
            tokio::time::sleep(pause).await;
            pause = (pause + POLL / 10).min(LONGEST_POLL);
        }
    }
}

impl Filter {
    fn keeps(self, event: &Event) -> bool {
        match (self, &event.kind) {
            (Self::Thread(agent), EventKind::MessageSent(envelope))
                if envelope.from == Party::Agent(agent) =>
            {
                true
            }
            (Self::Thread(agent), _) => event.agent == Some(agent),
            (Self::All, _)
            | (
                Self::Condensed,
                EventKind::AgentSpawned(_)
                | EventKind::MessageSent(_)
                | EventKind::MessageReturned(_)
                | EventKind::ApprovalRequested { .. }
                | EventKind::ApprovalDecided { .. }
                | EventKind::ApprovalWithdrawn { .. }
                | EventKind::RunFinished { .. },
            ) => true,
            (Self::Condensed, _) => event.agent.is_none_or(|agent| agent == AgentId::MAIN),
        }
    }
}

/// The pieces of replies as models write them. Deltas are not stored, so a reader that falls
/// thousands behind skips some; the whole reply is always in the `model.replied` event. The stream
/// ends when the session is suspended.
#[must_use = "a stream does nothing until it is read"]
pub struct DeltaStream(BoxStream<'static, Delta>);

impl DeltaStream {
    pub(super) fn new(handle: &SessionHandle) -> Self {
        let deltas =
            stream::unfold((handle.deltas(), handle.clone()), |(mut deltas, handle)| async move {
                loop {
                    let received = tokio::select! {
                        biased;
                        received = deltas.recv() => received,
                        () = handle.stopped() => return None,
                    };
                    match received {
                        Ok(delta) => return Some((delta, (deltas, handle))),
                        Err(RecvError::Lagged(_)) => {}
                        Err(RecvError::Closed) => return None,
                    }
                }
            });
        Self(deltas.fuse().boxed())
    }

    /// The next delta. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Delta> {
        self.0.next().await
    }
}

impl Stream for DeltaStream {
    type Item = Delta;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Delta>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for DeltaStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeltaStream").finish_non_exhaustive()
    }
}
