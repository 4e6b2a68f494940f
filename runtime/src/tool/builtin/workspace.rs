//! The part of the file system that a tool call may see. Every path of every built-in tool goes
//! through here.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deputize_actors::protocol::Scope;
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{ToolContext, ToolError};
use crate::tool::hook::ToolUse;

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
        // What may not be read may not be searched or changed, and either way of changing is both.
        let alike: &[&str] = if matches!(tool, "Write" | "Edit") {
            &["Read", "Write", "Edit"]
        } else {
            &["Read", tool]
        };
        Self::within(root, only, alike.iter().flat_map(|tool| profile.denied_patterns(tool)))
    }

    fn within<'a>(
        root: &Path,
        only: Option<&Vec<Arc<str>>>,
        except: impl IntoIterator<Item = &'a Arc<str>>,
    ) -> Result<Self, ToolError> {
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
        let real = self.locate(path)?;
        real.metadata().map_err(|error| format!("{path}: {error}. Find files with Glob."))?;
        self.permit(path, real)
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

    fn permit(&self, path: &str, real: PathBuf) -> Result<PathBuf, ToolError> {
        if self.may_see(&real, real.is_dir()) {
            Ok(real)
        } else {
            Err(format!("Your tool list does not allow {path}.").into())
        }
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

/// Whether the file that a call would change is within some patterns.
pub(super) fn within_patterns(call: &ToolUse, scope: &Scope) -> bool {
    let path = call.arguments.get("file_path").and_then(|path| path.as_str());
    let workspace = Workspace::within(call.context.workspace(), scope.only.as_ref(), &scope.except);
    path.zip(workspace.ok())
        .is_some_and(|(path, workspace)| workspace.resolve_for_writing(path).is_ok())
}
