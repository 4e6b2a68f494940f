//! How the time to resume, and the journal's size, grow with a session's events.

use std::time::Instant;

use anyhow::Result;
use deputize::Runtime;
use deputize::journal::SqliteJournal;

use crate::fanout::Fanout;
use crate::figure::emit;
use crate::memory::roomy;

/// Records the `fanout` team's delegates into SQLite until the log is long enough, then opens the
/// file afresh and resumes.
pub async fn by_length() -> Result<()> {
    for events in [10_000, 30_000, 100_000] {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("journal.db");
        let open = || Fanout::on(Runtime::builder().journal(SqliteJournal::open(&path)?), None);
        let id = {
            let team = open()?;
            let session = roomy(team.runtime()).await?;
            while session.view().seq().await? < events {
                let spawns =
                    (0..25).map(|_| session.spawn("general-purpose", "task-00").into_future());
                futures::future::try_join_all(spawns).await?;
                session.quiet().await?;
            }
            team.runtime().shutdown().await;
            session.id().clone()
        };
        // The last connection to close empties the write-ahead log into the file.
        let bytes = path.metadata()?.len();
        let (team, started) = (open()?, Instant::now());
        team.runtime().resume(id).await?;
        emit(&format!("resume-{events}"), started.elapsed().as_secs_f64(), "s");
        emit(&format!("journal-{events}"), bytes as f64 / f64::from(1 << 20), "MiB");
    }
    Ok(())
}
