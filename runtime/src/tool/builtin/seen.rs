//! What each agent has seen of each file, so that none replaces text that it does not know.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::ToolContext;
use crate::AgentId;

/// What one call of `Read` showed.
#[derive(Clone)]
pub(super) struct Shown {
    pub(super) lines: Range<usize>,
    /// How many lines the file has, if the page reached its end.
    pub(super) total: Option<usize>,
    pub(super) has_cut_line: bool,
}

/// How much of a file, as it is now, an agent has seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Knowledge {
    None,
    /// It has changed since.
    Stale,
    /// The line with this index is the first that it has not seen.
    UpTo(usize),
    /// It has seen only the start of some line.
    Cut,
    Whole,
}

/// The pages that an agent has seen of one version of a file.
struct Version {
    hash: u64,
    pages: Vec<Shown>,
}

#[derive(Default)]
struct Versions(Mutex<HashMap<(AgentId, PathBuf), Version>>);

/// One agent's knowledge of files.
pub(super) struct SeenFiles {
    agent: AgentId,
    versions: Arc<Versions>,
}

impl SeenFiles {
    pub(super) fn of(context: &ToolContext) -> Self {
        Self { agent: context.agent(), versions: context.shared() }
    }

    /// A read that failed has no page.
    pub(super) fn read(&self, path: &Path, contents: &[u8], page: Option<&Shown>) {
        let (hash, mut versions) = (hash(contents), self.versions.0.lock());
        let key = (self.agent, path.to_owned());
        let known = versions.remove(&key).filter(|version| version.hash == hash);
        let mut pages = known.map(|version| version.pages).unwrap_or_default();
        pages.extend(page.cloned());
        pages.sort_by_key(|page| page.lines.start);
        versions.insert(key, Version { hash, pages });
    }

    pub(super) fn wrote(&self, path: &Path, contents: &[u8]) {
        let all = Shown { lines: 0..usize::MAX, total: Some(0), has_cut_line: false };
        self.read(path, contents, Some(&all));
    }

    pub(super) fn knowledge(&self, path: &Path, contents: &[u8]) -> Knowledge {
        let (hash, versions) = (hash(contents), self.versions.0.lock());
        let pages = match versions.get(&(self.agent, path.to_owned())) {
            None => return Knowledge::None,
            Some(version) if version.hash != hash => return Knowledge::Stale,
            Some(version) => &version.pages,
        };
        let seen = pages.iter().filter(|page| !page.has_cut_line).fold(0, |seen, page| {
            if page.lines.start <= seen { seen.max(page.lines.end) } else { seen }
        });
        if pages.iter().any(|page| page.total.is_some_and(|total| total <= seen)) {
            Knowledge::Whole
        } else if pages.iter().any(|page| page.has_cut_line) {
            Knowledge::Cut
        } else {
            Knowledge::UpTo(seen)
        }
    }
}

fn hash(contents: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    hasher.finish()
}
