//! What a session's Temporal workflow holds, and hands on to its next run.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::job::{Hosted, Job, NotRun, Resting, Signal, Work};
use super::payload::{MAX_PAYLOAD_BYTES, MAX_VALUE_BYTES, bytes};

const NOT_RUN_KEPT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlog {
    /// The first is the one in progress.
    pub(super) queue: VecDeque<Job>,
    pub(super) signals: Vec<Signal>,
    pub(super) not_run: VecDeque<NotRun>,
    /// When the session's next schedule is due.
    #[serde(default)]
    pub(super) alarm: Option<Alarm>,
    /// Whether something was posted to the session since a worker was last asked to host it.
    #[serde(default)]
    pub(super) is_woken: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Alarm {
    pub(super) at: SystemTime,
    heartbeat_timeout: Duration,
}

impl Backlog {
    pub(super) fn submit(&mut self, job: Job) {
        if self.queue.iter().all(|it| it.key != job.key || it.cancelled) {
            self.queue.push_back(job);
        }
    }

    pub(super) fn cancel(&mut self) {
        self.queue.iter_mut().for_each(|job| job.cancelled = true);
        self.alarm = None;
    }

    /// Queues the job that fires schedules, unless another will take the session up.
    pub(super) fn ring(&mut self) {
        if let Some(Alarm { heartbeat_timeout, .. }) = self.alarm.filter(|_| self.queue.is_empty())
        {
            self.submit(Job {
                key: "wake".into(),
                work: Work::Wake,
                heartbeat_timeout,
                cancelled: false,
            });
        }
    }

    /// Takes note of how the first job was let go, and gives its rest if it is not over.
    pub(super) fn note(&mut self, hosted: Hosted) -> Option<Resting> {
        let job = self.queue.front_mut()?;
        match hosted {
            Hosted::Resting(rest) if !rest.job_is_over => {
                self.signals.drain(..rest.delivered.min(self.signals.len()));
                match &mut job.work {
                    // The journal has it, and the history need not take it again at each wake.
                    Work::Turn(prompt) => *prompt = super::job::Prompt::default(),
                    Work::Workflow(launch) => launch.earlier_signals += rest.delivered,
                    Work::Wake => {}
                }
                return Some(rest);
            }
            Hosted::Resting(Resting { wake_at, .. }) => {
                let heartbeat_timeout = job.heartbeat_timeout;
                self.alarm =
                    wake_at.filter(|_| !job.cancelled).map(|at| Alarm { at, heartbeat_timeout });
                self.finish(None);
            }
            Hosted::Ended(cause) => {
                // A job that was refused has changed no schedule. A wake that failed would fail for ever.
                if cause.is_none() || matches!(job.work, Work::Wake) {
                    self.alarm = None;
                }
                self.finish(cause);
            }
        }
        None
    }

    fn finish(&mut self, cause: Option<String>) {
        let Some(Job { key, .. }) = self.queue.pop_front() else { return };
        self.signals.clear();
        self.not_run.retain(|it| it.key != key);
        self.not_run.extend(cause.map(|cause| NotRun { key, cause }));
        if self.not_run.len() > NOT_RUN_KEPT {
            self.not_run.pop_front();
        }
    }

    /// Why a job could not run, unless it has been submitted again.
    pub(super) fn refusal(&self, key: &str) -> Option<String> {
        let is_queued = self.queue.iter().any(|job| job.key == key);
        self.not_run.iter().find(|it| it.key == key && !is_queued).map(|it| it.cause.clone())
    }

    /// Whether the first job, at rest, has been given something to do.
    pub(super) fn must_wake(&self) -> bool {
        self.is_woken
            || self.queue.front().is_some_and(|job| match job.work {
                Work::Workflow(_) => job.cancelled || !self.signals.is_empty(),
                Work::Turn(_) | Work::Wake => job.cancelled,
            })
    }

    /// A durable workflow learns of its cancelling from the inbox, since it may have steps left to take.
    pub(super) fn must_interrupt(&self) -> bool {
        self.queue
            .front()
            .is_some_and(|job| job.cancelled && !matches!(job.work, Work::Workflow(_)))
    }

    /// Stored histories were decided by the first of these bounds, so it must stay.
    pub(super) fn can_be_handed_on(&self) -> bool {
        self.queue.iter().map(bytes).sum::<usize>() < MAX_VALUE_BYTES
            && bytes(self) < MAX_PAYLOAD_BYTES
    }
}
