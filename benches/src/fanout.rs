//! One reply starts 25 delegates in the background. Each makes two model calls around one tool
//! call, and the coordinator answers once it has been notified of them all.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Result, ensure};
use deputize::journal::SqliteJournal;
use deputize::model::{DeltaSink, Message, Model, ModelError, Reply, Request};
use deputize::{AgentId, Runtime, RuntimeBuilder, Tool, Usage, Wake};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::figure::{emit, rate};
use crate::team;

/// The delegates of one session.
pub const WIDTH: usize = 25;

/// The team, and what it has done.
#[derive(Clone, Debug)]
pub struct Fanout {
    runtime: Runtime,
    script: Script,
}

#[derive(Clone, Debug, Default)]
struct Script {
    coordinator_calls: Arc<AtomicUsize>,
    delegate_calls: Arc<AtomicUsize>,
    tool_calls: Arc<AtomicUsize>,
    /// If there is one, each delegate waits in its first call until it is closed.
    gate: Option<Arc<Semaphore>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    task: String,
}

fn tasks() -> impl Iterator<Item = String> {
    (0..WIDTH).map(|index| format!("task-{index:02}"))
}

impl Model for Script {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        let reply = if request.agent() == AgentId::MAIN {
            self.coordinator_calls.fetch_add(1, Relaxed);
            coordinate(request)
        } else {
            self.work(request).await
        };
        Ok(reply.usage(Usage::new(1, 1)))
    }
}

impl Script {
    async fn work(&self, request: &Request) -> Reply {
        self.delegate_calls.fetch_add(1, Relaxed);
        if let [echoed] = request.last_results() {
            return Reply::text(format!("{:.<200}", echoed.content));
        }
        if let Some(gate) = &self.gate {
            let _ = gate.acquire().await;
        }
        Reply::call("echo", json!({ "task": request.last_text() }))
    }
}

fn coordinate(request: &Request) -> Reply {
    let [_, _, since_spawning @ ..] = request.messages() else {
        return tasks().fold(Reply::default(), |reply, task| {
            reply.and_call("Agent", json!({ "prompt": task }))
        });
    };
    let mail = since_spawning.iter().filter_map(|message| match message {
        Message::User(mail) => Some(mail),
        _ => None,
    });
    let results = mail.flat_map(|mail| mail.split("<result>").skip(1));
    let mut results: Vec<&str> = results.filter_map(|rest| rest.split('<').next()).collect();
    results.sort_unstable();
    let all_in = results.len() == WIDTH
        && results.into_iter().eq(tasks().map(|task| format!("{task:.<200}")));
    Reply::text(if all_in { "done" } else { "waiting" })
}

impl Fanout {
    /// The team on a runtime that keeps its events in memory.
    pub fn new() -> Result<Self> {
        Self::on(Runtime::builder(), None)
    }

    /// The team on any runtime, with its delegates held in their first call until `gate` closes.
    pub fn on(builder: RuntimeBuilder, gate: Option<Arc<Semaphore>>) -> Result<Self> {
        let script = Script { gate, ..Script::default() };
        let calls = script.tool_calls.clone();
        let echo = Tool::from_fn("echo", "Return the task unchanged.", move |Echo { task }| {
            calls.fetch_add(1, Relaxed);
            async { Ok(task) }
        });
        Ok(Self { runtime: team::of(builder.model(script.clone()), "echo", echo, &[])?, script })
    }

    /// Its runtime.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// How many model calls its delegates have begun since the last [`check`](Self::check).
    pub fn delegate_calls(&self) -> usize {
        self.script.delegate_calls.load(Relaxed)
    }

    /// Runs one session to its answer.
    pub async fn session(&self) -> Result<()> {
        let session =
            self.runtime.session().max_concurrent(25).wake(Wake::Together).start().await?;
        ensure!(session.ask("go").await?.text() == "done", "the answers were wrong");
        Ok(())
    }

    /// Checks that the calls made were those of this many sessions.
    pub fn check(&self, sessions: usize) -> Result<()> {
        let calls =
            [&self.script.delegate_calls, &self.script.tool_calls].map(|it| it.swap(0, Relaxed));
        ensure!(
            calls == [2 * WIDTH * sessions, WIDTH * sessions],
            "the call counts were {calls:?}"
        );
        Ok(())
    }

    async fn measure(&self, workload: &str) -> Result<()> {
        let mut sessions = 0;
        rate(workload, "delegation", WIDTH, async || {
            sessions += 1;
            self.session().await.and_then(|()| self.check(1))
        })
        .await?;
        // The peers make two. Any more are in our figures above.
        emit(
            workload,
            self.script.coordinator_calls.load(Relaxed) as f64 / f64::from(sessions),
            "coordinator_calls/session",
        );
        Ok(())
    }
}

/// One session at a time, in memory.
pub async fn in_memory() -> Result<()> {
    Fanout::new()?.measure("fanout").await
}

/// One session at a time, with every commit synced to the disk of the temporary folder.
pub async fn durable() -> Result<()> {
    const SYNCS: u32 = 200;
    let folder = tempfile::tempdir()?;
    let (mut file, started) = (tempfile::tempfile_in(&folder)?, Instant::now());
    for _ in 0..SYNCS {
        file.write_all(&[0; 4096])?;
        file.sync_all()?;
    }
    emit("disk", started.elapsed().as_secs_f64() / f64::from(SYNCS), "s/sync");
    let journal = SqliteJournal::open(folder.path().join("journal.db"))?;
    Fanout::on(Runtime::builder().journal(journal), None)?.measure("durable").await
}
