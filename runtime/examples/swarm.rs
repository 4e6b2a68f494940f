//! Simulates a swarm of auditors under faults, for a few caps and seeds, and prints the makespan and
//! the cost. It fails if a guarantee broke. Time is virtual, and it needs no key.
//!
//! ```sh
//! cargo run -p deputize --example swarm
//! ```

use deputize::model::{Reply, Request};
use deputize::sim::{Dice, Simulation};
use serde_json::json;

const SCENARIO: &str = r#"
pattern = "fanout"    # `behave` takes its place
coordinator = { latency = "2s" }
delegate = { latency = { median = "4s", p99 = "30s" } }
provider = { price = { input = 3.0, output = 15.0 } }
faults = { model_error = 0.1, tool_error = 0.05, stop = 0.01, crash = 0.01 }
"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let swarm = Simulation::new(SCENARIO.parse()?).behaviour(behave);

    println!("cap  seed  makespan     cost  retries  crashes");
    for cap in [2, 6, 18] {
        for seed in 1..=3 {
            let run = swarm.clone().set("max_concurrent", cap)?.seed(seed).run()?;
            let cost = run.usage.cost.map_or_else(|| "unknown".into(), |cost| cost.to_string());
            println!(
                "{cap:>3}  {seed:>4}  {:>7.1}s  {cost:>7}  {:>7}  {:>7}",
                run.makespan_s, run.retries, run.resumes
            );
            if let Some(violation) = run.violations.first() {
                return Err(violation.to_string().into());
            }
            if let Some(error) = run.host_errors.keys().next() {
                eprintln!("  the session gave an error: {error}");
            }
        }
    }
    Ok(())
}

/// The coordinator starts 18 auditors. Each tries again after a tool's error, and otherwise digs on
/// by chance, with the simulator's `work` tool, which only takes time.
fn behave(request: &Request, dice: &mut Dice) -> Reply {
    let failed = request.last_results().iter().any(|result| result.is_error);
    match (request.origin().parent, request.messages().len()) {
        (None, 1) => (1..=18).fold(Reply::default(), |reply, module| {
            let prompt = format!("Audit module {module}");
            reply.and_call("Agent", json!({ "description": "Audit", "prompt": prompt }))
        }),
        (Some(_), _) if failed || dice.chance(0.6) => {
            Reply::call("work", json!({ "ms": 500 + dice.below(2_000) }))
        }
        _ => Reply::text("Done."),
    }
}
