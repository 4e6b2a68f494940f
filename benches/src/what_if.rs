//! How well a session that was recorded in real time predicts itself under other caps.

use std::time::Duration;

use anyhow::{Result, ensure};
use deputize::model::Reply;
use deputize::sim::Simulation;
use serde_json::{Value, json};

use crate::figure::emit;
use crate::provider::{serve, text};

/// 24 delegates make two calls of 50 to 650 ms each.
fn decide(messages: &[Value]) -> (Duration, Reply) {
    let number = messages.first().and_then(|task| text(task).parse::<u64>().ok());
    let spawn = |reply: Reply, number: u64| {
        reply.and_call("Agent", json!({ "prompt": number.to_string() }))
    };
    let (millis, reply) = match (number, messages.len()) {
        (None, 1) => (200, (1..=24).fold(Reply::default(), spawn)),
        (None, _) => (120, Reply::text("Noted.")),
        (Some(number), 1) => {
            (50 + number * 271 % 600, Reply::call("Glob", json!({ "pattern": "*" })))
        }
        (Some(number), _) => (50 + number * number * 97 % 600, Reply::text("Found.")),
    };
    (Duration::from_millis(millis), reply)
}

/// Records a session at a cap of 3, and sets what it predicts at 6 and 12 beside real sessions.
pub async fn predict() -> Result<()> {
    let workspace = tempfile::tempdir()?;
    let runtime = serve(decide)?.workspace(workspace.path()).build()?;
    let run = async |cap| {
        let session = runtime.session().max_concurrent(cap).start().await?;
        let turn = session.ask("Go").await?;
        ensure!(session.view().agents(..).await?.total == 25 && turn.unfinished().is_empty());
        Ok((session, turn.duration().as_secs_f64()))
    };
    let recorded = Simulation::of_session(&run(3).await?.0.view()).await?;
    for cap in [6, 12] {
        let predicted = recorded.clone().set("max_concurrent", cap)?.run()?.makespan_s;
        let (workload, real) = (format!("what-if-{cap}"), run(cap).await?.1);
        emit(&workload, predicted, "s predicted");
        emit(&workload, real, "s");
        emit(&workload, 100.0 * (predicted - real) / real, "% error");
    }
    Ok(())
}
