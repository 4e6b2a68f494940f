//! `deputize.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};

use deputize_actors::protocol::did_you_mean;
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::definition::{Diagnostic, Roster};
use crate::model::{Price, Protocol, Provider};
use crate::{Error, Limits, RuntimeBuilder, text_file};

/// The settings of a `deputize.toml`, checked. Give it to [`RuntimeBuilder::config`].
#[derive(Clone, Debug)]
pub struct Config {
    source: ConfigText,
    trusted: bool,
    file: File,
    limits: Vec<(String, String)>,
    roster: Option<Vec<String>>,
    /// Each with the line that it starts on.
    providers: Vec<(String, Provider, usize)>,
}

/// A config file as it was read, for the faults that show only once the runtime is put together.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigText {
    path: PathBuf,
    text: String,
}

impl ConfigText {
    /// Places an error on the first line that has the name which it quotes.
    pub(crate) fn blame(&self, error: &Error) -> Diagnostic {
        let start = error.to_string().split('"').nth(1).and_then(|name| self.text.find(name));
        Diagnostic::of(&self.path, start.map(|start| line_of(&self.text, &(start..start))), error)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    model: Option<String>,
    model_choices: Option<Vec<String>>,
    team: Option<bool>,
    aliases: BTreeMap<String, String>,
    providers: BTreeMap<Spanned<String>, ProviderTable>,
    models: BTreeMap<String, ModelTable>,
    limits: BTreeMap<Spanned<String>, Value>,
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

/// What is wrong, and with which bytes of the file.
type Fault = (Option<Range<usize>>, String);

impl Config {
    /// The name that [`discover`](Self::discover) looks for.
    pub const FILE_NAME: &str = "deputize.toml";

    /// Reads a file that the host has named, and so trusts.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let refuse =
            |line, message| Error::Config(Box::new(Diagnostic::error(path, line, message)));
        let text = text_file::read(path).map_err(|error| refuse(None, error.to_string()))?;
        Self::parse(path, &text)
            .map_err(|(span, message)| refuse(span.map(|it| line_of(&text, &it)), message))
    }

    /// Reads a workspace's `deputize.toml`, if it has one. Anyone may have written it, so it cannot
    /// say where requests or keys go: a provider that it sets up is refused when it is used.
    pub fn discover(workspace: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = workspace.as_ref().join(Self::FILE_NAME);
        path.exists().then(|| Ok(Self { trusted: false, ..Self::load(&path)? })).transpose()
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Fault> {
        let file: File =
            toml::from_str(text).map_err(|error| (error.span(), explain(error.message())))?;
        let mut limits = Vec::new();
        for (name, value) in &file.limits {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            let checked = Limits::default().set(name.get_ref(), &value);
            checked.map_err(|error| (Some(name.span()), error.to_string()))?;
            limits.push((name.get_ref().clone(), value));
        }
        let roster = file.coordinator.roster.as_ref().map(|roster| {
            Roster::from_value(roster.get_ref())
                .map_err(|error| (Some(roster.span()), error.to_string()))
        });
        let roster = roster.transpose()?.map(|roster| roster.to_strings());
        let provider = |(name, table): (&Spanned<String>, &ProviderTable)| {
            Ok((name.get_ref().clone(), table.provider(name)?, line_of(text, &name.span())))
        };
        let providers = file.providers.iter().map(provider).collect::<Result<_, Fault>>()?;
        let source = ConfigText { path: path.into(), text: text.into() };
        Ok(Self { source, trusted: true, file, limits, roster, providers })
    }

    pub(crate) fn apply(self, mut builder: RuntimeBuilder) -> RuntimeBuilder {
        let File { model, model_choices, team, aliases, models, coordinator, .. } = self.file;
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
        for (name, value) in self.limits {
            let refused = builder.limits.set(&name, &value).err().map(Error::from);
            builder.refused = builder.refused.or(refused);
        }
        builder.models.default = model.or(builder.models.default);
        builder.models.choices = model_choices.or(builder.models.choices);
        builder.config = self.source;
        builder.team = team.unwrap_or(builder.team);
        builder.lead.name = coordinator.agent.or(builder.lead.name);
        builder.lead.roster = self.roster.or(builder.lead.roster);
        builder
    }
}

impl ProviderTable {
    /// A table named after a built-in provider needs no `protocol`.
    fn provider(&self, name: &Spanned<String>) -> Result<Provider, Fault> {
        let written = self.protocol.as_ref().unwrap_or(name);
        let protocol = Protocol::named(written.get_ref()).ok_or_else(|| {
            let all = Protocol::ALL.map(Protocol::name).join(", ");
            (
                Some(written.span()),
                format!("the provider {:?} needs a protocol, one of: {all}", name.get_ref()),
            )
        })?;
        let mut provider = Provider::http(protocol);
        if let Some(url) = &self.base_url {
            provider = provider.base_url(url.get_ref());
            let refuse = |cause| Error::Provider { provider: name.get_ref().clone(), cause };
            provider
                .checked_url()
                .map_err(|cause| (Some(url.span()), refuse(cause).to_string()))?;
        }
        if let Some(variable) = &self.api_key_env {
            provider = provider.api_key_env(variable);
        }
        provider =
            provider.requests_per_minute(self.requests_per_minute.map_or(0, NonZeroU64::get));
        Ok(provider.tokens_per_minute(self.tokens_per_minute.map_or(0, NonZeroU64::get)))
    }
}

fn line_of(text: &str, span: &Range<usize>) -> usize {
    1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
}

/// Adds the nearest valid key to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) if Limits::NAMES.contains(&key) => {
            format!("the key {key:?} belongs under [limits]")
        }
        Some(key) => format!("unknown key {key:?}{}", did_you_mean(key, quoted)),
        None => message.trim().replace('\n', "; "),
    }
}
