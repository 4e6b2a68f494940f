//! Running suites: verdicts, figures, budgets and interruptions.

use deputize::harness::{Check, Configuration, Suite, Task, Verdict};
use deputize::model::Price;

use super::verdicts;
use crate::support::*;

/// Gives its prompt back after a second, and counts its calls.
fn echo(name: &str, calls: &Arc<Mutex<u32>>) -> Configuration {
    let calls = calls.clone();
    Configuration::new(name, move |builder| {
        let calls = calls.clone();
        builder.model(model_fn(move |request| {
            *calls.lock() += 1;
            async move {
                sleep(secs(1)).await;
                Ok(say(user_text(&request)).usage(Usage::new(90, 10)))
            }
        }))
    })
}

fn scripted(name: &str, script: fn() -> ScriptedModel) -> Configuration {
    Configuration::new(name, move |builder| builder.model(script()))
}

fn numbered(tasks: u32) -> Suite {
    (0..tasks).fold(Suite::new("numbers"), |suite, number| {
        suite.task(
            Task::new(number.to_string(), number.to_string())
                .check(Check::exact(number.to_string())),
        )
    })
}

#[tokio::test(start_paused = true)]
async fn each_check_passes_a_right_answer_and_fails_a_wrong_one() {
    let schema = || Check::schema(json!({ "type": "object", "required": ["sum"] })).unwrap();
    let cases = [
        (Check::exact("4"), " 4\n", "44"),
        (Check::contains("paris"), "It is Paris.", "It is Lyon."),
        (Check::regex(r"^\d+ files").unwrap(), "12 files", "some files"),
        (schema(), "```json\n{\"sum\": 4}\n```", "{\"product\": 4}"),
        (schema(), "{\"sum\": 4}", "four"),
        (
            Check::from_fn("a short answer", |answer| answer.turn.text().len() < 5),
            "yes",
            "certainly",
        ),
    ];
    for (check, right, wrong) in cases {
        let suite =
            Suite::new("checks").task(Task::new("right", right)).task(Task::new("wrong", wrong));
        let results =
            suite.check(check).configuration(echo("echo", &Arc::default())).run().await.unwrap();
        assert_eq!(verdicts(&results), [Verdict::Passed, Verdict::Failed], "{right}");
        assert!(results.trials[0].cause.is_empty() && !results.trials[1].cause.is_empty());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn each_trial_has_a_fresh_copy_of_the_workspace_for_its_command_to_check() {
    let original = folder(&[("src/note.txt", "old")]);
    let edit = || {
        let edit = json!({ "file_path": "src/note.txt", "old_string": "old", "new_string": "new" });
        let read = Reply::call("Read", json!({ "file_path": "src/note.txt" }));
        ScriptedModel::new()
            .script("main", [read, Reply::call("Edit", edit), say("$(exit 1) done")])
    };
    let check = Check::command(
        r#"test "$(cat src/note.txt)" = new && grep -q done "$TMPDIR/answer" && echo x >> src/note.txt"#,
    );
    let suite = Suite::new("edits")
        .workspace(original.path())
        .task(Task::new("edit", "Edit it").check(check));
    let suite = suite
        .configuration(Configuration::new("may", move |it| it.model(edit()).allow("Edit")).solo());
    let results =
        suite.configuration(scripted("may not", edit).solo()).repeats(2).run().await.unwrap();

    assert_eq!(verdicts(&results), [Verdict::Passed, Verdict::Failed].repeat(2), "{results:?}");
    assert_eq!(std::fs::read_to_string(original.path().join("src/note.txt")).unwrap(), "old");
}

#[tokio::test(start_paused = true)]
async fn a_team_is_measured_against_a_single_agent() {
    let team = |builder: RuntimeBuilder| {
        let mut limits = deputize::Limits::default();
        limits.max_concurrent = 2;
        let model = model_fn(|request| async move {
            let may_delegate = tool_names(&request).contains(&"Agent");
            let (seconds, reply) = match (request.agent(), may_delegate, replies(&request)) {
                (AgentId::MAIN, true, 0) => (0, spawn_workers(4)),
                (AgentId::MAIN, true, _) => (0, say("done")),
                (AgentId::MAIN, false, _) => (40, say("done")),
                _ => (10, say("part")),
            };
            sleep(secs(seconds)).await;
            Ok(reply.usage(Usage::new(1000, 0)))
        });
        builder.model(model).price("custom:model", Price::per_million(1.0, 1.0)).limits(limits)
    };
    let results = Suite::new("pays")
        .task(Task::new("a", "Go"))
        .task(Task::new("b", "Go"))
        .check(Check::exact("done"))
        .configuration(Configuration::new("alone", team).solo().check(Check::not_ran("*")))
        .configuration(
            Configuration::new("team", team)
                .check(Check::ran("w3"))
                .check(Check::ran("general-purpose")),
        )
        .run()
        .await
        .unwrap();

    let [alone, team] = [0, 1].map(|index| json!(results.scores[index]));
    assert_eq!(
        [&alone["passed"], &alone["makespan_s"]["p50"], &alone["mean_cost"]],
        [&json!(2), &json!(40.0), &json!(0.001)]
    );
    let figures =
        ["passed", "mean_delegations", "mean_queue_s"].map(|name| team[name].as_f64().unwrap());
    assert_eq!(json!(figures), json!([2.0, 4.0, 20.0]));
    assert_eq!(
        json!(results.differences[0].makespan_s),
        json!({ "estimate": -20.0, "low": -20.0, "high": -20.0 })
    );
}

#[tokio::test(start_paused = true)]
async fn a_providers_failure_counts_apart_from_a_wrong_answer_and_a_timeout() {
    let results = numbered(1)
        .timeout(secs(200))
        .configuration(scripted("down", || ScriptedModel::new().script("main", [rejection()])))
        .configuration(scripted("delegate down", || {
            ScriptedModel::new()
                .script("main", [spawn_and_wait("a"), say("?")])
                .script("a", [rejection()])
        }))
        .configuration(scripted("wrong", || ScriptedModel::new().script("main", [say("7")])))
        .configuration(scripted("slow", || {
            ScriptedModel::new().script("main", [after(250, say("0"))])
        }))
        .run()
        .await
        .unwrap();
    assert_eq!(
        verdicts(&results),
        [Verdict::ProviderError, Verdict::ProviderError, Verdict::Failed, Verdict::Failed]
    );
    assert_eq!(results.scores[0].pass_rate, None);
    assert_has!(results.trials[3].cause, "timeout of 3m 20s");
}

#[tokio::test(start_paused = true)]
async fn a_suite_that_is_interrupted_or_out_of_budget_repeats_no_finished_trial() {
    let (calls, home) = (Arc::default(), folder(&[]));
    let checkpoint = home.path().join("checkpoint");
    let suite =
        numbered(10).parallel(1).configuration(echo("echo", &calls)).checkpoint(&checkpoint);

    let spent = suite.clone().max_tokens(300).run().await.unwrap();
    assert_eq!((spent.scores[0].passed, spent.scores[0].skipped, *calls.lock()), (3, 7, 3));

    tokio::time::timeout(Duration::from_millis(2500), suite.run()).await.unwrap_err();
    assert_eq!(*calls.lock(), 6, "two more ended, and one was in flight");
    // As a kill in the middle of a write would leave it.
    write(&checkpoint, std::fs::read_to_string(&checkpoint).unwrap() + r#"{"key":12"#);

    let results = suite.run().await.unwrap();
    assert_eq!((results.scores[0].passed, *calls.lock(), results.usage.total()), (10, 11, 1000));
    assert!(!checkpoint.exists());
}

#[tokio::test(start_paused = true)]
async fn trials_run_side_by_side() {
    let (started, suite) = (Instant::now(), numbered(12).parallel(4));
    suite.configuration(echo("echo", &Arc::default())).run().await.unwrap();
    assert_eq!(started.elapsed(), secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_suite_that_could_say_nothing_is_refused_before_any_call() {
    let calls = Arc::default();
    let cases = [
        (numbered(0), "the suite has none"),
        (numbered(1).task(Task::new("loose", "Go")), "\"loose\" has no check"),
        (numbered(1).task(Task::new("0", "Go").check(Check::exact("x"))), "two have the id"),
        (numbered(2).repeats(u32::MAX), "1000000 trials"),
        (numbered(1).workspace("no/such/folder"), "no/such/folder"),
        (numbered(1).max_cost(1.0), "has no price"),
        (numbered(1).configuration(Configuration::new("bare", |it| it)), "no model is named"),
    ];
    for (suite, cause) in cases {
        assert_has!(suite.configuration(echo("echo", &calls)).run().await.unwrap_err(), cause);
    }
    assert_eq!(*calls.lock(), 0);
}

#[tokio::test(start_paused = true)]
async fn answers_stay_text_in_a_spreadsheet() {
    let suite = Suite::new("cells")
        .task(Task::new("=id", "=HYPERLINK(\"x\", \"a,b\")\n\u{1b}[2J"))
        .check(Check::contains("x"));
    let mut csv = Vec::new();
    suite
        .configuration(echo("@echo", &Arc::default()))
        .run()
        .await
        .unwrap()
        .write_csv(&mut csv)
        .unwrap();
    assert_has!(
        String::from_utf8(csv).unwrap(),
        "\n'=id,'@echo,1,passed,",
        "\"'=HYPERLINK(\"\"x\"\", \"\"a,b\"\")\n\u{fffd}[2J\","
    );
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_spends_the_whole_budget_is_skipped_and_not_failed() {
    let costly = Configuration::new("costly", |builder| {
        let model = model_fn(|_| async {
            Ok(Reply::call("Missing", "{}").usage(Usage::new(1_000_000, 0)))
        });
        builder.model(model).price("custom:model", deputize::model::Price::per_million(1.0, 1.0))
    });

    let results = numbered(1).configuration(costly).max_cost(0.5).run().await.unwrap();

    assert_eq!(verdicts(&results), [Verdict::Skipped]);
}
