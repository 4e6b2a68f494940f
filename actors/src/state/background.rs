//! Commands that run in the background, and how their events change the state.

use std::sync::Arc;

use super::mailbox::Mail;
use super::session::SessionState;
use crate::protocol::{AgentId, CommandId, Outcome, Party, Timestamp};

#[derive(Clone, Debug)]
pub(crate) struct BackgroundCommand {
    /// The agent that started it.
    pub(crate) agent: AgentId,
    /// That agent, or the session if nobody is to be told.
    pub(crate) owner: Party,
    pub(crate) description: Arc<str>,
    /// How many commands led up to it, each started on the news of the one before.
    pub(crate) depth: u32,
    pub(crate) started_at: Timestamp,
    pub(crate) outcome: Option<Arc<Outcome>>,
}

impl SessionState {
    pub(crate) fn command(&self, id: CommandId) -> Option<&BackgroundCommand> {
        self.commands.get((id.0 as usize).checked_sub(1)?)
    }

    pub(crate) fn next_command(&self) -> CommandId {
        CommandId(u32::try_from(self.commands.len() + 1).unwrap_or(u32::MAX))
    }

    /// The live commands that pass a test.
    pub(crate) fn commands_where(
        &self,
        test: impl Fn(&BackgroundCommand) -> bool,
    ) -> Vec<CommandId> {
        let live = self.live_commands.iter().copied();
        live.filter(|&id| self.command(id).is_some_and(&test)).collect()
    }

    pub(crate) fn command_started(
        &mut self,
        agent: AgentId,
        id: CommandId,
        owner: Party,
        description: &Arc<str>,
    ) -> Option<()> {
        (id == self.next_command() && [Party::Session, Party::Agent(agent)].contains(&owner))
            .then_some(())?;
        let run = self.agents[agent].run_mut()?;
        run.commands += u32::from(owner != Party::Session);
        let (depth, description) = (run.chain_depth, description.clone());
        self.commands.push(BackgroundCommand {
            agent,
            owner,
            description,
            depth,
            started_at: self.at,
            outcome: None,
        });
        self.live_commands.insert(id);
        self.count_worktree_user(agent, 1);
        Some(())
    }

    pub(crate) fn command_finished(&mut self, id: CommandId, outcome: &Arc<Outcome>) -> Option<()> {
        self.live_commands.take(&id)?;
        let command = self.commands.get_mut(id.0 as usize - 1)?;
        command.outcome = Some(outcome.clone());
        let (agent, owner) = (command.agent, command.owner);
        if owner != Party::Session {
            self.agents[agent].run_mut()?.commands -= 1;
            self.agents[agent].mailbox.push(Mail::Command(id));
        }
        self.count_worktree_user(agent, -1);
        Some(())
    }

    /// The depth of a command that is started on the news of these.
    pub(crate) fn chain_depth_after(&self, commands: &[CommandId]) -> u32 {
        let depths = commands.iter().filter_map(|&id| self.command(id));
        depths.map(|command| command.depth.saturating_add(1)).max().unwrap_or(0)
    }
}
