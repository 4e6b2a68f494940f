//! Sessions by id: opening, eviction, and finding them again.

use deputize::hook::Decision;
use deputize::journal::{Journal, MemoryJournal, SqliteJournal};
use deputize::session::Timing;
use futures::future::join_all;

use crate::support::*;

/// Answers with all that it has been told.
fn echo(journal: impl Journal) -> RuntimeBuilder {
    Runtime::builder()
        .model(model_fn(|request| async move { Ok(say(user_text(&request))) }))
        .journal(journal)
}

async fn is_live(runtime: &Runtime, id: &str) -> bool {
    runtime.view(id).await.unwrap().is_hosted().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_session_is_started_kept_evicted_and_brought_back() {
    let runtime = echo(MemoryJournal::new()).evict_after(secs(60)).build().unwrap();
    let sessions = join_all((0..8).map(|_| runtime.open("s").into_future())).await;
    sessions[7].as_ref().unwrap().ask("one").await.unwrap();
    sleep(secs(610)).await;
    assert!(is_live(&runtime, "s").await, "it is held");
    drop(sessions);
    runtime.open("s").await.unwrap().send("main", "two").await.unwrap();
    sleep(secs(59)).await;
    assert!(is_live(&runtime, "s").await);
    sleep(secs(2)).await;
    assert!(!is_live(&runtime, "s").await);

    let session = runtime.open("s").await.unwrap();
    assert_eq!(session.ask("three").await.unwrap().text(), "one\ntwo\nthree");
    assert_eq!(Log::of(&session.view()).await.checked().count("session.resumed"), 1);
}

#[tokio::test(start_paused = true)]
async fn work_and_schedules_keep_a_session_and_a_pause_does_not() {
    let model = ScriptedModel::new().script("main", steps![after(200, nap(1)), say("Done")]);
    let builder = led_by_all_tools(model).tool(Naps::default().tool()).ask("nap");
    let runtime = builder.journal(MemoryJournal::new()).evict_after(secs(10)).build().unwrap();
    runtime.open("busy").await.unwrap().send("main", "Go").await.unwrap();
    runtime
        .open("timed")
        .await
        .unwrap()
        .schedule("main", "Go", Timing::Cron("0 0 29 2 *".into()))
        .await
        .unwrap();
    sleep(secs(199)).await;
    assert!(is_live(&runtime, "busy").await);
    sleep(secs(30)).await;
    assert!(!is_live(&runtime, "busy").await && is_live(&runtime, "timed").await);

    let session = runtime.open("busy").await.unwrap();
    session.decide(1, Decision::approve(), "a test").await.unwrap();
    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "Done");
}

#[tokio::test]
async fn replicas_never_take_a_session_from_each_other() {
    let home = folder(&[]);
    let replicas = [(); 2]
        .map(|()| echo(SqliteJournal::open(home.path().join("j.db")).unwrap()).build().unwrap());
    for _first_new_and_then_stored in 0..2 {
        let opened = join_all(replicas.iter().map(|it| it.open("s").into_future())).await;
        let (mut won, lost): (Vec<_>, Vec<_>) = opened.into_iter().partition(Result::is_ok);
        assert_fits!(&lost[..], [Err(Error::HostedElsewhere(_))]);
        let session = won.remove(0).unwrap();
        session.ask("Hi").await.unwrap();
        session.suspend().await;
        while is_live(&replicas[0], "s").await {
            tokio::task::yield_now().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_does_not_open_another_tenants_session_and_a_caller_may_go_away() {
    let runtime = echo(MemoryJournal::new()).build().unwrap();
    assert!(
        futures::FutureExt::now_or_never(runtime.open("s").label("tenant", "acme").into_future())
            .is_none()
    );
    tokio::task::yield_now().await;
    for _live_and_then_stored in 0..2 {
        assert_fits!(
            runtime.open("s").label("tenant", "globex").await,
            Err(Error::LabelMismatch { .. })
        );
        runtime.open("s").label("tenant", "acme").await.unwrap().suspend().await;
    }
    runtime.delete("s").await.unwrap();
    assert_eq!(
        runtime.open("s").label("tenant", "globex").await.unwrap().ask("New").await.unwrap().text(),
        "New"
    );
    runtime.shutdown().await;
    assert_fits!(runtime.open("s").await, Err(Error::Suspended));
}

#[tokio::test(start_paused = true)]
async fn sessions_are_found_by_label_and_deleted_by_age_unless_they_are_hosted() {
    let (home, day) = (folder(&[]), Duration::from_hours(24));
    let builder = echo(SqliteJournal::open(home.path().join("j.db")).unwrap())
        .start_time(std::time::SystemTime::now());
    let runtime = builder.build().unwrap();
    let held = runtime.open("held").label("tenant", "acme").await.unwrap();
    for (id, tenant) in [("old", "acme"), ("other", "globex"), ("new", "acme")] {
        sleep(day).await;
        runtime
            .open(id)
            .label("tenant", tenant)
            .label("plan", "gold")
            .await
            .unwrap()
            .suspend()
            .await;
    }
    let ids = |found: Result<Vec<deputize::journal::SessionSummary>, _>| -> Vec<String> {
        Result::<_, Error>::unwrap(found).iter().map(|it| it.id.to_string()).collect()
    };
    let acme = || runtime.find().label("tenant", "acme");
    assert_eq!(ids(acme().await), ["new", "old", "held"]);
    assert_eq!(ids(acme().label("plan", "gold").page(1..).await), ["old"]);
    assert_eq!(ids(acme().after("new").page(..1).await), ["old"]);
    runtime.post("new", deputize::command::HostCommand::warn("It waits")).await.unwrap();
    assert!(acme().page(..1).delete().await.unwrap().is_empty());
    assert_eq!(
        json!(runtime.find().older_than(day).delete().await.unwrap()),
        json!(["other", "old"])
    );
    assert_eq!(ids(runtime.sessions(..).await), ["new", held.id().as_str()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_sessions_opened_from_many_tasks_lose_no_message_and_are_all_let_go() {
    const SESSIONS: usize = 10_000;
    let runtime = echo(MemoryJournal::new()).evict_after(Duration::from_millis(2)).build().unwrap();
    // Each live session holds a clone.
    let live = Arc::new(());
    let task = |task: usize| {
        let (runtime, live) = (runtime.clone(), live.clone());
        tokio::spawn(async move {
            for id in (task % 16..SESSIONS).step_by(16) {
                let session = runtime.open(format!("s{id}")).context(live.clone()).await.unwrap();
                session.send("main", format!("from {}", task / 16)).await.unwrap();
            }
        })
    };
    join_all((0..48).map(task)).await.into_iter().for_each(Result::unwrap);
    eventually(|| Arc::strong_count(&live) == 1).await;
    for id in 0..SESSIONS {
        let turn =
            runtime.view(format!("s{id}")).await.unwrap().last_turn().await.unwrap().unwrap();
        let mut heard: Vec<&str> = turn.text().lines().collect();
        heard.sort_unstable();
        assert_eq!(heard, ["from 0", "from 1", "from 2"], "s{id}");
    }
}
