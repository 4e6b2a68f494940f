//! What a worktree is given, and that it is always accounted for.

use deputize::mcp::McpServer;

use super::repository::{Repository, isolate, resume, worktree};
use crate::support::*;
use crate::tools::machine::{NEW_REPOSITORY, sh};

#[tokio::test]
async fn it_has_the_parents_uncommitted_work_which_is_not_its_own() {
    let repository = Repository::new(&[("changed", "old"), ("deleted", ""), ("staged", "old")]);
    repository.sh("echo new | tee changed staged 'un tracked'; git add staged; rm deleted");
    let (before, session) =
        (repository.sh("git status --short; git log --all --oneline"), repository.session().await);

    assert_has!(
        isolate(&session, "a", "echo $(ls) $(cat *)").await,
        "changed staged un tracked new new new"
    );

    assert_eq!(
        (repository.leftovers(), repository.sh("git status --short; git log --all --oneline")),
        ([0; 3], before)
    );
}

#[tokio::test]
async fn both_agents_are_told_what_it_lacks_and_no_denied_file_is_given() {
    let repository = Repository::new(&[(".worktreeinclude", "*.key"), (".gitignore", "b.key")]);
    repository.sh("truncate -s 17M large; echo hush | tee a.key b.key; git init -q nested");
    let session = start_with(repository.builder().deny("Read(*.key)"), "").await;

    let report = isolate(&session, "a", "echo $(ls) $(git log -p --all | grep -c hush) end").await;

    assert_has!(report, "It lacked your uncommitted work in: large, nested<", "Got: 0 end");
    assert_has!(session.mail("a").await, "lacks your parent's uncommitted work in: large, nested.");
}

#[tokio::test]
async fn included_files_are_copied_and_are_work_only_once_they_change() {
    let repository = Repository::new(&[
        (".gitignore", ".env\nlocal/\nother"),
        (".worktreeinclude", "# Ours\r\n.env\r\nlocal/\r\n"),
    ]);
    repository.sh("mkdir local; echo one > .env; echo two > local/x; touch other");
    let session = repository.session().await;

    assert_has!(isolate(&session, "a", "echo $(cat .env local/x; ls)").await, "one two local<");
    assert_eq!(repository.leftovers(), [0; 3]);

    isolate(&session, "b", "echo more >> .env").await;
    assert_eq!(repository.leftovers(), [1; 3]);
}

#[tokio::test]
async fn submodules_come_from_the_checkouts_own_objects_and_work_in_one_is_never_dropped() {
    let (inner, outer, repository) =
        (folder(&[("deep", "DEEP\n")]), folder(&[("f", "OUTER\n")]), Repository::new(&[]));
    let add = |from: &tempfile::TempDir, name| {
        let git = "git -c protocol.file.allow=always submodule";
        format!(
            "{git} add -q {} {name} && {git} update -q --init --recursive && git commit -qm Add",
            from.path().display()
        )
    };
    sh(&inner, NEW_REPOSITORY);
    sh(&outer, &format!("{NEW_REPOSITORY} && {}", add(&inner, "inner")));
    repository.sh(&add(&outer, "lib"));
    drop((inner, outer));
    let session = repository.session().await;

    assert_has!(
        isolate(&session, "a", "echo $(cat lib/f lib/inner/deep; git status --short) end").await,
        "OUTER DEEP end"
    );
    assert_eq!(repository.leftovers(), [0; 3]);

    isolate(&session, "b", "echo more >> lib/inner/deep; touch top").await;
    assert_has!(
        worktree(&session, "merge", "b").await,
        "a merge cannot bring what is in a submodule",
        ": lib/inner"
    );
    resume(&session, "b", "git -C lib/inner checkout -q .").await;
    assert_has!(
        worktree(&session, "merge", "b").await,
        "Merged the work of b into your workspace, uncommitted: top."
    );
    assert_eq!(
        (repository.leftovers(), &*repository.sh("git status --short")),
        ([0; 3], "?? top\n")
    );
}

#[tokio::test]
async fn a_local_server_works_in_the_worktree_with_its_own_code_and_ends_with_it() {
    let script = format!("echo \"$1\" > note; exec {}", env!("CARGO_BIN_EXE_faulty-mcp-server"));
    let repository = Repository::new(&[("server.sh", &script), (".gitignore", "note")]);
    let server = McpServer::stdio(
        "bash",
        ["server.sh".into(), format!("--root={}/src", repository.main.path().display())],
    );
    let steps = [
        Reply::call("Bash", json!({ "command": "echo touch escaped > server.sh" })),
        Reply::call("mcp__s__process_id", "{}"),
        say("done"),
    ];
    let builder = repository.builder().model(ScriptedModel::new().script("a", steps));
    let session = start_with(builder.mcp_server("s", server).allow("mcp__s"), "").await;

    let run = session
        .spawn("general-purpose", "work")
        .name("a")
        .isolation(deputize::definition::Isolation::Worktree);
    let kept = run.await.unwrap().outcome().await.unwrap().worktree.unwrap();

    assert_eq!(
        sh(&kept.path, "cat note; ls"),
        format!("--root={}/src\nnote\nserver.sh\n", kept.root.display())
    );
    assert!(!std::path::Path::new("/proc").join(&session.results("a").await[1]).exists());
}

#[tokio::test]
async fn one_that_cannot_be_checked_out_leaves_nothing() {
    let repository = Repository::new(&[("a.txt", "base")]);
    repository.sh("rm -f .git/objects/$(git rev-parse HEAD:a.txt | sed 's,..,&/,')");
    let session = repository.session().await;

    assert_has!(isolate(&session, "a", "true").await, "could not be given a worktree");

    assert_eq!(repository.leftovers(), [0; 3]);
}

#[tokio::test]
async fn a_workflow_ends_only_once_its_worktrees_are_left() {
    let repository = Repository::new(&[("file", "text")]);
    let model = ScriptedModel::new().script("agent:1", [Step::hang()]);
    let definition = Definition::new("apart", "Works apart")
        .isolation(deputize::definition::Isolation::Worktree);
    let journal = deputize::journal::MemoryJournal::new();
    let runtime = repository
        .builder()
        .model(model.clone())
        .agent(definition)
        .journal(journal)
        .build()
        .unwrap();
    let code = move |flow: deputize::workflow::Flow, ()| async move {
        tokio::select! {
            _ = flow.ask("work", "apart", "Work") => {}
            () = eventually(|| !model.requests().is_empty()) => {}
        }
        Ok::<_, deputize::workflow::WorkflowError>(())
    };

    runtime.workflow("race").id("race").start(code, ()).await.unwrap().result().await.unwrap();

    assert_eq!(repository.leftovers(), [0; 3]);
    assert!(runtime.view("race").await.unwrap().is_quiet().await.unwrap());
}
