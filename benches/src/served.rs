//! The job that `peers/serve.py` plays over HTTP from another process, which checks the model calls.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use deputize::model::{Protocol, Provider};
use deputize::{Runtime, Tool};

use crate::fanout::WIDTH;
use crate::figure::{emit, rate};
use crate::team;

#[derive(serde::Deserialize)]
struct Job {
    workload: String,
    url: String,
    question: String,
    answer: String,
    files: HashMap<String, String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct ReadFile {
    path: String,
}

/// Does the job in this file once for `bill`, and again and again for `http`.
pub async fn run(job: &Path, wake: &str, is_lean: bool) -> Result<()> {
    let Job { workload, url, question, answer, files } =
        serde_json::from_slice(&std::fs::read(job)?)?;
    let (wanted, reads) = (files.len(), Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    let read = Tool::from_fn("read_file", "Read a file.", move |ReadFile { path }| {
        counted.fetch_add(1, Relaxed);
        let text = files.get(&path).cloned().unwrap_or_default();
        async { Ok(text) }
    });
    let provider = Provider::http(Protocol::OpenAiChat).base_url(url);
    let builder = Runtime::builder().provider("loopback", provider).model("loopback:scripted");
    let denied = if is_lean { team::MESSAGING } else { &[] };
    let runtime = team::of(builder, "read_file", read, denied)?;

    let session = async || {
        let session = runtime.session().max_concurrent(25).set("wake", wake).start().await?;
        ensure!(session.ask(question.as_str()).await?.text() == answer, "the answer was wrong");
        ensure!(reads.swap(0, Relaxed) == wanted, "a file was left out or read twice");
        Ok(())
    };
    if workload == "http" {
        return rate("http", "delegation", WIDTH, session).await;
    }
    session().await?;
    emit("bill", 1.0, "jobs");
    Ok(())
}
