//! `deputize worker`.

use std::num::NonZeroUsize;

use crate::cluster::ClusterFlags;
use crate::flags::LimitFlags;
use crate::team::TeamFlags;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "PGPASSWORD and TEMPORAL_API_KEY are used if they are set. On SIGTERM or Ctrl-C, a worker
hands its sessions over and exits with 0.

Example:
  deputize worker --journal postgres://deputize@db/agents --model anthropic:claude-sonnet-4-6"
)]
pub(crate) struct Worker {
    /// How many sessions it hosts at once [default: 200]
    #[arg(long, value_name = "N")]
    max_sessions: Option<NonZeroUsize>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    team: TeamFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[cfg(feature = "temporal")]
impl Worker {
    pub(super) async fn run(self) -> anyhow::Result<crate::exit::Exit> {
        use deputize::cluster::{self, Cluster};

        let (signal, builder) = (crate::signal::listen()?, self.team.builder()?);
        self.limits
            .settings()
            .try_for_each(|(name, value)| deputize::Limits::default().set(name, value))
            .map_err(deputize::Error::from)?;
        let runtime = crate::team::build(self.cluster.journal()?.open().await?.keep(builder))?;
        let worker = Cluster::connect(&runtime, self.cluster.temporal()?)
            .await?
            .worker()
            .session(self.team.template(self.limits));
        let worker = self
            .max_sessions
            .into_iter()
            .map(usize::from)
            .fold(worker, cluster::Worker::max_sessions);
        crate::output::note("Ready for sessions.");
        let ended = worker.run(signal).await;
        runtime.shutdown().await;
        Ok(ended.map(|()| crate::exit::Exit::Success)?)
    }
}
