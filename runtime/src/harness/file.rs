//! Suite files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::matrix::Matrix;
use super::{Check, Configuration, Pattern, Suite, Task, Template};
use crate::model::ModelOptions;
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
    template: Option<Spanned<Map<String, Value>>>,
    judge: Option<Spanned<Judge>>,
    matrix: Option<Spanned<Matrix>>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Judge {
    model: String,
    base_url: Option<String>,
    config: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) name: String,
    config: Option<PathBuf>,
    pub(super) model: Option<String>,
    temperature: Option<f64>,
    pub(super) pattern: Option<String>,
    #[serde(skip)]
    pub(super) cap: Option<u32>,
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
        let data = file.task_file.map(|path| folder.join(path));
        suite.tasks =
            match (&data, file.template) {
                (Some(data), Some(keys)) => {
                    let template = Template::new(keys.get_ref().clone(), folder);
                    template.map_err(|cause| source.refuse(&keys.span(), cause))?.tasks(data)?
                }
                (Some(data), None) => Task::load_all(data)?,
                (None, Some(keys)) => Err(source
                    .refuse(&keys.span(), "a template needs a task_file, above the first table"))?,
                (None, None) => Vec::new(),
            };
        suite.sources =
            data.iter().chain([&source.path]).filter_map(|it| it.canonicalize().ok()).collect();
        if let Some(judge) = file.judge {
            let (span, Judge { model, base_url, config }) = (judge.span(), judge.into_inner());
            let entry = Entry { model: Some(model), base_url, config, ..Entry::default() };
            suite.judge = Some(entry.configuration(&source, &span)?.configure);
        }
        for fields in file.tasks {
            let task = Task::from_fields(suite.tasks.len() + 1, folder, fields.get_ref().clone());
            suite.tasks.push(task.map_err(|cause| source.refuse(&fields.span(), cause))?);
        }
        for team in file.configurations {
            if team.get_ref().name.trim().is_empty() {
                return Err(source.refuse(&team.span(), "a configuration needs a name"));
            }
            suite.configurations.push(team.get_ref().clone().configuration(&source, &team.span())?);
        }
        if let Some(matrix) = file.matrix {
            for entry in
                matrix.get_ref().entries().map_err(|cause| source.refuse(&matrix.span(), cause))?
            {
                suite.configurations.push(entry.configuration(&source, &matrix.span())?);
            }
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
    fn configuration(self, source: &TomlFile, span: &Range<usize>) -> Result<Configuration, Error> {
        let folder = source.path.parent().unwrap_or(Path::new(""));
        let pattern = match (&self.pattern, self.solo) {
            (Some(_), true) => Err(source.refuse(span, "give solo or a pattern, not both"))?,
            (Some(pattern), false) => {
                pattern.parse().map_err(|error| source.refuse(span, error))?
            }
            (None, solo) => {
                if solo {
                    Pattern::Solo
                } else {
                    Pattern::Team
                }
            }
        };
        if self.temperature.is_some() && self.model.is_none() {
            return Err(source.refuse(span, "a temperature needs the model that it is for"));
        }
        let config =
            self.config.as_ref().map(|path| Config::load(folder.join(path))).transpose()?;
        let agents: Vec<_> = self.agents.iter().map(|path| folder.join(path)).collect();
        if let Some(missing) = agents.iter().find(|path| !path.exists()) {
            return Err(Error::in_file(missing, None, "there is no such file or folder"));
        }
        let mut limits = Limits::default();
        self.limits.apply(source, &mut limits)?;
        let (name, checks) = (self.name.clone(), checks(source, &self.checks)?);
        let settings = (
            &self.model,
            &self.base_url,
            &self.coordinator,
            self.team,
            self.temperature,
            &self.allow,
            limits,
        );
        let (written, source) =
            (format!("{settings:?}{:?}", config.as_ref().map(Config::text)), source.clone());
        let mut configuration = Configuration::new(name, move |builder| {
            let builder = config.iter().cloned().fold(builder, RuntimeBuilder::config);
            self.apply(agents.iter().fold(builder, RuntimeBuilder::agents_from), &source)
        });
        (configuration.checks, configuration.source) = (checks, written);
        Ok(configuration.pattern(pattern))
    }

    fn apply(&self, mut builder: RuntimeBuilder, source: &TomlFile) -> RuntimeBuilder {
        builder = self.model.iter().cloned().fold(builder, RuntimeBuilder::model);
        builder = self.base_url.iter().fold(builder, RuntimeBuilder::base_url);
        builder = self.coordinator.iter().fold(builder, RuntimeBuilder::coordinator);
        builder = self.team.into_iter().fold(builder, RuntimeBuilder::team);
        builder = self.allow.iter().fold(builder, RuntimeBuilder::allow);
        builder.refused = builder.refused.or(self.limits.apply(source, &mut builder.limits).err());
        builder.limits.max_concurrent = self.cap.unwrap_or(builder.limits.max_concurrent);
        if let Some((model, temperature)) = self.model.as_ref().zip(self.temperature) {
            builder = builder.model_options(model, ModelOptions::new().temperature(temperature));
        }
        if self.sandbox == Some(false) { builder.sandbox(Sandbox::off()) } else { builder }
    }
}
