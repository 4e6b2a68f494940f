//! Describing a session, and starting it.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::{Links, SessionHandle};
use deputize_actors::profile::Profiles;
use deputize_actors::protocol::{Catalog, HostValues, Setup, check_text};
use futures::future::BoxFuture;

use super::project::with_project;
use super::{Lease, ResumeBuilder};
use crate::command::HostCommand;
use crate::definition::{CoordinatorChoice, Versions};
use crate::journal::MemoryJournal;
use crate::runtime::SessionDefaults;
use crate::tool::Toolset;
use crate::{Error, Limits, Runtime, Session, SessionId, Tool, Wake, WhenFull};

/// Describes a new [`Session`]. What is not set here comes from the runtime. Awaiting it
/// [starts](Self::start) it.
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct SessionBuilder {
    pub(super) runtime: Runtime,
    settings: SessionDefaults,
    pub(super) id: Option<String>,
    workspace: Option<PathBuf>,
    coordinator: Option<String>,
    model: Option<String>,
    instructions: Option<Arc<str>>,
    /// Those given here, without the runtime's.
    pub(super) labels: BTreeMap<String, String>,
    pub(super) budgets: Vec<String>,
    host_values: HostValues,
    turn_tools: Vec<Tool>,
    pub(super) wanted: Wanted,
    refused: Option<Error>,
    pub(crate) lease: Lease,
    pub(crate) folds: Option<Arc<super::Folds>>,
}

/// Which session with a builder's id will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    New,
    Any,
    /// One that exists, whatever its labels.
    Existing,
}

impl SessionBuilder {
    pub(crate) fn new(runtime: Runtime) -> Self {
        let settings = runtime.inner.defaults.clone();
        Self {
            runtime,
            settings,
            id: None,
            workspace: None,
            coordinator: None,
            model: None,
            instructions: None,
            labels: BTreeMap::new(),
            budgets: Vec::new(),
            host_values: HostValues::default(),
            turn_tools: Vec::new(),
            wanted: Wanted::New,
            refused: None,
            lease: Lease::default(),
            folds: None,
        }
    }

    pub(crate) fn wanting(self, wanted: Wanted) -> Self {
        Self { wanted, ..self }
    }

    /// Chooses its id. The default is random.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets the folder that its tools work in.
    pub fn workspace(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace = Some(path.into());
        self
    }

    /// Makes a definition its coordinator, as [`RuntimeBuilder::coordinator`](crate::RuntimeBuilder::coordinator) does.
    pub fn coordinator(mut self, name: impl Into<String>) -> Self {
        self.coordinator = Some(name.into());
        self
    }

    /// Gives it a model in place of the runtime's, as `PROVIDER:NAME` or an alias.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Adds text to the system prompt of each of its agents, but for remotes. It is stored with the session.
    pub fn instructions(self, text: impl Into<Arc<str>>) -> Self {
        Self { instructions: Some(text.into()).filter(|it| !it.trim().is_empty()), ..self }
    }

    /// Gives it a value of the host's, such as its tenant or a database pool. Tools and approval rules read
    /// that with [`ToolContext::get`](crate::tool::ToolContext::get), and hooks with that or
    /// [`Request::get`](crate::model::Request::get). It has one value of each type.
    ///
    /// No model sees it and it is not stored, so give it again on a resume. A live session keeps what it has.
    pub fn context<T: Any + Send + Sync>(self, value: T) -> Self {
        Self { host_values: self.host_values.with(value), ..self }
    }

    /// Has it draw on a [shared budget](Runtime::set_budget). It can draw on several, and stops at the first
    /// that is spent.
    pub fn budget(mut self, name: impl Into<String>) -> Self {
        self.budgets.push(name.into());
        self
    }

    /// If it is [opened](Runtime::open) in the middle of a turn, gives that turn
    /// [a tool of its own](super::AskRequest::tool) again.
    pub fn turn_tool(mut self, tool: Tool) -> Self {
        self.turn_tools.push(tool);
        self
    }

    /// Lets any two of its agents message each other, and gives them a task board.
    pub fn team(mut self, team: bool) -> Self {
        self.settings.team = team;
        self
    }

    /// Sets how many delegates may run at once, from 1 to 25.
    pub fn max_concurrent(mut self, delegates: u32) -> Self {
        self.settings.limits.max_concurrent = delegates;
        self
    }

    /// Sets what happens to a spawn past that cap.
    pub fn when_full(mut self, policy: WhenFull) -> Self {
        self.settings.limits.when_full = policy;
        self
    }

    /// Sets when a delegate's result wakes its owner.
    ///
    /// ```
    /// # async fn gather(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// let session = runtime.session().wake(deputize::Wake::Together).start().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn wake(mut self, wake: Wake) -> Self {
        self.settings.limits.wake = wake;
        self
    }

    /// Sets all its limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Sets one limit by name, as [`Limits::set`] does.
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        let refused = self.settings.limits.set(name, &value.to_string()).err().map(Error::from);
        self.refused = self.refused.or(refused);
        self
    }

    /// Stores a note of the host's with it, such as whose it is.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// The team and the workspace that it would start with, if it could start.
    #[cfg(feature = "serve")]
    pub(crate) async fn preview(mut self) -> Result<(Arc<Catalog>, Arc<Path>), Error> {
        self.check()?;
        let toolset = self.runtime.inner.toolbox.toolset().await;
        let workspace = self.workspace.as_deref().map_or(Ok(self.settings.workspace), workspace)?;
        Ok((team(&self.runtime, &toolset, self.coordinator).await?.0, workspace))
    }

    /// The limits that it would start with, and the labels that it was given.
    #[cfg(feature = "serve")]
    pub(crate) fn terms(&self) -> Result<(Limits, &BTreeMap<String, String>), Error> {
        let mut checked = self.clone();
        checked.check()?;
        Ok((checked.settings.limits, &self.labels))
    }

    /// Resumes a session in its place, with the same context and under the same lease.
    pub(crate) fn resume(&self, id: &SessionId) -> ResumeBuilder {
        let mut resume = self.runtime.resume(id);
        (resume.lease, resume.host_values) = (self.lease.clone(), self.host_values.clone());
        resume.folds.clone_from(&self.folds);
        resume.tools.clone_from(&self.turn_tools);
        resume
    }

    /// Starts it. It is quiet until it is asked something.
    pub async fn start(self) -> Result<Session, Error> {
        self.await
    }

    /// Refuses a bad setting, and adds the budgets to the limits.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        self.refused.take().map_or(Ok(()), Err)?;
        let all = &mut self.settings.limits.budgets;
        for name in &self.budgets {
            if !all.contains(name) {
                all.push(name.clone());
            }
        }
        if !self.budgets.is_empty() {
            self.budgets.clone_from(all);
        }
        self.instructions.iter().try_for_each(|it| check_text("the instructions", it))?;
        Ok(self.settings.limits.validate()?)
    }

    pub(super) async fn start_new(mut self) -> Result<Session, Error> {
        self.check()?;
        for name in &self.settings.limits.budgets {
            self.runtime.budget(name).await?;
        }
        let (runtime, mut settings) = (&self.runtime.inner, self.settings);
        let workspace = self.workspace.as_deref().map_or(Ok(settings.workspace), workspace)?;
        let toolset = runtime.toolbox.toolset().await;
        let (mut catalog, mut profiles) = team(&self.runtime, &toolset, self.coordinator).await?;
        let (usual, mut warnings) = (catalog.clone(), Vec::new());
        if settings.briefs {
            (catalog, warnings) =
                with_project(&self.runtime, &catalog, &toolset.offer, &workspace).await?;
        }
        if let Some(change) = self.model.and_then(|model| toolset.change_to(model)).transpose()? {
            let models = &mut Arc::make_mut(&mut catalog).models;
            models.learn(&change);
            models.default_yields = false;
        }
        if self.instructions.is_some() {
            Arc::make_mut(&mut catalog).instructions = self.instructions;
        }
        if !Arc::ptr_eq(&catalog, &usual) {
            profiles = Arc::new(Profiles::new(catalog.clone(), toolset.offer.clone()));
        }
        settings.labels.extend(self.labels);

        let id: SessionId = self.id.unwrap_or_else(|| self.runtime.random_id()).parse()?;
        let mut setup = Setup::new(workspace, settings.limits, catalog);
        (setup.team, setup.labels, setup.seed) =
            (settings.team, settings.labels, runtime.random.lock().u32(..));

        runtime.live.vacate(&id).await?;
        self.lease.confirm().await?;
        let journal = runtime.journal.clone().unwrap_or_else(|| Arc::new(MemoryJournal::new()));
        let (ports, setup) = (toolset.ports.clone(), Arc::new(setup));
        let links = Links { ports, journal: journal.clone(), host_values: self.host_values };
        let started = SessionHandle::start(id.clone(), setup.clone(), profiles, links);
        let session =
            Session::new(id, setup, started.await.map_err(Error::ended)?, journal, runtime);
        warn_of_outages(&session, &toolset).await?;
        for warning in warnings {
            session.command(HostCommand::warn(warning)).await?;
        }
        Ok(session)
    }
}

impl IntoFuture for SessionBuilder {
    type Output = Result<Session, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        if self.wanted == Wanted::New { Box::pin(self.start_new()) } else { Box::pin(self.open()) }
    }
}

pub(super) async fn warn_of_outages(session: &Session, toolset: &Toolset) -> Result<(), Error> {
    for cause in &toolset.warnings {
        session.command(HostCommand::warn(cause.as_str())).await?;
    }
    Ok(())
}

async fn team(
    runtime: &Runtime,
    toolset: &Toolset,
    coordinator: Option<String>,
) -> Result<(Arc<Catalog>, Arc<Profiles>), Error> {
    let profiles =
        |catalog: &Arc<Catalog>| Arc::new(Profiles::new(catalog.clone(), toolset.offer.clone()));
    let teams = &runtime.inner.teams;
    let choice = match (coordinator, &teams.fixed) {
        (None, Some(usual)) => {
            return Ok((usual.clone(), toolset.usual.get_or_init(|| profiles(usual)).clone()));
        }
        (None, None) => teams.usual.clone(),
        (name, _) => CoordinatorChoice { name, roster: None },
    };
    let versions = match runtime.registry() {
        Ok(registry) => registry.versions().await?,
        Err(_) => Versions::default(),
    };
    let catalog = teams.assemble(&choice, &versions)?;
    Ok((catalog.clone(), profiles(&catalog)))
}

/// A folder's real path, against which the tools check every other.
pub(crate) fn workspace(path: &Path) -> Result<Arc<Path>, Error> {
    let refuse = |cause: String| Error::Workspace { path: path.into(), cause };
    match path.canonicalize().map_err(|error| refuse(error.to_string()))? {
        real if !real.is_dir() => Err(refuse("it is not a folder".into())),
        real if real.to_str().is_none() => {
            Err(refuse("its path is not UTF-8, so it cannot be stored".into()))
        }
        real => Ok(real.into()),
    }
}
