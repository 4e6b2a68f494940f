//! Running a script in the sandbox, until it ends or its time is up.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, sleep_until, timeout};

use super::capture::Capture;
use super::index_marks::IndexMarks;
use super::reaper::Reaper;
use super::{CommandRunner, Confinement, Group, Launcher, Script, strict};
use crate::{Failure, Status};

/// How long to wait for the last output once the group is dead. Only a process that has got away
/// can hold the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub(crate) struct Shell {
    pub(crate) launcher: Launcher,
    pub(crate) confinement: Confinement,
    pub(crate) runner: Option<Arc<dyn CommandRunner>>,
}

/// Tells the host's runner that a script has ended, however it did.
struct TellRunner<'a>(&'a dyn CommandRunner, &'a Script);

impl Drop for TellRunner<'_> {
    fn drop(&mut self) {
        self.0.ended(self.1);
    }
}

impl Shell {
    /// The same shell, which may write under this folder too.
    pub(crate) fn writing(self, folder: &Path) -> Self {
        Self { confinement: self.confinement.writing([folder]), ..self }
    }

    /// How the script ended, and the two ends of its output. Dropping the future kills it, and all
    /// that it started.
    pub(crate) async fn run(
        self,
        text: &str,
        folder: &Path,
        scratch: &Path,
        deadline: Instant,
    ) -> io::Result<(Status, String)> {
        let mut shell = self.writing(scratch);
        let script = Script::new(text, folder, scratch, shell.confinement.clone());
        let marks = match shell.runner {
            Some(_) => None,
            None => IndexMarks::set(&shell.launcher, &mut shell.confinement, folder).await?,
        };
        let mut command = match &shell.runner {
            Some(runner) => shell.launcher.prepare(runner.command(&script)?.into()),
            None => shell.bash(&script),
        };
        // These three are dropped from the last to the first.
        let _tell = shell.runner.as_deref().map(|runner| TellRunner(runner, &script));
        let mut reaper = Reaper::start(&script.id, &mut command)?;
        let mut group = match shell.runner {
            Some(_) => Group::spawn_detached(command)?,
            None => shell.launcher.spawn_in(shell.confinement.clone(), command)?,
        };
        reaper.watch(&group);

        let pipes = group.child.stdout().take().zip(group.child.stderr().take());
        let (mut out, mut err) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        // Only the sandbox's own complaints, or a runner's output, come on the second pipe.
        let (mut said, mut complained) = (Capture::default(), Capture::default());
        let exit = {
            let mut reading = std::pin::pin!(futures::future::maybe_done(async {
                tokio::join!(said.read(&mut out), complained.read(&mut err));
            }));
            let exit = tokio::select! {
                biased;
                () = sleep_until(deadline) => None,
                exit = group.wait() => Some(exit?),
                never = async { reading.as_mut().await; std::future::pending().await } => never,
            };
            group.kill();
            let _ = timeout(LAST_WORDS, futures::future::join(reaper.finish(), reading)).await;
            exit
        };
        if let Some(marks) = marks {
            marks.clear().await;
        }
        let status = match exit {
            None => Status::TimedOut,
            Some(exit) if exit.success() => Status::Completed,
            Some(exit) => Status::failed(Failure::Command, exit.to_string()),
        };
        let parts = [said.finish(), complained.finish()];
        Ok((status, parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")))
    }

    fn bash(&self, script: &Script) -> Command {
        // This fails only where a limit is already lower.
        let bounds = if self.confinement.sandbox.strict {
            let (kibibytes, processes) = (strict::MEMORY_BYTES >> 10, strict::PROCESSES);
            format!("{{ ulimit -d {kibibytes}; ulimit -u {processes}; }} 2>/dev/null; ")
        } else {
            String::new()
        };
        let mut command = self.launcher.command("bash");
        // The outer shell joins the two streams, so that their lines keep their order.
        command.args(["-c", &format!("{bounds}exec bash -c \"$0\" 2>&1"), &script.text]);
        command.current_dir(&script.folder).env("TMPDIR", &script.temporary);
        command
    }
}
