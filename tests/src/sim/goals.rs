//! Figures for a session, goals, and what a sweep advises.

use deputize::sim::{Goal, Grid};

use super::*;
use crate::support::cli::Cli;

const WAVES: &str = "sessions=20 agents=7 max_concurrent=3 delegate.latency=4s";

#[test]
fn a_summary_has_the_time_the_waits_and_the_cost_of_a_session() {
    let summary = sound(
        &simulation("fanout", WAVES)
            .set("provider.price", "{ input = 1.0, output = 5.0 }")
            .unwrap(),
    );

    // Three delegates wait for one wave of 8 s, and one for two.
    assert_eq!(
        json!([summary.session_s.p50, summary.session_s.p95, summary.session_queue_s.p95]),
        json!([24.0, 24.0, 40.0])
    );
    assert!(
        (20.0 * summary.session_cost.unwrap().p50 - summary.usage.cost.unwrap().dollars()).abs()
            < 1e-9
    );
}

#[test]
fn a_sweep_never_advises_a_point_at_which_work_fails() {
    let advice = |settings, setting, values: &[&str]| {
        simulation("fanout", settings).sweep(setting, values).unwrap().enough
    };

    assert_eq!(advice("", "run_timeout", &["1m", "1s"]), None);
    assert_eq!(advice("", "when_full", &["queue", "reject"]), None);
    assert_eq!(advice("when_full=reject agents=8", "max_concurrent", &["1", "8", "25"]), None);
    assert_eq!(advice("", "delegate.latency", &["5s", "1s"]).as_deref(), Some("1s"));
}

#[test]
fn a_search_finds_the_cheapest_point_that_meets_its_goal_on_every_seed() {
    let grid = Grid::new()
        .vary("max_concurrent", [1, 4, 7])
        .vary("delegate.output_tokens", [200, 100])
        .vary("run_timeout", ["1s", "1m"]);

    let search = simulation("fanout", "agents=7")
        .search(&grid, &["session_s.p95 < 15s".parse().unwrap()], 1..=2)
        .unwrap();

    assert_eq!(search.points.iter().filter(|it| it.meets).count(), 2);
    assert_eq!(
        json!(search.best.unwrap().settings),
        json!({ "delegate.output_tokens": "100", "max_concurrent": "7", "run_timeout": "1m" })
    );
}

#[test]
fn a_bad_goal_says_what_is_wrong() {
    let error = |text: &str| text.parse::<Goal>().unwrap_err();

    assert_has!(error("sesion_s.p95<60s"), "did you mean \"session_s.p95\"");
    assert_has!(error("session_s.p95=60s"), "< or >");
    assert_has!(error("retries<5s"), "a bound");
    let unpriced = simulation("fanout", "agents=1").search(
        &Grid::new(),
        &["session_cost.p50<=$1".parse().unwrap()],
        1..=1,
    );
    assert_has!(unpriced.unwrap_err(), "a cost needs a price");
}

#[tokio::test]
async fn the_command_names_the_best_point_or_exits_with_1() {
    let cli = Cli::new(&[("s.toml", "pattern = 'fanout'\nagents = 6")]);
    let sweeps = "sim s.toml --sweep max_concurrent=1..3 --sweep delegate.latency=2s,5s --report s.html --goal";

    let met = cli.run(&format!("{sweeps} session_s.p95<10s")).await.ok();
    let missed = cli.run(&format!("{sweeps} session_s.p95<1s")).await;

    assert_has!(met, "on 5 seeds: delegate.latency=2s max_concurrent=3");
    assert_eq!(missed.code, Some(1));
    assert_has!(missed.out, "No point has session_s.p95<1s");
}
