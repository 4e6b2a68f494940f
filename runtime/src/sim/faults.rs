//! Seeded faults, on the way into each model call and tool call.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::journal::CheckedJournal;
use super::scenario::Faults;
use super::values::Chance;
use super::{Dice, world};
use crate::command::HostCommand;
use crate::model::{ModelError, ModelErrorKind, Request};
use crate::runtime::LiveSessions;
use crate::tool::ToolError;
use crate::tool::hook::{Hook, ToolUse};
use crate::{AgentId, SessionId};

#[derive(Clone)]
pub(super) struct FaultInjector {
    faults: Faults,
    dice: Arc<Mutex<Dice>>,
    journal: CheckedJournal,
    /// Weak, since the sessions own the provider that owns this.
    sessions: Arc<OnceLock<std::sync::Weak<LiveSessions>>>,
}

impl FaultInjector {
    pub(super) fn new(faults: Faults, seed: u64, journal: CheckedJournal) -> Self {
        Self {
            faults,
            dice: Arc::new(Mutex::new(Dice::new(seed, "faults"))),
            journal,
            sessions: Arc::default(),
        }
    }

    pub(super) fn attach(&self, sessions: &Arc<LiveSessions>) {
        self.sessions.get_or_init(|| Arc::downgrade(sessions));
    }

    pub(super) fn affects_tools(&self) -> bool {
        [self.faults.tool_error, self.faults.panic, self.faults.crash]
            .iter()
            .any(|chance| chance.0 > 0.0)
    }

    /// Lets a fault strike at some moment of a call, and gives the time that has passed.
    pub(super) async fn inject(
        &self,
        request: &Request,
        latency: Duration,
    ) -> Result<Duration, ModelError> {
        let Faults { model_error, stall, panic, stop, crash, .. } = self.faults;
        let stop = if request.agent() == AgentId::MAIN { Chance(0.0) } else { stop };
        let struck = [crash, stop, panic, stall, model_error].map(|chance| self.happens(chance));
        if !struck.contains(&true) {
            return Ok(Duration::ZERO);
        }
        let moment = self.dice.lock().within(latency);
        world::pause(moment).await;
        match struck {
            [true, ..] => self.crash(request.session()).await,
            [_, true, ..] => self.stop(request),
            [_, _, true, ..] => simulate_panic(),
            [_, _, _, true, _] => pending().await,
            _ => {
                return Err(ModelError::new(
                    ModelErrorKind::Unavailable,
                    "529: a simulated overload",
                ));
            }
        }
        Ok(moment)
    }

    fn happens(&self, chance: Chance) -> bool {
        chance.0 > 0.0 && self.dice.lock().chance(chance.0)
    }

    async fn crash(&self, session: &SessionId) {
        self.journal.crash(session);
        pending::<()>().await;
    }

    /// The call goes on, so that the stop can race its reply.
    fn stop(&self, request: &Request) {
        let sessions = self.sessions.get().and_then(std::sync::Weak::upgrade);
        if let Some(session) = sessions.and_then(|it| it.get(request.session())) {
            session.command_unanswered(HostCommand::interrupt(request.agent().to_string()));
        }
    }
}

impl Hook for FaultInjector {
    async fn before_tool(&self, call: &ToolUse) -> Result<(), ToolError> {
        if self.happens(self.faults.crash) {
            self.crash(call.context.session()).await;
        } else if self.happens(self.faults.panic) {
            simulate_panic();
        }
        if self.happens(self.faults.tool_error) { Err("a simulated fault".into()) } else { Ok(()) }
    }
}

/// Unwinds as a panic does, without the message that the panic hook would print.
pub(super) fn simulate_panic() -> ! {
    std::panic::resume_unwind(Box::new("a simulated panic"))
}
