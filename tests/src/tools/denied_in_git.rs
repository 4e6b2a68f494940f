//! Git, where the sandbox hides paths that it tracks or needs.

use super::machine::*;
use super::{bash, processes_in};
use crate::support::cli::{Cli, Ran};
use crate::support::*;

const DENIALS: &str = "--deny Read(secrets/**) --deny Read(./.env.*)";
const WORK: &str = "set -e; echo 2 > f; git diff --name-only; git stash -q; git stash pop -q; git add -A; \
    git commit -qam Second; git reset -q --hard; git status --short; cat secrets/a .env.example 2>/dev/null || true";
/// Each tracked file, with `S` if it is marked. The user has marked one.
const AS_FOUND: &str = "H .env.example\nH f\nH secrets/a\nS secrets/mine\n";

fn repository() -> Cli {
    let hidden = [".env.example", "secrets/a", "secrets/mine"].map(|file| (file, "hush"));
    let cli = Cli::new(&[&hidden[..], &[("f", "1\n")]].concat());
    sh(cli.path(), &format!("{NEW_REPOSITORY} && git update-index --skip-worktree secrets/mine"));
    cli
}

fn marks(cli: &Cli) -> String {
    sh(cli.path(), "git ls-files -t; ls .git | grep deputize; true")
}

fn last_change(cli: &Cli) -> String {
    sh(cli.path(), "git log --branches --grep=Second --format= --name-status")
}

#[tokio::test]
async fn a_commit_leaves_hidden_files_as_they_are() {
    if has_bubblewrap() {
        let cli = repository();
        write(&cli.path().join("secrets/a"), "changed");

        assert_eq!(output(&cli, Enforcer::Bubblewrap, DENIALS, WORK).await, "f");

        assert_eq!([last_change(&cli), marks(&cli)], ["M\tf\n", AS_FOUND]);
        assert_eq!(sh(cli.path(), "git status --short"), " M secrets/a\n");
    }
}

#[tokio::test]
async fn so_does_one_in_a_worktree_even_if_the_folders_around_it_are_denied() {
    let others = ["", "--deny Read(.git/**)", "--deny Read(~/.*)", "--deny Edit(~/.*)"];
    for other in others.into_iter().filter(|_| has_bubblewrap()) {
        let cli = repository();
        write(&cli.home.path().join(".gitconfig"), "");
        write(&cli.home.path().join(".local/other"), "hush");
        let peek = if other.contains("Read(~") { "; cat ~/.local/other 2>&- || true" } else { "" };
        let mut replies = in_worktree(&format!("{WORK}{peek}"));
        replies.push(Reply::call("Read", json!({ "file_path": "f" })));

        let flags = format!("{DENIALS} {other}");
        let report = Agent::new(&cli, Enforcer::Bubblewrap, &flags, replies).await.result().await;

        assert_has!(report, "<result>f\n     1\t2\nDone");
        assert_eq!([last_change(&cli), marks(&cli)], ["M\tf\n", AS_FOUND]);
    }
}

#[tokio::test]
async fn a_read_only_agent_sees_no_change_in_them() {
    if has_bubblewrap() {
        let cli = repository();
        write(&cli.path().join("f"), "2\n");
        let explore = with(foreground("w"), &json!({ "subagent_type": "Explore" }));
        let replies =
            vec![Reply::call("Agent", explore), bash("git diff --name-only; git status --short")];

        let report = Agent::new(&cli, Enforcer::Bubblewrap, DENIALS, replies).await.result().await;

        assert_has!(report, "<result>f\n M f\nDone");
        assert_eq!(marks(&cli), AS_FOUND);
    }
}

#[tokio::test]
async fn the_marks_stay_until_the_last_command_ends_even_by_a_kill() {
    for signal in ["INT", "KILL"].into_iter().filter(|_| has_bubblewrap()) {
        let cli = repository();
        let script = "touch .git/ready; sleep 600";
        let mut slow = Agent::running(&cli, Enforcer::Bubblewrap, DENIALS, script).await;
        let runtime = slow.command.spawn().unwrap();
        eventually(|| cli.path().join(".git/ready").exists()).await;

        assert_eq!(output(&cli, Enforcer::Bubblewrap, DENIALS, WORK).await, "f");
        assert_has!(marks(&cli), "S secrets/a");
        sh("/", &format!("kill -{signal} {}", runtime.id().unwrap()));
        Ran::of(runtime).await;

        eventually(|| processes_in(cli.path()) == 0).await;
        assert_eq!(marks(&cli), AS_FOUND);
    }
}
