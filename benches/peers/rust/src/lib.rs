//! What the peers in Rust share.
pub mod job;
pub mod script;

use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use cpu_time::ProcessTime;
use serde_json::{Value, json};

pub const FANOUT: usize = 25;
pub const COORDINATOR: &str = include_str!("../../prompts/coordinator.txt");
pub const DELEGATE: &str = include_str!("../../prompts/delegate.txt");
static TOOL_CALLS: AtomicUsize = AtomicUsize::new(0);

/// The parameters of a tool that takes one string.
pub fn schema(name: &str) -> Value {
    json!({"type": "object", "properties": {name: {"type": "string"}}, "required": [name]})
}

pub struct Peer {
    pub name: &'static str,
    pub version: &'static str,
}

impl Peer {
    fn emit(&self, workload: &str, value: f64, unit: &str) {
        let value: f64 = format!("{value:.3e}").parse().unwrap();
        let Self { name, version } = self;
        println!(
            "{}",
            json!({"peer": name, "version": version, "workload": workload, "value": value, "unit": unit})
        );
    }

    /// Warms up, and then repeats a session for three seconds.
    async fn rate(&self, workload: &str, session: impl AsyncFn()) {
        session().await;
        let (mut done, wall, cpu) = (0.0, Instant::now(), ProcessTime::now());
        while wall.elapsed().as_secs() < 3 {
            session().await;
            done += FANOUT as f64;
        }
        let (wall, cpu) = (wall.elapsed().as_secs_f64(), cpu.elapsed().as_secs_f64());
        self.emit(workload, done / wall, "delegations/s");
        self.emit(workload, cpu / done, "cpu_s/delegation");
    }
}
