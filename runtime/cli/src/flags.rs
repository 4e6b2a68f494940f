//! The flags that describe a runtime, and those that set a session's limits.

use std::path::PathBuf;

use anyhow::Result;
use deputize::RuntimeBuilder;
use deputize::command::HostCommand;
use deputize::recipe::{Lookup, Recipe};
use deputize::session::View;

use crate::exit::Usage;
use crate::permissions::{AccessFlags, PermissionFlags};
use crate::{demo, output, telemetry};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct RecipeFlags {
    /// The coordinator's model, as PROVIDER:NAME or an alias
    ///
    /// The providers are anthropic, openai (Responses), openai-chat (Chat Completions), gemini,
    /// ollama, and those of the config file.
    #[arg(long)]
    pub(crate) model: Option<String>,

    #[command(flatten)]
    pub(crate) access: AccessFlags,

    /// Load agent files and skills from a folder (repeatable; the later wins)
    #[arg(long, value_name = "DIR")]
    pub(crate) agents: Vec<PathBuf>,

    /// An A2A agent that delegates can be sent to (repeatable); a token needs the config file
    #[arg(long = "remote", value_name = "[NAME=]URL")]
    pub(crate) remotes: Vec<String>,
    /// Read no file that a flag does not name, but for denials: no rules, agents, skills or config
    #[arg(long)]
    pub(crate) bare: bool,
    /// Whether this is the demo's team.
    #[arg(skip)]
    pub(crate) demo: bool,
    #[command(flatten)]
    pub(crate) permissions: PermissionFlags,
}

impl RecipeFlags {
    pub(crate) fn recipe(self, workspace: PathBuf) -> Recipe {
        let mut recipe = Recipe::new(workspace);
        (recipe.model, recipe.agents, recipe.remotes) = (self.model, self.agents, self.remotes);
        (recipe.demo, recipe.permissions) = (self.demo, self.permissions.into());
        recipe.lookup = if self.bare { Lookup::Denials } else { Lookup::ProjectAndUser };
        self.access.apply(&mut recipe);
        recipe
    }
}

/// The recipe to resume a session with. A decision would be spent on a tool that only another program has.
pub(crate) async fn recipe_of(stored: &View) -> Result<Recipe> {
    let recipe = Recipe::of_session(stored).await?;
    if !Recipe::began(stored).await? {
        let cause =
            "another program started this session, and its own tools and hooks are not here";
        let is_decision = |it: &HostCommand| matches!(it, HostCommand::Decide { .. });
        if !stored.approvals().await?.is_empty() || stored.inbox().await?.iter().any(is_decision) {
            Err(Usage(format!("{cause}; a request waits, so resume it with that program")))?;
        }
        output::warning(cause);
    }
    Ok(recipe)
}

/// A recipe's runtime, with what only this program has: the SDKs' variables, its spans' settings and
/// the demo's team.
pub(crate) fn builder(recipe: &Recipe) -> Result<RuntimeBuilder> {
    let mut recipe = recipe.clone();
    recipe.access.provider_variables = true;
    let builder = recipe.builder()?.trace_content(telemetry::captures_content());
    Ok(match (recipe.demo, &recipe.model) {
        (false, _) => builder,
        (true, Some(_)) => demo::team(builder),
        (true, None) => demo::stand_in(demo::team(builder)),
    })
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

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    match name_and_value(text) {
        Ok((key, _)) if key.starts_with("deputize.") => {
            Err("keys that begin with deputize. are reserved")
        }
        Ok((key, value)) if !key.is_empty() => Ok((key, value)),
        _ => Err("write it as KEY=VALUE, such as tenant=acme"),
    }
}

fn set_help() -> String {
    let names = deputize::Limits::NAMES.join(", ");
    format!(
        "Set a limit, such as max_tokens=200000 or run_timeout=5m (repeatable)\n\nThe limits: {names}."
    )
}
