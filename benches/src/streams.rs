//! The HTTP API under load. The clients are in this process too, so its memory and CPU count theirs.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use deputize::event::{Event, EventKind, Timestamp};
use deputize::journal::SqliteJournal;
use deputize::model::Reply;
use deputize::serve::Api;
use deputize::sim::Percentiles;
use deputize::testing::model_fn;
use deputize::{AgentId, Runtime};
use futures::future::try_join_all;
use reqwest::{Client, Response};
use serde_json::{Value, json};

use crate::figure::{emit, resident_kib};

const SESSIONS: u32 = 1_000;
/// The prompts are spread over this.
const RAMP: Duration = Duration::from_secs(5);

/// 1,000 sessions on SQLite, each with a stream and a turn of three delegates whose calls take about a second.
pub async fn hold() -> Result<()> {
    let model = model_fn(|request| async move {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1_500))).await;
        let spawn = |reply: Reply, _| reply.and_call("Agent", json!({ "prompt": "Work" }));
        let is_first = request.agent() == AgentId::MAIN && request.messages().len() == 1;
        Ok(if is_first { (0..3).fold(Reply::default(), spawn) } else { Reply::text("Done") })
    });
    let folder = tempfile::tempdir()?;
    let journal = SqliteJournal::open(folder.path().join("journal.db"))?;
    let runtime = Runtime::builder().model(model).journal(journal).build()?;
    let server = Api::new(&runtime).listen(([127, 0, 0, 1], 0)).await?;
    let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
    emit("streams-empty", resident_kib()? / 1024.0, "MiB");

    let mut open = Vec::new();
    for _ in 0..SESSIONS {
        let sessions = format!("{}/sessions", server.api_url());
        let made: Value = client.post(&sessions).send().await?.json().await?;
        let id = made.get("id").and_then(Value::as_str).context("no session was made")?;
        let stream = client.get(format!("{sessions}/{id}/events")).send().await?;
        open.push((format!("{sessions}/{id}/messages"), stream.error_for_status()?));
    }
    emit("streams-open", resident_kib()? / 1024.0, "MiB");

    let turns = (0..).zip(open).map(|(number, (messages, mut stream))| {
        let request = client.post(messages).json(&json!({ "message": "Go" }));
        tokio::spawn(async move {
            tokio::time::sleep(RAMP * number / SESSIONS).await;
            let sent = Instant::now();
            request.send().await?.error_for_status()?;
            anyhow::Ok((sent.elapsed(), lags(&mut stream).await?, stream))
        })
    });
    let turns: Vec<_> = try_join_all(turns).await?.into_iter().collect::<Result<_>>()?;
    emit("streams-after", resident_kib()? / 1024.0, "MiB");
    let lags = || turns.iter().flat_map(|(_, lags, _)| lags);
    emit("streams", lags().count() as f64, "events");
    for (name, times) in [
        ("post", Percentiles::of(turns.iter().map(|(post, ..)| post.as_secs_f64()))),
        ("event", Percentiles::of(lags().map(Duration::as_secs_f64))),
    ] {
        emit(&format!("streams-{name}-p50"), times.p50, "s");
        emit(&format!("streams-{name}-p99"), times.p99, "s");
    }
    Ok(())
}

/// How long after it happened each event of a turn was read. None may be missing or repeated.
async fn lags(stream: &mut Response) -> Result<Vec<Duration>> {
    let (mut unread, mut seq, mut lags) = (Vec::new(), 0, Vec::new());
    loop {
        unread.extend(stream.chunk().await?.context("a stream ended early")?);
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = unread.drain(..=end).collect();
            let Some(json) = line.strip_prefix(b"data: ") else { continue };
            let event: Event = serde_json::from_slice(json)?;
            seq += 1;
            ensure!(event.seq == seq, "event {} came in place of {seq}", event.seq);
            if !lags.is_empty() || matches!(event.kind, EventKind::TurnStarted { .. }) {
                lags.push(Timestamp::from(SystemTime::now()).since(event.at));
            }
            if matches!(event.kind, EventKind::TurnFinished(_)) {
                return Ok(lags);
            }
        }
    }
}
