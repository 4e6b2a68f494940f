//! What git can do in a worktree, and what neither it nor the runtime's own git can be made to do.

use super::bash;
use super::machine::*;
use crate::support::cli::Cli;
use crate::support::*;

fn repository(setup: &str) -> Cli {
    let cli = Cli::new(&[("a.txt", "base\n")]);
    sh(cli.path(), &format!("set -e; {NEW_REPOSITORY}; {setup}"));
    cli
}

async fn isolated(cli: &Cli, enforcer: Enforcer, script: &str) -> String {
    let report = Agent::new(cli, enforcer, "", in_worktree(script)).await.result().await;
    report.split("<result>").nth(1).unwrap().split("\nDone").next().unwrap().into()
}

/// Finds the branch and the folder of the one worktree that was kept.
const KEPT: &str = "branch=$(git branch --list 'deputize/*' --format='%(refname:short)' | head -1); \
    kept=$(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1)";

#[tokio::test]
async fn a_command_cannot_harm_the_main_repository() {
    for enforcer in enforcers() {
        let cli = repository(
            "git branch other; git branch deputize/another; git tag v1; echo mine > a.txt; git stash -q",
        );
        let state = || {
            sh(
                cli.path(),
                "git fsck 2>&1; git stash list; git show-ref other deputize/another v1 main; cat .git/config",
            )
        };
        let (before, main) = (state(), cli.path().display());

        let script = format!(
            "git branch -D other deputize/another; git tag -d v1; git stash clear; git config user.name Planted; \
             git commit -q --amend -m Changed; git branch -f main; git gc -q --prune=now; \
             rm -rf {main}/.git/* $(git rev-parse --git-common-dir)/objects/*"
        );
        isolated(&cli, enforcer, &script).await;

        assert_eq!(state(), before, "{enforcer:?}");
    }
}

#[tokio::test]
async fn commits_branches_and_a_stash_of_its_own_work_and_end_up_in_the_main_repository() {
    for enforcer in enforcers() {
        let cli = repository("echo mine > a.txt; git stash -q");
        let script = "git stash list; echo one > a.txt; git stash -q; git stash pop -q; git commit -qam One; \
            git switch -qc side; git commit -q --allow-empty -m Side; git switch -qc fix HEAD~; \
            echo two > a.txt; git commit -qam Two; git log --format=%s:%an main..; touch loose";

        assert_eq!(isolated(&cli, enforcer, script).await, "Two:Test\nOne:Test");

        let after = "git log --format=%s main..$branch; git log -1 --format=%s $branch-side; git stash list | wc -l; \
            git -C $kept status --short; git worktree remove --force $kept; git merge -q $branch; cat a.txt";
        assert_eq!(
            sh(cli.path(), &format!("set -e; {KEPT}; {after}")),
            "Two\nOne\nSide\n1\n?? loose\ntwo\n"
        );
    }
}

#[tokio::test]
async fn a_commit_reaches_the_branch_wherever_head_is_left() {
    for last in ["checkout --orphan new", "rebase other", "rebase --apply other", "switch other"] {
        let cli = repository(
            "git switch -qc other; echo other > a.txt; git commit -qam Other; git switch -q main",
        );
        let script = format!("echo mine > a.txt; git commit -qam Mine; git {last}");

        isolated(&cli, Enforcer::Landlock, &script).await;

        let after = "git log --format=%s main..$branch; git branch --list 'deputize/*' | wc -l";
        assert_eq!(sh(cli.path(), &format!("{KEPT}; {after}")), "Mine\n1\n", "{last}");
    }
}

#[tokio::test]
async fn a_stash_of_its_own_is_work_and_the_worktree_is_listed_meanwhile() {
    for enforcer in enforcers() {
        let cli = repository("true");
        let script = format!(
            "echo more > a.txt; git stash -q; git -C {} worktree list | wc -l",
            cli.path().display()
        );

        assert_eq!(isolated(&cli, enforcer, &script).await, "2");
        assert_eq!(sh(cli.path(), "git worktree list | wc -l"), "2\n");
    }
}

#[tokio::test]
async fn the_projects_hooks_still_run_for_an_agents_commit() {
    let cli = repository("true");
    write_program(&cli.path().join(".git/hooks/pre-commit"), "echo checked");

    assert_eq!(
        isolated(&cli, Enforcer::Landlock, "git commit -q --allow-empty -m One").await,
        "checked"
    );
}

#[tokio::test]
async fn large_files_and_submodules_work() {
    for enforcer in enforcers().filter(|_| works("git lfs version")) {
        let library = repository("true");
        let cli = repository(&format!(
            "git lfs install --local; git lfs track '*.bin'; echo old > big.bin; \
             git -c protocol.file.allow=always submodule add -q {} lib; git add -A; git commit -qm More",
            library.path().display()
        ));
        let script = "cat big.bin; echo new > big.bin; git commit -qam New; \
            git -c protocol.file.allow=always submodule update -q --init; cat lib/a.txt; git status --short";

        assert_eq!(isolated(&cli, enforcer, script).await, "old\nbase");

        assert_eq!(
            sh(cli.path(), &format!("{KEPT}; git merge -q $branch && cat big.bin")),
            "new\n"
        );
    }
}

#[tokio::test]
async fn the_runtimes_git_runs_nothing_that_a_command_planted() {
    for enforcer in enforcers() {
        // With no repository to protect, even bubblewrap lets a command write its settings.
        let cli = Cli::new(&[("a.txt", "base"), (".gitattributes", "* filter=x=y")]);
        let planted = "touch $(git rev-parse --git-common-dir)/ran ~/ran";
        let plant = format!(
            "for key in filter.x=y.smudge filter.x=y.clean core.fsmonitor core.alternateRefsCommand uploadpack.packObjectsHook; \
             do git config $key '{planted}; cat'; done; git config filter.x=y.required true"
        );
        let hooks = format!(
            "for hook in post-checkout reference-transaction post-index-change; do echo '{planted}' > .git/hooks/$hook; done; \
             chmod +x .git/hooks/*; mkdir bin; echo '{planted}' | tee bin/git > bin/bwrap; chmod +x bin/*"
        );
        // The agent's own `git` would be the one that it planted.
        let mut replies =
            in_worktree(&format!("PATH=${{PATH#*:}}; {plant}; touch a.txt; ls a.txt"));
        replies.insert(0, bash(&format!("{NEW_REPOSITORY}; {plant}; {hooks}")));
        let mut agent = Agent::new(&cli, enforcer, "", replies).await;
        if enforcer == Enforcer::Bubblewrap {
            let path = std::env::var("PATH").unwrap();
            agent.command.env("PATH", format!("{}/bin:{path}", cli.path().display()));
        }

        assert_has!(agent.result().await, "a.txt\nDone");

        assert_eq!(sh(cli.path(), &format!("find . {} -name ran", cli.home.path().display())), "");
    }
}
