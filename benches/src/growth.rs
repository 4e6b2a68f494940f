//! Costs that should not grow: with a thread's length, a session's agents, or sessions gone by.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use deputize::model::{DeltaSink, Model, ModelError, Reply, Request};
use deputize::{Runtime, Tool};
use parking_lot::Mutex;

use crate::figure::{emit, median, resident_kib};
use crate::memory::roomy;

/// Calls a tool until its thread is long, and notes when each call came.
struct Stepper(Arc<Mutex<Vec<Instant>>>);

impl Model for Stepper {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        self.0.lock().push(Instant::now());
        Ok(if request.messages().len() < 1_100 {
            Reply::call("echo", "{}")
        } else {
            Reply::text("done")
        })
    }
}

/// The time of one model call and one tool call, at 100 and at 1,000 messages of history.
pub async fn step() -> Result<()> {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let echo = Tool::from_fn("echo", "Answers.", |()| async { Ok(".".repeat(200)) });
    let runtime = Runtime::builder().model(Stepper(calls.clone())).tool(echo).build()?;
    let mut times = [(100, Vec::new()), (1_000, Vec::new())];
    for _ in 0..200 {
        let outcome =
            roomy(&runtime).await?.spawn("general-purpose", "Go").await?.outcome().await?;
        ensure!(outcome.tool_uses == 550, "the outcome was {outcome:?}");
        let calls = std::mem::take(&mut *calls.lock());
        for (messages, times) in &mut times {
            let near = calls.array_windows().skip(*messages / 2 - 10).take(20);
            times.push(near.map(|&[earlier, later]| later - earlier).sum::<Duration>() / 20);
        }
    }
    for (messages, times) in times {
        emit(&format!("step-{messages}"), median(times), "s/step");
    }
    Ok(())
}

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
