//! The runtime: what sessions share.

mod budgets;
mod builder;
mod config;
mod hosting;
mod live;
#[cfg(feature = "mcp")]
mod mcp;
pub mod recipe;
pub mod session;
pub mod workflow;

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use deputize_actors::actor::Clock;
use deputize_actors::port::DynJournal;
use deputize_actors::profile::Offer;
use deputize_actors::replay::Loader;
use parking_lot::Mutex;

#[cfg(any(feature = "harness", feature = "sim"))]
pub(crate) use self::builder::ModelWrapper;
pub use self::builder::RuntimeBuilder;
#[cfg(feature = "sim")]
pub(crate) use self::builder::StandIns;
pub use self::config::Config;
use self::hosting::Hosting;
pub(crate) use self::live::LiveSessions;
use self::session::{
    BranchBuilder, FindRequest, Opened, PostRequest, ResumeBuilder, SessionBuilder, View, Wanted,
    positions,
};
use self::workflow::{Contexts, LiveWorkflows, WorkflowBuilder};
use crate::command::HostCommand;
use crate::definition::{Files, Registry, Teams};
use crate::event::Timestamp;
use crate::journal::{SessionSummary, summarise};
use crate::tool::Toolbox;
use crate::{Error, Limits};

/// Models, tools, definitions and a journal, and the sessions that use them.
///
/// It runs on the tokio runtime of whoever starts a session, which needs its timer enabled.
/// Clones are cheap and share everything. **Dropping the last clone suspends every session**, so
/// keep one for as long as they should work.
///
/// ```
/// # use deputize::{Definition, Runtime};
/// let runtime = Runtime::builder()
///     .model("ollama:qwen3")
///     .agent(Definition::new("researcher", "Finds facts").tools(["Read", "Grep"]))
///     .build()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Runtime {
    pub(crate) inner: Arc<Inner>,
}

#[derive(Debug)]
pub(crate) struct Inner {
    pub(crate) toolbox: Toolbox,
    pub(crate) teams: Teams,
    pub(crate) files: Files,
    pub(crate) journal: Option<Arc<dyn DynJournal>>,
    pub(crate) hosting: Option<Hosting>,
    pub(crate) defaults: SessionDefaults,
    pub(crate) random: Mutex<fastrand::Rng>,
    pub(crate) live: Arc<LiveSessions>,
    pub(crate) opened: Arc<Opened>,
    /// `None` is the system's.
    pub(crate) clock: Option<Clock>,
    pub(crate) workflows: Arc<LiveWorkflows>,
    pub(crate) contexts: Arc<Contexts>,
}

/// What a session is started with unless its builder says otherwise.
#[derive(Clone, Debug)]
pub(crate) struct SessionDefaults {
    pub(crate) workspace: Arc<Path>,
    pub(crate) limits: Limits,
    pub(crate) team: bool,
    /// Whether agents are told of their project.
    pub(crate) briefs: bool,
    pub(crate) labels: BTreeMap<String, String>,
}

impl Runtime {
    /// Begins to describe a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// Begins to describe a new session.
    pub fn session(&self) -> SessionBuilder {
        SessionBuilder::new(self.clone())
    }

    /// Gives the session with this id when it is awaited: the live one, or else the journal's, resumed, or
    /// else a new one. Any number of tasks may open one id at once. The runtime keeps the session live until it
    /// has been [at rest for a while](RuntimeBuilder::evict_after), so a request handler need not hold it.
    ///
    /// What the builder sets is for a new session. An existing one takes only its
    /// [context](SessionBuilder::context) and [budgets](SessionBuilder::budget), and is refused unless it has
    /// the [labels](SessionBuilder::label) that are given. One that another process hosts is
    /// [`Error::HostedElsewhere`], and can be reached with [`post`](Self::post).
    ///
    /// ```
    /// # async fn answer(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// let session = runtime.open("ticket-17").label("tenant", "acme").await?;
    /// let turn = session.ask("Where is my order?").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn open(&self, id: impl Into<String>) -> SessionBuilder {
        self.session().id(id).wanting(Wanted::Any)
    }

    /// Begins to describe a search of the journal's sessions, by label or by age.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn tidy(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// let newest = runtime.find().label("tenant", "acme").page(..20).await?;
    /// let deleted = runtime.find().older_than(Duration::from_hours(90 * 24)).delete().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn find(&self) -> FindRequest {
        FindRequest::new(self.clone())
    }

    /// Begins to describe a [workflow](crate::workflow). Its name says which code it is.
    pub fn workflow(&self, name: &str) -> WorkflowBuilder {
        WorkflowBuilder::new(self.clone(), name)
    }

    /// Takes up a session of the journal where it stopped, fencing any other writer. It keeps its
    /// workspace, definitions, models and limits, and repeats nothing that was recorded.
    pub fn resume(&self, session: impl AsRef<str>) -> ResumeBuilder {
        ResumeBuilder::new(self.clone(), session.as_ref())
    }

    /// Gives a command to a session of the journal, whichever process hosts it, and fences nobody. A live
    /// host applies it once, within a second. If there is none, the next resume does.
    ///
    /// ```
    /// # use deputize::command::HostCommand;
    /// # async fn steer(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// let posted = runtime.post("nightly-review", HostCommand::interrupt("tester")).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn post(&self, session: impl AsRef<str>, command: HostCommand) -> PostRequest {
        PostRequest::new(self.clone(), session.as_ref(), command)
    }

    /// Makes a new session from a stored one's past, which is left untouched. The branch counts only its
    /// own spending, and takes over no worktree, remote task, schedule or approval. Files are not rolled back.
    ///
    /// ```
    /// # async fn what_if(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// let branch = runtime.branch("order-17").at(40).await?;
    /// let session = runtime.resume(&branch.id).await?;
    /// let turn = session.ask("Offer a voucher instead.").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn branch(&self, session: impl AsRef<str>) -> BranchBuilder {
        BranchBuilder::new(self.clone(), session.as_ref())
    }

    /// The journal's sessions by position, the newest first: `..20` is the last twenty.
    pub async fn sessions(
        &self,
        range: impl RangeBounds<usize>,
    ) -> Result<Vec<SessionSummary>, Error> {
        let journal = &**self.journal()?;
        Ok(summarise(journal, journal.sessions(positions(range)).await?).await?)
    }

    /// The session that was last at work in a folder, among the journal's newest. Workflows are left out.
    pub async fn last_session(
        &self,
        workspace: impl AsRef<Path>,
    ) -> Result<Option<SessionSummary>, Error> {
        const PAGE: usize = 200;
        let workspace = session::workspace(workspace.as_ref())?;
        let mut start = 0;
        loop {
            let page = self.sessions(start..start + PAGE).await?;
            let is_last_page = page.is_empty();
            let here = page
                .into_iter()
                .rev()
                .filter(|it| *it.workspace == *workspace && it.workflow.is_none());
            match here.max_by_key(|it| it.updated_at) {
                None if !is_last_page => start += PAGE,
                found => return Ok(found),
            }
        }
    }

    /// A session of the journal as it stands now. This only reads, so another process may be
    /// writing it.
    pub async fn view(&self, session: impl AsRef<str>) -> Result<View, Error> {
        let (journal, session) = (self.journal()?, &session.as_ref().parse()?);
        let state = Loader { journal: &**journal, session }.load(Offer::default()).await?;
        Ok(View::stored(state, journal.clone()))
    }

    /// Removes a session from the journal for good, first suspending it if it is live here.
    pub async fn delete(&self, session: impl AsRef<str>) -> Result<(), Error> {
        let (journal, session) = (self.journal()?, session.as_ref().parse()?);
        if let Some(handle) = self.inner.live.get(&session) {
            handle.suspend();
            handle.stopped().await;
        }
        Ok(journal.delete(&session).await?)
    }

    /// The versioned definitions that are kept with the journal.
    pub fn registry(&self) -> Result<Registry, Error> {
        Ok(Registry::new(self.journal()?.clone()))
    }

    /// The agent files and skills that were loaded, and all that was wrong with them.
    pub fn files(&self) -> &Files {
        &self.inner.files
    }

    /// Suspends every session, and returns once their calls are aborted, their events are
    /// stored and the MCP servers have ended.
    ///
    /// No outcome is recorded, so each can be resumed. No session starts afterwards.
    pub async fn shutdown(&self) {
        for handle in self.inner.live.close() {
            handle.stopped().await;
        }
        if let Some(hosting) = &self.inner.hosting {
            hosting.close().await;
        }
        self.inner.toolbox.close().await;
        if let Some(journal) = &self.inner.journal
            && let Err(error) = journal.tidy().await
        {
            tracing::warn!(target: "deputize::journal", "{error}");
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.inner.clock.map_or_else(|| SystemTime::now().into(), Clock::now)
    }

    pub(crate) fn random_id(&self) -> String {
        format!("{:012x}", self.inner.random.lock().u64(..1 << 48))
    }

    pub(crate) fn journal(&self) -> Result<&Arc<dyn DynJournal>, Error> {
        self.inner.journal.as_ref().ok_or(Error::NoJournal)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.live.close();
        drop(self.hosting.as_ref().map(Hosting::close));
        drop(self.toolbox.close());
    }
}
