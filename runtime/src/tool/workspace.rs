//! The part of the file system that a tool call may see. Every path of every built-in tool goes
//! through here.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{ToolContext, ToolError};

#[derive(Debug)]
pub(super) struct Workspace {
    root: PathBuf,
    /// If present, only the files that match.
    only: Option<Gitignore>,
    except: Gitignore,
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
        let (root, profile) = (context.workspace(), context.profile());
        let only = profile.scope(tool).and_then(|scope| scope.only.as_ref());
        // What may not be read may not be searched or listed either.
        let except = profile.denied_patterns(tool).chain(profile.denied_patterns("Read"));
        Ok(Self {
            root: root.into(),
            only: only.map(|patterns| matcher(root, patterns)).transpose()?,
            except: matcher(root, except)?,
            abandoned: Arc::default(),
        })
    }

    /// All of another folder, which must be a real path.
    pub(super) fn whole(root: PathBuf) -> Self {
        Self { root, only: None, except: Gitignore::empty(), abandoned: Arc::default() }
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
        let joined = self.root.join(path);
        // Judged by the nearest part that exists, so that errors tell nothing of what is outside.
        let nearest = joined.ancestors().find_map(|part| part.canonicalize().ok());
        if !nearest.is_some_and(|real| real.starts_with(&self.root)) {
            return Err(format!("{path} is outside the workspace. Use a path inside it.").into());
        }
        let real = joined
            .canonicalize()
            .map_err(|error| format!("{path}: {error}. Find files with Glob."))?;
        if !self.may_see(&real, real.is_dir()) {
            return Err(format!("Your tool list does not allow {path}.").into());
        }
        Ok(real)
    }

    /// A walk in name order that follows no link, and skips `.git` and what git ignores.
    pub(super) fn walker(start: &Path) -> WalkBuilder {
        let mut walker = WalkBuilder::new(start);
        walker.hidden(false).git_global(false).sort_by_file_name(Ord::cmp);
        walker.filter_entry(|entry| entry.file_name() != ".git");
        walker
    }

    /// The regular files of a walk that may be seen.
    pub(super) fn files(&self, walker: &WalkBuilder) -> impl Iterator<Item = PathBuf> {
        let entries = walker.build().take_while(|_| !self.is_abandoned()).flatten();
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        files.map(ignore::DirEntry::into_path).filter(|path| self.may_see(path, false))
    }

    pub(super) fn may_see(&self, real: &Path, is_dir: bool) -> bool {
        let Ok(path) = real.strip_prefix(&self.root) else { return false };
        let matches =
            |patterns: &Gitignore| patterns.matched_path_or_any_parents(path, is_dir).is_ignore();
        // A folder may hold files that are allowed, so only its entries are judged by `only`.
        !matches(&self.except) && (is_dir || self.only.as_ref().is_none_or(matches))
    }

    /// A path as models are shown it: from the root, with `/` between its parts.
    pub(super) fn show(&self, real: &Path) -> String {
        let parts = real.strip_prefix(&self.root).unwrap_or(real).iter();
        parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    }
}

/// Patterns are those of `.gitignore`, where `./` or the workspace's own path anchors one.
fn matcher<'a>(
    root: &Path,
    patterns: impl IntoIterator<Item = &'a Arc<str>>,
) -> Result<Gitignore, ToolError> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        let absolute = Path::new(&**pattern).strip_prefix(root).ok().and_then(Path::to_str);
        let anchored =
            absolute.or_else(|| pattern.strip_prefix("./")).map(|rest| format!("/{rest}"));
        builder.add_line(None, anchored.as_deref().unwrap_or(pattern))?;
    }
    Ok(builder.build()?)
}
