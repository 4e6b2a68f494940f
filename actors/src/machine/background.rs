//! Starting and ending commands in the background.

use std::sync::Arc;
use std::time::Duration;

use super::spawn::MAX_LABEL_CHARS;
use super::{CallTag, EarlyEffect, Effect, Machine};
use crate::probe::Probe;
use crate::prompt::text::{clip, head};
use crate::prompt::{mail, receipts};
use crate::protocol::{
    AgentId, CommandId, EventKind, Failure, Outcome, Party, Refusal, Status, Usage,
};
use crate::state::background::BackgroundCommand;

/// The most that is held back from a call's time, so that its run can read the result.
const SETTLING: Duration = Duration::from_secs(15);

impl Machine {
    /// A tool asks to go on in the background. If it may, this gives the command's id.
    pub(crate) fn detach(
        &mut self,
        tag: CallTag,
        index: u32,
        description: &str,
        wake: bool,
    ) -> Option<CommandId> {
        self.tool_request(tag, index)?;
        let (agent, value) = (tag.agent, self.state.limits.max_chain_depth);
        if self.state.agents[agent].run()?.chain_depth > value {
            Probe::ChainTooDeep.hit();
            let advice = "run it in the foreground, or finish";
            let refusal = Refusal::Limit { name: "max_chain_depth", value, advice };
            self.finish_call(agent, index, Err(receipts::refused(&refusal)));
            return None;
        }
        let (command, description) =
            (self.state.next_command(), head(description, MAX_LABEL_CHARS).into());
        let owner = if wake { Party::Agent(agent) } else { Party::Session };
        self.emit(agent, EventKind::CommandStarted { command, owner, description });
        self.after_commit(Effect::StartCommand(command));
        self.finish_call(agent, index, Ok(receipts::started(command, wake)));
        Some(command)
    }

    /// A command came to its own end.
    pub(super) fn command_returned(&mut self, command: CommandId, status: Status, output: String) {
        self.end_command(
            command,
            status,
            clip(output, self.state.limits.max_result_chars as usize),
        );
    }

    /// Whether a command has started and not ended.
    pub(super) fn is_live(&self, command: CommandId) -> bool {
        self.state.live_commands.contains(&command)
    }

    /// How long a call that an agent makes now may take.
    pub(crate) fn time_for_call(&self, id: AgentId) -> Duration {
        let limits = &self.state.limits;
        let left = self.state.agents[id].expiry(limits).map(|expiry| expiry.since(self.now));
        let left = left.map(|left| left.saturating_sub((left / 10).min(SETTLING)));
        left.map_or(limits.command_timeout, |left| left.min(limits.command_timeout))
    }

    /// The command that a name such as `command:1` stands for.
    pub(super) fn command_named(&self, name: &str) -> Option<(CommandId, &BackgroundCommand)> {
        let id = name.trim().parse().ok()?;
        Some((id, self.state.command(id)?))
    }

    pub(super) fn stop_commands(&mut self, test: impl Fn(&BackgroundCommand) -> bool) {
        for command in self.state.commands_where(test) {
            self.stop_command(command);
        }
    }

    pub(super) fn stop_command(&mut self, command: CommandId) {
        self.end_command(command, Status::Stopped, String::new());
    }

    /// Ends the commands of an earlier writer. None is run again, since any may have had effects.
    pub(super) fn lose_commands(&mut self) {
        for command in self.state.live_commands.clone() {
            Probe::CommandLost.hit();
            let status =
                Status::Failed { failure: Failure::Command, cause: mail::COMMAND_LOST.into() };
            self.end_command(command, status, String::new());
        }
    }

    fn end_command(&mut self, command: CommandId, status: Status, output: String) {
        let Some(&BackgroundCommand { agent, owner, started_at, outcome: None, .. }) =
            self.state.command(command)
        else {
            return;
        };
        let outcome = Arc::new(Outcome {
            status,
            text: output.into(),
            usage: Usage::default(),
            tool_uses: 0,
            duration: self.now.since(started_at),
            worktree: None,
        });
        self.emit(agent, EventKind::CommandFinished { command, owner, outcome });
        self.early_effects.push(EarlyEffect::StopCommand(command));
        self.mark(agent);
    }
}
