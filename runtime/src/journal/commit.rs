//! What both SQL journals store alike. The events of one commit are JSON Lines, with a checksum.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::event::{Event, EventKind};
use crate::journal::{Allowance, Balance, JournalError, Spending};
use crate::{Cost, SessionId};

/// The version of the tables and of the events in them, in SQLite and PostgreSQL alike.
pub(super) const FORMAT: u32 = 2;

#[derive(Debug)]
pub(super) struct Commit<Lines = String> {
    pub(super) first_seq: u64,
    pub(super) last_seq: u64,
    pub(super) crc32: u32,
    pub(super) lines: Lines,
}

impl Commit {
    /// `None` if there are no events.
    pub(super) fn encode(events: &[Event]) -> Result<Option<Self>, JournalError> {
        let Some((first, last)) = events.first().zip(events.last()) else { return Ok(None) };
        let mut lines = Vec::with_capacity(events.len() * 256);
        for event in events {
            serde_json::to_writer(&mut lines, event).map_err(JournalError::storage)?;
            lines.push(b'\n');
        }
        let crc32 = crc32fast::hash(&lines);
        let lines = String::from_utf8(lines).map_err(JournalError::storage)?;
        Ok(Some(Self { first_seq: first.seq, last_seq: last.seq, crc32, lines }))
    }
}

impl Commit<&[u8]> {
    /// Adds to `events` those of this commit that are in `seqs`, which must start within it.
    pub(super) fn decode(
        &self,
        session: &SessionId,
        seqs: &Range<u64>,
        events: &mut Vec<Event>,
    ) -> Result<(), JournalError> {
        let (first, last) = (self.first_seq, self.last_seq);
        if first > seqs.start {
            return Err(missing(session, seqs.start));
        }
        if crc32fast::hash(self.lines) != self.crc32 {
            return Err(damaged(
                session,
                first,
                format_args!("the commit of events {first} to {last} fails its checksum"),
            ));
        }
        let text =
            std::str::from_utf8(self.lines).map_err(|error| damaged(session, first, error))?;
        for (seq, line) in (first..seqs.end).zip(text.lines()).filter(|(seq, _)| *seq >= seqs.start)
        {
            events.push(
                serde_json::from_str(line).map_err(|error| unreadable(session, seq, &error))?,
            );
        }
        Ok(())
    }
}

/// A line that passes its checksum is as it was written. So if it is JSON, and yet not an event that
/// this build knows, the writer knew more: a type, a status or a field's form.
fn unreadable(session: &SessionId, seq: u64, error: &serde_json::Error) -> JournalError {
    if error.is_data() {
        JournalError::NewerEvent { session: session.clone(), seq }
    } else {
        damaged(session, seq, error)
    }
}

pub(super) fn damaged(
    session: &SessionId,
    seq: u64,
    cause: impl std::fmt::Display,
) -> JournalError {
    JournalError::Damaged { session: session.clone(), seq, cause: cause.to_string().into() }
}

/// A session's row says where its log ends, and so do its commits. A reader that believed the row
/// alone could take part of a log for all of it.
pub(super) fn check_end(session: &SessionId, stated: u64, stored: u64) -> Result<(), JournalError> {
    if stored > stated {
        let cause =
            format_args!("its log is said to end at event {stated}, but goes on to {stored}");
        return Err(damaged(session, stated + 1, cause));
    }
    Ok(())
}

pub(super) fn missing(session: &SessionId, seq: u64) -> JournalError {
    damaged(session, seq, "it is missing")
}

/// The integers of SQL are signed.
pub(super) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// What sessions are found by. A digest can be another label's too, and 0 stands for labels that are not
/// known, so the reader checks the session's own.
pub(super) fn label_digests(labels: &BTreeMap<String, String>) -> Vec<i64> {
    let digest =
        |(key, value)| i64::from(crc32fast::hash(format!("{key}\0{value}").as_bytes())) + 1;
    labels.iter().map(digest).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The same for the session that these events begin.
pub(super) fn label_digests_of(events: &[Event]) -> Vec<i64> {
    match events.first().map(|it| &it.kind) {
        Some(EventKind::SessionStarted { setup, .. }) => label_digests(&setup.labels),
        _ => Vec::new(),
    }
}

/// From the columns `max_tokens`, `max_cost`, `tokens` and `cost`. Money is in billionths of a dollar.
pub(super) fn balance(
    max_tokens: Option<i64>,
    max_cost: Option<i64>,
    tokens: i64,
    cost: i64,
) -> Balance {
    let money = |billionths: i64| Cost::from_billionths(billionths.unsigned_abs());
    let allowance = Allowance::new(max_tokens.map(i64::unsigned_abs), max_cost.map(money));
    Balance::new(allowance, Spending::new(tokens.unsigned_abs(), money(cost)))
}
