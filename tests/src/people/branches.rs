//! New sessions from a stored one's past.

use deputize::hook::Decision;
use deputize::journal::MemoryJournal;
use deputize::testing::Replay;

use super::waiting;
use crate::support::*;

/// A team whose every reply costs ten tokens, and depends only on its transcript.
fn team() -> RuntimeBuilder {
    let model = model_fn(|request| async move {
        sleep(Duration::from_millis(1000 + 170 * request.agent().index() as u64)).await;
        let reply = match (&**request.origin().label(), replies(&request)) {
            ("main", 0) => spawn("a").and_call("Agent", foreground("b")),
            ("a", 0) => nap(2),
            ("b", 0) => send("main", "half way"),
            _ => say(format!(
                "{} on {}",
                request.last_text().filter(|it| it.len() < 9).unwrap_or("done"),
                request.model().name()
            )),
        };
        Ok(reply.usage(Usage::new(9, 1)))
    });
    Runtime::builder().model(model).journal(MemoryJournal::new())
}

#[tokio::test(start_paused = true)]
async fn a_branch_goes_another_way_and_pays_only_for_that() {
    let first = start_with(team(), "").await;
    first.ask("go").await.unwrap();
    let fork_point = first.view().seq().await.unwrap();
    first.ask("left").await.unwrap();
    let before = first.log().await.0;

    let branch = first.runtime.branch(first.id()).at(fork_point).id("other").await.unwrap();
    let session =
        first.runtime.resume(&branch.id).model("custom:cheap").set("max_tokens", 15).await.unwrap();

    assert_eq!(session.ask("right").await.unwrap().text(), "right on cheap");
    let (view, log) = (session.view(), Log::of(&session.view()).await.checked());
    assert_eq!(
        (branch.at_seq, view.usage().await.unwrap().total(), view.agents(..).await.unwrap().total),
        (fork_point, 10, 3)
    );
    assert!(!json!(log.0).to_string().contains("left on"));
    assert_has!(log.all("warning")[0], "files are not rolled back");
    assert_eq!(first.log().await.0, before);
    assert_eq!(
        Replay::of_session(&view)
            .await
            .unwrap()
            .run(Runtime::builder().tool(first.naps.tool()))
            .await
            .unwrap()
            .divergence,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn a_branch_from_any_event_finishes_its_turn() {
    let first = start_with(team(), "max_concurrent=1 run_timeout=1m").await;
    first.ask("go").await.unwrap();
    let last = first.view().seq().await.unwrap();

    for seq in 2..=last {
        let branch = first.runtime.branch(first.id()).at(seq).await.unwrap();
        let session = first.runtime.resume(&branch.id).await.unwrap();
        let turn = tokio::time::timeout(secs(600), session.quiet()).await.unwrap().unwrap();

        assert!(
            branch.at_seq <= seq
                && turn.is_none_or(|it| it.text() == "done on model" && it.unfinished().is_empty()),
            "from {seq}"
        );
        Log::of(&session.view()).await.checked();
    }
    for seq in [0, 1, last + 1] {
        assert_has!(
            first.runtime.branch(first.id()).at(seq).await.unwrap_err(),
            format!("from 2 to {last}")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_branch_takes_over_no_approval_and_no_key() {
    let first = start_with(team().ask("nap"), "").await;
    first.ask("go").key("mine").await.unwrap_err();
    first.decide(1, Decision::approve_for_session("nap"), "me").await.unwrap();
    first.quiet().await.unwrap();
    let log = first.log().await;
    let paused = log.all("turn.paused")[0]["seq"].as_u64().unwrap();

    let session = first
        .runtime
        .resume(first.runtime.branch(first.id()).at(paused).await.unwrap().id)
        .await
        .unwrap();

    assert_eq!(waiting(&session).await.iter().map(|it| it.id.get()).collect::<Vec<_>>(), [2]);
    assert_has!(session.decide(1, Decision::approve(), "me").await.unwrap_err(), "does not wait");
    session.send("main", "again").key("mine").await.unwrap();
    assert_eq!(first.naps.started(), 1);
    Log::of(&session.view()).await.checked();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_branch_gets_a_worktree_of_its_own() {
    let (project, trees) = (folder(&[("a.txt", "a")]), folder(&[]));
    let init = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm first";
    assert!(
        std::process::Command::new("sh")
            .args(["-c", init])
            .current_dir(&project)
            .status()
            .unwrap()
            .success()
    );
    let model = model_fn(|request| async move {
        Ok(match request.last_text() {
            Some(_) => Reply::call(
                "Write",
                json!({ "file_path": format!("{}.txt", request.session()), "content": "work" }),
            ),
            None => say("done"),
        })
    });
    let builder = Runtime::builder()
        .model(model)
        .workspace(project.path())
        .worktrees(trees.path())
        .allow("Write");
    let first = start_with(builder.journal(MemoryJournal::new()), "").await;
    let run = first
        .spawn("general-purpose", "work")
        .name("a")
        .isolation(deputize::definition::Isolation::Worktree)
        .await
        .unwrap();
    let kept = run.outcome().await.unwrap().worktree.unwrap();

    let session = first
        .runtime
        .resume(first.runtime.branch(first.id()).id("other").await.unwrap().id)
        .await
        .unwrap();
    let own = session
        .run(session.send("a", "more").await.unwrap())
        .outcome()
        .await
        .unwrap()
        .worktree
        .unwrap();

    assert!(
        own.branch != kept.branch
            && own.path.join("other.txt").exists()
            && !kept.path.join("other.txt").exists()
    );
}

#[tokio::test(start_paused = true)]
async fn a_branch_from_the_middle_of_a_retry_still_gives_the_model_something_to_answer() {
    let model = model_fn(|request| async move {
        let (is_main, is_first) = (request.origin().parent.is_none(), replies(&request) == 0);
        if is_main && is_first {
            return Ok(spawn("a"));
        }
        sleep(secs(if is_main { 10 } else { 1 })).await;
        let mut reply = say("some words");
        reply.cut = is_first;
        Ok(reply)
    });
    let first = start_with(Runtime::builder().model(model).journal(MemoryJournal::new()), "").await;
    first.send("main", "go").await.unwrap();
    sleep(secs(2)).await;
    first.interrupt_all().await.unwrap();
    first.quiet().await.unwrap();
    first.retry().await.unwrap();
    first.quiet().await.unwrap();
    // The retry has the owner read its mail, and only then tells each agent why it runs.
    let mail_read = first.log().await.all("agent.reminded")[0]["seq"].as_u64().unwrap() - 1;

    let branch = first.runtime.branch(first.id()).at(mail_read).await.unwrap();
    let session = first.runtime.resume(&branch.id).await.unwrap();

    assert!(session.quiet().await.unwrap().unwrap().unfinished().is_empty());
    assert_eq!(Log::of(&session.view()).await.agents("agent.reminded"), ["agent:1"]);
}
