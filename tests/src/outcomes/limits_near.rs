//! A run that is about to meet a limit is told to report.

use deputize::Outcome;
use deputize::model::Price;

use crate::support::*;

/// Works for ever, ten seconds and 100 tokens a call, until it is told to report.
async fn outcome_under(limit: &str, report: &'static str) -> (Outcome, usize) {
    let model = model_fn(move |request| async move {
        sleep(secs(10)).await;
        let was_told =
            request.last_text().is_some_and(|it| it.contains("Reply now with what you have found"));
        let work = Reply::call("Glob", json!({ "pattern": format!("*.{}", replies(&request)) }));
        Ok(if was_told { say(report) } else { work }.usage(Usage::new(100, 0)))
    });
    let priced =
        Runtime::builder().model(model).price("custom:model", Price::per_million(10_000.0, 0.0));
    let session = start_with(priced, limit).await;
    let outcome = session.hire("a").await.outcome().await.unwrap();
    let log = session.log().await;
    assert_eq!(log.count("model.requested"), log.count("model.replied"), "a call was aborted");
    (outcome, log.count("model.requested"))
}

const LIMITS: [(&str, &str); 4] = [
    ("max_turns=5", "reached max_turns"),
    ("agent_max_tokens=500", "reached agent_max_tokens"),
    ("agent_max_cost=5", "reached agent_max_cost"),
    ("run_timeout=55s", "timed out"),
];

#[tokio::test(start_paused = true)]
async fn its_report_is_the_text_of_a_run_that_was_cut_short_within_the_limit() {
    for (limit, ending) in LIMITS {
        let (outcome, calls) = outcome_under(limit, "FINDINGS").await;

        assert_has!(outcome.status, ending);
        assert_eq!((&*outcome.text, calls), ("FINDINGS", 5), "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_had_finished_anyway_says_so_and_completes() {
    for report in ["FINDINGS\n\n**TASK DONE**", "TASK DONE. FINDINGS"] {
        let (outcome, _) = outcome_under("max_turns=5", report).await;
        assert_eq!((outcome.status, &*outcome.text), (Status::Completed, "FINDINGS"));
    }
    assert_fits!(
        outcome_under("max_turns=5", "TASK DONE").await.0.status,
        Status::Exhausted { .. }
    );
}

#[tokio::test(start_paused = true)]
async fn a_script_that_ends_on_its_last_allowed_call_completes() {
    for limit in ["max_turns=3", "agent_max_tokens=300", "run_timeout=31s"] {
        let steps =
            [nap(0), nap(0), say("whole")].map(|it| after(10, it.usage(Usage::new(100, 0))));
        let session = start(ScriptedModel::new().script("a", steps), limit).await;

        let outcome = session.hire("a").await.outcome().await.unwrap();

        assert_eq!((outcome.status, &*outcome.text), (Status::Completed, "whole"), "{limit}");
        assert_eq!(session.log().await.count("agent.reminded"), 1, "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_of_one_call_is_not_told() {
    let session = start(model_fn(|_| async { Ok(say("whole")) }), "max_turns=1").await;
    assert_eq!(session.hire("a").await.outcome().await.unwrap().status, Status::Completed);
}
