//! Going on after a budget or an outage.

use deputize::journal::MemoryJournal;

use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn after_a_raised_budget_each_agent_goes_on_and_no_outcome_comes_twice() {
    let costly = |reply: Reply| reply.usage(Usage::new(100, 0));
    let model = ScriptedModel::new()
        .script(
            "main",
            [spawn("quick").and_call("Agent", background("slow")), say("waiting"), say("one in")],
        )
        .script("main", [say("waiting again"), say("both in")])
        .script("quick", [after(1, say("QUICK"))])
        .script("slow", [after(5, costly(nap(1))), after(1, say("SLOW"))]);
    let mut bench = start_with(
        Runtime::builder().model(model.clone()).journal(MemoryJournal::new()),
        "max_tokens=100",
    )
    .await;
    assert_has!(bench.ask("go").await.unwrap_err(), "max_tokens");
    bench.suspend().await;

    bench.session = bench.runtime.resume(bench.id()).set("max_tokens", 1_000).await.unwrap();
    assert!(bench.view().is_quiet().await.unwrap(), "opening it started work");
    bench.retry().await.unwrap();
    let turn = bench.quiet().await.unwrap().unwrap();

    assert_eq!((turn.number(), turn.text(), turn.unfinished()), (2, "both in", &[][..]));
    let mail = bench.mail("main").await;
    assert_eq!((mail.matches("QUICK").count(), mail.matches("SLOW").count()), (1, 1));
    assert!(mail.find("<status>exhausted") < mail.find("are running again: slow."), "{mail}");
    assert_eq!(bench.statuses("quick").await, [Status::Completed]);
    model.assert_finished();
    bench.log().await;
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_the_runs_that_fell_with_it_go_on_but_not_those_that_were_stopped() {
    let stop = Reply::call("TaskStop", json!({ "task_id": "unwanted" }));
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![spawn("a").and_call("Agent", background("unwanted")), after(1, stop), outage()],
        )
        .script("main", [say("waiting"), say("done")])
        .script("a", [Step::hang(), after(1, say("found"))])
        .script("unwanted", [Step::hang()]);
    let session = start(model.clone(), "retry_window=0s").await;
    session.ask("go").await.unwrap_err();

    session.retry().await.unwrap();

    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "done");
    let requests = model.requests_of("a");
    assert_eq!(requests[0].messages(), requests[1].messages());
    model.assert_finished();
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_had_answered_hears_the_new_outcome() {
    let model = ScriptedModel::new()
        .script(
            "main",
            [spawn_and_wait("a"), say("it ran out"), say("waiting"), say("it is whole")],
        )
        .script("a", steps![nap(1), nap(1), after(1, say("WHOLE"))]);
    let session = start(model.clone(), "max_turns=2").await;
    assert!(session.ask("go").await.unwrap().was_cut_short_by("Max-Turns"));

    session.retry().await.unwrap();

    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "it is whole");
    assert_has!(model.requests_of("a")[2].last_text().unwrap(), "may go on now");
    assert_has!(session.mail("main").await, "<result>WHOLE</result>");
    assert_fits!(session.retry().await, Err(Error::Refused(Refusal::NothingToRetry { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_whose_only_prompt_went_back_unread_is_not_retried() {
    let model = ScriptedModel::new().script("a", steps![after(10, nap(1)), say("WHOLE")]);
    let session = start(model.clone(), "max_model_calls=1").await;
    session.spawn("general-purpose", "Work").name("a").await.unwrap();
    tokio::time::sleep(secs(1)).await;
    session.send("main", "go").await.unwrap();
    assert_eq!(session.quiet().await.unwrap().unwrap().returned().len(), 1);

    session.set("max_model_calls", 10).await.unwrap();
    session.retry().await.unwrap();
    session.quiet().await.unwrap();

    assert_eq!((model.requests_of("main").len(), model.requests_of("a").len()), (0, 2));
}

#[tokio::test]
async fn the_command_line_retries_when_told_or_when_the_spent_budget_is_raised() {
    let work =
        || Answer::from(Reply::call("Glob", json!({ "pattern": "*" })).usage(Usage::new(50, 0)));
    let mock = Mock::playing([work(), Answer::http(503, "down"), say("FINISHED").into()]).await;
    let (cli, flags) = (Cli::new(&[]), format!("--model openai-chat:m --base-url {}", mock.url));
    let spent = cli
        .run(&format!("run go --session s {flags} --set max_tokens=40 --set retry_window=0s"))
        .await;
    assert_has!(spent.err, "deputize resume --retry s");

    for idle in ["resume s", "resume s --set max_concurrent=2"] {
        assert_has!(cli.run(idle).await.failed(1), "max_tokens");
    }
    assert_eq!(mock.seen().len(), 1);
    assert_has!(cli.run("resume s --set max_tokens=1000").await.failed(1), "503");

    assert_eq!(cli.run("resume s --retry").await.ok(), "FINISHED\n");
    assert_has!(cli.run("resume s --retry").await.failed(2), "nothing to retry");
}
