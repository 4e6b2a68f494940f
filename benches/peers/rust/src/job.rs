//! `bill` and `http`: the job that serve.py plays. It checks the model calls.
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Peer, TOOL_CALLS};

#[derive(serde::Deserialize)]
pub struct Job {
    workload: String,
    pub url: String,
    question: String,
    answer: String,
    files: HashMap<String, String>,
}

/// The job in the file that the last argument names.
pub static JOB: LazyLock<Job> = LazyLock::new(|| {
    let path = std::env::args().next_back().unwrap();
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
});

pub fn read_file(path: &str) -> String {
    TOOL_CALLS.fetch_add(1, Relaxed);
    JOB.files[path].clone()
}

/// Does the job once for `bill`, and again and again for `http`.
pub async fn run(peer: &Peer, ask: impl AsyncFn(&str) -> String) {
    let session = async || {
        assert_eq!(ask(&JOB.question).await, JOB.answer);
        assert_eq!(TOOL_CALLS.swap(0, Relaxed), JOB.files.len());
    };
    if JOB.workload == "bill" {
        session().await;
        peer.emit("bill", 1.0, "jobs");
    } else {
        peer.rate("http", session).await;
    }
}
