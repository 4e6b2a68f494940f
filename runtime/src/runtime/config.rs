//! `deputize.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use crate::definition::{Diagnostic, Roster};
use crate::model::{Price, Protocol, Provider};
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::{Error, Limits, Remote, RuntimeBuilder};

/// The settings of a `deputize.toml`, checked. Give it to [`RuntimeBuilder::config`].
#[derive(Clone, Debug)]
pub struct Config {
    source: TomlFile,
    trusted: bool,
    file: File,
    roster: Option<Vec<String>>,
    /// Each with the line that it starts on.
    providers: Vec<(String, Provider, usize)>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    model: Option<String>,
    model_choices: Option<Vec<String>>,
    team: Option<bool>,
    aliases: BTreeMap<String, String>,
    providers: BTreeMap<Spanned<String>, ProviderTable>,
    remotes: BTreeMap<Spanned<String>, RemoteTable>,
    models: BTreeMap<String, ModelTable>,
    limits: LimitTable,
    coordinator: CoordinatorTable,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProviderTable {
    protocol: Option<Spanned<String>>,
    base_url: Option<Spanned<String>>,
    api_key_env: Option<String>,
    requests_per_minute: Option<NonZeroU64>,
    tokens_per_minute: Option<NonZeroU64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteTable {
    url: String,
    token_env: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelTable {
    price: Option<Price>,
    context_window: Option<NonZeroU64>,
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
        let roster = file.coordinator.roster.as_ref().map(|roster| {
            Roster::from_value(roster.get_ref())
                .map_err(|error| source.refuse(&roster.span(), error))
        });
        let roster = roster.transpose()?.map(|roster| roster.to_strings());
        let provider = |(name, table): (&Spanned<String>, &ProviderTable)| {
            Ok((name.get_ref().clone(), table.provider(name, &source)?, source.line(&name.span())))
        };
        let providers = file.providers.iter().map(provider).collect::<Result<_, Error>>()?;
        for (name, table) in &file.remotes {
            table
                .remote()
                .checked_url(name.get_ref())
                .map_err(|error| source.refuse(&name.span(), error))?;
        }
        Ok(Self { source, trusted: true, file, roster, providers })
    }

    /// Reads a workspace's `deputize.toml`, if it has one. Anyone may have written it, so it cannot
    /// say where requests or keys go: a provider that it sets up is refused when it is used.
    pub fn discover(workspace: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = workspace.as_ref().join(Self::FILE_NAME);
        path.exists().then(|| Ok(Self { trusted: false, ..Self::load(&path)? })).transpose()
    }

    #[cfg(feature = "harness")]
    pub(crate) fn text(&self) -> &str {
        &self.source.text
    }

    pub(crate) fn apply(self, mut builder: RuntimeBuilder) -> RuntimeBuilder {
        let File {
            model, model_choices, team, aliases, remotes, models, coordinator, limits, ..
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
        for (name, provider, line) in self.providers {
            let provider = if self.trusted || provider.is_built_in(&name) {
                provider
            } else {
                let why = format!(
                    "a config file that was only found cannot set where {name:?} sends requests or \
                     keys; name it with --config to trust it"
                );
                builder.files.report(Diagnostic::warning(&self.source.path, Some(line), &why));
                provider.distrusted(why)
            };
            builder = builder.provider(name, provider);
        }
        for (alias, model) in aliases {
            builder = builder.alias(alias, model);
        }
        for (model, table) in models {
            builder.models.prices.extend(table.price.map(|price| (model.clone(), price)));
            builder.models.windows.extend(table.context_window.map(|tokens| (model, tokens.get())));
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

impl ProviderTable {
    /// A table named after a built-in provider needs no `protocol`.
    fn provider(&self, name: &Spanned<String>, source: &TomlFile) -> Result<Provider, Error> {
        let written = self.protocol.as_ref().unwrap_or(name);
        let protocol = Protocol::named(written.get_ref()).ok_or_else(|| {
            let all = Protocol::ALL.map(Protocol::name).join(", ");
            source.refuse(
                &written.span(),
                format!("the provider {:?} needs a protocol, one of: {all}", name.get_ref()),
            )
        })?;
        let mut provider = Provider::http(protocol);
        if let Some(url) = &self.base_url {
            provider = provider.base_url(url.get_ref());
            let refuse = |cause| Error::Provider { provider: name.get_ref().clone(), cause };
            provider.checked_url().map_err(|cause| source.refuse(&url.span(), refuse(cause)))?;
        }
        if let Some(variable) = &self.api_key_env {
            provider = provider.api_key_env(variable);
        }
        provider =
            provider.requests_per_minute(self.requests_per_minute.map_or(0, NonZeroU64::get));
        Ok(provider.tokens_per_minute(self.tokens_per_minute.map_or(0, NonZeroU64::get)))
    }
}
