//! The workflow of a seed that has one: stages of steps of every kind, joined or raced.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all, select_all};

use super::ledger::Process;
use super::replies::definition;
use super::script::While;
use crate::workflow::{Flow, WorkflowError};

pub(super) const SIGNAL: &str = "go";
pub(super) const REQUEST: &str = "Do the step.";

/// It draws only from dice that fall the same way on every resume.
pub(super) async fn run(flow: Flow, process: Process) -> Result<(), WorkflowError> {
    if let Some(code) = &process.world.hunt.workflow {
        return code(flow).await;
    }
    let mut dice = process.world.script.dice("stages");
    for stage in 0..=dice.below(4) {
        flow.set_state(&stage)?;
        let steps =
            (0..=dice.below(3)).map(|number| step(&flow, &process, format!("{stage}.{number}")));
        let steps: Vec<_> = steps.collect();
        let results =
            if dice.chance(0.3) { vec![select_all(steps).await.0] } else { join_all(steps).await };
        if dice.chance(0.3) {
            results.into_iter().collect::<Result<(), _>>()?;
        }
    }
    Ok(())
}

fn step<'a>(
    flow: &'a Flow,
    process: &'a Process,
    key: String,
) -> BoxFuture<'a, Result<(), WorkflowError>> {
    let script = &process.world.script;
    let mut dice = script.dice(&key);
    let (time, retries) = (Duration::from_secs(While::draw(&mut dice).seconds), dice.below(3));
    let limit = Duration::from_secs(dice.pick(&[1, 3, 600, 600]));
    Box::pin(async move {
        match dice.below(6) {
            0 => flow.sleep(key, time).await,
            1 => flow.signal::<u32>(key, SIGNAL, dice.chance(0.5).then_some(time)).await.map(drop),
            2 => {
                let (process, name) = (process.clone(), Arc::<str>::from(key.as_str()));
                let session = flow.id().clone();
                let code = move || {
                    let ran = (name.clone(), process.committed(&session));
                    process.world.ledger.lock().step_runs.push(ran);
                    process.mishap_of("a step's code")
                };
                flow.step(key, code).retries(retries).timeout(limit).await
            }
            _ => {
                let agent = Some(definition(script, &mut dice))
                    .filter(|&it| it != "fork")
                    .unwrap_or("general-purpose");
                flow.ask(key, agent, REQUEST).retries(retries).timeout(limit).await.map(drop)
            }
        }
    })
}
