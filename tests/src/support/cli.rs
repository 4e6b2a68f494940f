//! The `deputize` binary, in a home of its own with no provider's variables.

use std::path::Path;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::*;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_deputize-under-test");

pub(crate) struct Cli {
    /// The current directory of each command.
    pub(crate) workspace: tempfile::TempDir,
    pub(crate) home: tempfile::TempDir,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Cli {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self { workspace: folder(files), home: folder(&[]) }
    }

    pub(crate) fn path(&self) -> &Path {
        self.workspace.path()
    }

    /// A program with these words as its arguments.
    pub(crate) fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(&self.workspace).env_clear();
        command
            .env("HOME", self.home.path())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(crate) fn spawn(&self, words: &str) -> Child {
        self.command(BINARY, words).spawn().unwrap()
    }

    pub(crate) async fn run(&self, words: &str) -> Ran {
        Ran::of(self.spawn(words)).await
    }

    pub(crate) async fn run_with_input(&self, words: &str, input: &str) -> Ran {
        let mut child = self.spawn(words);
        // It may refuse the input before it has read it all.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        Ran::of(child).await
    }

    /// A session's log, as `show` prints it.
    pub(crate) async fn log(&self, session: &str) -> Log {
        self.run(&format!("show {session} --from 1 --json")).await.events().checked()
    }
}

impl Ran {
    pub(crate) async fn of(child: Child) -> Self {
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn events(self) -> Log {
        Log(self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    /// The last line on standard error of a command that must have failed with this status.
    #[track_caller]
    pub(crate) fn failed(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:?}");
        self.err.lines().last().unwrap_or_default().into()
    }
}
