//! Costs that should not grow: with a session's agents, or with sessions gone by.

use std::time::Instant;

use anyhow::{Result, ensure};
use deputize::Runtime;
use deputize::model::{DeltaSink, Model, ModelError, Reply, Request};

use crate::figure::{emit, median, resident_kib};
use crate::memory::roomy;

/// Answers at once.
struct Prompt;

impl Model for Prompt {
    async fn reply(&self, _: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        Ok(Reply::text("done"))
    }
}

/// The time to spawn a named agent and get its outcome, beside 1,000 and 100,000 others.
pub async fn spawn() -> Result<()> {
    let runtime = Runtime::builder().model(Prompt).build()?;
    let (session, mut times) = (roomy(&runtime).await?, Vec::new());
    for number in 1..=100_500 {
        let started = Instant::now();
        let task = session.spawn("general-purpose", "Go").name(format!("agent {number}")).await?;
        ensure!(&*task.outcome().await?.text == "done");
        times.push(started.elapsed());
    }
    for agents in [1_000, 100_000] {
        emit(
            &format!("spawn-{agents}"),
            median(times.iter().copied().skip(agents - 500).take(1_000)),
            "s/spawn",
        );
    }
    Ok(())
}

/// The process's memory as a million sessions, each of one delegation, come and go.
pub async fn churn() -> Result<()> {
    let runtime = Runtime::builder().model(Prompt).build()?;
    for number in 1..=1_000_000 {
        let task = runtime.session().start().await?.spawn("general-purpose", "Go").await?;
        ensure!(&*task.outcome().await?.text == "done");
        if [1_000, 100_000, 1_000_000].contains(&number) {
            emit(&format!("churn-{number}"), resident_kib()? / 1024.0, "MiB");
        }
    }
    Ok(())
}
