//! Staying inside Temporal's limits, which end a workflow or leave it stuck when they are passed.

use serde::Serialize;

/// The most that an input or a signal's value may take as JSON.
pub(super) const MAX_VALUE_BYTES: usize = 1 << 20;
/// Temporal takes 2 MiB in one payload. The rest is for what is wrapped around ours.
pub(super) const MAX_PAYLOAD_BYTES: usize = (2 << 20) - (16 << 10);
/// Temporal ends a history at 50 MiB, and each job is in it at least twice.
pub(super) const MAX_HISTORY_BYTES: i64 = 16 << 20;
/// Temporal ends a history at 51,200 events. A queued job has made one of them, and will make six more.
pub(super) const MAX_HISTORY_EVENTS: i64 = 6_000;

pub(super) fn bytes(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.len())
}
