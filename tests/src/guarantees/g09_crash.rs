//! G9: after a crash, nothing recorded is done again and nothing acknowledged is lost.

use deputize::journal::{Journal, JournalError, MemoryJournal};

use crate::support::journal::Spy;
use crate::support::*;

/// A team with tools, messages and a question. What it does depends only on its transcripts, so
/// that it can go on from anywhere.
fn team(requests: Arc<Mutex<Vec<Request>>>) -> RuntimeBuilder {
    let model = model_fn(move |request| {
        requests.lock().push(request.clone());
        async move {
            // Uneven, so that each reply is a commit of its own.
            sleep(Duration::from_millis(1000 + 170 * request.agent().index() as u64)).await;
            let mail = user_text(&request);
            let has_answered = json!(request.messages()).to_string().contains("use blue");
            Ok(match (&**request.origin().label(), replies(&request)) {
                ("main", 0) => spawn("asker")
                    .and_call("Agent", background("napper"))
                    .and_call("Agent", foreground("quick")),
                ("main", _) if mail.contains("Which colour?") && !has_answered => {
                    send("asker", "use blue")
                }
                ("asker", 0) => ask_parent("Which colour?"),
                ("napper", 0) => nap(2).and_call("nap", json!({ "seconds": 3 })),
                ("napper", 1) => send("main", "half way"),
                _ => say("done"),
            }
            .usage(Usage::new(10, 1)))
        }
    });
    Runtime::builder().model(model)
}

/// The model calls that have a recorded reply, as the agent and how many replies came before.
fn recorded_calls(log: &[Event]) -> Vec<(AgentId, usize)> {
    let replied = log.iter().filter(|event| matches!(event.kind, EventKind::ModelReplied(_)));
    replied.fold(Vec::new(), |mut calls, event| {
        let agent = event.agent.unwrap();
        calls.push((agent, calls.iter().filter(|(other, _)| *other == agent).count()));
        calls
    })
}

#[tokio::test(start_paused = true)]
async fn g9_a_session_resumes_from_every_prefix_of_its_journal() {
    let spy = Spy::default();
    let original = start_with(team(Arc::default()).journal(spy.clone()), "max_concurrent=2").await;
    original.ask("go").await.unwrap();
    let (log, id) = (original.log().await.0, original.id());
    assert!(spy.commits().len() > 12, "the recording is too short to prove much");

    // A commit is all or nothing, so these are the prefixes that a crash can leave.
    for length in spy.commits().into_iter().skip(1) {
        let (prefix, journal) = (Log(log[..length].to_vec()), MemoryJournal::new());
        journal.create(id, prefix.0.clone()).await.unwrap();
        let (requests, naps) = (Arc::default(), Naps::default());
        let runtime =
            team(Arc::clone(&requests)).tool(naps.tool()).journal(journal).build().unwrap();

        let session = Bench { session: runtime.resume(id).await.unwrap(), runtime, naps };
        let turn = session.quiet().await.unwrap().unwrap();

        assert_eq!((turn.text(), turn.unfinished(), turn.questions()), ("done", &[][..], &[][..]));
        let recorded = recorded_calls(&prefix.0);
        assert!(requests.lock().iter().all(|it| !recorded.contains(&(it.agent(), replies(it)))));
        let naps_before =
            prefix.all("tool.started").iter().filter(|it| it["name"] == "nap").count();
        assert_eq!(naps_before + session.naps.started(), 2, "from event {length}");
        let mail = session.mail("main").await;
        assert_eq!(
            (mail.matches("<task-notification>").count(), mail.matches("half way").count()),
            (3, 1)
        );
        assert_eq!(session.log().await.0[..length], prefix.0);
    }
}

#[tokio::test(start_paused = true)]
async fn g9_a_tool_cut_by_a_crash_runs_again_only_if_it_is_idempotent() {
    for (idempotent, runs, result) in [(false, 1, "Outcome unknown"), (true, 2, "rested")] {
        let naps = Naps::default();
        let tool = if idempotent { naps.tool().idempotent() } else { naps.tool() };
        let model = ScriptedModel::new().script("main", [nap(10), say("done")]);
        let runtime = led_by_all_tools(model.clone())
            .tool(tool)
            .journal(MemoryJournal::new())
            .build()
            .unwrap();
        let session = runtime.session().start().await.unwrap();
        session.send("main", "go").await.unwrap();
        sleep(secs(1)).await;
        session.suspend().await;

        runtime.resume(session.id()).await.unwrap().quiet().await.unwrap();

        assert_has!(model.requests()[1].last_results()[0].content, result);
        assert_eq!(naps.started(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn g9_nothing_is_called_or_acknowledged_before_it_is_committed() {
    let (spy, model) = (Spy::default(), ScriptedModel::new().script("main", [nap(0), say("done")]));
    let session = start_with(led_by_all_tools(model.clone()).journal(spy.clone()), "").await;
    spy.take(secs(10));
    let (started, mut sending) = (Instant::now(), session.send("main", "go").into_future());

    assert!(tokio::time::timeout(secs(9), &mut sending).await.is_err());
    assert_eq!(model.requests().len(), 0);
    sending.await.unwrap();
    tokio::time::sleep_until(started + secs(19)).await;
    assert_eq!((model.requests().len(), session.naps.started()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn g9_a_session_whose_journal_fails_stops_acting_and_can_be_resumed() {
    let model = ScriptedModel::new().script("main", steps![after(5, nap(1)), nap(1), say("done")]);
    let spy = Spy::default();
    let session = start_with(led_by_all_tools(model).journal(spy.clone()), "").await;
    session.send("main", "go").await.unwrap();

    spy.fail(true);

    assert_fits!(session.quiet().await, Err(Error::Journal(JournalError::Storage(_))));
    sleep(secs(100)).await;
    assert_eq!(session.naps.started(), 0);
    spy.fail(false);
    let resumed = session.runtime.resume(session.id()).await.unwrap();
    assert_eq!(resumed.quiet().await.unwrap().unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn g9_a_second_writer_fences_the_first() {
    let journal = MemoryJournal::new();
    let runtime = || {
        led_by_all_tools(ScriptedModel::new().script("main", steps![after(5, nap(1)), say("done")]))
            .journal(journal.clone())
    };
    let first = start_with(runtime(), "").await;
    first.send("main", "go").await.unwrap();
    assert_fits!(first.runtime.resume(first.id()).await, Err(Error::SessionLive(_)));
    let (naps, id) = (Naps::default(), first.id());
    let other = runtime().tool(naps.tool()).build().unwrap();

    let second = other.resume(id).await.unwrap();

    assert_fits!(first.quiet().await, Err(Error::Journal(JournalError::Fenced(_))));
    assert_eq!(second.quiet().await.unwrap().unwrap().text(), "done");
    assert_eq!((first.naps.started(), naps.started()), (0, 1));
}
