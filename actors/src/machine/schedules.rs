//! Schedules. One is only an alarm until it fires, and then only a message, so it holds no turn open.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Machine;
use super::delegation_tools::{NotDone, ToolAnswer, given};
use super::spawn::below;
use crate::probe::Probe;
use crate::prompt::{receipts, schedules};
use crate::protocol::{
    AgentId, EventKind, MessageId, Outgoing, Party, Refusal, Schedule, ScheduleId, Timing,
    check_text,
};

/// A cron expression's times are whole minutes, and an alarm rings a little after one.
const LATENESS: Duration = Duration::from_secs(30);
const AT_ONCE: Duration = Duration::from_millis(1);

#[derive(Deserialize)]
pub(super) struct CreateArguments {
    prompt: Arc<str>,
    cron: Option<String>,
    recurring: Option<bool>,
    delay: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ListArguments {
    offset: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct DeleteArguments {
    id: ScheduleId,
}

impl Machine {
    pub(super) fn schedule(
        &mut self,
        agent: AgentId,
        prompt: Arc<str>,
        timing: Timing,
    ) -> Result<Schedule, Refusal> {
        check_text("the prompt", &prompt)?;
        self.check_reachable(Party::Session, agent)?;
        let (limits, count) =
            (&self.state.limits, self.state.schedules.len().try_into().unwrap_or(u32::MAX));
        below("max_schedules", count, limits.max_schedules, "delete a schedule first")?;
        let next_at = timing.next(self.now, AT_ONCE)?.max(self.now + self.least_wait(&timing));
        let id = ScheduleId(self.state.schedules_made.saturating_add(1));
        let schedule = Schedule { id, agent, prompt, timing, next_at };
        self.emit(agent, EventKind::ScheduleCreated { schedule: Arc::new(schedule.clone()) });
        Ok(schedule)
    }

    /// An agent reaches only its own.
    pub(super) fn unschedule(&mut self, by: Party, id: ScheduleId) -> Result<(), Refusal> {
        let agent = self.state.schedules.get(&id).map(|live| live.schedule.agent);
        let agent = agent.filter(|&agent| by.agent().is_none_or(|by| by == agent));
        self.emit(agent.ok_or(Refusal::UnknownSchedule { id })?, EventKind::ScheduleDeleted { id });
        Ok(())
    }

    /// For an agent that takes no more messages.
    pub(super) fn drop_schedules(&mut self, agent: AgentId) {
        let own: Vec<_> =
            self.state.schedules().filter(|it| it.agent == agent).map(|it| it.id).collect();
        for id in own {
            self.emit(agent, EventKind::ScheduleDeleted { id });
        }
    }

    /// The next time is counted from now, so all the firings that were missed come as one.
    pub(super) fn fire_schedules(&mut self) {
        let due = self.state.schedules.values().filter(|live| live.schedule.next_at <= self.now);
        for (schedule, last) in
            due.map(|live| (live.schedule.clone(), live.message)).collect::<Vec<_>>()
        {
            let message = self.send_firing(&schedule, last);
            let next_at = if schedule.timing.repeats() {
                schedule.timing.next(self.now, self.least_wait(&schedule.timing)).ok()
            } else {
                message.is_none().then(|| self.now + self.state.limits.schedule_interval)
            };
            self.emit(
                schedule.agent,
                EventKind::ScheduleFired { id: schedule.id, message, next_at },
            );
        }
    }

    /// It is skipped if the last is still unread, so that a busy agent finds one and not a heap.
    fn send_firing(&mut self, schedule: &Schedule, last: Option<MessageId>) -> Option<MessageId> {
        let Schedule { id, agent, prompt, next_at, .. } = schedule;
        if self.state.agents[*agent].mailbox.messages().any(|unread| Some(unread.id) == last) {
            Probe::FiringSkipped.hit();
            return None;
        }
        let summary = Some(schedules::firing(*id, *next_at));
        let message =
            Outgoing { summary, notify: false, ..Outgoing::new(agent.to_string(), prompt.clone()) };
        match self.send(Party::Session, message, None) {
            Ok(receipt) => Some(receipt.message),
            Err(refusal) => {
                let message = format!("schedule {id} was not sent: {refusal}").into();
                self.emit(*agent, EventKind::Warning { message });
                None
            }
        }
    }

    fn least_wait(&self, timing: &Timing) -> Duration {
        let interval = self.state.limits.schedule_interval;
        match timing {
            Timing::After(_) => interval,
            Timing::Cron(_) | Timing::CronOnce(_) => interval.saturating_sub(LATENESS).max(AT_ONCE),
        }
    }

    pub(super) fn cron_create(&mut self, by: AgentId, arguments: CreateArguments) -> ToolAnswer {
        let delay = given(arguments.delay).map(|it| humantime::parse_duration(&it.to_lowercase()));
        let timing = match (given(arguments.cron), delay) {
            (Some(cron), None) if arguments.recurring == Some(false) => Timing::CronOnce(cron),
            (Some(cron), None) => Timing::Cron(cron),
            (None, Some(Ok(delay))) => Timing::After(delay),
            _ => return Err(NotDone(schedules::CRON_OR_DELAY.into())),
        };
        let schedule = self.schedule(by, arguments.prompt, timing)?;
        Ok(Some(schedules::created(&schedule, self.now)))
    }

    pub(super) fn cron_list(&self, by: AgentId, arguments: &ListArguments) -> String {
        let own: Vec<_> = self.state.schedules().filter(|it| it.agent == by).collect();
        receipts::page_of_lines(
            own.into_iter(),
            arguments.offset.unwrap_or(0),
            schedules::NONE,
            schedules::line,
        )
    }

    pub(super) fn cron_delete(&mut self, by: AgentId, arguments: &DeleteArguments) -> ToolAnswer {
        self.unschedule(Party::Agent(by), arguments.id)?;
        Ok(Some(schedules::deleted(arguments.id)))
    }
}
