//! Isolation in git worktrees, with real git.

use std::path::Path;

use deputize::Outcome;
use deputize::definition::Isolation;
use deputize::journal::{Journal, MemoryJournal};
use tempfile::TempDir;

use super::machine::{has_bubblewrap, sh};
use super::{bash, read, refused_writes, trusting};
use crate::support::*;

const COMMIT: &str =
    "git add -A && git -c user.name=Test -c user.email=test@example.invalid commit -qm Change";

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

    assert_eq!(refused_writes(&session.results("child").await[0]), 2);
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

#[tokio::test]
async fn a_resumed_agent_keeps_its_stash_and_sees_what_people_committed() {
    let repository = Repository::new(&[("a.txt", "base")]);
    sh(
        &repository.main,
        "git config user.name Test; git config user.email test@example.invalid; git branch other",
    );
    let session = repository.session(shell()).await;
    let first =
        isolated(&session, "echo stashed | tee a.txt; git stash -q").await.outcome().await.unwrap();
    let kept = first.worktree.unwrap();

    sh(&kept.path, &format!("touch theirs; {COMMIT}; git branch -f other"));

    let script = "git status --short; git rev-list --count HEAD; git rev-list --count other; git stash pop -q; cat a.txt";
    assert_eq!(&*again(&session, script).await.text, "2\n2\nstashed");
    assert_eq!(sh(&kept.path, "git status --short; git rev-list --count HEAD"), " M a.txt\n2\n");
}

#[tokio::test]
async fn a_worktree_made_from_a_worktree_has_its_commits_and_belongs_to_the_main_repository() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let inner =
        Reply::call("Agent", with(foreground("child"), &json!({ "isolation": "worktree" })));
    let model = ScriptedModel::new()
        .script("general-purpose", [bash(&format!("touch outer; {COMMIT}")), inner, say("done")])
        .script("child", [bash(&format!("touch inner; {COMMIT}")), say("done")]);
    let session = repository.session(model).await;

    isolated(&session, "work").await.outcome().await.unwrap();

    let files = "for it in $(git branch --list 'deputize/*' --format='%(refname)'); do echo $(git ls-tree --name-only $it); done";
    assert_eq!(sh(&repository.main, files), "a.txt outer\na.txt inner outer\n");
    assert_eq!(repository.leftovers(), [2; 3]);
}

#[tokio::test]
async fn a_denial_holds_in_a_worktree_and_for_the_main_checkout_from_there() {
    let repository = Repository::new(&[("a.key", "hush"), ("open", "plain")]);
    let main = repository.main.path().display();
    let calls = Reply::call("Grep", json!({ "pattern": "." }))
        .and_call("Bash", json!({ "command": format!("cat a.key {main}/a.key") }));
    let model = ScriptedModel::new().script("general-purpose", [calls, say("done")]);
    let builder = trusting(&repository.main)
        .worktrees(repository.trees.path())
        .deny(format!("Read(/{main}/*.key)"));
    let session = start_with(builder.model(model), "").await;

    isolated(&session, "work").await.outcome().await.unwrap();

    let results = session.results("agent:1").await;
    assert_eq!((&*results[0], results[1].contains("hush")), ("open", !has_bubblewrap()));
    assert_eq!(repository.leftovers(), [0; 3]);
}

#[tokio::test]
async fn a_worktree_in_the_layout_of_the_first_release_is_resumed() {
    let repository = Repository::new(&[("a.txt", "base")]);
    let first = repository.session(shell()).await;
    let made = isolated(&first, "touch new").await.outcome().await.unwrap().worktree.unwrap();
    let (root, old_root) = (made.root.display(), repository.trees.path().join("s-1-abcdef"));
    let old_root = old_root.to_str().unwrap();
    sh(&repository.main, &format!("git worktree move {root} {old_root}; rm -r $(dirname {root})"));
    let events = json!(first.log().await.0).to_string().replace(&root.to_string(), old_root);
    let journal = MemoryJournal::new();
    journal.create(first.id(), serde_json::from_str(&events).unwrap()).await.unwrap();
    let builder = trusting(&repository.main).worktrees(repository.trees.path()).journal(journal);
    let runtime = builder.model(shell()).build().unwrap();

    let session = runtime.resume(first.id()).await.unwrap();
    again(&session, &COMMIT.replace("&&", ";")).await;

    let files = sh(&repository.main, &format!("git ls-tree --name-only {}", made.branch));
    assert_eq!((&*files, &*sh(old_root, "git status --short")), ("a.txt\nnew\n", ""));
}
