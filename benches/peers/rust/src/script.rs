//! `fanout` and `resident`, with the script of common.py as a model in the process.
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use tokio::sync::{Notify, Semaphore};

use crate::{FANOUT, Peer, TOOL_CALLS};

const RESIDENT: usize = 2000;
static MODEL_CALLS: AtomicUsize = AtomicUsize::new(0);
static HOLD: AtomicBool = AtomicBool::new(false);
static HELD: AtomicUsize = AtomicUsize::new(0);
static FULL: Notify = Notify::const_new();
static RELEASE: Semaphore = Semaphore::const_new(0);

pub enum Reply {
    Text(String),
    /// A tool, and the task for each call to it.
    Calls(&'static str, Vec<String>),
}

/// One model call.
pub async fn turn(prompt: &str, mut results: Vec<&str>) -> Reply {
    MODEL_CALLS.fetch_add(1, Relaxed);
    let tasks = (0..FANOUT).map(|i| format!("task-{i:02}"));
    match (prompt, results.is_empty()) {
        ("go", true) => Reply::Calls("delegate", tasks.collect()),
        ("go", false) => {
            results.sort_unstable();
            assert!(results.into_iter().eq(tasks.map(|task| format!("{task:.<200}"))));
            Reply::Text("done".into())
        }
        (task, true) => {
            if HOLD.load(Relaxed) {
                if HELD.fetch_add(1, Relaxed) + 1 == RESIDENT {
                    FULL.notify_one()
                }
                let _ = RELEASE.acquire().await;
            }
            Reply::Calls("echo", vec![task.into()])
        }
        (_, false) => Reply::Text(format!("{:.<200}", results[0])),
    }
}

pub fn echo(task: &str) -> String {
    TOOL_CALLS.fetch_add(1, Relaxed);
    task.into()
}

fn check(sessions: usize) {
    let calls = (MODEL_CALLS.swap(0, Relaxed), TOOL_CALLS.swap(0, Relaxed));
    assert_eq!(calls, (sessions * (2 * FANOUT + 2), sessions * FANOUT));
}

fn resident_kib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// 80 concurrent sessions, with every delegate held in its first model call.
async fn resident(peer: &Peer, session: impl AsyncFn()) {
    session().await;
    check(1);
    HOLD.store(true, Relaxed);
    let before = resident_kib();
    let measure = async {
        FULL.notified().await;
        let growth = resident_kib() - before;
        RELEASE.close();
        growth
    };
    let (_, growth) = tokio::join!(join_all((0..RESIDENT / FANOUT).map(|_| session())), measure);
    check(RESIDENT / FANOUT);
    peer.emit("resident", growth / RESIDENT as f64, "KiB/delegate");
}

pub async fn run(peer: &Peer, workload: &str, ask: impl AsyncFn(&str) -> String) {
    let session = async || assert_eq!(ask("go").await, "done");
    let checked = async || {
        session().await;
        check(1)
    };
    match workload {
        "fanout" => peer.rate("fanout", checked).await,
        "resident" => resident(peer, session).await,
        _ => panic!("give fanout, resident or served JOB"),
    }
}
