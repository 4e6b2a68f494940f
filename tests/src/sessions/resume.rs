//! What a session keeps across a resume, and how sessions are listed and deleted.

use deputize::journal::{JournalError, MemoryJournal};
use deputize::model::Provider;
use deputize::testing::check_journal;

use crate::support::*;

#[tokio::test]
async fn the_memory_journal_keeps_the_contract() {
    check_journal(MemoryJournal::new()).await;
}

#[tokio::test(start_paused = true)]
async fn a_resumed_agent_keeps_its_model_prompt_tools_and_limits() {
    let (journal, model) =
        (MemoryJournal::new(), ScriptedModel::new().script("a", [say("one"), say("two")]));
    let runtime = |version: &str, tools: &[&str]| {
        let worker =
            Definition::new("worker", "Works").prompt(version).tools(tools.iter().copied());
        let builder =
            Runtime::builder().provider("lab", Provider::custom(model.clone())).agent(worker);
        builder.model(format!("lab:{version}")).journal(journal.clone())
    };
    let first = start_with(runtime("old", &["Read"]), "max_concurrent=2").await;
    first.spawn("worker", "work").name("a").await.unwrap().outcome().await.unwrap();
    first.suspend().await;
    let later = runtime("new", &["Grep"]).build().unwrap();

    let session = later.resume(first.id()).await.unwrap();
    session.run(session.send("a", "more").await.unwrap()).outcome().await.unwrap();

    let request = &model.requests()[1];
    assert_eq!((request.model().name(), request.system()), ("old", "old"));
    assert_eq!(tool_names(request), ["Read", "SendMessage", "AskParent"]);
    assert_eq!(session.view().limits().await.unwrap().max_concurrent, 2);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_stays_spent_until_a_resume_lifts_it() {
    let model = model_fn(|_| async { Ok(say("ok").usage(Usage::new(100, 0))) });
    let first =
        start_with(Runtime::builder().model(model).journal(MemoryJournal::new()), "max_tokens=100")
            .await;
    first.ask("go").await.unwrap();
    first.suspend().await;

    let same = first.runtime.resume(first.id()).await.unwrap();
    assert_has!(same.ask("more").await.unwrap_err(), "max_tokens");
    same.suspend().await;

    let lifted = first.runtime.resume(first.id()).set("max_tokens", "none").await.unwrap();
    assert_eq!(lifted.ask("more").await.unwrap().text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_resume_under_a_lower_cap_keeps_the_queues_order() {
    let model = model_fn(|_| async {
        sleep(secs(10)).await;
        Ok(say("ok"))
    });
    let first = start_with(
        Runtime::builder().model(model).journal(MemoryJournal::new()),
        "max_concurrent=3",
    )
    .await;
    for name in ["a", "b", "c", "d", "e"] {
        first.hire(name).await;
    }
    first.suspend().await;

    let session = first.runtime.resume(first.id()).set("max_concurrent", "1").await.unwrap();
    session.quiet().await.unwrap();

    let log = Log::of(&session.view()).await.checked();
    assert_eq!(log.agents("run.finished"), log.agents("run.queued"));
}

#[tokio::test(start_paused = true)]
async fn sessions_are_listed_newest_first_and_can_be_deleted() {
    let model = ScriptedModel::new().script("main", [after(5, say("ok"))]);
    let runtime = Runtime::builder().model(model).journal(MemoryJournal::new()).build().unwrap();
    runtime
        .session()
        .id("old")
        .label("user", "7")
        .start()
        .await
        .unwrap()
        .ask("first")
        .await
        .unwrap();
    let busy = runtime.session().id("new").start().await.unwrap();
    busy.send("main", "second").await.unwrap();

    let listed = runtime.sessions(..).await.unwrap();

    let rows: Vec<_> =
        listed.iter().map(|it| (it.id.as_str(), it.quiet, it.prompt.as_deref().unwrap())).collect();
    assert_eq!(rows, [("new", false, "second"), ("old", true, "first")]);
    assert_eq!(listed[1].labels["user"], "7");
    assert_fits!(
        runtime.session().id("old").start().await,
        Err(Error::Journal(JournalError::SessionExists(_)))
    );
    runtime.delete("new").await.unwrap();
    assert_eq!(busy.quiet().await, Err(Error::Suspended));
    assert_fits!(runtime.resume("new").await, Err(Error::Journal(JournalError::UnknownSession(_))));
}
