//! Finding and loading agent files and skills.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use deputize_actors::protocol::{Models, ToolRule};
use walkdir::WalkDir;

use super::agent_file::read_skill;
use super::mcp_server::{self, McpServer};
use super::{AgentFile, Diagnostic, Skill, front_matter};
use crate::support::text_file;
use crate::{Definition, Error};

/// Folders of a project that hold agents or skills, in rising precedence.
const PROJECT_FOLDERS: [&str; 4] =
    [".claude/agents", ".claude/skills", ".deputize/agents", ".deputize/skills"];
/// Aliases that agent files commonly use. A host need not map them, and is warned at the spawn.
const USUAL_ALIASES: [&str; 4] = ["sonnet", "opus", "haiku", "fast"];

/// Somewhere to load from.
#[derive(Debug)]
pub(crate) enum AgentFolder {
    /// The host named it, so it must exist.
    Named(PathBuf),
    Usual(PathBuf),
    /// One of the user's own, which no project has.
    Personal(PathBuf),
}

impl AgentFolder {
    pub(crate) fn of_project(root: &Path) -> impl Iterator<Item = Self> {
        PROJECT_FOLDERS.iter().map(|folder| Self::Usual(root.join(folder)))
    }
}

/// The agent files and skills that a runtime loaded, and all that was wrong with them.
#[derive(Clone, Debug, Default)]
pub struct Files {
    agents: Vec<AgentFile>,
    skills: Vec<Skill>,
    diagnostics: Vec<Diagnostic>,
    /// Real paths, so that a file that is reached twice is loaded once.
    seen: BTreeSet<PathBuf>,
    /// The names, in lower case, whose last file was broken. It may have been meant to restrict an
    /// earlier definition, which therefore must not be used.
    withdrawn: BTreeSet<String>,
    /// Which file holds each name, and whether as a skill.
    holders: BTreeMap<(bool, String), PathBuf>,
}

impl Files {
    /// Each agent file that loaded, in order. Of two with one name, the later is the one in use.
    pub fn agents(&self) -> &[AgentFile] {
        &self.agents
    }

    /// Each skill that loaded, in order.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The errors and warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// Those that are built in, and then those of the files.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Definition> {
        let of_files = self.agents.iter().map(|file| file.definition.clone());
        deputize_actors::prompt::built_in::delegates()
            .into_iter()
            .chain(of_files)
            .filter(|it| !self.withdrawn.contains(&it.name.to_lowercase()))
    }

    pub(crate) fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }

    pub(crate) fn load(&mut self, folders: &[AgentFolder]) {
        for source in folders {
            match source {
                AgentFolder::Usual(path) | AgentFolder::Personal(path) if !path.exists() => {}
                AgentFolder::Usual(path)
                | AgentFolder::Personal(path)
                | AgentFolder::Named(path) => self.walk(path),
            }
        }
    }

    /// The names of the definitions and skills in use that are the user's own, if any such folder was looked at.
    pub(crate) fn personal(&self, folders: &[AgentFolder]) -> Option<Vec<String>> {
        let own: Vec<&PathBuf> = folders
            .iter()
            .filter_map(|it| if let AgentFolder::Personal(path) = it { Some(path) } else { None })
            .collect();
        let held = self
            .holders
            .iter()
            .filter(|(_, file)| own.iter().any(|folder| file.starts_with(folder)));
        (!own.is_empty()).then(|| held.map(|((_, name), _)| name.clone()).collect())
    }

    /// The MCP servers that agent files describe. Only a file that the host named may start one.
    pub(crate) fn servers(&mut self, folders: &[AgentFolder]) -> Vec<(String, McpServer)> {
        let named = folders.iter().filter_map(|source| match source {
            AgentFolder::Named(path) => path.canonicalize().ok(),
            AgentFolder::Usual(_) | AgentFolder::Personal(_) => None,
        });
        let (named, mut servers): (Vec<_>, Vec<(String, McpServer)>) =
            (named.collect(), Vec::new());
        for file in &self.agents {
            for (name, entry) in &file.servers {
                let trusted = file
                    .path
                    .canonicalize()
                    .is_ok_and(|path| named.iter().any(|it| path.starts_with(it)));
                let fault = match entry.clone() {
                    _ if !trusted => format!(
                        "a file that was only found cannot start the MCP server {name:?}; name it with --agents to trust it"
                    ),
                    Ok(server)
                        if servers.iter().any(|(held, other)| held == name && *other != server) =>
                    {
                        format!(
                            "an earlier file describes the MCP server {name:?} otherwise, and wins"
                        )
                    }
                    Ok(server) => {
                        servers.push((name.clone(), server));
                        continue;
                    }
                    Err(fault) => fault,
                };
                self.diagnostics.push(file.warning("mcpservers", fault));
            }
        }
        servers
    }

    /// Warns of the tools, models and skills that files name and the runtime does not have.
    pub(crate) fn cross_check(&mut self, tools: &[String], models: &Models, skills: &[Skill]) {
        let has_tool = |text: &&String| {
            text.parse::<ToolRule>().is_ok_and(|rule| super::names_a_tool(&rule, tools))
        };
        let has_server =
            |name: &&String| tools.contains(&(mcp_server::prefix(&mcp_server::plain(name)) + "*"));
        let has_skill = |name: &&String| {
            *name == "*" || skills.iter().any(|it| it.name.eq_ignore_ascii_case(name))
        };
        let has_model = |model: &&String| {
            models.resolve(model).is_some()
                || USUAL_ALIASES.iter().any(|alias| alias.eq_ignore_ascii_case(model))
        };
        for file in &self.agents {
            let Definition { tools, denied_tools, skills, model, mcp_servers, remote, .. } =
                &file.definition;
            let missing: [(_, _, Vec<&String>); 6] = [
                (
                    "remote",
                    "this remote is not set up, so the agent cannot be spawned",
                    remote.iter().filter(|it| models.remote(Some(it)).is_err()).collect(),
                ),
                (
                    "mcpservers",
                    "these MCP servers are not set up, so the agent goes without",
                    mcp_servers.iter().filter(|it| !has_server(it)).collect(),
                ),
                (
                    "tools",
                    "these tools are not available, so the agent goes without",
                    tools.iter().flatten().filter(|it| !has_tool(it)).collect(),
                ),
                (
                    "disallowedtools",
                    "these match no tool, so they deny nothing",
                    denied_tools.iter().filter(|it| !has_tool(it)).collect(),
                ),
                (
                    "skills",
                    "these skills were not found",
                    skills.iter().filter(|it| !has_skill(it)).collect(),
                ),
                (
                    "model",
                    "this is neither an alias nor PROVIDER:NAME, so the parent's model is used",
                    model.iter().filter(|it| !has_model(it)).collect(),
                ),
            ];
            for (key, consequence, names) in
                missing.into_iter().filter(|(.., names)| !names.is_empty())
            {
                let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
                self.diagnostics
                    .push(file.warning(key, format!("{consequence}: {}", names.join(", "))));
            }
        }
    }

    /// Reports each coordinator whose roster has a `fault`.
    pub(crate) fn check_rosters(&mut self, fault: impl Fn(&str) -> Option<Error>) {
        for file in self.agents.iter().filter(|file| file.definition.roster.is_some()) {
            let blame = |error| Diagnostic::of(&file.path, file.line("roster"), &error);
            self.diagnostics.extend(fault(&file.definition.name).map(blame));
        }
    }

    fn walk(&mut self, root: &Path) {
        let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let cause =
                        error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                    self.report(Diagnostic::error(error.path().unwrap_or(root), None, cause));
                    continue;
                }
            };
            let path = entry.path();
            if !entry.file_type().is_dir() {
                if entry.depth() == 0
                    || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
                {
                    self.load_file(path);
                }
            } else if let Some(skill) = skill_file_in(path) {
                // The other Markdown in a skill's folder is its reference material.
                self.load_file(&skill);
                entries.skip_current_dir();
            } else if entry.depth() > 0 && is_foreign(path) {
                entries.skip_current_dir();
            }
        }
    }

    fn load_file(&mut self, path: &Path) {
        if !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return;
        }
        let mut warnings = Vec::new();
        let loaded = match text_file::read(path) {
            Ok(text) => self
                .load_text(path, &text, &mut warnings)
                .map_err(|(line, message)| (Some(line), message)),
            Err(error) => Err((None, error.to_string())),
        };
        match loaded {
            Ok(()) => self.diagnostics.append(&mut warnings),
            Err((line, message)) => {
                if !is_skill_file(path) {
                    self.withdrawn.insert(intended_name(path).to_lowercase());
                }
                self.report(Diagnostic::error(path, line, message));
            }
        }
    }

    fn load_text(
        &mut self,
        path: &Path,
        text: &str,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<(), front_matter::Fault> {
        let Some(document) = front_matter::parse(text)? else { return Ok(()) };
        let is_skill = is_skill_file(path);
        let name = if is_skill {
            self.skills.push_mut(read_skill(path, &document, warnings)).name.clone()
        } else if document
            .fields
            .iter()
            .any(|field| ["name", "description"].contains(&field.key.as_str()))
        {
            self.agents
                .push_mut(AgentFile::read(path, &document, warnings)?)
                .definition
                .name
                .to_string()
        } else {
            warnings.push(Diagnostic::warning(
                path,
                Some(1),
                "skipped, as it has neither a name nor a description",
            ));
            return Ok(());
        };
        if !is_skill {
            self.withdrawn.remove(&name.to_lowercase());
        }
        if let Some(loser) = self.holders.insert((is_skill, name.to_lowercase()), path.into()) {
            let message =
                format!("{name:?} is also defined in {}; {} wins", loser.display(), path.display());
            warnings.push(Diagnostic::warning(path, None, message));
        }
        Ok(())
    }
}

/// The name that a broken agent file was to define, as far as that can be told.
fn intended_name(path: &Path) -> String {
    let text = text_file::read(path).unwrap_or_default();
    let written = text.lines().find_map(|line| line.strip_prefix("name:"));
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    written.map_or(stem.trim_end_matches(".agent"), |it| it.trim().trim_matches(['"', '\''])).into()
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

fn skill_file_in(folder: &Path) -> Option<PathBuf> {
    folder
        .read_dir()
        .ok()?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| is_skill_file(path))
        .min()
}

/// Whether a folder holds something other than agents: a plugin's slash commands, which have front
/// matter too, or a tool's own files.
fn is_foreign(folder: &Path) -> bool {
    folder.ends_with(".git")
        || folder.ends_with("node_modules")
        || folder.ends_with("commands")
            && ["agents", "skills", ".claude-plugin"]
                .iter()
                .any(|it| folder.with_file_name(it).is_dir())
}
