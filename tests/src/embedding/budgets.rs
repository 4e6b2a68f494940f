//! Budgets that sessions share.

use deputize::Allowance;
use deputize::hook::Hook;
use deputize::journal::MemoryJournal;
use deputize::model::{Model, Price};

use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

/// Each call uses 100 tokens.
fn model() -> impl Model {
    model_fn(|_| async { Ok(say("Hello").usage(Usage::new(90, 10))) })
}

fn status_of(asked: Result<deputize::Turn, Error>) -> Value {
    let Err(Error::Incomplete(turn)) = asked else { panic!("{asked:?}") };
    json!(turn.coordinator().unwrap().status)
}

#[tokio::test(start_paused = true)]
async fn a_budget_spans_sessions_and_restarts_and_stops_only_its_own() {
    let journal = MemoryJournal::new();
    let build = || Runtime::builder().model(model()).journal(journal.clone()).build().unwrap();
    let runtime = build();
    runtime.set_budget("acme", Allowance::tokens(200)).await.unwrap();
    runtime.set_budget("globex", Allowance::tokens(200)).await.unwrap();
    for id in ["one", "two"] {
        runtime.open(id).budget("acme").await.unwrap().ask("Hi").await.unwrap();
    }
    runtime.shutdown().await;

    let runtime = build();
    let session = runtime.open("one").await.unwrap();
    assert_eq!(
        status_of(session.ask("Hi").await),
        json!({ "status": "exhausted", "limit": "budgets", "budget": "acme" })
    );
    runtime.open("three").budget("globex").await.unwrap().ask("Hi").await.unwrap();
    assert_eq!(runtime.budget("acme").await.unwrap().spent.tokens, 200);
    assert_eq!(runtime.budget("globex").await.unwrap().tokens_left(), Some(100));

    runtime.set_budget("acme", Allowance::tokens(300)).await.unwrap();
    session.retry().await.unwrap();
    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "Hello");
    assert_fits!(runtime.open("one").budget("typo").await, Err(Error::UnknownBudget(_)));
    assert_fits!(runtime.resume("two").set("budgets", "typo").await, Err(Error::UnknownBudget(_)));
    // As when a new month begins.
    runtime.open("one").budget("globex").await.unwrap().ask("Hi").await.unwrap();
    assert!(runtime.budget("globex").await.unwrap().is_spent());
    Log::of(&session.view()).await.checked();
}

#[tokio::test(start_paused = true)]
async fn a_model_that_reports_no_usage_is_warned_of_once() {
    let silent = model_fn(|_| async { Ok(say("Hello")) });
    let runtime = Runtime::builder().model(silent).journal(MemoryJournal::new()).build().unwrap();
    runtime.set_budget("acme", Allowance::tokens(1)).await.unwrap();
    let session = runtime.open("one").budget("acme").await.unwrap();
    for _ in 0..2 {
        session.ask("Hi").await.unwrap();
    }
    let warnings = Log::of(&session.view()).await.all("warning");
    assert_eq!(warnings.len(), 1);
    assert_has!(warnings[0], "no budget is charged");
}

#[tokio::test(start_paused = true)]
async fn calls_in_flight_finish_and_are_charged_and_no_other_starts() {
    let paid = |reply: Reply| reply.usage(Usage::new(100, 0));
    let model = ScriptedModel::new()
        .script(
            "main",
            [paid(spawn("slow").and_call("Agent", background("quick"))), paid(say("Waiting"))],
        )
        .script("quick", [after(1, paid(nap(1)))])
        .script("slow", [after(9, paid(say("Late")))]);
    let runtime =
        Runtime::builder().model(model.clone()).journal(MemoryJournal::new()).build().unwrap();
    runtime.set_budget("acme", Allowance::tokens(300)).await.unwrap();
    let session = runtime.session().budget("acme").await.unwrap();
    assert_has!(session.ask("Go").await.unwrap_err(), r#"the budget "acme" spent"#);
    assert_eq!(runtime.budget("acme").await.unwrap().spent.tokens, 400);
    assert_eq!(session.view().usage().await.unwrap().total(), 400);
    Log::of(&session.view()).await.checked();
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn money_needs_a_price_and_a_hook_sees_each_calls_cost() {
    struct Meter(Arc<Mutex<Vec<f64>>>);
    impl Hook for Meter {
        async fn after_model(&self, _: &Request, reply: &mut Reply) {
            self.0.lock().extend(reply.usage.cost.map(deputize::Cost::dollars));
        }
    }
    let (costs, journal) = (Arc::new(Mutex::new(Vec::new())), MemoryJournal::new());
    let builder =
        || Runtime::builder().model(model()).journal(journal.clone()).hook(Meter(costs.clone()));
    let unpriced = builder().build().unwrap();
    assert_fits!(unpriced.session().budget("acme").await, Err(Error::UnknownBudget(_)));
    assert_has!(unpriced.set_budget("a,b", Allowance::tokens(1)).await.unwrap_err(), "no comma");
    unpriced.set_budget("acme", Allowance::dollars(1.0)).await.unwrap();
    assert_has!(
        unpriced.session().budget("acme").await.unwrap().ask("Hi").await.unwrap_err(),
        "has no price"
    );

    let priced =
        builder().price("custom:model", Price::per_million(2_500.0, 2_500.0)).build().unwrap();
    priced.session().budget("acme").await.unwrap().ask("Hi").await.unwrap();
    assert_eq!(*costs.lock(), [0.25]);
    assert_eq!(priced.budget("acme").await.unwrap().cost_left(), Some(0.75.into()));
}

#[tokio::test]
async fn the_command_line_sets_spends_and_shows_a_budget_and_finds_sessions_by_label() {
    let (mock, cli) =
        (Mock::start(|_| say("Hello").usage(Usage::new(90, 10))).await, Cli::new(&[]));
    let run = async |flags: &str| {
        cli.run(&format!("run --model anthropic:m --base-url {} {flags} Hi", mock.url)).await
    };
    assert_has!(run("--set budgets=may").await.failed(2), r#"no budget named "may""#);
    cli.run("budget may --max-tokens 100").await.ok();
    run("--session one --label tenant=acme --set budgets=may").await.ok();
    assert_has!(
        run("--session two --label tenant=globex --set budgets=may").await.failed(1),
        r#""may" spent"#
    );
    assert_eq!(cli.run("budget may --max-tokens 500 --json").await.json()["spent"]["tokens"], 100);
    assert_eq!(cli.run("resume two --retry").await.ok(), "Hello\n");

    let ids = async |flags: &str| -> Value {
        cli.run(&format!("sessions --json {flags}"))
            .await
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].clone())
            .collect()
    };
    assert_eq!(ids("--label tenant=acme").await, json!(["one"]));
    cli.run("sessions delete").await.failed(2);
    assert_has!(cli.run("sessions delete --older-than 1d").await.err, "0 sessions");
    assert_has!(
        cli.run("sessions delete --older-than 0s --label tenant=acme").await.err,
        "1 session"
    );
    assert_eq!(ids("").await, json!(["two"]));
}
