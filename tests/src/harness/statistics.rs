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
