//! Whole jobs from the command line: fixed in parallel, merged, and through kills.

use super::flags;
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::{Mock, Seen};
use crate::support::*;
use crate::tools::machine::{NEW_REPOSITORY, sh, write_program};

fn isolated(name: &str) -> Value {
    with(background(name), &json!({ "isolation": "worktree" }))
}

fn edit(file: &str, old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({ "file_path": file, "old_string": old, "new_string": new }))
}

fn merge(name: &str) -> Value {
    json!({ "id": name, "action": "merge" })
}

fn leftovers(cli: &Cli) -> String {
    let files = format!("find {} -path '*/worktrees/*'", cli.home.path().display());
    sh(
        cli.path(),
        &format!("git worktree list | tail -n +2; git branch --list 'deputize/*'; {files}"),
    )
}

#[tokio::test]
async fn three_delegates_fix_three_bugs_of_which_two_conflict_and_the_tests_pass() {
    let cli = Cli::new(&[
        ("AGENTS.md", "Never change test.sh."),
        ("price.sh", "echo $(($1 + $2 + $3))\n"),
        ("greet.sh", "echo Helo\n"),
        (
            "test.sh",
            "[ $(bash price.sh 5 4 3) = 17 ] && [ $(bash greet.sh) = Hello ] && echo PASS || echo FAIL\n",
        ),
    ]);
    sh(cli.path(), &format!("{NEW_REPOSITORY} && echo '# Mine' >> test.sh"));
    let mock = Mock::start(|seen: &Seen| {
        let (mail, results) = (seen.mail(), seen.results());
        let last = results.last().copied().unwrap_or_default();
        match (mail.strip_prefix("Task of ").map(|it| it.lines().next().unwrap()), results.len()) {
            (Some("times"), 0) => edit("price.sh", "$1 + $2", "$1 * $2"),
            (Some("discount"), 0) => edit("price.sh", "+ $3", "- $3"),
            (Some("typo"), 0) => edit("greet.sh", "Helo", "Hello"),
            (Some(_), 1) if mail.contains("conflict markers, in: price.sh") => {
                Reply::call("Read", json!({ "file_path": "price.sh" }))
            }
            (Some(_), 2) => {
                let lines: Vec<&str> =
                    last.lines().map(|line| line.split_once('\t').unwrap().1).collect();
                assert_has!(last, "$1 * $2 + $3", "$1 + $2 - $3");
                edit("price.sh", &lines.join("\n"), "echo $(($1 * $2 - $3))")
            }
            (Some(_), _) => say("Fixed"),
            (None, 0) => Reply::call("Agent", isolated("times"))
                .and_call("Agent", isolated("discount"))
                .and_call("Agent", isolated("typo")),
            (None, 3) if mail.matches("<worktree-changes>").count() < 3 => say("Waiting"),
            (None, 3) => Reply::call("Worktree", merge("times"))
                .and_call("Worktree", merge("typo"))
                .and_call("Worktree", merge("discount")),
            (None, 6) if last.contains("conflicts in price.sh") => {
                Reply::call("AgentManage", json!({ "id": "discount", "message": "Resolve it" }))
            }
            (None, 7) => Reply::call("Worktree", merge("discount")),
            (None, _) => say(last),
        }
    })
    .await;
    assert_eq!(sh(cli.path(), "bash test.sh"), "FAIL\n");

    let answer =
        cli.run(&format!("run fix --session s --allow Edit --strict {}", flags(&mock))).await.ok();

    assert_has!(answer, "Merged the work of discount");
    assert_eq!(sh(cli.path(), "bash test.sh; tail -1 test.sh"), "PASS\n# Mine\n");
    assert_eq!(leftovers(&cli), "");
    assert!(mock.seen().iter().all(|it| it.body.to_string().contains("Never change test.sh.")));
    assert_has!(cli.run("replay s --rerun nothing").await.ok(), "It is the same");
    cli.log("s").await;
}

/// One delegate changes two files, and the coordinator merges them.
async fn one_merge() -> Mock {
    Mock::start(|seen: &Seen| match (seen.mail().starts_with("Task"), seen.results().len()) {
        (true, 0) => edit("a", "old", "new").and_call(
            "Edit",
            json!({ "file_path": "b", "old_string": "old", "new_string": "new" }),
        ),
        (false, 0) => {
            Reply::call("Agent", with(isolated("w"), &json!({ "run_in_background": false })))
        }
        (false, 1) if seen.mail() == "merge" => Reply::call("Worktree", merge("w")),
        _ => say("done"),
    })
    .await
}

fn project() -> Cli {
    let cli = Cli::new(&[("a", "old\n2\n3\n4\n"), ("b", "old\n")]);
    sh(cli.path(), &format!("{NEW_REPOSITORY} && echo mine >> a"));
    cli
}

#[tokio::test]
async fn a_kill_after_any_run_of_git_loses_nothing_and_leaves_nothing() {
    let (mock, mut kills) = (one_merge().await, 0);
    for fatal in 1.. {
        let cli = project();
        let (bin, count, id) = (
            cli.home.path().join("bin"),
            cli.home.path().join("count"),
            cli.home.path().join("pid"),
        );
        let (count, id, git) = (count.display(), id.display(), sh("/", "command -v git"));
        // Those that only read leave the same state as the one before.
        let writes = "*'worktree add'*|*reset*|*update-ref*|*commit-tree*|*checkout-index*|*'rev-parse --verify refs'*";
        let script = format!(
            "{} \"$@\"; status=$?\ncase \"$*\" in {writes}) echo >> {count}; [ $(wc -l < {count}) = {fatal} ] && kill -9 $(cat {id});; esac\nexit $status",
            git.trim()
        );
        write_program(&bin.join("git"), &script);
        let start = format!(
            "echo $$ > {id}; exec {BINARY} run merge --session s --allow Edit --no-sandbox {}",
            flags(&mock)
        );
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());

        let ran =
            Ran::of(cli.command("bash", "-c").arg(start).env("PATH", path).spawn().unwrap()).await;
        if ran.code.is_some() {
            assert_eq!(ran.ok(), "done\n");
            break;
        }
        kills += 1;

        assert_eq!(cli.run("resume s").await.ok(), "done\n");
        assert_eq!(
            (&*sh(cli.path(), "cat a b"), &*leftovers(&cli)),
            ("new\n2\n3\n4\nmine\nnew\n", ""),
            "after {fatal}"
        );
        assert_eq!(cli.log("s").await.all("worktree.closed").pop().unwrap()["kept"], false);
    }
    assert!(kills >= 8, "{kills}");
}

#[tokio::test]
async fn a_merge_that_had_replaced_some_of_its_files_is_made_again() {
    let (mock, cli) = (one_merge().await, project());
    cli.run(&format!("run leave --allow Edit {}", flags(&mock))).await.ok();
    sh(cli.path(), "sed -i s/old/new/ a");

    cli.run("worktrees merge w").await.ok();

    assert_eq!((&*sh(cli.path(), "cat a b"), &*leftovers(&cli)), ("new\n2\n3\n4\nmine\nnew\n", ""));
}

#[tokio::test]
async fn people_list_diff_merge_and_prune() {
    let (mock, cli) = (one_merge().await, project());
    for session in ["s", "t", "u"] {
        cli.run(&format!("run leave --session {session} --allow Edit {}", flags(&mock))).await.ok();
    }
    let listed = cli.run("worktrees --json").await.json();
    assert_eq!(
        json!([&listed[0]["session"], &listed[0]["label"], &listed[0]["changes"]["files"]]),
        json!(["s", "w", ["a", "b"]])
    );
    assert_has!(cli.run("worktrees").await.ok(), "2 files, 0 commits");
    assert_has!(cli.run("worktrees diff w").await.failed(2), "3 worktrees fit");
    assert_has!(cli.run("worktrees diff s w").await.ok(), "-old\n+new");

    sh(cli.path(), "echo ours > b");
    assert_has!(cli.run("worktrees merge s").await.failed(1), "conflicts in 1 file: b");
    sh(cli.path(), &format!("git checkout -q b; rm -r {}", listed[1]["root"].as_str().unwrap()));
    cli.run("worktrees merge s").await.ok();
    cli.run("sessions delete u").await.ok();
    assert_has!(cli.run("worktrees prune").await.err, "Removed 1 worktree, and kept 1");
    cli.run("worktrees discard u").await.ok();

    assert_eq!((&*sh(cli.path(), "cat b"), &*leftovers(&cli)), ("new\n", ""));
    cli.run("resume s").await.ok();
    assert_eq!(cli.log("s").await.all("worktree.closed").pop().unwrap()["kept"], false);
}
