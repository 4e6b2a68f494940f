//! Looking at a session, live or stored.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use deputize_actors::actor::SessionHandle;
use deputize_actors::port::DynJournal;
use deputize_actors::state::SessionState;

use super::{AgentInfo, BoardTask, Events, Page, RunInfo};
use crate::command::HostCommand;
use crate::event::{Event, Setup};
use crate::hook::ApprovalRequest;
use crate::model::Message;
use crate::runtime::hosting::read_inbox;
use crate::{Error, Limits, SessionId, Turn, Usage};

/// Reads a session. Lists are read by position, a page at a time: `0..50`, `50..100`, or `..` for
/// all. It does not keep a live session from being suspended.
///
/// ```
/// # async fn list(session: deputize::Session) -> Result<(), deputize::Error> {
/// for agent in session.view().agents(..50).await?.items {
///     println!("{} is {}", agent.origin.label(), agent.state);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct View {
    id: SessionId,
    backing: Backing,
    journal: Arc<dyn DynJournal>,
}

#[derive(Clone, Debug)]
enum Backing {
    Live(SessionHandle),
    Stored(Arc<SessionState>),
}

impl View {
    pub(super) fn live(id: SessionId, handle: SessionHandle, journal: Arc<dyn DynJournal>) -> Self {
        Self { id, backing: Backing::Live(handle), journal }
    }

    pub(crate) fn stored(state: SessionState, journal: Arc<dyn DynJournal>) -> Self {
        Self { id: state.id().clone(), backing: Backing::Stored(Arc::new(state)), journal }
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// What it was started with.
    pub async fn setup(&self) -> Result<Arc<Setup>, Error> {
        self.look(|state| state.setup().clone()).await
    }

    /// The limits in force.
    pub async fn limits(&self) -> Result<Limits, Error> {
        self.look(|state| state.limits().clone()).await
    }

    /// What all its agents have used.
    pub async fn usage(&self) -> Result<Usage, Error> {
        self.look(SessionState::usage).await
    }

    /// What its coordinator's wakes have cost. This reads the whole log.
    pub async fn wakes(&self) -> Result<super::Wakes, Error> {
        let mut counter = super::WakeCounter::default();
        self.each_event(|event| counter.see(event)).await?;
        Ok(counter.wakes)
    }

    /// The `seq` of its last event.
    pub async fn seq(&self) -> Result<u64, Error> {
        self.look(SessionState::seq).await
    }

    /// Whether no turn is in progress.
    pub async fn is_quiet(&self) -> Result<bool, Error> {
        self.look(SessionState::is_quiet).await
    }

    /// The last turn that finished.
    pub async fn last_turn(&self) -> Result<Option<Turn>, Error> {
        self.look(|state| state.last_turn().map(|turn| (**turn).clone())).await
    }

    /// The calls and questions that wait for a person, the oldest first. For a stored session, those that
    /// have expired or have a decision in the inbox are left out.
    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>, Error> {
        let list = |state: &SessionState| state.approvals().map(|it| (**it).clone()).collect();
        match &self.backing {
            Backing::Stored(state) if state.approvals().next().is_some() => {
                Ok(list(super::post::foresee(&*self.journal, &self.id).await?.state()))
            }
            _ => self.look(list).await,
        }
    }

    /// The schedules that have yet to fire, the oldest first.
    pub async fn schedules(&self) -> Result<Vec<super::Schedule>, Error> {
        self.look(|state| state.schedules().cloned().collect()).await
    }

    /// The commands that other processes have [posted](crate::Runtime::post), and no host has applied.
    pub async fn inbox(&self) -> Result<Vec<HostCommand>, Error> {
        Ok(read_inbox(&*self.journal, &self.id)
            .await?
            .into_iter()
            .map(|(_, command)| command)
            .collect())
    }

    /// Whether some process hosts it now, by its heartbeat. One that was killed seems to for five seconds.
    pub async fn is_hosted(&self) -> Result<bool, Error> {
        match &self.backing {
            Backing::Live(handle) if !handle.has_ended() => Ok(true),
            _ => Ok(self.journal.is_hosted(&self.id).await?),
        }
    }

    /// One agent, by name or id.
    pub async fn agent(&self, agent: impl ToString) -> Result<AgentInfo, Error> {
        let name = agent.to_string();
        Ok(self.look(move |state| state.agent_named(&name)).await??)
    }

    /// Agents in the order of spawning, the coordinator first.
    pub async fn agents(&self, range: impl RangeBounds<usize>) -> Result<Page<AgentInfo>, Error> {
        let range = positions(range);
        self.look(|state| state.agents(range)).await
    }

    /// Runs in the order in which they were queued.
    pub async fn runs(&self, range: impl RangeBounds<usize>) -> Result<Page<RunInfo>, Error> {
        let range = positions(range);
        self.look(|state| state.runs(range)).await
    }

    /// One agent's runs, by its name or id.
    pub async fn runs_of(
        &self,
        agent: impl ToString,
        range: impl RangeBounds<usize>,
    ) -> Result<Page<RunInfo>, Error> {
        let (name, range) = (agent.to_string(), positions(range));
        Ok(self
            .look(move |state| state.find(&name).map(|agent| state.runs_of(agent, range)))
            .await??)
    }

    /// The turns that have finished, in order.
    pub async fn turns(&self, range: impl RangeBounds<usize>) -> Result<Page<Turn>, Error> {
        let range = positions(range);
        self.look(|state| state.turns(range)).await
    }

    /// An agent's transcript, by its name or id.
    pub async fn thread(
        &self,
        agent: impl ToString,
        range: impl RangeBounds<usize>,
    ) -> Result<Page<Message>, Error> {
        let (name, range) = (agent.to_string(), positions(range));
        Ok(self
            .look(move |state| state.find(&name).map(|agent| state.thread(agent, range)))
            .await??)
    }

    /// The bytes of one of its images or PDFs, by [hash](crate::Attachment::sha256).
    pub async fn attachment(&self, sha256: &str) -> Result<Option<Arc<[u8]>>, Error> {
        Ok(self.journal.attachment(&self.id, sha256).await?)
    }

    /// Where its workflow stands, if it is one.
    pub async fn workflow(&self) -> Result<Option<crate::runtime::workflow::Lifecycle>, Error> {
        self.look(SessionState::lifecycle).await
    }

    /// A team's task board.
    pub async fn board(&self, range: impl RangeBounds<usize>) -> Result<Page<BoardTask>, Error> {
        let range = positions(range);
        self.look(|state| state.board(range)).await
    }

    /// The session's events. For a stored session the stream ends with the last one, unless it is
    /// told to [`follow`](Events::follow).
    pub fn events(&self) -> Events {
        let handle = match &self.backing {
            Backing::Live(handle) => Some(handle.clone()),
            Backing::Stored(_) => None,
        };
        Events::new(self.id.clone(), self.journal.clone(), handle)
    }

    /// Shows `see` each event so far.
    pub(crate) async fn each_event(&self, mut see: impl FnMut(&Event)) -> Result<(), Error> {
        let mut events = self.events();
        for _ in 0..self.seq().await? {
            events.next().await.transpose()?.iter().for_each(&mut see);
        }
        Ok(())
    }

    pub(crate) async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&SessionState) -> T + Send + 'static,
    ) -> Result<T, Error> {
        match &self.backing {
            Backing::Live(handle) => handle.query(look).await.map_err(Error::ended),
            Backing::Stored(state) => Ok(look(state)),
        }
    }
}

pub(crate) fn positions(range: impl RangeBounds<usize>) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => usize::MAX,
    };
    start..end
}
