//! The `Bash` tool.

mod builtins;
mod limits;
mod patterns;
mod programs;
mod script;
mod tokens;

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use deputize_actors::port::{Background, ToolOutput};
use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::time::Instant;

pub(super) use self::patterns::within_patterns;
use super::{ToolContext, ToolError};
use crate::support::process::Shell;
use crate::tool::worktree::GitWorktrees;
use crate::{Failure, Status, Tool};

pub(super) fn tool(shell: Shell, worktrees: GitWorktrees) -> Tool {
    Tool::detachable("Bash".into(), tools::BASH.into(), move |arguments, context| {
        call(shell.clone(), worktrees.clone(), arguments, context)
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

async fn call(
    shell: Shell,
    worktrees: GitWorktrees,
    arguments: Arguments,
    context: ToolContext,
) -> Result<ToolOutput, ToolError> {
    if shell.confinement.sandbox.off && context.profile().is_read_only() {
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
        let ended = run(shell, &worktrees, &arguments.command, context, deadline).await;
        ended.unwrap_or_else(|error| {
            (Status::failed(Failure::Command, explain(&error)), String::new())
        })
    };
    if arguments.run_in_background == Some(true) {
        let wake = arguments.wake_on_completion != Some(false);
        return Ok(ToolOutput::Background(Background { description, wake, work: Box::pin(work) }));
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
    mut shell: Shell,
    worktrees: &GitWorktrees,
    script: &str,
    context: ToolContext,
    deadline: Instant,
) -> io::Result<(Status, String)> {
    if let Some(worktree) = context.worktree() {
        worktrees.prepare_for_commands(worktree).await?;
    }
    let (scratch, workspace) = (context.shared::<Scratch>(), context.workspace().to_owned());
    let confine = move || limits::confine(&mut shell.confinement, &context).map(|it| (shell, it));
    let (shell, _absent) = tokio::task::spawn_blocking(confine)
        .await?
        .map_err(|error| io::Error::other(error.into_text()))?;
    shell.run(script, &workspace, scratch.path()?, deadline).await
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Unsupported => format!(
            "it was not run, as there is no sandbox here ({error}). The host can run commands without one, with --no-sandbox or Sandbox::off()"
        ),
        _ => format!("bash could not be run: {error}"),
    }
}
