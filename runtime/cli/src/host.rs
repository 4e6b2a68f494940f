//! From flags to a runtime and a session.

use std::path::{Path, PathBuf};

use anyhow::Result;
use deputize::event::Setup;

use deputize::{Config, Remote, Runtime, RuntimeBuilder};
use serde::{Deserialize, Serialize};

use crate::permissions::Permissions;
use crate::{demo, telemetry};

/// The session label that holds a [`Host`] as JSON.
const LABEL: &str = "deputize.cli";

/// What a runtime is made from. It is stored with each session, so that `resume` can make the same
/// one. It never holds a key.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Host {
    /// The coordinator's model, as PROVIDER:NAME or an alias
    ///
    /// The providers are anthropic, openai (Responses), openai-chat (Chat Completions), gemini,
    /// ollama, and those of the config file.
    #[arg(long)]
    pub(crate) model: Option<String>,

    #[command(flatten)]
    pub(crate) access: Access,

    /// Load agent files and skills from a folder (repeatable; the later wins)
    #[arg(long, value_name = "DIR")]
    pub(crate) agents: Vec<PathBuf>,

    /// An A2A agent that delegates can be sent to (repeatable); a token needs the config file
    #[arg(long = "remote", value_name = "[NAME=]URL")]
    pub(crate) remotes: Vec<String>,
    /// Whether this is the demo's team.
    #[arg(skip)]
    pub(crate) demo: bool,
    #[command(flatten)]
    pub(crate) permissions: Permissions,
}

/// What the runtime may reach. A resume can change it.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Access {
    /// Send the model's requests to this server; a key is then optional
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,

    /// A config file to trust [default: the workspace's deputize.toml, which cannot set a base URL]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

impl Access {
    pub(crate) fn overridden_by(self, later: Self) -> Self {
        Self { base_url: later.base_url.or(self.base_url), config: later.config.or(self.config) }
    }
}

impl Host {
    /// The host that a session was started with, if the command line started it.
    pub(crate) fn of(setup: &Setup) -> Result<Option<Self>> {
        Ok(setup.labels.get(LABEL).map(|json| serde_json::from_str(json)).transpose()?)
    }

    pub(crate) fn builder(&self, workspace: &Path) -> Result<RuntimeBuilder> {
        let mut builder =
            Runtime::builder().workspace(workspace).trace_content(telemetry::captures_content());
        let config = match &self.access.config {
            Some(path) => Some(Config::load(path)?),
            None if self.demo => None,
            None => Config::discover(workspace)?,
        };
        if let Some(config) = config {
            builder = builder.config(config);
        }
        builder =
            if self.demo { demo::team(builder) } else { builder.agents_of_project(workspace) };
        builder = self.agents.iter().fold(builder, RuntimeBuilder::agents_from);
        match &self.model {
            Some(model) => builder = builder.model(model.as_str()),
            None if self.demo => builder = demo::stand_in(builder),
            None => {}
        }
        if let Some(url) = &self.access.base_url {
            builder = builder.base_url(url);
        }
        for remote in &self.remotes {
            let (name, url) = remote
                .split_once('=')
                .filter(|(name, _)| !name.contains(':'))
                .unwrap_or(("default", remote));
            builder = builder.remote(name, Remote::new(url));
        }
        Ok(self.permissions.apply(builder))
    }

    /// The label that stores this with a session, with paths that hold from any directory.
    pub(crate) fn label(mut self) -> Result<(&'static str, String)> {
        for path in
            self.agents.iter_mut().chain(&mut self.access.config).chain(self.permissions.paths())
        {
            *path = std::path::absolute(&path)?;
        }
        Ok((LABEL, serde_json::to_string(&self)?))
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct LimitFlags {
    /// How many delegates may run at once, from 1 to 25 [default: 6]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_concurrent: Option<String>,

    /// Set a limit, such as `max_tokens=200000` or `run_timeout=5m` (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, long_help = set_help())]
    set: Vec<(String, String)>,
}

impl LimitFlags {
    pub(crate) fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let set = self.set.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        set.chain(self.max_concurrent.as_deref().map(|value| ("max_concurrent", value)))
    }
}

pub(crate) fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("write it as NAME=VALUE, such as max_depth=2")?;
    Ok((name.into(), value.into()))
}

fn set_help() -> String {
    let names = deputize::Limits::NAMES.join(", ");
    format!(
        "Set a limit, such as max_tokens=200000 or run_timeout=5m (repeatable)\n\nThe limits: {names}."
    )
}
