//! Starting and ending commands in the background.

use std::sync::Arc;
use std::time::Duration;

use super::spawn::MAX_LABEL_CHARS;
use super::{Attempt, Effect, Machine};
use crate::protocol::{
    AgentId, CommandId, EventKind, Failure, Outcome, Party, Refusal, Status, Usage,
};
use crate::state::command::Command;
use crate::state::text::{clip, head};

/// The most that is held back from a call's time, so that its run can read the result.
const SETTLING: Duration = Duration::from_secs(15);

impl Machine {
    /// A tool asks to go on in the background. If it may, this gives the command's id.
    pub fn detach(
        &mut self,
        attempt: Attempt,
        index: u32,
        description: &str,
        wake: bool,
    ) -> Option<CommandId> {
        self.tool_request(attempt, index)?;
        let (agent, value) = (attempt.agent, self.state.limits.max_chain_depth);
        if self.state.agents[agent].run()?.chain_depth > value {
            let advice = "run it in the foreground, or finish";
            let refusal = Refusal::Limit { name: "max_chain_depth", value, advice };
            self.finish_call(agent, index, Err(format!("Refused: {refusal}.")));
            return None;
        }
        let (command, description) =
            (self.state.next_command(), head(description, MAX_LABEL_CHARS).into());
        let (owner, promise) = if wake {
            (Party::Agent(agent), "You will be notified when it ends; do not poll.")
        } else {
            (Party::Session, "You will not be notified.")
        };
        self.emit(agent, EventKind::CommandStarted { command, owner, description });
        self.finish_call(
            agent,
            index,
            Ok(format!("Started {command} in the background. {promise}")),
        );
        Some(command)
    }

    /// A command came to its own end.
    pub fn command_returned(&mut self, command: CommandId, status: Status, output: String) {
        self.end_command(
            command,
            status,
            clip(output, self.state.limits.max_result_chars as usize),
        );
    }

    /// Whether a command has started and not ended.
    pub fn is_live(&self, command: CommandId) -> bool {
        self.state.live_commands.contains(&command)
    }

    /// How long a call that an agent makes now may take.
    pub fn time_for_call(&self, id: AgentId) -> Duration {
        let limits = &self.state.limits;
        let left = self.state.agents[id].expiry(limits).map(|expiry| expiry.since(self.now));
        let left = left.map(|left| left.saturating_sub((left / 10).min(SETTLING)));
        left.map_or(limits.command_timeout, |left| left.min(limits.command_timeout))
    }

    /// The command that a name such as `command:1` stands for.
    pub(super) fn command_named(&self, name: &str) -> Option<(CommandId, &Command)> {
        let id = name.trim().parse().ok()?;
        Some((id, self.state.command(id)?))
    }

    pub(super) fn stop_commands(&mut self, test: impl Fn(&Command) -> bool) {
        for command in self.state.commands_where(test) {
            self.stop_command(command);
        }
    }

    pub(super) fn stop_command(&mut self, command: CommandId) {
        self.end_command(command, Status::Stopped, String::new());
    }

    /// Ends the commands of an earlier writer. None is run again, since any may have had effects.
    pub(super) fn lose_commands(&mut self) {
        let cause =
            "its outcome is unknown, as the session was interrupted. Check whether it took effect";
        for command in self.state.live_commands.clone() {
            let status = Status::Failed { failure: Failure::Command, cause: cause.into() };
            self.end_command(command, status, String::new());
        }
    }

    fn end_command(&mut self, command: CommandId, status: Status, output: String) {
        let Some(&Command { agent, owner, started_at, outcome: None, .. }) =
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
        self.effects.push(Effect::Kill(command));
        self.mark(agent);
    }
}
