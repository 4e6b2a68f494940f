//! A new session's log, made from the past of another's.

use std::sync::Arc;

use crate::protocol::{AgentId, Event, EventKind, SessionId, Timestamp, Usage};

const FILES_STAY: &str =
    "this is a branch, and files are not rolled back: the workspace is as it is now";

/// The log of a branch named `id` from the first events of another session, and the `seq` that it
/// branches at. Unless they are that session's `whole` log, the step that they end in is left out.
pub fn branch(
    mut past: Vec<Event>,
    whole: bool,
    id: &SessionId,
    now: Timestamp,
) -> Option<(Vec<Event>, u64)> {
    if !whole {
        past.truncate(past.iter().rposition(ends_a_step)? + 1);
    }
    let last = past.last()?;
    let (from, at_seq, at) = (last.session.clone(), last.seq, now.max(last.at));
    for event in &mut past {
        event.session = id.clone();
        forget_spending(&mut event.kind);
    }
    let opening = [
        EventKind::SessionBranched { from, at_seq },
        EventKind::Warning { message: FILES_STAY.into() },
    ];
    past.extend((at_seq + 1..).zip(opening).map(|(seq, kind)| Event {
        seq,
        at,
        session: id.clone(),
        agent: None,
        kind,
    }));
    Some((past, at_seq))
}

/// Whether a session can go on from just after this event.
fn ends_a_step(event: &Event) -> bool {
    match event.kind {
        EventKind::AgentSpawned(_) => event.agent == Some(AgentId::MAIN),
        EventKind::TurnFinished(_)
        | EventKind::TurnPaused { .. }
        | EventKind::RunWaiting { .. }
        | EventKind::MailRead { .. }
        | EventKind::ModelRequested { .. }
        | EventKind::ModelReplied(_)
        | EventKind::ThreadCompacted { .. }
        | EventKind::ApprovalRequested { .. }
        | EventKind::ToolFinished { .. } => true,
        _ => false,
    }
}

/// Every reader sums usage over events, so this makes them all count only the branch's own.
fn forget_spending(kind: &mut EventKind) {
    match kind {
        EventKind::ModelReplied(reply) => Arc::make_mut(reply).usage = Usage::default(),
        EventKind::ThreadCompacted { usage, .. } => **usage = Usage::default(),
        EventKind::ModelRetrying { error, .. } | EventKind::ModelFailed { error } => {
            error.usage = None;
        }
        EventKind::RunFinished { outcome, .. } => Arc::make_mut(outcome).usage = Usage::default(),
        EventKind::TurnFinished(turn) => {
            let turn = Arc::make_mut(turn);
            turn.usage = Usage::default();
            turn.coordinator
                .iter_mut()
                .for_each(|outcome| Arc::make_mut(outcome).usage = Usage::default());
        }
        _ => {}
    }
}
