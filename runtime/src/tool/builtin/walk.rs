//! A walk in name order that follows no link, and skips `.git` and what git ignores.
//!
//! The `ignore` crate has a walker, but it opens whatever is named `.gitignore` and reads it to its
//! end, which a pipe or a device does not have.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use walkdir::{DirEntry, WalkDir};

/// No more than this is read of a file that git keeps its settings in.
const MAX_BYTES: u64 = 256 << 10;

pub(super) struct Walk<F> {
    entries: walkdir::IntoIter,
    /// The rules of each folder from the top of the file system down to the current one.
    rules: Vec<FolderRules>,
    /// How many of those are above the start.
    above: usize,
    is_visible: F,
}

struct FolderRules {
    /// From `.ignore`, which wins over git's own.
    own: Gitignore,
    git: Gitignore,
    /// From `info/exclude`, if the folder is the top of a repository.
    repository: Option<Gitignore>,
}

impl<F: Fn(&Path, bool) -> bool> Walk<F> {
    /// `is_visible` is given each path under `start`, and whether it is a folder.
    pub(super) fn new(start: &Path, depth: usize, is_visible: F) -> Self {
        let mut rules: Vec<_> = start.ancestors().skip(1).map(FolderRules::of).collect();
        rules.reverse();
        let entries = WalkDir::new(start).max_depth(depth).sort_by_file_name().into_iter();
        Self { entries, above: rules.len(), rules, is_visible }
    }

    /// The nearest rule decides, and git's stop at the top of their repository.
    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let top = self.rules.iter().rposition(|rules| rules.repository.is_some());
        let in_repository = top.and_then(|top| self.rules.get(top..)).unwrap_or_default();
        let own = self.rules.iter().rev().map(|rules| &rules.own);
        let git = in_repository.iter().rev().map(|rules| &rules.git);
        let excluded = in_repository.iter().filter_map(|rules| rules.repository.as_ref());
        let mut verdicts = own.chain(git).chain(excluded).map(|it| it.matched(path, is_dir));
        matches!(verdicts.find(|verdict| !verdict.is_none()), Some(Match::Ignore(_)))
    }
}

impl<F: Fn(&Path, bool) -> bool> Iterator for Walk<F> {
    type Item = DirEntry;

    fn next(&mut self) -> Option<DirEntry> {
        loop {
            let Ok(entry) = self.entries.next()? else { continue };
            let (path, is_dir) = (entry.path(), entry.file_type().is_dir());
            self.rules.truncate(self.above + entry.depth());
            let is_wanted = entry.depth() == 0
                || entry.file_name() != ".git"
                    && !self.is_ignored(path, is_dir)
                    && (self.is_visible)(path, is_dir);
            match (is_wanted, is_dir) {
                (true, true) => self.rules.push(FolderRules::of(path)),
                (false, true) => self.entries.skip_current_dir(),
                (_, false) => {}
            }
            if is_wanted {
                return Some(entry);
            }
        }
    }
}

impl FolderRules {
    fn of(folder: &Path) -> Self {
        let rules = |file: PathBuf| {
            let mut builder = GitignoreBuilder::new(folder);
            for line in read(&file).trim_start_matches('\u{feff}').lines() {
                let _ = builder.add_line(None, line); // Git passes over a bad line too.
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        };
        let is_top = folder.join(".git").exists() || folder.join(".jj").exists();
        Self {
            own: rules(folder.join(".ignore")),
            git: rules(folder.join(".gitignore")),
            repository: is_top.then(|| rules(common_dir(folder).join("info/exclude"))),
        }
    }
}

/// In a worktree or a submodule, `.git` is a file that leads there.
fn common_dir(top: &Path) -> PathBuf {
    let link = read(&top.join(".git"));
    let git_dir = top.join(link.strip_prefix("gitdir: ").map_or(".git", str::trim_end));
    git_dir.join(read(&git_dir.join("commondir")).trim_end())
}

/// Nothing, unless it is a regular file. As in git, a link is not one.
fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
        let _ = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
