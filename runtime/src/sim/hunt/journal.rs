//! A process's way to the journal, on which a commit can be slow, fail, lose its answer, or be where a crash falls.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::checks::Fault;
use super::feature::Feature;
use super::ledger::Process;
use crate::event::Event;
use crate::journal::{Epoch, InboxEntry, Journal, JournalError};
use crate::sim::Guarantee;
use crate::sim::world::pause;
use crate::{Balance, SessionId, Spending};

/// No seed has a use for this many, so a session that records them is running away.
const MOST_EVENTS: u32 = 5_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mishap {
    Fails,
    LosesItsAnswer,
    CrashBefore,
    CrashAfter,
}

fn simulated() -> JournalError {
    JournalError::storage("a simulated fault")
}

impl Process {
    fn alive(&self) -> Result<(), JournalError> {
        if self.is_dead() { Err(simulated()) } else { Ok(()) }
    }

    fn mishap(&self, number: u32, events: &[Event]) -> Option<Mishap> {
        let mut choice =
            self.world.script.fault(Feature::CommitFaults, format_args!("c{number}"), 0.03)?;
        let (mishap, words) = choice.dice.pick(&[
            (Mishap::Fails, "fails"),
            (Mishap::LosesItsAnswer, "is stored, and its answer is lost"),
            (Mishap::CrashBefore, "is cut off by a crash"),
            (Mishap::CrashAfter, "is stored, and then the process crashes"),
        ]);
        choice.tell(format_args!("the commit from event {} {words}", events.first()?.seq));
        self.world.ledger.lock().was_interrupted = true;
        Some(mishap)
    }

    async fn lag(&self, number: u32, way: &str) {
        let choice =
            self.world.script.fault(Feature::SlowCommits, format_args!("c{number}{way}"), 0.15);
        if let Some(mut choice) = choice {
            let millis = choice.dice.pick(&[1, 500, 1_000, 3_000]);
            choice.tell(format_args!("a commit takes {millis} ms on its way {way}"));
            pause(Duration::from_millis(millis)).await;
        }
    }
}

impl Journal for Process {
    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        self.alive()?;
        self.world.store.create(session, events).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        self.alive()?;
        self.world.store.claim(session).await
    }

    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        let (world, number) = (&self.world, self.world.turn("commit"));
        self.lag(number, "in").await;
        self.alive()?;
        if world.ledger.lock().counts.events > MOST_EVENTS {
            world.report(Fault::new(
                Guarantee::G5,
                "quiet",
                0,
                "the session records events without end",
            ));
            return Err(simulated());
        }
        let mishap = self.mishap(number, &events);
        if !matches!(mishap, Some(Mishap::Fails | Mishap::CrashBefore)) {
            world.store.append(session, epoch, events.clone()).await?;
            let counts = &mut world.ledger.lock().counts;
            for event in &events {
                counts.see(event.agent, &event.kind);
            }
        }
        if matches!(mishap, Some(Mishap::CrashBefore | Mishap::CrashAfter)) {
            self.kill();
        }
        self.lag(number, "out").await;
        mishap.map_or_else(|| self.alive(), |_| Err(simulated()))?;
        events.last().inspect(|last| self.note_commit(session, last.seq));
        Ok(())
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.world.store.read(session, seqs).await
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.world.store.sessions(positions).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        self.world.store.delete(session).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.world.store.registry().await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        self.world.store.append_registry(length, records).await
    }

    async fn post(&self, session: &SessionId, entry: InboxEntry) -> Result<(), JournalError> {
        self.world.ledger.lock().posted.push((session.clone(), entry.key.clone()));
        self.world.store.post(session, entry).await
    }

    async fn inbox(&self, session: &SessionId) -> Result<Vec<InboxEntry>, JournalError> {
        self.world.store.inbox(session).await
    }

    async fn remove_from_inbox(
        &self,
        session: &SessionId,
        keys: Vec<String>,
    ) -> Result<(), JournalError> {
        self.alive()?;
        self.world.store.remove_from_inbox(session, keys).await
    }

    /// Commands are posted only while the session is down.
    async fn is_hosted(&self, _: &SessionId) -> Result<bool, JournalError> {
        Ok(false)
    }

    async fn put_attachment(
        &self,
        session: &SessionId,
        sha256: &str,
        bytes: Arc<[u8]>,
    ) -> Result<(), JournalError> {
        self.alive()?;
        self.world.store.put_attachment(session, sha256, bytes).await
    }

    async fn attachment(
        &self,
        session: &SessionId,
        sha256: &str,
    ) -> Result<Option<Arc<[u8]>>, JournalError> {
        self.world.store.attachment(session, sha256).await
    }

    async fn charge(&self, name: &str, spent: Spending) -> Result<(), JournalError> {
        self.alive()?;
        self.world.store.charge(name, spent).await
    }

    async fn budget(&self, name: &str) -> Result<Option<Balance>, JournalError> {
        self.world.store.budget(name).await
    }
}
