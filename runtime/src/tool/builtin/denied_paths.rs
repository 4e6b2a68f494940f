//! The paths that patterns such as `Read(*.pem)` deny, in the forms that Claude Code documents.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::protocol::ToolRule;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{ToolContext, ToolError};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// What one agent is denied, with the runtime's own files.
#[derive(Debug)]
pub(crate) struct DeniedPaths {
    /// A list for each source, since an exception reaches only the rules before it in its own.
    lists: Vec<Vec<Rule>>,
    private_files: Arc<[PathBuf]>,
    /// The session's workspace, which the rules are about.
    workspace: PathBuf,
    /// The agent's copy of that, which they hold for too.
    worktree: Option<PathBuf>,
}

/// A pattern of `.gitignore`, under a folder.
#[derive(Debug)]
struct Rule {
    kind: Kind,
    /// The part of the pattern that has no wildcard, both as written and with links resolved.
    bases: Vec<PathBuf>,
    /// The rest, if there is any.
    glob: Option<Gitignore>,
    /// How far under the base a match can lie, unless it can be at any depth.
    #[cfg_attr(not(feature = "commands"), allow(dead_code))]
    depth: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// It begins with `/` or `~/`, and has no exceptions.
    Anchored,
    Relative,
    /// It begins with `!`.
    Exception,
}

impl DeniedPaths {
    /// The paths that are denied to any of these tools.
    pub(in crate::tool) fn of(context: &ToolContext, tools: &[&str]) -> Result<Self, ToolError> {
        let profile = context.profile();
        let denied = Self::new(
            profile.denials(),
            tools,
            profile.private_files().clone(),
            context.main_workspace(),
        )?;
        Ok(Self {
            worktree: context.worktree().map(|worktree| worktree.path.to_path_buf()),
            ..denied
        })
    }

    /// What the runtime must not read for an agent.
    #[cfg(feature = "commands")]
    pub(in crate::tool) fn to_read(
        profile: &deputize_actors::profile::Profile,
        workspace: &Path,
    ) -> Result<Self, ignore::Error> {
        Self::new(profile.denials(), &["Read"], profile.private_files().clone(), workspace)
    }

    pub(crate) fn new(
        denials: &[Vec<ToolRule>],
        tools: &[&str],
        private_files: Arc<[PathBuf]>,
        workspace: &Path,
    ) -> Result<Self, ignore::Error> {
        let list = |tool: &str, rules: &[ToolRule]| {
            let patterns =
                rules.iter().filter(|rule| rule.names(tool)).filter_map(ToolRule::pattern);
            patterns.map(|it| Rule::parse(it, workspace)).collect()
        };
        let lists =
            tools.iter().flat_map(|tool| denials.iter().map(move |rules| list(tool, rules)));
        Ok(Self {
            lists: lists.collect::<Result<_, _>>()?,
            private_files,
            workspace: workspace.into(),
            worktree: None,
        })
    }

    /// Whether a path, or any folder that it is in, is denied.
    pub(crate) fn covers(&self, path: &Path, is_dir: bool) -> bool {
        self.original(path)
            .ancestors()
            .enumerate()
            .any(|(up, part)| self.matches(part, is_dir || up > 0))
    }

    /// Whether a path is denied, given that its folder is not.
    pub(super) fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let original = self.original(path);
        let is_denied = |path: &Path, list: &[Rule]| {
            let mut matching = list.iter().rev().filter(|rule| rule.matches(path, is_dir));
            matching.next().is_some_and(|last| {
                last.kind != Kind::Exception || matching.any(|rule| rule.kind == Kind::Anchored)
            })
        };
        self.private_files.iter().any(|file| path.starts_with(file))
            || self.lists.iter().any(|list| is_denied(&original, list))
    }

    /// A path in a worktree is judged as the one that it is a copy of, wherever the worktree lies.
    fn original<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let inside = self.worktree.as_ref().and_then(|worktree| path.strip_prefix(worktree).ok());
        inside.map_or(path.into(), |inside| self.workspace.join(inside).into())
    }
}

#[cfg(feature = "commands")]
impl DeniedPaths {
    /// The paths that exist now and that a pattern denies, but not what lies in them. For a pattern that
    /// matches at any depth from above the workspace, only the workspace is searched.
    pub(super) fn find(&self) -> Vec<PathBuf> {
        let mut searches = std::collections::BTreeSet::new();
        for rule in self.lists.iter().flatten().filter(|rule| rule.kind != Kind::Exception) {
            for base in &rule.bases {
                let is_above = self.workspace.starts_with(base);
                let start = if is_above && rule.depth.is_none() { &self.workspace } else { base };
                let depth = rule.depth.unwrap_or(usize::MAX);
                searches.insert((start.clone(), depth));
                if let Some(worktree) = &self.worktree {
                    let copy = start.strip_prefix(&self.workspace).map(|it| worktree.join(it)).ok();
                    searches
                        .extend(copy.or(is_above.then(|| worktree.clone())).map(|it| (it, depth)));
                }
            }
        }
        let mut found = Vec::new();
        for (start, depth) in searches {
            let walk = walkdir::WalkDir::new(start).max_depth(depth);
            let mut entries = walk.into_iter();
            while let Some(entry) = entries.next() {
                let Ok(entry) = entry else { continue };
                let (path, is_dir) = (entry.path(), entry.file_type().is_dir());
                let is_denied = if entry.depth() == 0 {
                    self.covers(path, is_dir)
                } else {
                    self.matches(path, is_dir)
                };
                if is_dir && (is_denied || entry.file_name() == ".git") {
                    entries.skip_current_dir();
                }
                found.extend(is_denied.then(|| entry.into_path()));
            }
        }
        found
    }
}

impl Rule {
    fn parse(pattern: &str, workspace: &Path) -> Result<Self, ignore::Error> {
        let (kind, from, rest) = Self::anchor(pattern, workspace);
        let rest = rest.strip_prefix("./").unwrap_or(rest);
        // To deny all that is in a folder is to deny the folder.
        let (rest, slash) = match rest.strip_suffix("/**").or(rest.strip_suffix('/')) {
            Some(folder) => (folder, "/"),
            None => (rest, ""),
        };
        let mut parts: Vec<&str> =
            rest.split('/').filter(|part| !["", "."].contains(part)).collect();
        if kind != Kind::Anchored && parts.len() == 1 && !rest.starts_with('/') && rest != ".." {
            parts.insert(0, "**");
        }
        let literal = parts.iter().take_while(|part| !part.contains(WILDCARDS)).count();
        let (literal, wild) = parts.split_at(literal);
        let base: PathBuf = from.iter().chain(literal.iter().map(AsRef::as_ref)).collect();
        let real = base.canonicalize().ok().filter(|real| *real != base);

        let mut glob = GitignoreBuilder::new("");
        glob.allow_unclosed_class(false);
        if !wild.is_empty() && glob.add_line(None, &format!("/{}{slash}", wild.join("/"))).is_err()
        {
            // What is not a pattern is a name.
            let name = |part: &&str| {
                if *part == "**" { "**".into() } else { globset::escape(part).replace('\\', r"\\") }
            };
            glob.add_line(
                None,
                &format!("/{}{slash}", wild.iter().map(name).collect::<Vec<_>>().join("/")),
            )?;
        }
        Ok(Self {
            kind,
            bases: [base].into_iter().chain(real).collect(),
            glob: (!wild.is_empty()).then(|| glob.build()).transpose()?,
            depth: (!wild.contains(&"**")).then_some(wild.len()),
        })
    }

    /// The kind of a pattern, the folder that it starts from, and the rest of it.
    fn anchor<'a>(pattern: &'a str, workspace: &Path) -> (Kind, PathBuf, &'a str) {
        let in_workspace = workspace.to_str().and_then(|it| pattern.strip_prefix(it));
        if let Some(rest) = pattern.strip_prefix('!') {
            (Kind::Exception, workspace.into(), rest)
        } else if let Some(rest) = pattern.strip_prefix("//") {
            (Kind::Anchored, workspace.ancestors().last().unwrap_or(workspace).into(), rest)
        } else if let Some((rest, home)) = pattern.strip_prefix("~/").zip(std::env::home_dir()) {
            (Kind::Anchored, home, rest)
        } else if let Some(rest) = in_workspace.filter(|it| it.is_empty() || it.starts_with('/')) {
            (Kind::Anchored, workspace.into(), rest)
        } else {
            let kind = if pattern.starts_with('/') { Kind::Anchored } else { Kind::Relative };
            (kind, workspace.into(), pattern)
        }
    }

    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        self.bases.iter().filter_map(|base| path.strip_prefix(base).ok()).any(|rest| {
            match (&self.glob, rest.as_os_str().is_empty()) {
                (None, is_base) => is_base,
                (Some(glob), is_base) => !is_base && glob.matched(rest, is_dir).is_ignore(),
            }
        })
    }
}
