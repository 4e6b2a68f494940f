//! The part of the file system that a tool call may see. Every path of every built-in tool goes
//! through here.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deputize_actors::protocol::Scope;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::denied_paths::DeniedPaths;
use super::walk::Walk;
use super::{ToolContext, ToolError};
use crate::tool::hook::ToolUse;

#[derive(Debug)]
pub(super) struct Workspace {
    root: PathBuf,
    /// If present, only the files that match.
    only: Option<Gitignore>,
    denied: DeniedPaths,
    abandoned: Arc<AtomicBool>,
}

/// Tells blocking work to stop when the future that waits for it is dropped.
struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Workspace {
    /// The workspace as this agent may see it through `tool`.
    pub(super) fn of(context: &ToolContext, tool: &str) -> Result<Self, ToolError> {
        let only = context.profile().scope(tool).and_then(|scope| scope.only.as_deref());
        Self::within(context, tool, only)
    }

    fn within(
        context: &ToolContext,
        tool: &str,
        only: Option<&[Arc<str>]>,
    ) -> Result<Self, ToolError> {
        let root = context.workspace();
        let only = only.map(|patterns| matcher(root, patterns)).transpose()?;
        Ok(Self { only, ..Self::elsewhere(context, tool, root.into())? })
    }

    /// All of a folder, given by its real path, but what the agent is denied.
    pub(super) fn elsewhere(
        context: &ToolContext,
        tool: &str,
        root: PathBuf,
    ) -> Result<Self, ToolError> {
        // What may not be read may not be searched or changed, and either way of changing is both.
        let alike: &[&str] = match tool {
            "Write" | "Edit" => &["Read", "Write", "Edit"],
            "Read" => &["Read"],
            _ => &["Read", tool],
        };
        let denied = DeniedPaths::of(context, alike)?;
        Ok(Self { root, only: None, denied, abandoned: Arc::default() })
    }

    /// Does file work off the async threads.
    pub(super) async fn run(
        self,
        work: impl FnOnce(&Self) -> Result<String, ToolError> + Send + 'static,
    ) -> Result<String, ToolError> {
        let _abandon = Abandon(self.abandoned.clone());
        tokio::task::spawn_blocking(move || work(&self)).await?
    }

    /// Whether the call has been stopped, so that its work should end.
    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The real path of something that exists, with `..` and links resolved, if it may be seen.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, ToolError> {
        let real = self.permit(path, self.locate(path)?)?;
        real.metadata().map_err(|error| format!("{path}: {error}. Find files with Glob."))?;
        Ok(real)
    }

    /// The same for a file that need not exist yet, if it may be changed.
    pub(super) fn resolve_for_writing(&self, path: &str) -> Result<PathBuf, ToolError> {
        let real = self.locate(path)?;
        // Git runs what it finds there, outside any sandbox.
        if real.strip_prefix(&self.root)?.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err(
                format!("{path} is among git's own files, which are not changed by hand.").into()
            );
        }
        if self.is_abandoned() {
            return Err("The call was stopped.".into());
        }
        self.permit(path, real)
    }

    /// Judged by the nearest part that exists, so that errors tell nothing of what is outside.
    fn locate(&self, path: &str) -> Result<PathBuf, ToolError> {
        let joined = self.root.join(path);
        let nearest = joined
            .ancestors()
            .find_map(|part| Some((part.canonicalize().ok()?, joined.strip_prefix(part).ok()?)));
        match nearest.filter(|(real, _)| real.starts_with(&self.root)) {
            Some((real, missing))
                if missing.components().all(|part| matches!(part, Component::Normal(_))) =>
            {
                Ok(real.components().chain(missing.components()).collect())
            }
            Some(_) => Err(format!("{path} goes through a folder that does not exist.").into()),
            None => Err(format!("{path} is outside the workspace. Use a path inside it.").into()),
        }
    }

    /// A denial holds for the path as it was written too, so that it covers a link of that name.
    fn permit(&self, path: &str, real: PathBuf) -> Result<PathBuf, ToolError> {
        let (joined, is_dir) = (self.root.join(path), real.is_dir());
        let last_link = joined
            .parent()
            .and_then(|folder| Some(folder.canonicalize().ok()?.join(joined.file_name()?)));
        let written =
            Some(&joined).filter(|it| !it.components().any(|part| part == Component::ParentDir));
        let is_denied = written
            .into_iter()
            .chain(&last_link)
            .chain([&real])
            .any(|it| self.denied.covers(it, is_dir));
        if !is_denied && self.is_listed(&real, is_dir) {
            Ok(real)
        } else {
            Err(format!("Your tool list does not allow {path}.").into())
        }
    }

    /// What may be seen at and under a resolved path, down to some depth.
    pub(super) fn entries(
        &self,
        start: &Path,
        depth: usize,
    ) -> impl Iterator<Item = walkdir::DirEntry> {
        let visible = |path: &Path, is_dir| {
            !self.denied.matches(path, is_dir) && self.is_listed(path, is_dir)
        };
        Walk::new(start, depth, visible).take_while(|_| !self.is_abandoned())
    }

    /// The regular files among those.
    pub(super) fn files(&self, start: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = self.entries(start, usize::MAX);
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
    }

    /// A folder may hold files that are allowed, so only its entries are judged.
    fn is_listed(&self, real: &Path, is_dir: bool) -> bool {
        let Ok(path) = real.strip_prefix(&self.root) else { return false };
        let matches = |only: &Gitignore| only.matched_path_or_any_parents(path, false).is_ignore();
        is_dir || self.only.as_ref().is_none_or(matches)
    }

    /// A path as models are shown it: from the root, with `/` between its parts.
    pub(super) fn show(&self, real: &Path) -> String {
        let parts = real.strip_prefix(&self.root).unwrap_or(real).iter();
        parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    }
}

/// Patterns that allow are those of `.gitignore`, where `./` or the workspace's own path anchors one.
fn matcher(root: &Path, patterns: &[Arc<str>]) -> Result<Gitignore, ToolError> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        let absolute = Path::new(&**pattern).strip_prefix(root).ok().and_then(Path::to_str);
        let anchored =
            absolute.or_else(|| pattern.strip_prefix("./")).map(|rest| format!("/{rest}"));
        builder.add_line(None, anchored.as_deref().unwrap_or(pattern))?;
    }
    Ok(builder.build()?)
}

/// Whether the file that a call would change is within some patterns.
pub(super) fn within_patterns(call: &ToolUse, scope: &Scope) -> bool {
    let path = call.arguments.get("file_path").and_then(|path| path.as_str());
    let workspace = Workspace::within(&call.context, &call.tool, scope.only.as_deref());
    path.zip(workspace.ok())
        .is_some_and(|(path, workspace)| workspace.resolve_for_writing(path).is_ok())
}
