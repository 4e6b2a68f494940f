//! Benchmarks a solo agent against a team at adding up ledgers, and prints each one's pass rate,
//! tokens and time, and the difference. The models are stand-ins, so it needs no key.
//!
//! ```sh
//! cargo run -p deputize --example teams
//! ```

use std::time::Duration;

use deputize::Usage;
use deputize::harness::{Check, Configuration, Interval, Suite, Task};
use deputize::model::{ModelError, Reply, Request};
use deputize::testing::model_fn;
use serde_json::json;

/// An id, a ledger with one page on each line, and its total.
const TASKS: [(&str, &str, &str); 4] = [
    ("day", "1 2\n3 4", "10"),
    ("week", "5 5\n10 20\n1 1", "42"),
    ("month", "10 10\n20 20\n15 15\n4 6", "100"),
    ("year", "100\n200\n300\n150\n150\n50 50", "1000"),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let tasks = TASKS.map(|(id, ledger, total)| Task::new(id, ledger).check(Check::exact(total)));
    let suite = Suite::new("ledgers")
        .tasks(tasks)
        .configuration(Configuration::new("solo", |it| it.model(model_fn(clerk))).solo())
        .configuration(Configuration::new("team", |it| it.model(model_fn(team))))
        .repeats(3);
    let results = suite.run().await?;

    for score in &results.scores {
        println!("{}", score.configuration);
        println!("  pass rate  {}", show(score.pass_rate));
        println!("  tokens     {:.0}", score.mean_tokens);
        println!("  seconds    {:.2} (median)", score.makespan_s.p50);
    }
    for difference in &results.differences {
        println!("{} minus {}", difference.configuration, difference.against);
        println!("  pass rate  {}", show(difference.pass_rate));
        println!("  tokens     {}", show(difference.tokens));
        println!("  seconds    {}", show(difference.makespan_s));
    }
    Ok(())
}

/// Adds up a ledger at 100 ms a page, and loses track after the third.
async fn clerk(request: Request) -> Result<Reply, ModelError> {
    let pages: Vec<&str> = request.last_text().unwrap_or_default().lines().collect();
    let count = pages.len() as u64;
    tokio::time::sleep(Duration::from_millis(100 * count)).await;
    let total = sum(pages.iter().take(3).flat_map(|page| page.split(' ')));
    Ok(Reply::text(total).usage(Usage::new(200 + 100 * count, 20)))
}

/// The coordinator gives each page to a clerk of its own, and adds up their answers.
async fn team(request: Request) -> Result<Reply, ModelError> {
    if request.origin().parent.is_some() {
        return clerk(request).await;
    }
    let reply = match request.last_results() {
        [] => request.last_text().unwrap_or_default().lines().fold(Reply::default(), delegate),
        results => Reply::text(sum(results.iter().filter_map(|it| answer(&it.content)))),
    };
    Ok(reply.usage(Usage::new(400, 60)))
}

fn delegate(reply: Reply, page: &str) -> Reply {
    let call =
        json!({ "description": "Add up a page", "prompt": page, "run_in_background": false });
    reply.and_call("Agent", call)
}

/// A delegate's final text, out of its `<task-result>`.
fn answer(outcome: &str) -> Option<&str> {
    Some(outcome.split_once("<result>")?.1.split_once("</result>")?.0)
}

fn sum<'a>(numbers: impl Iterator<Item = &'a str>) -> String {
    numbers.filter_map(|number| number.trim().parse::<u64>().ok()).sum::<u64>().to_string()
}

fn show(interval: Option<Interval>) -> String {
    interval.map_or_else(|| "unknown".into(), |it| it.to_string())
}
