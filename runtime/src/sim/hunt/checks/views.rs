//! What the host is shown of a session at rest, against its log.

use deputize_actors::state::SessionState;

use super::super::ledger::World;
use super::runs::Runs;
use super::{Fault, Verdict, require};
use crate::event::{Event, EventKind};
use crate::journal::Journal;
use crate::session::{AgentInfo, RunInfo};
use crate::{AgentState, Error, Session, Turn};

struct Shown {
    seq: u64,
    /// Each agent, with its runs.
    agents: Vec<(AgentInfo, Vec<RunInfo>)>,
    runs: Vec<RunInfo>,
    turns: Vec<Turn>,
    has_alarm: bool,
}

fn shown(state: &SessionState) -> Shown {
    let all = || 0..usize::MAX;
    let with_runs = |agent: AgentInfo| {
        let runs = state.runs_of(agent.id, all()).items;
        (agent, runs)
    };
    Shown {
        seq: state.seq(),
        agents: state.agents(all()).items.into_iter().map(with_runs).collect(),
        runs: state.runs(all()).items,
        turns: state.turns(all()).items,
        has_alarm: state.wakes_at().is_some(),
    }
}

pub(super) async fn compare(world: &World, session: &Session) -> Result<(), Error> {
    let shown = session.handle().query(shown).await.map_err(Error::ended)?;
    let log = world.store.read(session.id(), 1..shown.seq + 1).await?;
    if let Err((_, message)) = agrees(&shown, &log) {
        world.report(Fault::of("views", shown.seq, message));
    }
    Ok(())
}

fn agrees(shown: &Shown, log: &[Event]) -> Verdict {
    let (mut facts, mut turns, mut queued) = (Runs::default(), Vec::new(), 0);
    for event in log {
        facts.see(event);
        let run = |id| shown.runs.iter().find(|it| it.id == id && Some(it.agent) == event.agent);
        let is_shown = match &event.kind {
            &EventKind::RunQueued { run: id, owner, .. } => {
                queued += 1;
                run(id).is_some_and(|it| (it.owner, it.queued_at) == (owner, event.at))
            }
            EventKind::RunStarted { run: id, .. } => {
                run(*id).is_some_and(|it| it.started_at == Some(event.at))
            }
            EventKind::RunFinished { run: id, outcome, .. } => {
                run(*id).is_some_and(|it| it.outcome.as_ref() == Some(outcome))
            }
            EventKind::TurnFinished(turn) => {
                turns.push(Turn::clone(turn));
                true
            }
            _ => true,
        };
        require!(is_shown, -, "the list of runs is wrong about event {}", event.seq);
    }
    require!(shown.turns == turns, -, "the list of turns is wrong");
    require!((shown.runs.len(), shown.agents.len()) == (queued, facts.agents.len()), -, "a list has the wrong length");
    for ((info, runs), (&id, agent)) in shown.agents.iter().zip(&facts.agents) {
        let asks = agent.has_question && agent.state != AgentState::Closed;
        let is_right = (info.id, info.state, info.question.is_some()) == (id, agent.state, asks)
            && info.run == agent.run.as_ref().map(|it| it.id).or(agent.last_run)
            && runs.iter().eq(shown.runs.iter().filter(|it| it.agent == id));
        require!(is_right, -, "{id} is shown as {info:?}");
    }
    let is_idle = facts.turn.is_over && facts.schedules.is_empty() && !facts.is_workflow;
    require!(!is_idle || !shown.has_alarm, -, "a quiet session says that time will wake it");
    Ok(())
}
