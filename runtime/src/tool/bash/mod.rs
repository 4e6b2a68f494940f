//! The `Bash` tool.

mod capture;
mod patterns;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deputize_actors::port::{Background, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::time::{Instant, sleep_until, timeout};

use self::capture::Capture;
pub(super) use self::patterns::judge;
use super::{ToolContext, ToolError};
use crate::process::{Group, Launcher, Sandbox};
use crate::session::Worktree;
use crate::{Failure, Status, Tool};

/// How long to wait for the last output once the group is dead. Only a process that has left the
/// group can hold the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(super) fn tool(launcher: Launcher, sandbox: Sandbox) -> Tool {
    let shell = Arc::new(Shell { launcher, sandbox });
    let description = "Run a shell command in the workspace. Each call is a new shell, and all that it starts ends with it.";
    Tool::detachable("Bash".into(), description.into(), move |arguments, context| {
        shell.clone().call(arguments, context)
    })
    .with_traits(|it| (it.scoped, it.ordered, it.heeds_read_only) = (true, true, true))
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// A few words
    description: Option<String>,
    /// Milliseconds
    timeout: Option<u64>,
    /// Go on working, and be notified when it ends
    run_in_background: Option<bool>,
    /// If false, you are not notified
    wake_on_completion: Option<bool>,
}

struct Shell {
    launcher: Launcher,
    sandbox: Sandbox,
}

/// A session's temporary folder, which is removed when the session is put aside.
#[derive(Default)]
struct Scratch(OnceLock<io::Result<TempDir>>);

impl Scratch {
    fn path(&self) -> io::Result<&Path> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let made = self.0.get_or_init(|| folder.prefix("deputize-").tempdir());
        made.as_ref().map(TempDir::path).map_err(|error| io::Error::other(error.to_string()))
    }
}

impl Shell {
    async fn call(
        self: Arc<Self>,
        arguments: Arguments,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        if self.sandbox.off && context.profile().is_read_only() {
            return Err(
                "Not run: you are read-only, and with the sandbox off no command can be kept so."
                    .into(),
            );
        }
        let asked = arguments.timeout.filter(|&millis| millis > 0).map(Duration::from_millis);
        let asked = asked.and_then(|limit| Instant::now().checked_add(limit));
        let deadline = asked.map_or(context.deadline(), |asked| asked.min(context.deadline()));
        let description = arguments.description.unwrap_or_else(|| arguments.command.clone());
        let work = async move {
            let mut capture = Capture::default();
            let status = self.run(&arguments.command, &context, deadline, &mut capture).await;
            (
                status.unwrap_or_else(|error| Status::failed(Failure::Command, explain(&error))),
                capture.finish(),
            )
        };
        if arguments.run_in_background == Some(true) {
            let wake = arguments.wake_on_completion != Some(false);
            return Ok(ToolOutput::Background(Background {
                description,
                wake,
                work: Box::pin(work),
            }));
        }
        match work.await {
            (Status::Completed, output) if output.is_empty() => {
                Ok(ToolOutput::Text("(no output)".into()))
            }
            (Status::Completed, output) => Ok(ToolOutput::Text(output)),
            (Status::TimedOut, output) => {
                Err(format!("The command timed out, and was killed.\n{output}").trim_end().into())
            }
            (status, output) => Err(format!("The command {status}\n{output}").trim_end().into()),
        }
    }

    async fn run(
        &self,
        script: &str,
        context: &ToolContext,
        deadline: Instant,
        capture: &mut Capture,
    ) -> io::Result<Status> {
        let scratch = context.shared::<Scratch>();
        let mut command = self.launcher.command("bash");
        // The outer shell only joins the two streams, so that their lines keep their order.
        command.args(["-c", "exec bash -c \"$0\" 2>&1", script]).stderr(Stdio::null());
        command.current_dir(context.workspace()).env("TMPDIR", scratch.path()?);
        let mut group = Group::spawn_in(&self.sandbox_for(context, scratch.path()?), command)?;
        let mut output = group.child.stdout().take().ok_or(io::ErrorKind::BrokenPipe)?;

        let exit = tokio::select! {
            biased;
            () = sleep_until(deadline) => return Ok(Status::TimedOut),
            exit = group.wait() => exit?,
            never = async { capture.read(&mut output).await; std::future::pending().await } => never,
        };
        let _ = timeout(LAST_WORDS, capture.read(&mut output)).await;
        Ok(if exit.success() {
            Status::Completed
        } else {
            Status::failed(Failure::Command, exit.to_string())
        })
    }

    fn sandbox_for(&self, context: &ToolContext, scratch: &Path) -> Sandbox {
        if context.profile().is_read_only() {
            return Sandbox { writable: vec![scratch.into()], ..self.sandbox.clone() };
        }
        let own = [scratch, context.workspace()].map(PathBuf::from);
        let git = context.worktree().map(Worktree::paths_of_a_commit).into_iter().flatten();
        own.into_iter().chain(git).fold(self.sandbox.clone(), Sandbox::writable)
    }
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Unsupported => format!(
            "it was not run, as there is no sandbox here ({error}). The host can run commands without one, with --no-sandbox or Sandbox::off()"
        ),
        _ => format!("bash could not be run: {error}"),
    }
}
