//! The part of the builder that finds a project's files, and a user's own.

use std::path::{Path, PathBuf};

use crate::RuntimeBuilder;
use crate::definition::{AgentFolder, CLAUDE_SETTINGS, ClaudeSettings, from_folder};
use crate::support::places;

impl RuntimeBuilder {
    /// Makes a folder the [workspace](Self::workspace), and has agents at home in its project.
    ///
    /// Each is told its folder, the platform, the date and the state of git, and is given the project's
    /// `AGENTS.md` and `CLAUDE.md`. Those, and agents, skills and denials, are found in each folder from the
    /// top of the repository down to the workspace. Nothing in the user's home folder is read.
    pub fn project(mut self, workspace: impl Into<PathBuf>) -> Self {
        let workspace = workspace.into();
        let real = real(&workspace);
        self.folders.extend(
            places::project_folders(&real)
                .into_iter()
                .flat_map(|it| AgentFolder::of_project(shown(it, &real, &workspace))),
        );
        self.briefs = true;
        self.denials_around(&workspace, true).workspace(workspace)
    }

    /// Obeys `permissions.deny` in a project's `.claude/settings.json` and `settings.local.json`.
    /// Nothing else in them is used.
    pub fn denials_of_project(self, root: impl AsRef<Path>) -> Self {
        CLAUDE_SETTINGS
            .iter()
            .fold(self, |it, file| it.obey(&root.as_ref().join(file), None, false))
    }

    /// Loads the agents and skills in the user's `~/.claude` and config folder. Those that are added later win.
    pub fn agents_of_user(mut self) -> Self {
        let homes = [places::home().map(|it| it.join(".claude")), places::config_folder()];
        let folders =
            homes.iter().flatten().flat_map(|home| ["agents", "skills"].map(|it| home.join(it)));
        self.folders.extend(folders.map(AgentFolder::Personal));
        self.denials_of_user()
    }

    pub(crate) fn denials_of_user(self) -> Self {
        let file = places::home().map(|home| home.join(".claude/settings.json"));
        file.iter().fold(self, |it, file| it.obey(file, None, false))
    }

    /// Obeys the settings of a workspace, and of each folder above it in its repository.
    pub(crate) fn denials_around(mut self, workspace: &Path, warns_of_the_rest: bool) -> Self {
        let real = real(workspace);
        for folder in places::project_folders(&real) {
            for file in CLAUDE_SETTINGS {
                let path = shown(folder, &real, workspace).join(file);
                self = self.obey(&path, Some(folder).filter(|it| *it != real), warns_of_the_rest);
            }
        }
        self
    }

    /// Patterns are from the workspace, unless the file is for a folder `above` it.
    fn obey(mut self, path: &Path, above: Option<&Path>, warns_of_the_rest: bool) -> Self {
        match path.exists().then(|| ClaudeSettings::read(path)) {
            Some(Ok(ClaudeSettings { deny, warnings, passed_over, .. })) => {
                let rules = deny
                    .into_iter()
                    .map(|rule| above.into_iter().fold(rule, |rule, it| from_folder(it, rule)));
                self.tools.denied_by_files.push(rules.collect());
                for warning in warnings
                    .into_iter()
                    .chain(passed_over.into_iter().filter(|_| warns_of_the_rest))
                {
                    self.files.report(warning);
                }
            }
            Some(Err(error)) => self.refused = self.refused.or(Some(error)),
            None => {}
        }
        self
    }
}

/// A workspace that is not there is reported by `build`.
fn real(workspace: &Path) -> PathBuf {
    workspace.canonicalize().unwrap_or_else(|_| workspace.into())
}

/// Messages name the workspace's own files as the user named the workspace.
fn shown<'a>(folder: &'a Path, real: &Path, written: &'a Path) -> &'a Path {
    if folder == real { written } else { folder }
}
