//! Starting and resuming sessions.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::{Resumption, SessionHandle};
use deputize_actors::profile::Profiles;
use deputize_actors::protocol::{Catalog, Setup};
use deputize_actors::replay::Loader;
use futures::future::BoxFuture;

use super::Lease;
use super::project::with_project;
use crate::command::HostCommand;
use crate::definition::{CoordinatorChoice, Versions};
use crate::journal::MemoryJournal;
use crate::runtime::SessionDefaults;
use crate::runtime::hosting::read_inbox;
use crate::tool::Toolset;
use crate::{Error, Limits, Runtime, Session, SessionId, WhenFull};

/// Describes a new [`Session`]. What is not set here comes from the runtime.
#[derive(Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct SessionBuilder {
    runtime: Runtime,
    settings: SessionDefaults,
    id: Option<String>,
    workspace: Option<PathBuf>,
    coordinator: Option<String>,
    refused: Option<Error>,
    pub(crate) lease: Lease,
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
            refused: None,
            lease: Lease::default(),
        }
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
        self.settings.labels.insert(key.into(), value.into());
        self
    }

    /// The team and the workspace that it would start with, if it could start.
    #[cfg(feature = "serve")]
    pub(crate) async fn preview(self) -> Result<(Arc<Catalog>, Arc<Path>), Error> {
        self.refused.map_or(Ok(()), Err)?;
        self.settings.limits.validate()?;
        let toolset = self.runtime.inner.toolbox.toolset().await;
        let workspace = self.workspace.as_deref().map_or(Ok(self.settings.workspace), workspace)?;
        Ok((team(&self.runtime, &toolset, self.coordinator).await?.0, workspace))
    }

    /// Resumes a session in its place, under the same lease.
    pub(crate) fn resume(&self, id: &SessionId) -> ResumeBuilder {
        ResumeBuilder { lease: self.lease.clone(), ..self.runtime.resume(id) }
    }

    /// Starts it. It is quiet until it is asked something.
    pub async fn start(self) -> Result<Session, Error> {
        self.start_boxed().await
    }

    /// An `async fn` is compiled again in each crate that awaits it, and this one holds the MCP client.
    fn start_boxed(self) -> BoxFuture<'static, Result<Session, Error>> {
        Box::pin(self.start_now())
    }

    async fn start_now(self) -> Result<Session, Error> {
        self.refused.map_or(Ok(()), Err)?;
        self.settings.limits.validate()?;
        let (runtime, settings) = (&self.runtime.inner, self.settings);
        let workspace = self.workspace.as_deref().map_or(Ok(settings.workspace), workspace)?;
        let toolset = runtime.toolbox.toolset().await;
        let (mut catalog, mut profiles) = team(&self.runtime, &toolset, self.coordinator).await?;
        let mut warnings = Vec::new();
        if settings.briefs {
            (catalog, warnings) =
                with_project(&self.runtime, &catalog, &toolset.offer, &workspace).await?;
            profiles = Arc::new(Profiles::new(catalog.clone(), toolset.offer.clone()));
        }

        let id: SessionId = self.id.unwrap_or_else(|| self.runtime.random_id()).parse()?;
        let mut setup = Setup::new(workspace, settings.limits, catalog);
        (setup.team, setup.labels, setup.seed) =
            (settings.team, settings.labels, runtime.random.lock().u32(..));

        runtime.live.vacate(&id).await?;
        self.lease.confirm().await?;
        let journal = runtime.journal.clone().unwrap_or_else(|| Arc::new(MemoryJournal::new()));
        let started = SessionHandle::start(
            id.clone(),
            Arc::new(setup),
            profiles,
            toolset.ports.clone(),
            journal.clone(),
        );
        let handle = started.await.map_err(Error::ended)?;
        let session = Session::new(id, handle, journal, runtime);
        warn_of_outages(&session, &toolset).await?;
        for warning in warnings {
            session.command(HostCommand::warn(warning)).await?;
        }
        Ok(session)
    }
}

async fn warn_of_outages(session: &Session, toolset: &Toolset) -> Result<(), Error> {
    for (_, cause) in &toolset.offer.outages {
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

/// Resumes a session when it is awaited. Work that was cut short goes on at once, and
/// [`Session::quiet`] waits for it.
#[derive(Debug)]
#[must_use = "nothing is resumed until this is awaited"]
pub struct ResumeBuilder {
    runtime: Runtime,
    id: String,
    settings: Vec<(String, String)>,
    model: Option<String>,
    lease: Lease,
}

impl ResumeBuilder {
    pub(crate) fn new(runtime: Runtime, id: &str) -> Self {
        Self { runtime, id: id.into(), settings: Vec::new(), model: None, lease: Lease::default() }
    }

    /// Changes one limit from here on, as [`Limits::set`] does: to lift a spent budget, say.
    /// Work that the budget cut short goes on only after [`Session::retry`].
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Moves it to another model before any call is made, as [`Session::set_model`] does.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    async fn resume(self) -> Result<Session, Error> {
        let (runtime, journal, id) =
            (&self.runtime.inner, self.runtime.journal()?, self.id.parse()?);
        runtime.live.vacate(&id).await?;
        // All that can be refused comes before the claim, so that a refusal fences nobody.
        let loader = Loader { journal: &**journal, session: &id };
        let toolset = runtime.toolbox.toolset().await;
        let mut state = loader.load(toolset.offer.clone()).await?;
        let mut limits = state.limits().clone();
        self.settings.iter().try_for_each(|(name, value)| limits.set(name, value))?;
        let change = self.model.zip(toolset.ports.directory.as_ref()).map(|(model, directory)| {
            directory.change_to(&model).map_err(|cause| Error::Model { model, cause })
        });
        let change = change.transpose()?;
        self.lease.confirm().await?;
        let epoch = journal.claim(&id).await?;
        // If it still holds, any successor's claim comes after this one, and so fences it.
        self.lease.confirm().await?;
        loader.catch_up(&mut state).await?;
        let inbox = read_inbox(&**journal, &id).await?;
        let keys: Vec<String> = inbox.iter().map(|(key, _)| key.to_string()).collect();
        let resumption = Resumption { limits, model: change, inbox };

        let resumed =
            SessionHandle::resume(state, resumption, epoch, toolset.ports.clone(), journal.clone());
        let session =
            Session::new(id, resumed.await.map_err(Error::ended)?, journal.clone(), runtime);
        warn_of_outages(&session, &toolset).await?;
        // A journal that cannot be written shows here, rather than at the first use.
        session.handle().query(|_| ()).await.map_err(Error::ended)?;
        if !keys.is_empty() {
            journal.remove_from_inbox(session.id(), keys).await?;
        }
        Ok(session)
    }
}

impl IntoFuture for ResumeBuilder {
    type Output = Result<Session, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.resume())
    }
}
