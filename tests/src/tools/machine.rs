//! What this machine has, and the binary in each sandbox that it can have.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::process::Command;

use super::bash;
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Enforcer {
    Bubblewrap,
    Landlock,
}

/// Whether a test can use an optional program. None is skipped if `CI` or `DEPUTIZE_TEST_ALL` is set.
pub(super) fn works(command: &str) -> bool {
    let ran = std::process::Command::new("bash").args(["-c", command]).output().unwrap();
    if !ran.status.success() {
        let may_skip = ["CI", "DEPUTIZE_TEST_ALL"].iter().all(|it| std::env::var_os(it).is_none());
        assert!(may_skip, "{command}: {ran:?}");
        eprintln!("Skipped, since this fails here: {command}");
    }
    ran.status.success()
}

pub(super) fn has_bubblewrap() -> bool {
    works("bwrap --ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-net true")
}

pub(super) fn enforcers() -> impl Iterator<Item = Enforcer> {
    has_bubblewrap().then_some(Enforcer::Bubblewrap).into_iter().chain([Enforcer::Landlock])
}

/// Runs a script as the user would, outside any sandbox.
pub(crate) fn sh(folder: impl AsRef<Path>, script: &str) -> String {
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) const NEW_REPOSITORY: &str = "git init -qb main && git config user.name Test \
    && git config user.email test@example.invalid && git add -A && git commit -q --allow-empty -m First";

pub(crate) fn write_program(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// The binary, with an agent that may run commands and is given these replies. Those after an
/// `Agent` call are the delegate's.
pub(super) struct Agent {
    pub(super) command: Command,
    mock: Mock,
}

impl Agent {
    pub(super) async fn new(
        cli: &Cli,
        enforcer: Enforcer,
        flags: &str,
        replies: Vec<Reply>,
    ) -> Self {
        let mock = Mock::start(move |seen| {
            let is_delegate = seen.mail().contains("Task of");
            let delegates = replies.iter().position(|reply| &*reply.calls[0].name == "Agent");
            let own = match delegates {
                Some(at) if is_delegate => &replies[at + 1..],
                Some(at) => &replies[..=at],
                None => &replies,
            };
            let results = seen.results().join("\n");
            own.get(seen.replies()).cloned().unwrap_or(say(results + "\nDone"))
        })
        .await;
        let model = format!("--model openai-chat:m --base-url {}", mock.url);
        let mut command = cli.command(
            BINARY,
            &format!("run go {model} --agent general-purpose --allow Bash {flags}"),
        );
        if enforcer == Enforcer::Landlock {
            let folder = cli.home.path().join("bin");
            write_program(&folder.join("bwrap"), "echo no namespaces >&2; exit 1");
            command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        }
        Self { command, mock }
    }

    pub(super) async fn running(cli: &Cli, enforcer: Enforcer, flags: &str, script: &str) -> Self {
        Self::new(cli, enforcer, flags, vec![bash(script)]).await
    }

    /// The result of its last call. For an `Agent` call, that has all of the delegate's.
    pub(super) async fn result(mut self) -> String {
        Ran::of(self.command.spawn().unwrap()).await.ok();
        (*self.mock.seen().last().unwrap().results().last().unwrap()).into()
    }
}

pub(super) async fn output(cli: &Cli, enforcer: Enforcer, flags: &str, script: &str) -> String {
    Agent::running(cli, enforcer, flags, script).await.result().await
}

/// The replies of an agent that has a delegate run a script in a worktree.
pub(super) fn in_worktree(script: &str) -> Vec<Reply> {
    vec![
        Reply::call("Agent", with(foreground("w"), &json!({ "isolation": "worktree" }))),
        bash(script),
    ]
}
