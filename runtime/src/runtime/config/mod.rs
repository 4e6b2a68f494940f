//! `deputize.toml`.

mod models;
mod permissions;
mod search;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use self::models::{ModelTables, ProviderTables};
use self::permissions::PermissionTable;
use self::search::SearchTable;
use crate::definition::{Diagnostic, Roster};
use crate::model::OptionFields;
use crate::support::places;
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::{Error, Limits, Remote, RuntimeBuilder};

/// The settings of a `deputize.toml`, checked. Give it to [`RuntimeBuilder::config`].
#[derive(Clone, Debug)]
pub struct Config {
    source: TomlFile,
    trusted: bool,
    file: File,
    roster: Option<Vec<String>>,
    models: ModelTables,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    model: Option<String>,
    model_choices: Option<Vec<String>>,
    team: Option<bool>,
    aliases: BTreeMap<String, String>,
    providers: ProviderTables,
    remotes: BTreeMap<Spanned<String>, RemoteTable>,
    models: BTreeMap<Spanned<String>, OptionFields>,
    limits: LimitTable,
    coordinator: CoordinatorTable,
    permissions: PermissionTable,
    search: Option<SearchTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteTable {
    url: String,
    token_env: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CoordinatorTable {
    agent: Option<String>,
    roster: Option<Spanned<serde_json::Value>>,
}

impl Config {
    /// The name that [`discover`](Self::discover) looks for.
    pub const FILE_NAME: &str = "deputize.toml";

    /// Reads a file that the host has named, and so trusts.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let source = TomlFile::read(path.as_ref())?;
        let file: File = source.parse()?;
        file.limits.apply(&source, &mut Limits::default())?;
        file.permissions.check(&source)?;
        file.search.iter().try_for_each(|search| search.check(&source))?;
        let roster = file.coordinator.roster.as_ref().map(|roster| {
            Roster::from_value(roster.get_ref())
                .map_err(|error| source.refuse(&roster.span(), error))
        });
        let roster = roster.transpose()?.map(|roster| roster.to_strings());
        let models = ModelTables::check(&file.providers, &file.models, &source)?;
        for (name, table) in &file.remotes {
            table
                .remote()
                .checked_url(name.get_ref())
                .map_err(|error| source.refuse(&name.span(), error))?;
        }
        Ok(Self { source, trusted: true, file, roster, models })
    }

    /// Reads a workspace's `deputize.toml`, if it has one. Anyone may have written it, so it cannot
    /// say where requests or keys go: a provider that it sets up is refused when it is used. It
    /// can deny tools, but not allow them.
    pub fn discover(workspace: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = workspace.as_ref().join(Self::FILE_NAME);
        path.exists().then(|| Ok(Self { trusted: false, ..Self::load(&path)? })).transpose()
    }

    /// Reads the user's own `deputize/config.toml` in their config folder, if there is one. It is trusted.
    pub fn of_user() -> Result<Option<Self>, Error> {
        let path = places::config_folder().map(|folder| folder.join("config.toml"));
        path.filter(|it| it.exists()).map(Self::load).transpose()
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text
    }

    /// Whether it says anything that a file which was only found may not.
    pub(crate) fn needs_trust(&self) -> bool {
        let File { providers, remotes, models, permissions, search, .. } = &self.file;
        let redirects = models.values().any(|it| it.fallback.is_some() || it.extra_body.is_some());
        !providers.is_empty()
            || !remotes.is_empty()
            || redirects
            || permissions.needs_trust()
            || search.is_some()
    }

    /// Applies only what narrows what agents may do.
    pub(crate) fn apply_denials(self, builder: RuntimeBuilder) -> RuntimeBuilder {
        self.file.permissions.narrowing().apply(builder, &self.source, false)
    }

    pub(crate) fn apply(self, mut builder: RuntimeBuilder) -> RuntimeBuilder {
        let File {
            model,
            model_choices,
            team,
            aliases,
            remotes,
            coordinator,
            limits,
            permissions,
            search,
            ..
        } = self.file;
        for (name, table) in remotes {
            if self.trusted {
                builder = builder.remote(name.get_ref(), table.remote());
            } else {
                let why = "a config file that was only found cannot add a remote; name it with --config to trust it";
                builder.files.report(Diagnostic::warning(
                    &self.source.path,
                    Some(self.source.line(&name.span())),
                    why,
                ));
            }
        }
        builder = self.models.apply(builder, &self.source, self.trusted);
        builder = permissions.apply(builder, &self.source, self.trusted);
        builder = search
            .iter()
            .fold(builder, |builder, it| it.apply(builder, &self.source, self.trusted));
        for (alias, model) in aliases {
            builder = builder.alias(alias, model);
        }
        builder.refused = builder.refused.or(limits.apply(&self.source, &mut builder.limits).err());
        builder.models.default_yields |= model.is_some();
        builder.models.default = model.or(builder.models.default);
        builder.models.choices = model_choices.or(builder.models.choices);
        builder.config = self.source;
        builder.team = team.unwrap_or(builder.team);
        builder.coordinator.name = coordinator.agent.or(builder.coordinator.name);
        builder.coordinator.roster = self.roster.or(builder.coordinator.roster);
        builder
    }
}

impl RemoteTable {
    fn remote(&self) -> Remote {
        self.token_env.iter().fold(Remote::new(&self.url), Remote::token_env)
    }
}
