//! Intervals against published values.

use deputize::harness::{Interval, Percentiles};

fn ends(interval: Option<Interval>) -> String {
    interval.map_or("none".into(), |it| format!("{:.4} {:.4}", it.low, it.high))
}

/// Newcombe, "Two-sided confidence intervals for the single proportion", Statistics in Medicine 17
/// (1998), table I, method 3.
#[test]
fn pass_rates_have_wilsons_intervals() {
    assert_eq!(ends(Interval::of_proportion(81, 263)), "0.2553 0.3662");
    assert_eq!(ends(Interval::of_proportion(15, 148)), "0.0624 0.1605");
    assert_eq!(ends(Interval::of_proportion(0, 20)), "0.0000 0.1611");
    assert_eq!(ends(Interval::of_proportion(1, 29)), "0.0061 0.1718");
    assert_eq!(ends(Interval::of_proportion(0, 0)), "none");
}

/// The sleep data of Student, "The probable error of a mean", Biometrika 6 (1908), with the interval
/// that R's `t.test` gives for it.
#[test]
fn paired_differences_have_students_intervals() {
    assert_eq!(
        ends(Interval::of_mean(&[1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])),
        "0.7001 2.4599"
    );
    assert_eq!(ends(Interval::of_mean(&[1.0])), "none");
    assert_eq!(ends(Interval::of_mean(&[])), "none");
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let times = Percentiles::of((1..=200).rev().map(f64::from));
    assert_eq!(
        format!("{} {} {} {}", times.p50, times.p90, times.p99, times.max),
        "100 180 198 200"
    );
}

/// Six tasks, which pass 0, 1, 2, 3, 5 and 5 of their five trials. The intervals are those of statsmodels 0.15.0's `OLS`
/// with `cov_type="cluster"` and `use_t=True`, and pass@k is by `scipy.special.comb`.
#[tokio::test(start_paused = true)]
async fn repeats_of_a_task_are_one_cluster() {
    use deputize::harness::{Check, Suite, Task};

    use super::*;

    let tries = Mutex::new([0; 6]);
    let agent = answering("a", move |request| {
        let task: usize = user_text(request).parse().unwrap();
        let count = &mut tries.lock()[task];
        *count += 1;
        say((*count <= [0, 1, 2, 3, 5, 5][task]).to_string())
    });
    let suite = Suite::new("clusters")
        .tasks((0..6).map(|it| Task::new(it.to_string(), it.to_string())))
        .repeats(5);

    let score = suite
        .check(Check::exact("true"))
        .configuration(agent)
        .run()
        .await
        .unwrap()
        .scores
        .remove(0);

    assert_eq!(ends(score.clustered_pass_rate), "0.0998 0.9669");
    assert_eq!(ends(score.pass_rate), "0.3614 0.6977");
    assert_eq!(
        format!("{:.4} {:.4}", score.pass_at_k[&2].estimate, score.pass_all_k[&2].estimate),
        "0.6667 0.4000"
    );
    assert_eq!((score.pass_at_k.len(), score.tokens_per_solved), (5, Some(187.5)));
}
