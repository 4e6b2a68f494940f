//! The contract of [`Journal`], as a test.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::ScriptedModel;
use crate::event::Event;
use crate::journal::{InboxEntry, Journal, JournalError, MemoryJournal};
use crate::model::Reply;
use crate::{Allowance, Balance, Error, Runtime, SessionId, Spending, Usage};

/// Checks that a journal keeps the contract of [`Journal`], fencing included. Give it an empty one.
/// It cannot check that a write survives a power cut.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
/// deputize::testing::check_journal(deputize::journal::MemoryJournal::new()).await;
/// # });
/// ```
///
/// # Panics
///
/// At the first rule that is broken, naming it.
pub async fn check_journal(journal: impl Journal) {
    let checks = async {
        keeps_events(&journal).await?;
        refuses_gaps(&journal).await?;
        fences(&journal).await?;
        forgets(&journal).await?;
        lists(&journal).await?;
        keeps_the_registry(&journal).await?;
        if !matches!(journal.inboxes().await, Err(JournalError::Unsupported(_))) {
            keeps_inboxes(&journal).await?;
            keeps_heartbeats(&journal).await?;
            claims_only_the_unhosted(&journal).await?;
        }
        finds_by_label(&journal).await?;
        keeps_attachments(&journal).await?;
        if !matches!(journal.budget("any").await, Err(JournalError::Unsupported(_))) {
            keeps_budgets(&journal).await?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = checks.await {
        panic!("a call that must succeed failed: {error}");
    }
}

/// The events of a real session, with text that databases are known to mangle.
struct Sample {
    id: SessionId,
    events: Vec<Event>,
}

impl Sample {
    async fn new(id: &str) -> Result<Self, Error> {
        let awkward = "nul \0, quote ' \" \\, line\r\nends\u{2028}, 🦀";
        let spawn = json!({ "prompt": awkward, "name": "a", "run_in_background": false });
        let model = ScriptedModel::new()
            .script(
                "main",
                [Reply::call("Agent", spawn), Reply::text(awkward).usage(Usage::new(7, 3))],
            )
            .script("a", [Reply::text("long ".repeat(100_000))]);
        let memory = MemoryJournal::new();
        let runtime = Runtime::builder().model(model).journal(memory.clone()).build()?;
        let session =
            runtime.session().id(id).label("name", id).label("text", awkward).start().await?;
        session.ask(awkward).await?;
        Ok(Self { id: session.id().clone(), events: memory.read(session.id(), 1..u64::MAX).await? })
    }

    /// The events from one `seq` up to another.
    fn part(&self, seqs: std::ops::Range<u64>) -> Vec<Event> {
        self.events.iter().filter(|event| seqs.contains(&event.seq)).cloned().collect()
    }
}

async fn keeps_events(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("kept").await?;
    let epoch = journal.create(&sample.id, sample.part(1..3)).await?;
    for seqs in [3..4, 4..9, 9..u64::MAX] {
        journal.append(&sample.id, epoch, sample.part(seqs)).await?;
    }
    for seqs in [1..u64::MAX, 0..2, 2..6, 5..7, 9..9, 1_000..2_000] {
        let read = journal.read(&sample.id, seqs.clone()).await?;
        assert!(
            read == sample.part(seqs.clone()),
            "read({seqs:?}) must give just those events, unchanged"
        );
    }
    let again = journal.create(&sample.id, sample.part(1..3)).await;
    assert_eq!(
        again,
        Err(JournalError::SessionExists(sample.id)),
        "create must refuse an id in use"
    );
    Ok(())
}

async fn refuses_gaps(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("gaps").await?;
    let epoch = journal.create(&sample.id, sample.part(1..3)).await?;
    let torn = [sample.part(3..4), sample.part(5..6)].concat();
    for events in [sample.part(4..6), sample.part(2..5), torn] {
        let refused = journal.append(&sample.id, epoch, events).await;
        assert!(
            matches!(refused, Err(JournalError::OutOfSequence { .. })),
            "append must refuse a gap or an overlap"
        );
        assert_eq!(
            journal.read(&sample.id, 1..99).await?.len(),
            2,
            "a refused append must store nothing"
        );
    }
    let racing =
        join_all((0..8).map(|_| journal.append(&sample.id, epoch, sample.part(3..5)))).await;
    assert_eq!(racing.iter().flatten().count(), 1, "of racing appends, exactly one must succeed");
    Ok(())
}

async fn fences(journal: &impl Journal) -> Result<(), Error> {
    let (sample, other) = (Sample::new("fenced").await?, Sample::new("bystander").await?);
    let first = journal.create(&sample.id, sample.part(1..3)).await?;
    let bystander = journal.create(&other.id, other.part(1..3)).await?;
    let second = journal.claim(&sample.id).await?;
    let late = journal.append(&sample.id, first, sample.part(3..4)).await;
    assert_eq!(
        late,
        Err(JournalError::Fenced(sample.id.clone())),
        "a claim must fence the earlier writer"
    );
    journal.append(&sample.id, second, sample.part(3..4)).await?;
    journal.append(&other.id, bystander, other.part(3..4)).await?;

    let mut winners = 0;
    for epoch in join_all((0..8).map(|_| journal.claim(&sample.id))).await {
        let appended = journal.append(&sample.id, epoch?, sample.part(4..5)).await;
        winners += usize::from(!matches!(appended, Err(JournalError::Fenced(_))));
    }
    assert_eq!(winners, 1, "of racing claims, all but one must be fenced");
    Ok(())
}

async fn forgets(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("deleted").await?;
    let (id, old) = (&sample.id, journal.create(&sample.id, sample.part(1..5)).await?);
    journal.delete(id).await?;
    let results = [
        journal.read(id, 1..2).await.err(),
        journal.claim(id).await.err(),
        journal.append(id, old, sample.part(5..6)).await.err(),
        journal.delete(id).await.err(),
    ];
    for result in results {
        assert_eq!(
            result,
            Some(JournalError::UnknownSession(id.clone())),
            "a deleted session must be unknown"
        );
    }
    journal.create(id, sample.part(1..3)).await?;
    assert_eq!(journal.read(id, 1..99).await?.len(), 2, "an id used again must start afresh");
    let late = journal.append(id, old, sample.part(3..4)).await;
    assert_eq!(
        late,
        Err(JournalError::Fenced(id.clone())),
        "a deleted session's writer must stay fenced"
    );
    Ok(())
}

async fn lists(journal: &impl Journal) -> Result<(), Error> {
    let all = journal.sessions(0..usize::MAX).await?;
    let listed: Vec<_> = all.iter().take(4).map(|(id, last)| (id.as_str(), *last)).collect();
    let expected = [("deleted", 2), ("bystander", 3), ("fenced", 4), ("gaps", 4)];
    assert_eq!(listed, expected, "sessions must come newest first, each with its last seq");
    assert_eq!(Some(journal.sessions(1..3).await?.as_slice()), all.get(1..3), "sessions must page");
    Ok(())
}

async fn keeps_the_registry(journal: &impl Journal) -> Result<(), Error> {
    let records = |texts: &[&str]| texts.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert!(
        journal.append_registry(0, records(&["a", "b"])).await?,
        "the registry must start empty"
    );
    for length in [1, 3] {
        assert!(
            !journal.append_registry(length, records(&["x"])).await?,
            "a wrong length must be refused"
        );
    }
    assert!(journal.append_registry(2, records(&["c"])).await?, "the right length must be taken");
    assert_eq!(journal.registry().await?, ["a", "b", "c"], "the registry must keep its order");
    Ok(())
}

async fn keeps_inboxes(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("posted").await?;
    let (id, entry) =
        (&sample.id, |key: &str, command: &str| InboxEntry::new(key.into(), command.into()));
    let early = journal.post(id, entry("a", "early")).await;
    assert_eq!(
        early,
        Err(JournalError::UnknownSession(id.clone())),
        "post must refuse an unknown session"
    );
    let epoch = journal.create(id, sample.part(1..3)).await?;
    for (key, command) in [("z", "nul \0, 🦀"), ("b", "second"), ("z", "a repeat"), ("a", "third")]
    {
        journal.post(id, entry(key, command)).await?;
    }
    journal.remove_from_inbox(id, vec!["b".into(), "absent".into()]).await?;
    let left = [entry("z", "nul \0, 🦀"), entry("a", "third")];
    assert_eq!(
        journal.inbox(id).await?,
        left,
        "an inbox must keep the first entry of each key, in order"
    );
    assert_eq!(
        journal.inboxes().await?,
        std::slice::from_ref(id),
        "inboxes must list each that is not empty, once"
    );
    journal.append(id, epoch, sample.part(3..4)).await?;
    journal.delete(id).await?;
    journal.create(id, sample.part(1..3)).await?;
    assert!(
        journal.inbox(id).await?.is_empty() && journal.inboxes().await?.is_empty(),
        "an inbox must go with its session"
    );
    Ok(())
}

async fn keeps_heartbeats(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("hosted").await?;
    let (id, first) = (&sample.id, journal.create(&sample.id, sample.part(1..3)).await?);
    let beat =
        |epoch, seconds| journal.heartbeat(vec![(id.clone(), epoch)], Duration::from_secs(seconds));
    assert!(journal.is_hosted(id).await?, "create must count as a heartbeat");
    assert!(
        beat(first, 0).await?.is_empty() && !journal.is_hosted(id).await?,
        "a heartbeat must last only as long as it says"
    );
    let second = journal.claim(id).await?;
    assert_eq!(
        beat(first, 0).await?,
        std::slice::from_ref(id),
        "a heartbeat must name the writers that are fenced"
    );
    assert!(
        journal.is_hosted(id).await?,
        "a claim must count as a heartbeat, and a fenced writer's must not"
    );
    let empty = journal.append(id, first, Vec::new()).await;
    assert_eq!(empty, Err(JournalError::Fenced(id.clone())), "even an empty append must be fenced");
    journal.append(id, second, Vec::new()).await?;
    Ok(())
}

async fn claims_only_the_unhosted(journal: &impl Journal) -> Result<(), Error> {
    let sample = Sample::new("opened").await?;
    let (id, first) = (&sample.id, journal.create(&sample.id, sample.part(1..3)).await?);
    assert_eq!(
        journal.claim_unless_hosted(id).await?,
        None,
        "a hosted session must not be claimed"
    );
    journal.append(id, first, sample.part(3..4)).await?;
    journal.heartbeat(vec![(id.clone(), first)], Duration::ZERO).await?;
    let racing = join_all((0..8).map(|_| journal.claim_unless_hosted(id))).await;
    let winners = racing.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().count();
    assert_eq!(winners, 1, "of racing claims on an unhosted session, exactly one must succeed");
    Ok(())
}

async fn finds_by_label(journal: &impl Journal) -> Result<(), Error> {
    let labels = BTreeMap::from([("name".into(), "gaps".into())]);
    let found = journal.sessions_labelled(&labels).await?;
    assert!(
        found.iter().any(|(id, last)| id.as_str() == "gaps" && *last == 4),
        "a session must be found by its label"
    );
    let all = journal.sessions(0..usize::MAX).await?;
    assert_eq!(
        journal.sessions_labelled(&BTreeMap::new()).await?,
        all,
        "no label must find every session"
    );
    Ok(())
}

async fn keeps_attachments(journal: &impl Journal) -> Result<(), Error> {
    let (first, second) = (Sample::new("attached").await?, Sample::new("shared").await?);
    let (bytes, hash): (Arc<[u8]>, _) = ((0..=255).collect(), "0123abcd");
    for sample in [&first, &second] {
        journal.create(&sample.id, sample.part(1..3)).await?;
    }
    match journal.put_attachment(&first.id, hash, bytes.clone()).await {
        Err(JournalError::Unsupported(_)) => return Ok(()),
        put => put?,
    }
    assert_eq!(
        journal.attachment(&second.id, hash).await?,
        None,
        "a session must not get another's attachment"
    );
    for _ in 0..2 {
        journal.put_attachment(&second.id, hash, bytes.clone()).await?;
    }
    journal.delete(&first.id).await?;
    assert_eq!(
        journal.attachment(&second.id, hash).await?,
        Some(bytes),
        "an attachment must outlive all but its last session"
    );
    journal.delete(&second.id).await?;
    journal.create(&first.id, first.part(1..3)).await?;
    journal.put_attachment(&first.id, hash, [7].into()).await?;
    assert_eq!(
        journal.attachment(&first.id, hash).await?,
        Some([7].into()),
        "an attachment must go with its last session"
    );
    Ok(())
}

async fn keeps_budgets(journal: &impl Journal) -> Result<(), Error> {
    let (name, call) = ("a 'tenant' 🦀", Spending::new(10, 0.25.into()));
    journal.charge(name, call).await?;
    assert_eq!(journal.budget(name).await?, None, "a charge must not make a budget");
    journal.set_budget(name, Allowance::tokens(5)).await?;
    join_all((0..8).map(|_| journal.charge(name, call)))
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    journal.set_budget(name, Allowance::dollars(3.0)).await?;
    let expected = Balance::new(Allowance::dollars(3.0), Spending::new(80, 2.0.into()));
    assert_eq!(
        journal.budget(name).await?,
        Some(expected),
        "a budget must keep every charge, whatever it allows"
    );
    Ok(())
}
