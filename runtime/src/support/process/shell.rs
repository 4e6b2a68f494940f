//! Running a script in the sandbox, until it ends or its time is up.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::capture::Capture;
use super::{Group, Launcher, Sandbox};
use crate::{Failure, Status};

/// How long to wait for the last output once the group is dead. Only a process that has left the
/// group can hold the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub(crate) struct Shell {
    pub(crate) launcher: Launcher,
    pub(crate) sandbox: Sandbox,
}

impl Shell {
    /// The same shell, which may write under these folders too.
    pub(crate) fn writing(&self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let sandbox = folders.into_iter().fold(self.sandbox.clone(), Sandbox::writable);
        Self { launcher: self.launcher.clone(), sandbox }
    }

    /// How the script ended, and the two ends of its output. Dropping the future kills it.
    pub(crate) async fn run(
        &self,
        script: &str,
        folder: &Path,
        scratch: &Path,
        deadline: Instant,
    ) -> io::Result<(Status, String)> {
        let mut command = self.launcher.command("bash");
        // The outer shell only joins the two streams, so that their lines keep their order.
        command.args(["-c", "exec bash -c \"$0\" 2>&1", script]).stderr(Stdio::null());
        command.current_dir(folder).env("TMPDIR", scratch);
        let mut group = Group::spawn_in(&self.sandbox, command)?;
        let mut output = group.child.stdout().take().ok_or(io::ErrorKind::BrokenPipe)?;

        let mut capture = Capture::default();
        let exit = tokio::select! {
            biased;
            () = sleep_until(deadline) => None,
            exit = group.wait() => Some(exit?),
            never = async { capture.read(&mut output).await; std::future::pending().await } => never,
        };
        let Some(exit) = exit else { return Ok((Status::TimedOut, capture.finish())) };
        let _ = timeout(LAST_WORDS, capture.read(&mut output)).await;
        let failed = || Status::failed(Failure::Command, exit.to_string());
        Ok((if exit.success() { Status::Completed } else { failed() }, capture.finish()))
    }
}
