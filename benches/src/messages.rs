//! 200-byte messages from the host to a busy agent, 25 in flight, until they are in its transcript.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use deputize::Runtime;
use deputize::model::{DeltaSink, Model, ModelError, Reply, Request};
use futures::future::try_join_all;

use crate::figure::rate;
use crate::memory::roomy;

const BATCH: usize = 500;
const IN_FLIGHT: usize = 25;

/// Counts the messages that it is shown, and stays busy until it has seen a batch.
struct Reader(Arc<AtomicUsize>);

impl Model for Reader {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        let new = request.last_text().map_or(0, |mail| mail.matches("</message>").count());
        if self.0.fetch_add(new, Relaxed) + new < BATCH {
            tokio::task::yield_now().await;
        }
        Ok(Reply::text("noted"))
    }
}

/// Each batch has a session of its own, whose start and end are counted too.
pub async fn to_a_busy_agent() -> Result<()> {
    let read = Arc::new(AtomicUsize::new(0));
    let runtime = Runtime::builder().model(Reader(read.clone())).build()?;
    let body: Arc<str> = format!("{:.<200}", "task-00").into();
    let batch = async || {
        let session = roomy(&runtime).await?;
        session.spawn("general-purpose", "Read your mail").name("bob").await?;
        let lane = async || {
            for _ in 0..BATCH / IN_FLIGHT {
                session.send("bob", body.clone()).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..IN_FLIGHT).map(|_| lane())).await?;
        session.quiet().await?;
        ensure!(read.swap(0, Relaxed) == BATCH, "a message was lost or doubled");
        Ok(())
    };
    rate("messages", "message", BATCH, batch).await
}
