//! What a stored session would make of commands, for a process that is not its writer.

use std::sync::Arc;

use crate::machine::Machine;
use crate::protocol::{HostCommand, HostReply, Refusal, Timestamp};
use crate::state::SessionState;

/// A session as it will stand once its host has read its inbox. Nothing is stored or carried out.
#[derive(Debug)]
pub struct Foresight(Machine);

impl Foresight {
    /// Applies the commands that wait, and then the passing of time.
    pub fn new(state: SessionState, inbox: Vec<(Arc<str>, HostCommand)>, now: Timestamp) -> Self {
        let mut machine = Machine::new(state);
        machine.set_time(now);
        for (key, command) in inbox {
            let _ = machine.command(command, Some(key));
        }
        machine.expire_all_requests();
        Self(machine)
    }

    /// The state.
    pub fn state(&self) -> &SessionState {
        self.0.state()
    }

    /// What one more command would be answered.
    pub fn command(&mut self, command: HostCommand, key: Arc<str>) -> Result<HostReply, Refusal> {
        match command {
            // Only a host knows its models.
            HostCommand::SetModel { .. } => Ok(HostReply::Done {}),
            command => self.0.command(command, Some(key)),
        }
    }
}
