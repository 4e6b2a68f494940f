//! Playing one seed, from its first draw to its checks.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::panic_text;
use deputize_actors::probe;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::Xxh3;

use super::checks::{self, Fault};
use super::feature::{self, Feature};
use super::host::Host;
use super::ledger::World;
use super::ports::BUDGET;
use super::script::Script;
use super::{Finding, Hunt};
use crate::event::Event;
use crate::journal::{Journal, MemoryJournal};
use crate::sim::Guarantee;
use crate::{Allowance, Error};

/// Longer than all of a host's waits together.
const LONGEST_SEED: Duration = Duration::from_hours(24 * 10);

#[derive(Default)]
pub(super) struct Played {
    pub(super) finding: Option<Finding>,
    pub(super) probes: Vec<u64>,
    pub(super) events: u64,
    pub(super) digest: u64,
}

/// It takes this thread for a tokio runtime, whose clock is paused.
pub(super) fn play(
    hunt: &Hunt,
    seed: u64,
    only: Option<BTreeSet<String>>,
) -> Result<Played, Error> {
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let tokio = tokio.map_err(|error| Error::Internal(error.to_string().into()))?;
    let world = {
        let _clock = tokio.enter();
        Arc::new(World {
            hunt: hunt.clone(),
            script: Script::new(seed, only),
            store: MemoryJournal::new(),
            ledger: parking_lot::Mutex::default(),
        })
    };
    let watch = probe::Watch::begin();
    match std::panic::catch_unwind(AssertUnwindSafe(|| tokio.block_on(Box::pin(live(&world))))) {
        Ok(lived) => lived?,
        Err(panic) => world.report(Fault::of("panic", 0, panic_text(&*panic))),
    }
    let (probes, broken) = watch.end();
    let own = broken.into_iter().map(|(seq, what)| Fault::of("kernel", seq, what));
    world.ledger.lock().faults.splice(..0, own);
    Ok(Played { probes, ..tokio.block_on(judge(&world))? })
}

/// An error is the caller's: a runtime that cannot be built. All else goes into the ledger.
async fn live(world: &Arc<World>) -> Result<(), Error> {
    let mut limits = feature::limits(&world.script);
    if world.script.has(Feature::Budget) {
        world
            .store
            .set_budget(
                BUDGET,
                Allowance::tokens(world.script.dice("allowance").pick(&[200, 3_000, 30_000])),
            )
            .await?;
        limits.budgets.push(BUDGET.into());
    }
    let mut host = Host::new(world.clone(), limits)?;
    let lived = timeout(LONGEST_SEED, async {
        host.misbehave().await?;
        host.settle().await?;
        if !host.end_the_rest().await {
            world.report(Fault::new(
                Guarantee::G4,
                "quiet",
                0,
                "a command of the host's was never answered",
            ));
        }
        checks::at_rest(world, &host.runtime, host.session.as_ref()).await
    });
    match lived.await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => world.report(Fault::of("kernel", 0, error)),
        Err(_) => world.report(Fault::new(Guarantee::G4, "quiet", 0, "the host waited for ever")),
    }
    world.ledger.lock().last_session = Some(host.id.clone());
    drop(host);
    sleep(Duration::from_mins(2)).await;
    checks::after_shutdown(world);
    Ok(())
}

async fn judge(world: &World) -> Result<Played, Error> {
    let mut logs: Vec<Vec<Event>> = Vec::new();
    for (session, _) in world.store.sessions(0..usize::MAX).await?.into_iter().rev() {
        logs.push(world.store.read(&session, 1..u64::MAX).await?);
    }
    let mut digest = Xxh3::new();
    // The first has the words of every definition, which a hunt is not about.
    for event in logs.iter().flat_map(|log| log.iter().skip(1)) {
        digest.update(&serde_json::to_vec(event).unwrap_or_default());
    }
    let charged = world.store.budget(BUDGET).await?.map(|it| it.spent.tokens);
    let finding = checks::first_fault(world, &logs, charged).map(|(fault, log)| Finding {
        seed: world.script.seed,
        guarantee: fault.guarantee,
        check: fault.check,
        seq: fault.seq,
        message: fault.message,
        story: world.script.story.lock().clone(),
        log: log.to_vec(),
    });
    Ok(Played {
        finding,
        probes: Vec::new(),
        events: logs.iter().map(|it| it.len() as u64).sum(),
        digest: digest.digest(),
    })
}
