//! Samples, estimates, scoring again, and trials that resume.

use deputize::harness::{Check, Suite, Task};
use deputize::journal::MemoryJournal;

use super::*;
use crate::support::cli::Cli;
use crate::support::mock::Mock;

fn counted(tasks: u32, calls: &Arc<Mutex<u32>>) -> Suite {
    let calls = calls.clone();
    let echo = answering("echo", move |request| {
        *calls.lock() += 1;
        say(user_text(request))
    });
    Suite::new("numbers")
        .tasks((0..tasks).map(|it| Task::new(it.to_string(), format!("It is {it}"))))
        .configuration(echo)
}

#[tokio::test(start_paused = true)]
async fn a_sample_repeats_from_its_seed_and_holds_the_smaller_ones() {
    let suite = counted(50, &Arc::default()).check(Check::contains("is"));
    let ids = async |suite: Suite| {
        suite.run().await.unwrap().trials.into_iter().map(|it| it.task).collect::<Vec<_>>()
    };

    let (five, ten) =
        (ids(suite.clone().sample(5, 1)).await, ids(suite.clone().sample(10, 1)).await);

    assert_eq!((five.len(), ten.len()), (5, 10));
    assert!(five.iter().all(|it| ten.contains(it)));
    assert_ne!(ids(suite.clone().sample(5, 2)).await, five);
    assert_eq!(ids(suite.limit(2)).await, ["0", "1"]);
}

#[tokio::test(start_paused = true)]
async fn an_estimate_scales_up_a_few_trials_that_are_not_paid_for_again() {
    let (calls, files) = (Arc::default(), folder(&[]));
    let suite = counted(30, &calls)
        .check(Check::contains("is"))
        .repeats(2)
        .checkpoint(files.path().join("trials.jsonl"));

    let estimate = suite.estimate(5).await.unwrap();
    let results = suite.run().await.unwrap();

    assert_eq!((estimate.trials, estimate.trials_tried, estimate.cost), (60, 5, None));
    assert_eq!(
        json!([estimate.tokens.unwrap().estimate, estimate.seconds.unwrap().estimate]),
        json!([6000.0, 15.0])
    );
    assert_eq!((results.usage.total(), *calls.lock()), (6000, 60));
}

#[tokio::test(start_paused = true)]
async fn stored_answers_are_scored_again_with_no_call() {
    let calls = Arc::default();
    let stored =
        counted(3, &calls).check(Check::exact("1")).check(Check::not_ran("*")).run().await.unwrap();
    let stored: Results = serde_json::from_value(json!(stored)).unwrap();

    let again = counted(3, &calls)
        .check(Check::number(1).unwrap())
        .check(Check::not_ran("*"))
        .rescore(&stored)
        .await
        .unwrap();
    let unknown = counted(1, &calls).check(Check::ran("x")).rescore(&stored).await.unwrap();

    assert_eq!(verdicts(&again), [Verdict::Failed, Verdict::Passed, Verdict::Failed]);
    assert_eq!((again.usage, *calls.lock()), (stored.usage, 3));
    assert_has!(unknown.trials[0].cause, "needs more than the stored answer");
}

/// One trial of five calls: four that each write a file, and the answer.
fn writer(calls: &Arc<Mutex<u32>>, journal: &MemoryJournal, checkpoint: &std::path::Path) -> Suite {
    let (calls, journal) = (calls.clone(), journal.clone());
    let agent = answering("writer", move |request| {
        *calls.lock() += 1;
        match replies(request) {
            4 => say("Done"),
            step => Reply::call("note", json!({ "name": step })),
        }
    });
    let note = Tool::with_context(
        "note",
        "Writes a file.",
        |arguments: Value, context: deputize::tool::ToolContext| async move {
            write(&context.workspace().join(arguments["name"].to_string()), "");
            Ok::<_, deputize::tool::ToolError>(())
        },
    );
    let has_all =
        Check::from_fn("four files", |answer| answer.workspace.read_dir().unwrap().count() == 4);
    let suite =
        Suite::new("files").task(Task::new("a", "Go").check(has_all)).configuration(agent.solo());
    suite
        .runtime(move |builder| builder.journal(journal.clone()).tool(note.clone()))
        .checkpoint(checkpoint)
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_is_cut_short_goes_on_with_its_files_and_its_spending() {
    let (calls, files) = (Arc::default(), folder(&[]));
    let suite = writer(&calls, &MemoryJournal::new(), &files.path().join("trials.jsonl"));

    tokio::time::timeout(Duration::from_millis(1_500), suite.run()).await.unwrap_err();
    let poor = suite.clone().max_tokens(300).run().await.unwrap();
    let results = suite.run().await.unwrap();

    assert_eq!((verdicts(&poor), poor.usage.total()), (vec![Verdict::Skipped], 300));
    assert_eq!(
        (verdicts(&results), results.usage.total(), results.trials[0].usage.total()),
        (vec![Verdict::Passed], 500, 500)
    );
    // Each cut may lose the call that was in flight.
    assert_fits!(*calls.lock(), 6..=7);
}

#[tokio::test]
async fn the_command_samples_estimates_and_scores_again() {
    let mock = Mock::start(|_| say("It is 4").usage(Usage::new(90, 10))).await;
    let suite = |check: &str| {
        format!(
            "task_file = 'sums.csv'\nconfigurations = [{{ name = 'a', model = 'openai-chat:m', base_url = '{}' }}]
             [template]\nprompt = '{{question}}'\n{check} = '{{answer}}'",
            mock.url
        )
    };
    let rows = "question,answer\n".to_owned() + &"2 + 2?,4\n".repeat(20);
    let cli = Cli::new(&[
        ("exact.toml", &suite("exact")),
        ("number.toml", &suite("number")),
        ("sums.csv", &rows),
    ]);

    let estimate = cli.run("bench exact.toml --sample 8 --estimate").await.ok();
    write(
        &cli.path().join("stored.json"),
        cli.run("bench exact.toml --sample 8 --json").await.ok(),
    );
    let again = cli.run("bench number.toml --rescore stored.json").await.ok();

    assert_has!(estimate, "8, of which 5 were tried", "800 (800 to 800)");
    assert_has!(again, "8/8");
    assert_eq!(mock.seen().len(), 8);
    assert_eq!(cli.home.path().join(".local/share/deputize/suites").read_dir().unwrap().count(), 0);
}
