//! Sessions that are opened by id, and evicted.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use deputize::Runtime;
use deputize::journal::SqliteJournal;
use deputize::model::{Message, Reply};
use deputize::testing::model_fn;
use futures::future::try_join_all;

use crate::figure::{emit, resident_kib};

const SESSIONS: usize = 10_000;
const TASKS: usize = 64;
/// Memory is read after each.
const BATCH: usize = 1_000;

/// Two tasks at once message each of 10,000 sessions on SQLite. Each is then opened again, and must have heard both.
pub async fn open_and_evict() -> Result<()> {
    let (folder, started) = (tempfile::tempdir()?, Instant::now());
    let model = model_fn(|request| async move {
        let heard = |it: &Message| {
            if let Message::User(text) = it { text.matches("ping").count() } else { 0 }
        };
        Ok(Reply::text(request.messages().iter().map(heard).sum::<usize>().to_string()))
    });
    let builder = Runtime::builder().model(model).evict_after(Duration::from_millis(100));
    let runtime =
        builder.journal(SqliteJournal::open(folder.path().join("journal.db"))?).build()?;
    for (prompt, askers) in [("ping", 2), ("How many?", 1)] {
        for first in (0..SESSIONS).step_by(BATCH) {
            let task = async |runtime: Runtime,
                              lane: usize,
                              lanes: usize,
                              first: usize,
                              prompt: &'static str| {
                for id in (first + lane..first + BATCH).step_by(lanes) {
                    let turn = runtime.open(format!("s{id}")).await?.ask(prompt).await?;
                    ensure!(
                        prompt == "ping" || turn.text() == "2",
                        "s{id} heard {} messages",
                        turn.text()
                    );
                }
                Ok(())
            };
            let lanes = TASKS / askers;
            let tasks = (0..TASKS)
                .map(|it| tokio::spawn(task(runtime.clone(), it % lanes, lanes, first, prompt)));
            try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
            if first == 0 || first + BATCH == SESSIONS {
                let pass = if askers == 2 { "started" } else { "reopened" };
                emit(&format!("keyed-{pass}-{}", first + BATCH), resident_kib()? / 1024.0, "MiB");
            }
        }
    }
    emit("keyed", started.elapsed().as_secs_f64(), "s");
    Ok(())
}
