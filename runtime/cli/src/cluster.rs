//! The flags that say where a cluster is. Every build has them, so that help and scripts are the same.

use crate::journal::JournalFlag;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterFlags {
    /// The Temporal server, as HOST:PORT or with TLS as an https URL
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7233")]
    temporal: String,
    /// Its namespace
    #[arg(long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// The task queue, whose workers must all be set up alike
    #[arg(long, value_name = "NAME", default_value = "deputize")]
    queue: String,
    #[command(flatten)]
    journal: JournalFlag,
}

#[cfg(feature = "temporal")]
impl ClusterFlags {
    pub(crate) fn temporal(&self) -> deputize::cluster::Temporal {
        let temporal = deputize::cluster::Temporal::new(&self.temporal)
            .namespace(&self.namespace)
            .queue(&self.queue);
        std::env::var("TEMPORAL_API_KEY")
            .into_iter()
            .fold(temporal, deputize::cluster::Temporal::api_key)
    }

    /// There is no default, since each machine's would be its own.
    pub(crate) fn journal(&self) -> Result<&JournalFlag, crate::exit::Usage> {
        let missing = || {
            crate::exit::Usage(
                "give the journal that the whole cluster shares, as --journal postgres://…".into(),
            )
        };
        Some(&self.journal).filter(|it| it.is_given()).ok_or_else(missing)
    }
}

#[cfg(not(feature = "temporal"))]
pub(crate) fn not_built() -> anyhow::Error {
    crate::exit::Usage(
        "this build has no cluster commands; install it with --features temporal".into(),
    )
    .into()
}
