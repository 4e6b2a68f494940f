//! Many sessions at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use deputize::journal::SqliteJournal;
use deputize::model::{DeltaSink, Model, ModelError, Reply, Request};
use deputize::{AgentId, Runtime};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::fanout::{Fanout, WIDTH};
use crate::figure::{emit, resident_kib};
use crate::provider::{serve, text};

/// Runs `lanes` copies of some work as tasks of their own.
async fn side_by_side<F>(lanes: usize, work: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    try_join_all((0..lanes).map(|_| tokio::spawn(work()))).await?.into_iter().collect()
}

/// The `fanout` workload with 32 sessions at a time, on however many threads tokio has.
pub async fn throughput() -> Result<()> {
    const LANES: usize = 32;
    const ROUNDS: usize = 300;
    let (team, started) = (Fanout::new()?, Instant::now());
    let lane = async |team: Fanout| {
        for _ in 0..ROUNDS {
            team.session().await?;
        }
        Ok(())
    };
    side_by_side(LANES, || lane(team.clone())).await?;
    let threads = tokio::runtime::Handle::current().metrics().num_workers();
    emit(
        &format!("threads-{threads}"),
        (LANES * ROUNDS * WIDTH) as f64 / started.elapsed().as_secs_f64(),
        "delegations/s",
    );
    team.check(LANES * ROUNDS)
}

/// Each delegate answers with the time, and its owner notes how long ago that was.
struct Timekeeper {
    origin: Instant,
    wakes: Arc<Mutex<Vec<Duration>>>,
}

impl Model for Timekeeper {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        if request.agent() != AgentId::MAIN {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(1..200))).await;
            return Ok(Reply::text(self.origin.elapsed().as_nanos().to_string()));
        }
        if request.messages().len() == 1 {
            return Ok((0..WIDTH)
                .fold(Reply::default(), |it, _| it.and_call("Agent", json!({ "prompt": "Go" }))));
        }
        let (now, results) = (
            self.origin.elapsed(),
            request.last_text().unwrap_or_default().split("<result>").skip(1),
        );
        let ends = results.filter_map(|rest| rest.split('<').next()?.parse().ok());
        self.wakes.lock().extend(ends.map(|end| now.saturating_sub(Duration::from_nanos(end))));
        Ok(Reply::text("Noted."))
    }
}

/// The time from a delegate's last reply to its owner's model call, with 100 sessions at work.
pub async fn wake() -> Result<()> {
    const LANES: usize = 100;
    const ROUNDS: usize = 25;
    let (origin, wakes) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let runtime = Runtime::builder().model(Timekeeper { origin, wakes: wakes.clone() }).build()?;
    let lane = async |runtime: Runtime| {
        for _ in 0..ROUNDS {
            runtime.session().max_concurrent(25).start().await?.ask("Go").await?;
        }
        Ok(())
    };
    side_by_side(LANES, || lane(runtime.clone())).await?;

    let wakes = wakes.lock();
    ensure!(wakes.len() == LANES * ROUNDS * WIDTH, "{} notifications were read", wakes.len());
    emit("wake", wakes.len() as f64 / origin.elapsed().as_secs_f64(), "delegations/s");
    let times = deputize::sim::Percentiles::of(wakes.iter().map(Duration::as_secs_f64));
    emit("wake-p50", times.p50, "s");
    emit("wake-p99", times.p99, "s");
    Ok(())
}

/// A coordinator and three delegates, whose calls each take a second.
fn decide(messages: &[Value]) -> (Duration, Reply) {
    let reply = match (messages.first().map(text), messages.len()) {
        (Some("Go"), 1) => {
            (0..3).fold(Reply::default(), |it, _| it.and_call("Agent", json!({ "prompt": "Work" })))
        }
        (Some("Go"), _) => Reply::text(
            messages
                .iter()
                .map(|it| text(it).matches("<result>Found").count())
                .sum::<usize>()
                .to_string(),
        ),
        _ => Reply::text("Found"),
    };
    (Duration::from_secs(1), reply)
}

/// 1,000 sessions at once, over HTTP on loopback and with the SQLite journal.
pub async fn http() -> Result<()> {
    const SESSIONS: usize = 1_000;
    let (folder, started) = (tempfile::tempdir()?, Instant::now());
    let runtime =
        serve(decide)?.journal(SqliteJournal::open(folder.path().join("journal.db"))?).build()?;
    // With no retries, any error shows.
    let session = async |runtime: Runtime| {
        let turn = runtime.session().set("retry_window", "0s").start().await?.ask("Go").await?;
        ensure!(turn.text() == "3", "the turn was {turn:?}; is `ulimit -n` above 10,000?");
        Ok(())
    };
    side_by_side(SESSIONS, || session(runtime.clone())).await?;
    emit("http", started.elapsed().as_secs_f64(), "s");
    emit("http", resident_kib()? / 1024.0, "MiB");
    Ok(())
}
