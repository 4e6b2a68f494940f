//! Isolation in git worktrees, with real git.

use std::path::Path;

use deputize::Outcome;
use deputize::definition::Isolation;
use deputize::journal::MemoryJournal;
use tempfile::TempDir;

use super::{bash, read, trusting};
use crate::support::*;

const COMMIT: &str =
    "git add -A && git -c user.name=Test -c user.email=test@example.invalid commit -qm Change";

fn sh(folder: impl AsRef<Path>, script: &str) -> String {
    let output = std::process::Command::new("bash")
        .args(["-c", script])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct Repository {
    main: TempDir,
    trees: TempDir,
}

impl Repository {
    fn new(files: &[(&str, &str)]) -> Self {
        let main = folder(files);
        sh(&main, &format!("git init -q && {COMMIT}"));
        Self { main, trees: folder(&[]) }
    }

    async fn session(&self, model: impl deputize::model::Model) -> Bench {
        let builder =
            trusting(&self.main).worktrees(self.trees.path()).journal(MemoryJournal::new());
        start_with(builder.model(model), "max_concurrent=25 max_depth=2").await
    }

    /// How many folders, git worktrees and branches there are beside the main checkout's.
    fn leftovers(&self) -> [usize; 3] {
        let lines = |script| sh(&self.main, script).lines().count() - 1;
        assert_eq!(
            sh(&self.main, "git status --porcelain"),
            "",
            "the main checkout must stay clean"
        );
        [
            std::fs::read_dir(&self.trees).unwrap().count(),
            lines("git worktree list"),
            lines("git branch"),
        ]
    }
}

async fn isolated(session: &Session, task: &str) -> deputize::session::Run {
    session.spawn("general-purpose", task).isolation(Isolation::Worktree).await.unwrap()
}

/// Runs each task or message as a command, and replies with its output.
fn shell() -> impl deputize::model::Model {
    model_fn(|request| async move {
        let command = request.last_text().map(|it| {
            it.trim_start_matches("<message from=\"host\">").trim_end_matches("</message>")
        });
        Ok(command.map_or_else(|| say(&*request.last_results()[0].content), bash))
    })
}

async fn again(session: &Session, command: &str) -> Outcome {
    session.run(session.send("agent:1", command).await.unwrap()).outcome().await.unwrap()
}

#[tokio::test]
async fn twenty_five_at_once_all_succeed_and_those_with_an_untracked_file_are_kept() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let session = repository.session(shell()).await;

    let tasks =
        futures::future::join_all((0..25).map(|index| {
            isolated(&session, if index % 5 == 0 { "touch new" } else { "cat a.txt" })
        }))
        .await;

    for (index, task) in tasks.iter().enumerate() {
        let outcome = task.outcome().await.unwrap();
        assert_eq!(outcome.status, Status::Completed);
        assert_eq!(
            outcome.worktree.map(|it| it.path.join("new").exists()),
            (index % 5 == 0).then_some(true)
        );
    }
    assert_eq!(repository.leftovers(), [5; 3]);
    session.log().await;
}

#[tokio::test]
async fn any_kind_of_work_keeps_a_worktree() {
    let commit = format!("echo more > a.txt && {COMMIT}");
    for work in [
        "echo more > a.txt",
        "rm a.txt",
        "touch ignored",
        &commit,
        &format!("{commit} && git checkout -q --detach HEAD~"),
        "rm .git; touch new",
    ] {
        let repository = Repository::new(&[("a.txt", "base"), (".gitignore", "ignored")]);

        let session = repository.session(shell()).await;

        let outcome = isolated(&session, work).await.outcome().await.unwrap();

        assert!(
            outcome.worktree.is_some() && !outcome.text.contains("The command failed"),
            "{outcome:?}"
        );
        assert_eq!(repository.leftovers(), [1; 3]);
    }
}

#[tokio::test]
async fn a_worktree_is_the_sandboxs_root_for_its_agent_and_its_descendants() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let escape =
        format!("touch {0}/new {0}/.git/hooks/pre-commit", repository.main.path().display());
    let model = ScriptedModel::new()
        .script("general-purpose", [spawn_and_wait("child"), say("done")])
        .script(
            "child",
            [
                bash(&escape).and_call("Write", json!({ "file_path": "own.txt", "content": "" })),
                say("done"),
            ],
        );
    let session = repository.session(model).await;

    let outcome = isolated(&session, "work").await.outcome().await.unwrap();

    assert_eq!(session.results("child").await[0].matches("Permission denied").count(), 2);
    assert!(outcome.worktree.unwrap().path.join("own.txt").exists());
    assert_eq!(repository.leftovers(), [1; 3]);
}

#[tokio::test]
async fn a_resumed_agent_returns_to_its_worktree_or_gets_it_made_again() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let first = repository.session(shell()).await;
    assert_eq!(isolated(&first, "true").await.outcome().await.unwrap().worktree, None);
    let kept = again(&first, &format!("echo mine | tee b.txt; {}", COMMIT.replace("&&", ";")))
        .await
        .worktree
        .unwrap();
    first.suspend().await;
    let session = first.runtime.resume(first.id()).await.unwrap();

    assert_eq!(again(&session, "true").await.worktree, Some(kept.clone()));
    std::fs::remove_dir_all(&kept.path).unwrap();

    let remade = again(&session, "cat b.txt").await;
    assert_eq!((&*remade.text, &remade.worktree.unwrap().branch), ("mine", &kept.branch));
}

#[tokio::test]
async fn a_stopped_agents_worktree_goes_only_if_it_is_clean() {
    for (work, left) in [("true", 0), ("touch new", 1)] {
        let repository = Repository::new(&[("a.txt", "base")]);
        let session = repository.session(shell()).await;
        isolated(&session, &format!("{work}; exec sleep 600")).await;
        let path = until(session.events(), "worktree.opened").await["path"].take();
        let path = Path::new(path.as_str().unwrap());
        eventually(|| super::processes_in(path) > 0 && (left == 0 || path.join("new").exists()))
            .await;

        session.stop("agent:1").await.unwrap();
        session.quiet().await.unwrap();

        assert_eq!(repository.leftovers(), [left; 3]);
    }
}

#[tokio::test]
async fn where_isolation_fails_the_agent_does_nothing() {
    let (project, trees, model) = (folder(&[]), folder(&[]), ScriptedModel::new());
    let session =
        start_with(trusting(&project).worktrees(trees.path()).model(model.clone()), "").await;

    let outcome = isolated(&session, "work").await.outcome().await.unwrap();

    assert_has!(outcome.status, "could not be given a worktree", "not a git repository");
    assert_eq!(model.requests().len(), 0);
}

#[tokio::test]
async fn a_team_fixes_a_failing_test_with_every_tool_real() {
    let repository = Repository::new(&[
        ("sum.sh", "echo $(($1 - $2))\n"),
        ("test.sh", "[ $(bash sum.sh 2 3) = 5 ] && echo PASS\n"),
    ]);
    let model = model_fn(|request| async move {
        let (seen, result) = (
            json!(request.messages()).to_string(),
            request.last_results().first().map(|it| it.content.to_string()),
        );
        let delegate =
            |name: &str, more: Value| Reply::call("Agent", with(foreground(name), &more));
        Ok(match (&**request.origin().label(), replies(&request), result) {
            ("main", 0, _) => delegate("research", json!({ "subagent_type": "Explore" })),
            ("main", 1, _) if seen.contains("sum.sh:1:") => {
                delegate("fix", json!({ "isolation": "worktree" }))
            }
            ("main", 2, Some(report)) => {
                let path =
                    report.split("<worktree path=\"").nth(1).unwrap().split('"').next().unwrap();
                delegate(
                    "verify",
                    json!({ "subagent_type": "Explore", "prompt": format!("bash test.sh || echo FAIL; cd {path}; bash test.sh") }),
                )
            }
            ("research", 0, _) => {
                Reply::call("Grep", json!({ "pattern": "\\$1", "output_mode": "content" }))
            }
            ("fix", 0, _) => Reply::call(
                "Edit",
                json!({ "file_path": "sum.sh", "old_string": " - ", "new_string": " + " }),
            ),
            ("verify", 0, _) => bash(&request.origin().task),
            (.., result) => say(result.unwrap()),
        })
    });

    let turn = repository.session(model).await.ask("Fix the failing test").await.unwrap();

    assert_has!(turn.text(), "<result>FAIL\nPASS</result>");
    assert_eq!(
        (repository.leftovers(), read(repository.main.path().join("sum.sh")).as_str()),
        ([1; 3], "echo $(($1 - $2))\n")
    );
}

#[tokio::test]
async fn a_file_in_a_submodule_is_work_and_a_stash_is_not() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let identity = "git -c user.name=Test -c user.email=test@example.invalid";
    sh(
        &repository.main,
        &format!(
            "mkdir -p vendor/lib && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor/lib && {identity} commit -qm Link \
         && echo more > a.txt && {identity} stash -q && git config status.showStash true"
        ),
    );
    let session = repository.session(shell()).await;

    assert_eq!(isolated(&session, "true").await.outcome().await.unwrap().worktree, None);
    let kept = isolated(&session, "touch vendor/lib/fix.c")
        .await
        .outcome()
        .await
        .unwrap()
        .worktree
        .unwrap();
    assert!(kept.path.join("vendor/lib/fix.c").exists());
}

#[tokio::test]
async fn a_commit_works_after_refs_were_packed() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let session = repository.session(shell()).await;
    isolated(&session, "touch new").await.outcome().await.unwrap();

    sh(&repository.main, "git pack-refs --all");

    let worktree = again(&session, &COMMIT.replace("&&", ";")).await.worktree.unwrap();
    assert_eq!(sh(&worktree.path, "git rev-list --count HEAD"), "2\n");
}
