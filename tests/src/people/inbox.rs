//! Steering a session from a runtime that does not host it.

use deputize::command::{HostCommand, HostReply, Outgoing};
use deputize::hook::Decision;
use deputize::journal::{InboxEntry, Journal, JournalError, MemoryJournal, SqliteJournal};
use deputize::session::Posted;

use crate::support::journal::Spy;
use crate::support::*;

fn tell(to: &str, text: &str) -> HostCommand {
    HostCommand::Send(Outgoing::new(to, text))
}

fn echo() -> RuntimeBuilder {
    Runtime::builder()
        .model(model_fn(|request| async move { Ok(say(request.last_text().unwrap_or("nothing"))) }))
}

fn outsider(journal: impl Journal) -> Runtime {
    Runtime::builder().journal(journal).build().unwrap()
}

#[tokio::test]
async fn a_live_host_applies_a_posted_command_once_and_is_not_fenced() {
    let files = folder(&[]);
    let open = || SqliteJournal::open(files.path().join("journal.db")).unwrap();
    let (session, other) = (start_with(echo().journal(open()), "").await, outsider(open()));
    let is_hosted = async || other.view(session.id()).await.unwrap().is_hosted().await.unwrap();

    for _ in 0..2 {
        assert_fits!(
            other.post(session.id(), tell("main", "hello")).key("once").await,
            Ok(Posted::Applied(HostReply::Sent(_)))
        );
    }
    assert_has!(
        other.post(session.id(), tell("nobody", "hello")).await.unwrap_err(),
        "no agent is named \"nobody\""
    );

    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "hello");
    assert_eq!((session.log().await.count("message.sent"), is_hosted().await), (1, true));
    session.runtime.shutdown().await;
    assert!(!is_hosted().await);
}

#[tokio::test]
async fn with_no_host_the_next_resume_applies_each_command_once_and_in_order() {
    let journal = MemoryJournal::new();
    let (first, other) =
        (start_with(echo().journal(journal.clone()), "").await, outsider(journal.clone()));
    first.runtime.shutdown().await;

    for text in ["one", "two"] {
        assert_eq!(
            other.post(first.id(), tell("main", text)).key(text).await.unwrap(),
            Posted::Queued
        );
    }
    assert_eq!(other.view(first.id()).await.unwrap().inbox().await.unwrap().len(), 2);
    let entries: Vec<InboxEntry> = journal.inbox(first.id()).await.unwrap();

    for _ in 0..2 {
        let runtime = echo().journal(journal.clone()).build().unwrap();
        let session = runtime.resume(first.id()).await.unwrap();
        assert_eq!(session.quiet().await.unwrap().unwrap().text(), "one\ntwo");
        assert_eq!(
            (
                Log::of(&session.view()).await.checked().count("message.sent"),
                session.view().inbox().await.unwrap().len()
            ),
            (2, 0)
        );
        runtime.shutdown().await;
        // As if the host had died after its commit, and before it emptied the inbox.
        journal.post(first.id(), entries[0].clone()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_was_made_in_time_stands_though_the_resume_comes_after_the_expiry() {
    let (journal, naps) = (MemoryJournal::new(), Naps::default());
    let first = start_with(
        led_by_all_tools(ScriptedModel::new().script("main", [nap(1)]))
            .ask("nap")
            .journal(journal.clone()),
        "approval_timeout=1h",
    )
    .await;
    first.ask("go").await.unwrap_err();
    first.runtime.shutdown().await;
    let (other, approve) =
        (outsider(journal.clone()), HostCommand::decide(1, Decision::approve(), "me"));
    other.post(first.id(), approve.clone()).await.unwrap();
    assert_eq!(other.view(first.id()).await.unwrap().approvals().await.unwrap(), []);
    assert_has!(other.post(first.id(), approve).await.unwrap_err(), "it was decided");

    // Two hours on, by a later event: a session's clock never goes back.
    let last = Log::of(&other.view(first.id()).await.unwrap()).await.0.pop().unwrap();
    let later = json!({ "seq": last.seq + 1, "at": last.at + secs(7_200), "session": first.id(), "agent": null, "type": "warning", "message": "later" });
    journal
        .append(
            first.id(),
            journal.claim(first.id()).await.unwrap(),
            vec![serde_json::from_value(later).unwrap()],
        )
        .await
        .unwrap();
    let runtime = echo().tool(naps.tool()).journal(journal).build().unwrap();
    runtime.resume(first.id()).await.unwrap().quiet().await.unwrap();

    assert_eq!(naps.finished(), 1);
}

#[tokio::test]
async fn a_writer_that_is_fenced_drops_its_calls_though_it_has_nothing_to_write() {
    let journal = MemoryJournal::new();
    let session = start_with(
        led_by_all_tools(ScriptedModel::new().script("main", [nap(3_600)]))
            .journal(journal.clone()),
        "",
    )
    .await;
    session.send("main", "go").await.unwrap();
    eventually(|| session.naps.in_flight() == 1).await;

    journal.claim(session.id()).await.unwrap();

    assert_fits!(session.quiet().await, Err(Error::Journal(JournalError::Fenced(_))));
    eventually(|| session.naps.in_flight() == 0).await;
}

#[tokio::test]
async fn a_journal_with_no_inbox_says_so() {
    let spy = Spy::default();
    let session = start_with(echo().journal(spy.clone()), "").await;

    assert_has!(
        outsider(spy).post(session.id(), tell("main", "hello")).await.unwrap_err(),
        "does not keep an inbox"
    );
}
