//! Runs one workload in this process, and prints its figures as JSON Lines.

use std::num::NonZeroUsize;

use clap::Parser;
use deputize_benches::{
    fanout, forecast, growth, keyed, load, memory, messages, resume, served, sizes, startup,
    streams, swarm, what_if,
};
use tokio::runtime::Builder;

#[derive(Parser)]
enum Workload {
    /// CPU for each delegation
    Fanout,
    /// Delegations a second, with every commit synced
    Durable,
    /// The job that `benches/peers/serve.py` plays, for `bill` and `http` in `benches/compare`
    Served {
        /// When a delegate's result wakes the coordinator
        #[arg(long, default_value = "together")]
        wake: String,
        /// Give delegates only the tool that the peers' have, and no way to message or ask
        #[arg(long)]
        lean: bool,
        job: std::path::PathBuf,
    },
    /// CPU for each message
    Messages,
    /// Memory for each delegate in a model call
    Resident,
    /// Memory for each queued or idle agent
    Parked,
    /// Resume time and journal size, by the number of events
    Resume,
    /// Time and memory to simulate a swarm
    Swarm { sessions: u64, agents: u64 },
    /// A recorded session's predictions, beside real sessions
    WhatIf,
    /// A profile's predictions, beside real sessions on the server of Chat Completions at this URL
    Forecast { url: String, profile: std::path::PathBuf },
    /// Delegations a second, with many sessions on this many threads
    Threads { threads: NonZeroUsize },
    /// The time of a spawn, by the number of agents
    Spawn,
    /// The time from a delegate's end to its owner's wake, under load
    Wake,
    /// 1,000 sessions at once, over HTTP and with SQLite
    Http,
    /// Latency and memory of the HTTP API, with 1,000 sessions and a stream each
    Streams,
    /// Memory over a million short sessions
    Churn,
    /// Memory over 10,000 sessions that are opened by id, and evicted
    Keyed,
    /// How time and memory grow with each size, from one to ten times
    Sizes,
    /// The time and memory of one size
    Size { size: sizes::Size, count: u32 },
    /// The binary's start-up time
    Startup,
}

fn main() -> anyhow::Result<()> {
    let workload = Workload::parse();
    let mut tokio = match workload {
        Workload::Threads { .. }
        | Workload::Wake
        | Workload::Http
        | Workload::Keyed
        | Workload::Streams => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    if let Workload::Threads { threads } = workload {
        tokio.worker_threads(threads.get());
    }
    tokio.enable_all().build()?.block_on(run(workload))
}

async fn run(workload: Workload) -> anyhow::Result<()> {
    match workload {
        Workload::Fanout => fanout::in_memory().await,
        Workload::Durable => fanout::durable().await,
        Workload::Served { wake, lean, job } => served::run(&job, &wake, lean).await,
        Workload::Messages => messages::to_a_busy_agent().await,
        Workload::Resident => memory::resident().await,
        Workload::Parked => memory::parked().await,
        Workload::Resume => resume::by_length().await,
        Workload::Swarm { sessions, agents } => swarm::simulate(sessions, agents),
        Workload::WhatIf => what_if::predict().await,
        Workload::Forecast { url, profile } => forecast::predict(&url, &profile).await,
        Workload::Threads { .. } => load::throughput().await,
        Workload::Spawn => growth::spawn().await,
        Workload::Wake => load::wake().await,
        Workload::Http => load::http().await,
        Workload::Streams => streams::hold().await,
        Workload::Churn => growth::churn().await,
        Workload::Keyed => keyed::open_and_evict().await,
        Workload::Sizes => sizes::compare(),
        Workload::Size { size, count } => sizes::measure(size, count).await,
        Workload::Startup => startup::time(),
    }
}
