//! The flags that say where a cluster is. Every build has them, so that help and scripts are the same.

use std::path::PathBuf;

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
    /// Verify Temporal against this authority's certificate, in PEM [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    temporal_ca: Option<PathBuf>,
    /// Show Temporal this certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "temporal_key")]
    temporal_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "temporal_cert")]
    temporal_key: Option<PathBuf>,
    #[command(flatten)]
    journal: JournalFlag,
}

#[cfg(feature = "temporal")]
impl ClusterFlags {
    pub(crate) fn temporal(&self) -> Result<deputize::cluster::Temporal, crate::exit::Usage> {
        use deputize::cluster::Temporal;

        let read = |path: &PathBuf| {
            std::fs::read_to_string(path).map_err(|error| {
                crate::exit::Usage(format!("{} cannot be read: {error}", path.display()))
            })
        };
        let mut temporal =
            Temporal::new(&self.temporal).namespace(&self.namespace).queue(&self.queue);
        if let Some(authority) = &self.temporal_ca {
            temporal = temporal.root_certificate(read(authority)?);
        }
        if let (Some(certificate), Some(key)) = (&self.temporal_cert, &self.temporal_key) {
            temporal = temporal.client_certificate(read(certificate)?, read(key)?);
        }
        Ok(std::env::var("TEMPORAL_API_KEY").into_iter().fold(temporal, Temporal::api_key))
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
