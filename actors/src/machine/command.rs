//! The host's commands: each leads to the transition that an agent's tool would.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Machine;
use super::end::Halt;
use super::spawn::Spawner;
use crate::probe::Probe;
use crate::protocol::{EventKind, HostCommand, HostReply, KeyUse, Party, Refusal, check_text};

const MAX_KEY_BYTES: usize = 256;

impl Machine {
    /// Carries out a command, unless its key has been used: it then gets the first answer.
    pub(crate) fn command(
        &mut self,
        command: HostCommand,
        key: Option<Arc<str>>,
    ) -> Result<HostReply, Refusal> {
        let Some(key) = key else { return self.carry_out(command) };
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Refusal::InvalidKey);
        }
        let name = command.name();
        if let Some(first) = self.state.keys.get(&key) {
            if *first.command != *name {
                return Err(Refusal::KeyReused { key, command: first.command.clone() });
            }
            Probe::KeyRepeated.hit();
            return first.answer();
        }
        let answer = self.carry_out(command);
        let (reply, refusal) = (answer.clone().ok(), answer.as_ref().err());
        let refusal = refusal.map(|refusal| refusal.to_string().into());
        let used = KeyUse { key, command: name.into(), reply, refusal };
        self.emit(None, EventKind::KeyUsed(Arc::new(used)));
        answer
    }

    fn carry_out(&mut self, command: HostCommand) -> Result<HostReply, Refusal> {
        match command {
            HostCommand::Ask(prompt) => {
                let first_seq = self.state.seq + 1;
                self.send(Party::Host, prompt.into(), None)?;
                return Ok(HostReply::Asked { turn: self.state.turn_number(), first_seq });
            }
            HostCommand::Spawn(spawn) => {
                let (agent, run) = self.spawn(Spawner::Host, spawn)?;
                return Ok(HostReply::Spawned { agent, run });
            }
            HostCommand::Send(message) => {
                return self.send(Party::Host, message, None).map(HostReply::Sent);
            }
            HostCommand::CreateTask(change) => {
                return self.create_task(Party::Host, change).map(HostReply::Task);
            }
            HostCommand::UpdateTask { task, change } => {
                return self.update_task(Party::Host, task, change).map(HostReply::Task);
            }
            HostCommand::Schedule { agent, prompt, timing } => {
                let agent = self.state.find(&agent)?;
                return self.schedule(agent, prompt, timing).map(HostReply::Scheduled);
            }
            HostCommand::Unschedule { id } => self.unschedule(Party::Host, id)?,
            HostCommand::ForgetWorktree { agent } => self.forget_worktree(&agent)?,
            HostCommand::Workflow(command) => return self.workflow_command(command),
            HostCommand::Interrupt { agent } => self.halt(&agent, Halt::Interrupt)?,
            HostCommand::Stop { agent } => self.halt(&agent, Halt::Stop)?,
            HostCommand::Close { agent } => self.halt(&agent, Halt::Close)?,
            HostCommand::InterruptAll {} => self.interrupt_all(),
            HostCommand::Retry {} => self.retry()?,
            HostCommand::SetLimits { limits } => self.set_limits(&limits)?,
            HostCommand::SetModel { model } => self.set_model(&model)?,
            HostCommand::Decide { id, decision, by } => self.decide(id, decision, &by)?,
            HostCommand::Warn { message } => {
                check_text("the warning", &message)?;
                self.emit(None, EventKind::Warning { message });
            }
        }
        Ok(HostReply::Done {})
    }

    fn set_limits(&mut self, settings: &BTreeMap<String, String>) -> Result<(), Refusal> {
        let mut limits = self.state.limits.clone();
        for (name, value) in settings {
            limits.set(name, value).map_err(Refusal::InvalidLimit)?;
        }
        if limits != self.state.limits {
            self.emit(None, EventKind::LimitsChanged { limits: Box::new(limits) });
            // A run may have been held back by a budget, or be past a timeout now.
            self.state.live.clone().into_iter().for_each(|agent| self.mark(agent));
            self.ring_alarms();
        }
        Ok(())
    }
}
