//! The live state, against a fresh fold of the log as a journal would give it back.

use deputize_actors::profile::Offer;
use deputize_actors::replay::Loader;
use deputize_actors::state::SessionState;

use super::super::ledger::World;
use super::Fault;
use crate::event::Event;
use crate::journal::{Journal, MemoryJournal};
use crate::sim::Guarantee;
use crate::{Error, Runtime, Session};

pub(super) async fn compare(
    world: &World,
    runtime: &Runtime,
    session: &Session,
) -> Result<(), Error> {
    let (seq, live) = session
        .handle()
        .query(|it| (it.seq(), SessionState::portrait(it)))
        .await
        .map_err(Error::ended)?;
    let log = world.store.read(session.id(), 1..seq + 1).await?;
    let stored =
        serde_json::to_string(&log).and_then(|json| serde_json::from_str::<Vec<Event>>(&json));
    let journal = MemoryJournal::new();
    journal
        .create(session.id(), stored.map_err(|error| Error::Internal(error.to_string().into()))?)
        .await?;
    let offer: Offer = runtime.inner.toolbox.toolset().await.offer.clone();
    let fresh = Loader { journal: &journal, session: session.id() }.load(offer).await?.portrait();
    if live != fresh {
        let from =
            live.chars().zip(fresh.chars()).take_while(|(a, b)| a == b).count().saturating_sub(60);
        let near = |text: &str| text.chars().skip(from).take(120).collect::<String>();
        let message = format_args!(
            "the live state has {:?} where a fresh fold has {:?}",
            near(&live),
            near(&fresh)
        );
        world.report(Fault::new(Guarantee::G9, "fold", seq, message));
    }
    Ok(())
}
