//! Suite files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::{Check, Configuration, Suite, Task};
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::tool::Sandbox;
use crate::{Config, Error, Limits, RuntimeBuilder};

type CheckTable = BTreeMap<Spanned<String>, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    repeats: Option<NonZeroU32>,
    parallel: Option<NonZeroU32>,
    timeout: Option<Spanned<String>>,
    workspace: Option<PathBuf>,
    task_file: Option<PathBuf>,
    tasks: Vec<Spanned<Map<String, Value>>>,
    checks: CheckTable,
    budget: Budget,
    configurations: Vec<Spanned<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Budget {
    max_tokens: Option<NonZeroU64>,
    max_cost: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    name: String,
    config: Option<PathBuf>,
    model: Option<String>,
    base_url: Option<String>,
    agents: Vec<PathBuf>,
    coordinator: Option<String>,
    team: Option<bool>,
    solo: bool,
    allow: Vec<String>,
    sandbox: Option<bool>,
    limits: LimitTable,
    checks: CheckTable,
}

impl Suite {
    /// Reads a suite file, with the task file and the config files that it names. It is trusted as a
    /// named config file is: it can set base URLs, allow tools and run commands.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let source = TomlFile::read(path.as_ref())?;
        let (file, folder): (Written, _) =
            (source.parse()?, source.path.parent().unwrap_or(Path::new("")));
        let name = source.path.file_stem().filter(|&stem| stem != "suite").or(folder.file_name());
        let mut suite = Self::new(name.map_or("suite".into(), OsStr::to_string_lossy));
        suite.repeats = file.repeats.map_or(suite.repeats, NonZeroU32::get);
        suite.parallel = file.parallel.map_or(suite.parallel, NonZeroU32::get);
        (suite.max_tokens, suite.max_cost) =
            (file.budget.max_tokens.map(NonZeroU64::get), file.budget.max_cost);
        suite.workspace = file.workspace.map(|path| folder.join(path));
        suite.checks = checks(&source, &file.checks)?;
        if let Some(timeout) = file.timeout {
            let parsed = humantime::parse_duration(&timeout.get_ref().to_lowercase());
            suite.timeout = parsed.map_err(|_| {
                source.refuse(&timeout.span(), "this must be a time, such as \"10m\"")
            })?;
        }
        if let Some(path) = file.task_file {
            suite.tasks = Task::load_all(folder.join(path))?;
        }
        for fields in file.tasks {
            let task = Task::from_fields(suite.tasks.len() + 1, folder, fields.get_ref().clone());
            suite.tasks.push(task.map_err(|cause| source.refuse(&fields.span(), cause))?);
        }
        for team in file.configurations {
            if team.get_ref().name.trim().is_empty() {
                return Err(source.refuse(&team.span(), "a configuration needs a name"));
            }
            suite.configurations.push(team.into_inner().configuration(&source, folder)?);
        }
        Ok(suite)
    }
}

fn checks(source: &TomlFile, table: &CheckTable) -> Result<Vec<Check>, Error> {
    let each = table.iter().map(|(key, value)| {
        Check::parse(key.get_ref(), value).map_err(|error| source.refuse(&key.span(), error))
    });
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}

impl Entry {
    fn configuration(self, source: &TomlFile, folder: &Path) -> Result<Configuration, Error> {
        let config =
            self.config.as_ref().map(|path| Config::load(folder.join(path))).transpose()?;
        let agents: Vec<_> = self.agents.iter().map(|path| folder.join(path)).collect();
        if let Some(missing) = agents.iter().find(|path| !path.exists()) {
            return Err(Error::in_file(missing, None, "there is no such file or folder"));
        }
        let mut limits = Limits::default();
        self.limits.apply(source, &mut limits)?;
        let (name, solo, checks) = (self.name.clone(), self.solo, checks(source, &self.checks)?);
        let settings =
            (&self.model, &self.base_url, &self.coordinator, self.team, solo, &self.allow, limits);
        let (written, source) =
            (format!("{settings:?}{:?}", config.as_ref().map(Config::text)), source.clone());
        let mut configuration = Configuration::new(name, move |builder| {
            let builder = config.iter().cloned().fold(builder, RuntimeBuilder::config);
            self.apply(agents.iter().fold(builder, RuntimeBuilder::agents_from), &source)
        });
        (configuration.checks, configuration.source) = (checks, written);
        Ok(if solo { configuration.solo() } else { configuration })
    }

    fn apply(&self, mut builder: RuntimeBuilder, source: &TomlFile) -> RuntimeBuilder {
        builder = self.model.iter().cloned().fold(builder, RuntimeBuilder::model);
        builder = self.base_url.iter().fold(builder, RuntimeBuilder::base_url);
        builder = self.coordinator.iter().fold(builder, RuntimeBuilder::coordinator);
        builder = self.team.into_iter().fold(builder, RuntimeBuilder::team);
        builder = self.allow.iter().fold(builder, RuntimeBuilder::allow);
        builder.refused = builder.refused.or(self.limits.apply(source, &mut builder.limits).err());
        if self.sandbox == Some(false) { builder.sandbox(Sandbox::off()) } else { builder }
    }
}
