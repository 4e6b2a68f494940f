//! The `[providers]` and `[models]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::Deserialize;
use toml::Spanned;

use crate::definition::Diagnostic;
use crate::model::{GivenOptions, OptionFields, Protocol, Provider};
use crate::support::access::Key;
use crate::support::toml_file::TomlFile;
use crate::{Error, RuntimeBuilder};

pub(super) type ProviderTables = BTreeMap<Spanned<String>, ProviderTable>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProviderTable {
    protocol: Option<Spanned<String>>,
    base_url: Option<Spanned<String>>,
    api_key_env: Option<String>,
    api_key_command: Option<Spanned<Key>>,
    #[serde(default)]
    headers: BTreeMap<String, Key>,
    requests_per_minute: Option<NonZeroU64>,
    tokens_per_minute: Option<NonZeroU64>,
}

/// Both kinds of table, checked.
#[derive(Clone, Debug)]
pub(super) struct ModelTables {
    /// Each with the line that it starts on.
    providers: Vec<(String, Provider, usize)>,
    models: BTreeMap<Spanned<String>, OptionFields>,
}

impl ModelTables {
    pub(super) fn check(
        providers: &ProviderTables,
        models: &BTreeMap<Spanned<String>, OptionFields>,
        source: &TomlFile,
    ) -> Result<Self, Error> {
        let provider = |(name, table): (&Spanned<String>, &ProviderTable)| {
            Ok((name.get_ref().clone(), table.provider(name, source)?, source.line(&name.span())))
        };
        let providers = providers.iter().map(provider).collect::<Result<_, Error>>()?;
        for (model, fields) in models {
            let refuse =
                |cause: &str| Error::Model { model: model.get_ref().clone(), cause: cause.into() };
            fields.check().map_err(|cause| source.refuse(&model.span(), refuse(cause)))?;
        }
        Ok(Self { providers, models: models.clone() })
    }

    pub(super) fn apply(
        self,
        mut builder: RuntimeBuilder,
        source: &TomlFile,
        trusted: bool,
    ) -> RuntimeBuilder {
        for (name, provider, line) in self.providers {
            let provider = if trusted || provider.is_built_in(&name) {
                provider
            } else {
                let why = format!(
                    "a config file that was only found cannot set where {name:?} sends requests or \
                     keys, or its headers; name it with --config to trust it"
                );
                builder.files.report(Diagnostic::warning(&source.path, Some(line), &why));
                provider.distrusted(why)
            };
            builder = builder.provider(name, provider);
        }
        for (model, mut fields) in self.models {
            let line = source.line(&model.span());
            if !trusted && fields.fallback.take().is_some() | fields.extra_body.take().is_some() {
                let why = "a config file that was only found cannot set fallback or extra_body; name it with --config to trust it";
                builder.files.report(Diagnostic::warning(&source.path, Some(line), why));
            }
            let untrusted = (!trusted).then(|| (source.path.clone(), line));
            builder.models.options.push(GivenOptions {
                model: model.into_inner(),
                fields,
                untrusted,
            });
        }
        builder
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
        if let Some(command) = &self.api_key_command {
            if self.api_key_env.is_some() {
                return Err(
                    source.refuse(&command.span(), "give api_key_env or api_key_command, not both")
                );
            }
            provider = provider.api_key_command(&command.get_ref().0);
        }
        provider =
            self.headers.iter().fold(provider, |it, (name, Key(value))| it.header(name, value));
        provider =
            provider.requests_per_minute(self.requests_per_minute.map_or(0, NonZeroU64::get));
        Ok(provider.tokens_per_minute(self.tokens_per_minute.map_or(0, NonZeroU64::get)))
    }
}
