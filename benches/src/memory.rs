//! What an agent costs in memory, its events included.

use std::sync::Arc;

use anyhow::Result;
use deputize::model::Reply;
use deputize::testing::model_fn;
use deputize::{Runtime, Session};
use futures::future::try_join_all;
use tokio::sync::Semaphore;

use crate::fanout::{Fanout, WIDTH};
use crate::figure::{emit, resident_kib};

/// 80 sessions at once, with each of their 2,000 delegates held in its first model call.
pub async fn resident() -> Result<()> {
    const SESSIONS: usize = 80;
    Fanout::new()?.session().await?;
    let gate = Arc::new(Semaphore::new(0));
    let (team, before) = (Fanout::on(Runtime::builder(), Some(gate.clone()))?, resident_kib()?);
    let sessions = (0..SESSIONS)
        .map(|_| team.clone())
        .map(|team| tokio::spawn(async move { team.session().await }));
    let sessions: Vec<_> = sessions.collect();
    while team.delegate_calls() < SESSIONS * WIDTH {
        tokio::task::yield_now().await;
    }
    emit("resident", (resident_kib()? - before) / (SESSIONS * WIDTH) as f64, "KiB/delegate");
    gate.close();
    try_join_all(sessions).await?.into_iter().collect::<Result<()>>()?;
    team.check(SESSIONS)
}

/// 100,000 agents in one session: first queued, and then idle after one short reply each.
pub async fn parked() -> Result<()> {
    const AGENTS: u32 = 100_000;
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let runtime = Runtime::builder()
        .model(model_fn(move |_| {
            let held = held.clone();
            async move {
                let _ = held.acquire().await;
                Ok(Reply::text("done"))
            }
        }))
        .build()?;
    let (session, before) = (roomy(&runtime).await?, resident_kib()?);
    for _ in 0..AGENTS {
        session.spawn("general-purpose", "A short task").await?;
    }
    emit("queued", (resident_kib()? - before) / f64::from(AGENTS), "KiB/agent");
    gate.close();
    session.quiet().await?;
    emit("idle", (resident_kib()? - before) / f64::from(AGENTS), "KiB/agent");
    Ok(())
}

/// A session with no limit on any count.
pub(crate) async fn roomy(runtime: &Runtime) -> Result<Session> {
    let counts = ["max_agents", "max_spawns", "max_messages", "max_model_calls", "max_turns"];
    let session =
        counts.iter().fold(runtime.session(), |it, name| it.set(name, u32::MAX.to_string()));
    Ok(session.max_concurrent(25).start().await?)
}
