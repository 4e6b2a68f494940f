//! Running git on repositories that agents have had their hands on.
//!
//! Git runs programs that its settings name. So it is told to ignore those that a repository could
//! name, and in case one is missed it runs in the sandbox, with only the folders that its step needs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::support::process::{Confinement, Group, Launcher};

const SETTINGS: [&str; 6] = [
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.alternateRefsCommand=true",
    "fetch.bundleURI=",
    "lfs.skipDownloadErrors=true",
    "submodule.recurse=false",
];
/// What `git lfs install` writes. Any other filter of a repository's is turned off.
const LFS_FILTER: [&str; 3] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// The id that each ref names.
pub(super) type Refs = BTreeMap<String, String>;

/// Git, as it is run in one place.
#[derive(Clone, Debug)]
pub(super) struct Git {
    launcher: Launcher,
    confinement: Confinement,
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
    /// Settings to make empty.
    blanked: Vec<String>,
    /// Settings that name a program, which is made one that fails.
    disarmed: Vec<String>,
}

impl Git {
    /// It may write nowhere, and has the network only if commands do.
    pub(super) fn new(launcher: Launcher, mut confinement: Confinement) -> Self {
        confinement.sandbox.writable.clear();
        confinement.sandbox.strict = false;
        let (blanked, disarmed) = (Vec::new(), Vec::new());
        Self {
            launcher,
            confinement,
            folder: PathBuf::new(),
            variables: Vec::new(),
            blanked,
            disarmed,
        }
    }

    /// In whichever repository holds a folder.
    pub(super) fn finding(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new(), ..self.clone() }
    }

    /// In this repository, whatever any `.git` says.
    pub(super) fn of(&self, git_dir: &Path, work_tree: &Path) -> Self {
        let variables = vec![("GIT_DIR", git_dir.into()), ("GIT_WORK_TREE", work_tree.into())];
        Self { folder: work_tree.into(), variables, ..self.clone() }
    }

    pub(super) fn writing(self, folder: &Path) -> Self {
        Self { confinement: self.confinement.writing([folder]), ..self }
    }

    /// With an index of its own in this folder, so that nobody's staged changes are touched.
    pub(super) fn indexing_in(mut self, folder: &Path) -> Self {
        self.variables.push(("GIT_INDEX_FILE", folder.join("index")));
        self.writing(folder)
    }

    /// For a step that reads or writes the checkout's files. The user's own filters still run.
    pub(super) async fn without_local_filters(mut self) -> io::Result<Self> {
        let listed = self.run(&["config", "--list", "--show-scope", "-z"]).await?;
        let fields: Vec<&str> = listed.split('\0').collect();
        for [scope, setting] in fields.as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
            match key.rsplit_once('.') {
                _ if !matches!(*scope, "local" | "worktree") || LFS_FILTER.contains(&value) => {}
                Some((driver, "clean" | "smudge" | "process")) if driver.starts_with("filter.") => {
                    let keys = ["clean", "smudge", "process", "required"];
                    self.blanked.extend(keys.map(|key| format!("{driver}.{key}")));
                }
                Some((section, "clean" | "smudge" | "path")) if section.starts_with("lfs.") => {
                    self.blanked.push(key.into());
                }
                // An empty one would succeed, and so drop one side's work.
                Some((driver, "driver")) if driver.starts_with("merge.") => {
                    self.disarmed.push(key.into());
                }
                _ => {}
            }
        }
        Ok(self)
    }

    pub(super) async fn run(&self, arguments: &[&str]) -> io::Result<String> {
        self.start_without_hooks(arguments)?.output().await.map(trimmed)
    }

    /// For a command that exits with 1 to say no, and has output even then.
    pub(super) async fn ask(&self, arguments: &[&str]) -> io::Result<(bool, String)> {
        match self.start_without_hooks(arguments)?.ending().await? {
            (status, out, _) if status.success() || status.code() == Some(1) && !out.is_empty() => {
                Ok((status.success(), out))
            }
            (_, _, complaint) => Err(io::Error::other(complaint.trim())),
        }
    }

    /// For a command that is given `-z`, and lists paths.
    pub(super) async fn list(&self, arguments: &[&str]) -> io::Result<Vec<String>> {
        Ok(self.run(arguments).await?.split_terminator('\0').map(String::from).collect())
    }

    /// Runs a command on each of some paths, as many at once as a command line is sure to hold.
    pub(super) async fn run_on(&self, arguments: &[&str], paths: &[&str]) -> io::Result<String> {
        let mut output = String::new();
        for paths in paths.chunks(400) {
            let all = [&["--literal-pathspecs"], arguments, &["--"], paths].concat();
            output += &self.start_without_hooks(&all)?.output().await?;
        }
        Ok(output)
    }

    /// A commit of the runtime's own, which no branch has yet.
    pub(super) async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> io::Result<String> {
        let who = ["-c", "user.name=Deputize", "-c", "user.email=deputize@localhost"];
        let parents: Vec<&str> = parents.iter().flat_map(|parent| ["-p", parent]).collect();
        self.run(
            &[&who[..], &["commit-tree", "--no-gpg-sign", "-m", message], &parents, &[tree]]
                .concat(),
        )
        .await
    }

    fn start_without_hooks(&self, arguments: &[&str]) -> io::Result<Group> {
        self.start(|git| git.args(["-c", "core.hooksPath=/dev/null"]).args(arguments))
    }

    /// Whether a commit is `tip` or in its history.
    pub(super) async fn holds(&self, tip: &str, commit: &str) -> bool {
        tip == commit || self.run(&["merge-base", "--is-ancestor", commit, tip]).await.is_ok()
    }

    /// The folder that a commit's hooks would be taken from.
    pub(super) async fn hooks(&self) -> io::Result<String> {
        self.start(|git| git.args(["rev-parse", "--git-path", "hooks"]))?
            .output()
            .await
            .map(trimmed)
    }

    fn start(&self, arguments: impl Fn(&mut Command) -> &mut Command) -> io::Result<Group> {
        let program = self.launcher.find("git", &self.confinement).ok_or_else(|| {
            io::Error::other("git is not on the PATH, or only in a folder that agents can write to")
        })?;
        let command = || {
            let mut git = self.launcher.command(&program);
            git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
            // Unlike `-c`, this takes a name with `=` in it.
            git.args(self.blanked.iter().map(|key| format!("--config-env={key}=DEPUTIZE_EMPTY")));
            git.args(self.disarmed.iter().map(|key| format!("--config-env={key}=DEPUTIZE_FALSE")));
            arguments(
                git.env("DEPUTIZE_EMPTY", "")
                    .env("DEPUTIZE_FALSE", "false")
                    .current_dir(&self.folder),
            );
            // A git hook that runs Deputize passes these on, and they would name the main checkout.
            for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
                git.env_remove(variable);
            }
            git.envs(self.variables.clone());
            git
        };
        match self.launcher.spawn_in(self.confinement.clone(), command()) {
            // With no sandbox, no command has run but those that the host chose to run otherwise.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Group::spawn(command()),
            started => started,
        }
        .map_err(|error| io::Error::other(format!("git could not be run: {error}")))
    }
}

/// From lines of an id and a name, as `ls-remote` gives them and `packed-refs` holds them.
pub(super) fn parse_refs(lines: &str) -> Refs {
    let pairs = lines.lines().filter_map(|line| line.split_once([' ', '\t']));
    pairs
        .filter(|(_, name)| !name.ends_with("^{}"))
        .map(|(id, name)| (name.into(), id.into()))
        .collect()
}

fn trimmed(output: String) -> String {
    output.strip_suffix('\n').map(String::from).unwrap_or(output)
}
