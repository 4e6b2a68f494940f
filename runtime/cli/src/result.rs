//! What a script needs of a turn: one JSON object, and an exit status that counts delegates.

use anyhow::Result;
use deputize::session::{AgentInfo, RunInfo, View, Wakes};
use deputize::{Status, Turn, Usage};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::output;
use crate::output_file::OutputFile;

#[derive(Debug, clap::Args)]
pub(crate) struct ResultFlags {
    /// Write one JSON object: the answer, status, usage, cost, and each delegate's outcome
    #[arg(long, value_name = "FILE")]
    result: Option<OutputFile>,
    /// Exit with 1 if any delegate of the turn did not complete
    #[arg(long)]
    strict: bool,
}

/// A session's delegates and their runs, as they were before it was suspended.
#[derive(Default)]
pub(crate) struct Standing {
    agents: Vec<AgentInfo>,
    runs: Vec<RunInfo>,
    usage: Usage,
    wakes: Wakes,
}

impl ResultFlags {
    pub(crate) async fn look(&self, session: &View) -> Result<Standing> {
        if self.result.is_none() && !self.strict {
            return Ok(Standing::default());
        }
        let (agents, runs) = (session.agents(1..).await?.items, session.runs(..).await?.items);
        Ok(Standing { agents, runs, usage: session.usage().await?, wakes: session.wakes().await? })
    }

    /// `turn` is `None` if a signal cut it short.
    pub(crate) fn write(
        &self,
        session: &View,
        turn: Option<&Turn>,
        standing: &Standing,
    ) -> Result<()> {
        let Some(file) = &self.result else { return Ok(()) };
        let coordinator = turn.and_then(Turn::coordinator).map(|it| &it.status);
        let status = match turn {
            None => "suspended",
            Some(turn) if turn.is_paused() => "paused",
            Some(_) => coordinator.map_or("completed", Status::name),
        };
        let result = json!({
            "session": session.id(),
            "status": status,
            "error": coordinator.filter(|it| it.is_abnormal()).map(|it| format!("the coordinator {it}")),
            "answer": turn.filter(|it| !it.is_paused()).map(Turn::text),
            "usage": standing.usage,
            "cost": standing.usage.cost,
            "cache_hit_rate": standing.usage.cache_hit_rate(),
            "wakes": standing.wakes,
            "delegates": standing.agents.iter().map(|it| standing.delegate(it)).collect::<Value>(),
        });
        file.write(|file| writeln!(file, "{result:#}"))
    }

    /// A delegate that was cut short and then completed on another run counts as complete.
    pub(crate) fn judge(&self, exit: Exit, turn: Option<&Turn>, standing: &Standing) -> Exit {
        let reports = turn.iter().flat_map(|it| it.unfinished().iter().chain(it.questions()));
        let count = reports
            .filter(|it| standing.agents.iter().any(|agent| agent.run == Some(it.run)))
            .count();
        if !self.strict || count == 0 {
            return exit;
        }
        output::error(format_args!(
            "{} did not complete, and --strict is set",
            output::count(count, "delegate")
        ));
        Exit::Failure
    }
}

impl Standing {
    /// One that has a run in progress has its state as its status.
    fn delegate(&self, agent: &AgentInfo) -> Value {
        let run = agent.run.and_then(|run| self.runs.get((run.get() as usize).checked_sub(1)?));
        let outcome = run
            .and_then(|it| it.outcome.as_ref())
            .map_or_else(|| json!({ "status": agent.state }), |it| json!(it));
        let origin = &agent.origin;
        let who = json!({ "id": agent.id, "name": origin.name, "definition": origin.definition, "description": origin.description });
        output::merged(output::merged(who, outcome), json!({ "usage": agent.usage }))
    }
}
