//! `deputize submit`.

use std::time::Duration;

use crate::cluster::ClusterFlags;
use crate::flags::LimitFlags;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize submit --journal postgres://deputize@db/agents --session review-42 'Review the last commit'
  deputize submit --journal postgres://deputize@db/agents --session review-42 --cancel")]
pub(crate) struct Submit {
    /// What to ask the coordinator, or - to read it from standard input
    #[arg(required_unless_present = "cancel")]
    prompt: Option<String>,
    /// The session, which is started if it does not exist
    #[arg(long, value_name = "ID")]
    session: String,
    /// Of a session's submissions with one id, only the first runs [default: the prompt]
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// Make this definition the coordinator of a new session
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Return once it is queued, without waiting for the reply
    #[arg(long)]
    detach: bool,
    /// Interrupt the session's turn, and drop those that are queued
    #[arg(long, conflicts_with_all = ["prompt", "id", "agent", "detach"])]
    cancel: bool,
    /// How long its worker may be silent before another takes over [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    heartbeat_timeout: Option<Duration>,
    /// Print the turn as JSON instead of the reply
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[cfg(feature = "temporal")]
impl Submit {
    pub(super) async fn run(self) -> anyhow::Result<crate::exit::Exit> {
        use deputize::Error;
        use deputize::cluster::{Cluster, SubmitRequest, Temporal};

        use crate::exit::Exit;
        use crate::{output, turn};

        let (prompt, journal) =
            (self.prompt.map(crate::prompt::read_prompt).transpose()?, self.cluster.journal()?);
        let temporal = self
            .heartbeat_timeout
            .into_iter()
            .fold(self.cluster.temporal()?, Temporal::heartbeat_timeout);
        let cluster = Cluster::connect(&journal.reader().await?, temporal).await?;
        let Some(prompt) = prompt else {
            output::note(if cluster.cancel(&self.session).await? {
                "The session has been told to stop."
            } else {
                "The session has nothing to cancel."
            });
            return Ok(Exit::Success);
        };
        let request =
            self.id.into_iter().fold(cluster.submit(&self.session, prompt), SubmitRequest::id);
        let request = self.agent.into_iter().fold(request, SubmitRequest::coordinator);
        let submitted =
            self.limits.settings().fold(request, |it, (name, value)| it.set(name, value)).await?;
        output::note(format_args!(
            "Submitted. To watch it: {}",
            journal.command("show --follow", &self.session)
        ));
        if self.detach {
            return Ok(Exit::Success);
        }
        let turn = match submitted.turn().await {
            Err(Error::Incomplete(turn)) => *turn,
            turn => turn?,
        };
        if self.json {
            output::json(&turn)?;
        }
        turn::conclude(Some(&turn), self.json)
    }
}
