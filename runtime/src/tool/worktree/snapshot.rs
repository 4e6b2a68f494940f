//! A checkout's files as a git tree, made with an index of its own.

use std::io;
use std::path::Path;

use tempfile::TempDir;

use super::git::Git;

/// How the markers of a conflict end.
const OURS: &str = "^{/yours}";
const THEIRS: &str = "^{/parent}";

/// Git with a scratch folder, which holds its index.
pub(super) struct Scratch {
    pub(super) git: Git,
    pub(super) folder: TempDir,
}

impl Scratch {
    /// Its index has the files of `tree`.
    pub(super) async fn new(git: &Git, tree: &str) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("deputize-").tempdir()?;
        let git = git.clone().indexing_in(folder.path());
        git.run(&["-c", "core.sparseCheckout=false", "read-tree", tree]).await?;
        Ok(Self { git, folder })
    }
}

/// The paths of a checkout that differ from its `HEAD` and are not ignored. A submodule or a nested
/// repository is one path.
pub(super) async fn uncommitted(git: &Git) -> io::Result<Vec<String>> {
    // Git would obey a submodule's own settings if it looked inside.
    let options = ["--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"];
    let lines = git
        .list(&[&["--no-optional-locks", "status", "--porcelain", "-z"][..], &options].concat())
        .await?;
    let mut paths: Vec<String> =
        lines.iter().filter_map(|line| Some(line.get(3..)?.trim_end_matches('/').into())).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Whether a tree can take a path as it now is: neither a repository, nor a name that was not UTF-8.
pub(super) fn is_plain(root: &Path, path: &str) -> bool {
    !path.contains(char::REPLACEMENT_CHARACTER)
        && root.join(path).join(".git").symlink_metadata().is_err()
}

/// The tree of `commit`, with these paths as they now are under `root`.
pub(super) async fn tree_with(
    git: &Git,
    root: &Path,
    commit: &str,
    paths: &[&str],
) -> io::Result<String> {
    let scratch = Scratch::new(git, commit).await?;
    let (present, absent): (Vec<&str>, Vec<&str>) =
        paths.iter().partition(|path| is_file(root, path));
    scratch.git.run_on(&["update-index", "--force-remove"], &absent).await?;
    scratch.git.run_on(&["update-index", "--add", "--replace"], &present).await?;
    scratch.git.run(&["write-tree"]).await
}

/// Whether a path is a file or a link, with no link on the way to it.
pub(super) fn is_file(root: &Path, path: &str) -> bool {
    let is_direct = obstacle(root, path).is_none();
    is_direct && root.join(path).symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink())
}

/// The file or link that stands where a folder on the way to a path should be, if any.
pub(super) fn obstacle<'a>(root: &Path, path: &'a str) -> Option<&'a str> {
    let mut folders = path.match_indices('/').filter_map(|(end, _)| path.get(..end));
    folders.find(|folder| root.join(folder).symlink_metadata().is_ok_and(|it| !it.is_dir()))
}

/// A path that differs between two trees.
#[derive(Debug)]
pub(super) struct Change {
    pub(super) path: String,
    pub(super) is_deleted: bool,
    pub(super) is_submodule: bool,
}

pub(super) async fn changes(git: &Git, from: &str, to: &str) -> io::Result<Vec<Change>> {
    let fields = git
        .list(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to])
        .await?;
    let change = |[modes, path]: &[String; 2]| Change {
        path: path.clone(),
        is_deleted: modes.ends_with('D'),
        is_submodule: modes.trim_start_matches(':').split(' ').take(2).any(|mode| mode == "160000"),
    };
    Ok(fields.as_chunks().0.iter().map(change).collect())
}

/// Merges two trees that both began as the commit `base`. Gives the result, which has markers in the files
/// that conflict, and those files.
pub(super) async fn merge(
    git: &Git,
    base: &str,
    ours: &str,
    theirs: &str,
) -> io::Result<(String, Vec<String>)> {
    // Markers are labelled with what git is given, and `ID^{/TEXT}` names a commit by its message.
    let ours = git.commit(ours, &[base], "yours").await? + OURS;
    let theirs = git.commit(theirs, &[base], "parent").await? + THEIRS;
    let options =
        ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, &theirs];
    let (is_clean, output) = git.ask(&options).await.map_err(|error| {
        let is_old = error.to_string().contains("usage: git merge-tree");
        if is_old { io::Error::other("merging needs git 2.38 or later") } else { error }
    })?;
    let mut fields = output.split('\0').filter(|it| !it.is_empty()).map(String::from);
    let (tree, conflicts) = (fields.next().unwrap_or_default(), fields.collect::<Vec<_>>());
    if !is_clean && conflicts.is_empty() {
        return Err(io::Error::other("git found a conflict between renamed folders"));
    }
    Ok((tree, conflicts))
}

/// Whether a line is a marker that [`merge`] made.
pub(super) fn is_marker(line: &str) -> bool {
    line.starts_with('<') && line.contains(OURS) || line.starts_with('>') && line.contains(THEIRS)
}
