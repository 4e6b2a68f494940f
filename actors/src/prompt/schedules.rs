//! The results of the tools that keep schedules.

use super::markup::body;
use super::text::head;
use crate::protocol::{Schedule, ScheduleId, Timestamp, Timing};

pub(crate) const CRON_OR_DELAY: &str = "Not done: give either cron or delay, such as \"10m\".";
pub(crate) const NONE: &str = "You have no schedules.";

pub(crate) fn created(schedule: &Schedule, now: Timestamp) -> String {
    let Schedule { id, next_at, .. } = schedule;
    format!(
        "Schedule {id} first fires at {next_at}; it is now {now}. Do not wait for it: end your reply."
    )
}

pub(crate) fn line(schedule: &Schedule) -> String {
    let how = match &schedule.timing {
        Timing::Cron(cron) => cron,
        Timing::CronOnce(_) | Timing::After(_) => "once",
    };
    let Schedule { id, next_at, prompt, .. } = schedule;
    body(format!("{id} ({how}), next at {next_at}: {}", head(prompt, 200).replace('\n', " ")))
        .into_owned()
}

pub(crate) fn deleted(id: ScheduleId) -> String {
    format!("Schedule {id} is deleted.")
}

/// The summary of the message that a firing sends.
pub(crate) fn firing(id: ScheduleId, due: Timestamp) -> String {
    format!("schedule {id}, due at {due}")
}
