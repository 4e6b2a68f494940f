//! Runs one workload in this process, and prints its figures as JSON Lines.

use clap::Parser;
use deputize_benches::{fanout, memory, messages, resume, swarm, what_if};

#[derive(Parser)]
enum Workload {
    /// CPU for each delegation
    Fanout,
    /// Delegations a second, with every commit synced
    Durable,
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
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Workload::parse() {
        Workload::Fanout => fanout::in_memory().await,
        Workload::Durable => fanout::durable().await,
        Workload::Messages => messages::to_a_busy_agent().await,
        Workload::Resident => memory::resident().await,
        Workload::Parked => memory::parked().await,
        Workload::Resume => resume::by_length().await,
        Workload::Swarm { sessions, agents } => swarm::simulate(sessions, agents),
        Workload::WhatIf => what_if::predict().await,
    }
}
