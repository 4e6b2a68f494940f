//! `deputize sim`.

use super::*;
use crate::support::cli::Cli;

const FANOUT: &str = include_str!("../../../benches/scenarios/fanout.toml");

#[tokio::test]
async fn the_json_has_the_documented_fields() {
    let run = Cli::new(&[("s.toml", FANOUT)]).run("sim s.toml --seed 3 --json").await.json();
    let expected = json!({
        "agents": 25, "outcomes": { "completed": 25 }, "model_calls": 57, "makespan_s": 50.0,
        "peak_concurrent": 6, "peak_open_agents": 25, "violations": [], "seed": 3,
    });
    assert_eq!(with(run.clone(), &expected), run);
}

#[tokio::test]
async fn one_seed_gives_one_digest_in_separate_processes() {
    let homes = [(); 2].map(|()| Cli::new(&[("s.toml", FAULTY)]));
    for pattern in PATTERNS {
        let digest = async |cli: &Cli, seed: u64| {
            let words =
                format!("sim s.toml --set pattern={pattern} --set sessions=6 --seed {seed} --json");
            cli.run(&words).await.json()["digest"].as_str().unwrap().to_owned()
        };
        let first = digest(&homes[0], 7).await;
        assert_eq!(first, digest(&homes[1], 7).await, "{pattern}");
        assert_ne!(first, digest(&homes[1], 8).await, "{pattern}");
    }
}

#[tokio::test]
async fn a_kept_run_can_be_shown_and_predicted() {
    let cli = Cli::new(&[("s.toml", FANOUT)]);
    for kept in ["sim-1", "sim-2"] {
        assert_eq!(cli.run("sim s.toml --journal j.db --json").await.json()["kept"], json!([kept]));
    }
    assert_has!(cli.run("show sim-2 w25 --journal j.db").await.ok(), "Work.", "Done.");
    let predicted = cli.run("sim --from sim-2 --journal j.db --set max_concurrent=13").await;
    assert_has!(predicted.err, "Held fixed");
    assert_has!(predicted.ok(), "20.0s, and from 20.0s to 50.0s (the real session took 50.0s)");
}

#[tokio::test]
async fn sweeps_and_seeds_print_tables() {
    let cli = Cli::new(&[("s.toml", FANOUT)]);
    let sweep = cli.run("sim s.toml --sweep max_concurrent=1..25").await.ok();
    assert_has!(sweep, "MAKESPAN", "4m10s", "Past max_concurrent=9", "No guarantee broke.");
    let listed = cli.run("sim s.toml --sweep delegate.latency=1s,2s --json").await.json();
    assert_eq!(listed["points"][1]["makespan_s"], 20.0);
    assert_has!(cli.run("sim s.toml --seeds 1..4").await.ok(), "100 completed");
}

#[tokio::test]
async fn bad_input_is_refused_at_once() {
    let cli = Cli::new(&[("s.toml", FANOUT), ("bad.toml", "pattern = 'ring'")]);
    let cases = [
        ("bad.toml", "bad.toml:1: the pattern must be"),
        ("none.toml", "none.toml"),
        ("s.toml --set faults.crash=2", "a chance must be from 0 to 1"),
        ("s.toml --sweep max_concurrent=1..26", "max_concurrent=26"),
        ("s.toml --sweep agents=1..99999999999", "from 1 to 1000 values"),
        ("s.toml --seeds 0..18446744073709551615", "give from 1 to 10000000"),
    ];
    for (words, expected) in cases {
        assert_has!(cli.run(&format!("sim {words}")).await.failed(2), expected);
    }
}
