//! A runtime described as data, so that any program can take up a session that another began.

mod digests;
mod trust;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::digests::Digests;
pub use self::trust::{FileToTrust, ProjectTrust};
use super::session::View;
use crate::event::Setup;
use crate::model::Variables;
use crate::tool::Sandbox;
use crate::{Config, Error, Remote, Runtime, RuntimeBuilder};

/// The session label that holds a recipe as JSON.
const LABEL: &str = "deputize.cli";

/// What a runtime is made from, as the command line's flags say it. Each session of that runtime
/// stores it. It never holds a key, and cannot hold code: add your own tools, hooks and models to its
/// [`builder`](Self::builder).
///
/// A recipe can turn the sandbox off and name programs to start, so take up sessions only from a
/// journal that you trust.
///
/// ```
/// # use deputize::{Runtime, journal::MemoryJournal, recipe::Recipe};
/// # async fn take_up(journal: MemoryJournal, id: &str) -> Result<(), deputize::Error> {
/// let stored = Runtime::builder().journal(journal.clone()).build()?.view(id).await?;
/// let runtime = Recipe::of_session(&stored).await?.builder()?.journal(journal).build()?;
/// let turn = runtime.resume(id).await?.quiet().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Recipe {
    /// The folder that sessions work in, whose agents and `deputize.toml` are loaded.
    #[serde(skip)]
    pub workspace: PathBuf,
    /// The coordinator's model, as `PROVIDER:NAME` or an alias.
    pub model: Option<String>,
    /// Where that model's requests go.
    pub access: Access,
    /// More agent files, or folders of them. The later wins.
    pub agents: Vec<PathBuf>,
    /// A2A agents, each as `URL` or `NAME=URL`.
    pub remotes: Vec<String>,
    /// Whether this is the command line's demo, which loads none of its workspace's files.
    #[doc(hidden)]
    pub demo: bool,
    /// Which files are read without being named.
    #[serde(skip_serializing_if = "Lookup::is_default")]
    pub lookup: Lookup,
    /// What agents may do.
    pub permissions: Permissions,
    #[serde(skip_serializing_if = "Digests::is_empty")]
    pub(crate) digests: Digests,
}

/// Which files a recipe's runtime reads without being told to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lookup {
    /// The workspace's own agents, skills and `deputize.toml`.
    #[default]
    Workspace,
    /// Its `deputize.toml`, and all that [`RuntimeBuilder::project`] reads.
    Project,
    /// Those, and [the user's agents](RuntimeBuilder::agents_of_user) and [config](Config::of_user).
    ProjectAndUser,
    /// Only the denials among all those.
    Denials,
}

impl Lookup {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The servers that a runtime may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Access {
    /// As [`RuntimeBuilder::base_url`].
    pub base_url: Option<String>,
    /// A config file to [trust](Config::load), in place of the workspace's own.
    pub config: Option<PathBuf>,
    /// As [`RuntimeBuilder::provider_variables`]. The URLs that they give are stored, and this is not.
    #[serde(skip)]
    pub provider_variables: bool,
    /// By variable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    variable_urls: BTreeMap<String, String>,
    /// By provider: what `base_url` was before the session moved to another model.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    earlier_urls: BTreeMap<String, String>,
    /// The provider that a stored `base_url` belongs to.
    #[serde(skip)]
    provider: Option<String>,
}

/// What agents may do beside reading.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Permissions {
    /// As [`RuntimeBuilder::allow`].
    pub allow: Vec<String>,
    /// As [`RuntimeBuilder::deny`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    /// As [`RuntimeBuilder::ask`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<String>,
    /// As [`RuntimeBuilder::notify_command`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<String>,
    /// As [`RuntimeBuilder::mcp_config`].
    pub mcp_config: Vec<PathBuf>,
    /// As [`Sandbox::network`].
    pub allow_network: bool,
    /// As [`Sandbox::writable`].
    pub allow_write: Vec<PathBuf>,
    /// As [`RuntimeBuilder::allow_private_host`].
    pub allow_private_host: Vec<String>,
    /// As [`Sandbox::off`].
    pub no_sandbox: bool,
    /// As [`Sandbox::strict`]. It wins over `no_sandbox`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strict_sandbox: bool,
    /// As [`Sandbox::unix_sockets`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_unix_sockets: bool,
}

impl Recipe {
    /// A recipe with nothing but a workspace.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self { workspace: workspace.into(), ..Self::default() }
    }

    /// The recipe to resume a session with. One that was started without a recipe gets its workspace
    /// and its model. A workflow is refused, since only the program that has its code can go on.
    pub async fn of_session(session: &View) -> Result<Self, Error> {
        if let Some(workflow) = session.workflow().await? {
            let cause = format!(
                "this is the workflow {:?}; start it with this id from the program that has its code",
                workflow.name
            );
            return Err(Error::WorkflowRefused { workflow: session.id().to_string(), cause });
        }
        let setup = session.setup().await?;
        let model = session.agent("main").await?.origin.model.as_ref().map(ToString::to_string);
        let mut recipe =
            Self::stored_in(&setup)?.unwrap_or(Self { model, ..Self::new(&*setup.workspace) });
        if recipe.access.base_url.is_some() {
            recipe.access.provider = setup.default_model().map(|it| it.provider().into());
        }
        if !recipe.demo {
            // The base URL belongs to that model's provider, whatever the config file now says.
            recipe.model = recipe.model.or(setup.default_model().map(ToString::to_string));
        }
        Ok(recipe)
    }

    /// Changes the model of a stored recipe. Its base URL stays with the provider that it was for.
    /// [`ResumeBuilder::model`](crate::session::ResumeBuilder::model) then moves the session.
    pub fn set_model(&mut self, model: impl Into<String>) {
        let Access { base_url, earlier_urls, provider, .. } = &mut self.access;
        earlier_urls.extend(provider.take().zip(base_url.take()));
        self.model = Some(model.into());
    }

    /// Whether a session was started from a recipe, and not by a program with tools and hooks of its own.
    #[doc(hidden)]
    pub async fn began(session: &View) -> Result<bool, Error> {
        Ok(session.setup().await?.labels.contains_key(LABEL))
    }

    /// The recipe that a session was started with, if any.
    pub(crate) fn stored_in(setup: &Setup) -> Result<Option<Self>, Error> {
        let read = |json: &String| {
            let recipe =
                serde_json::from_str(json).map_err(|error| Error::setting(LABEL, error))?;
            Ok(Self { workspace: setup.workspace.to_path_buf(), ..recipe })
        };
        setup.labels.get(LABEL).map(read).transpose()
    }

    /// Reads the config file, and describes the runtime.
    ///
    /// A stored recipe is refused if it names a file that its agents could write to and that has
    /// changed, until that is [trusted](Self::trust) again.
    pub fn builder(&self) -> Result<RuntimeBuilder, Error> {
        let label = self.clone().into_label()?;
        let mut builder = self.found_files()?;
        builder = self.agents.iter().fold(builder, RuntimeBuilder::agents_from);
        builder = self.model.clone().into_iter().fold(builder, RuntimeBuilder::model);
        builder = self.access.base_url.iter().fold(builder, RuntimeBuilder::base_url);
        builder.models.earlier_urls.clone_from(&self.access.earlier_urls);
        builder.models.variables = Variables {
            reads_environment: self.access.provider_variables,
            stored_urls: self.access.variable_urls.clone(),
        };
        for remote in &self.remotes {
            let named = remote.split_once('=').filter(|(name, _)| !name.contains(':'));
            let (name, url) = named.unwrap_or(("default", remote));
            builder = builder.remote(name, Remote::new(url));
        }
        builder.labels.insert(LABEL.into(), label);
        Ok(self.permissions.apply(builder))
    }

    /// A builder with the config files, and all else that is found without being named.
    fn found_files(&self) -> Result<RuntimeBuilder, Error> {
        let workspace: &Path = &self.workspace;
        let builder = Runtime::builder().workspace(workspace);
        let named = self.access.config.as_ref().map(Config::load).transpose()?;
        let found = if named.is_some() || self.demo { None } else { Config::discover(workspace)? };
        let builder = match self.lookup {
            _ if self.demo => builder.denials_of_project(workspace),
            Lookup::Workspace => builder.agents_of_project(workspace),
            Lookup::Project => builder.project(workspace),
            Lookup::ProjectAndUser => Config::of_user()?
                .into_iter()
                .fold(builder, RuntimeBuilder::config)
                .agents_of_user()
                .project(workspace),
            Lookup::Denials => {
                let builder = Config::of_user()?
                    .into_iter()
                    .chain(found)
                    .fold(builder, |builder, it| it.apply_denials(builder));
                return Ok(named.into_iter().fold(
                    builder.denials_of_user().denials_around(workspace, false),
                    RuntimeBuilder::config,
                ));
            }
        };
        Ok(named.or(found).into_iter().fold(builder, RuntimeBuilder::config))
    }

    /// Its JSON, with paths that hold from any directory, and the digests of what they name.
    fn into_label(mut self) -> Result<String, Error> {
        let Permissions { mcp_config, allow_write, .. } = &mut self.permissions;
        for path in self
            .agents
            .iter_mut()
            .chain(&mut self.access.config)
            .chain(mcp_config)
            .chain(allow_write)
        {
            *path =
                std::path::absolute(&path).map_err(|error| Error::in_file(path, None, error))?;
        }
        for (variable, url) in Variables::urls_now().filter(|_| self.access.provider_variables) {
            self.access.variable_urls.entry(variable).or_insert(url);
        }
        self.digests = self.checked_digests()?;
        serde_json::to_string(&self).map_err(|error| Error::setting(LABEL, error))
    }
}

impl Permissions {
    fn apply(&self, mut builder: RuntimeBuilder) -> RuntimeBuilder {
        let sandbox = match (self.strict_sandbox, self.no_sandbox) {
            (true, _) => Sandbox::strict(),
            (false, true) => Sandbox::off(),
            (false, false) => Sandbox::new(),
        };
        let sandbox = Sandbox {
            network: self.allow_network,
            unix_sockets: self.allow_unix_sockets,
            ..sandbox
        };
        builder = builder.sandbox(self.allow_write.iter().fold(sandbox, Sandbox::writable));
        builder = self.allow.iter().fold(builder, RuntimeBuilder::allow);
        builder = self.deny.iter().fold(builder, RuntimeBuilder::deny);
        builder = self.ask.iter().fold(builder, RuntimeBuilder::ask);
        builder = self.notify.iter().fold(builder, RuntimeBuilder::notify_command);
        builder = self.mcp_config.iter().fold(builder, RuntimeBuilder::mcp_config);
        self.allow_private_host.iter().fold(builder, RuntimeBuilder::allow_private_host)
    }
}
