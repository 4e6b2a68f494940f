//! Delegates that another program runs. To the machine a remote is a model that takes its time, so
//! permits, mail, retries and outcomes need no second set of rules.

use std::sync::Arc;

use super::{CallTag, Effect, Machine};
use crate::probe::Probe;
use crate::protocol::{AgentId, Definition, EventKind, ModelName, Refusal, RemoteTask};

impl Machine {
    pub(super) fn remote_attached(&mut self, tag: CallTag, task: RemoteTask) {
        if self.calling(tag).is_some() {
            self.emit(tag.agent, EventKind::RemoteAttached(Arc::new(task)));
        }
    }

    /// The model for a remote delegate. `definition` is `None` for a fork.
    pub(super) fn choose_remote(
        &self,
        parent: AgentId,
        definition: Option<&Definition>,
    ) -> Result<ModelName, Refusal> {
        let refuse = |why| Refusal::NotRemote { why };
        let definition = definition.ok_or(refuse("a fork needs its parent's model and tools"))?;
        if definition.read_only || self.state.agents[parent].profile.is_read_only() {
            return Err(refuse("it must change nothing, which only this runtime can enforce"));
        }
        self.state.setup.catalog.models.remote(definition.remote.as_deref())
    }

    /// Calls off the task that an agent's remote is at work on, if there is one.
    pub(super) fn cancel_remote_task(&mut self, id: AgentId) {
        let agent = &self.state.agents[id];
        let unanswered =
            agent.remote_progress.as_deref().filter(|it| it.sent == agent.thread.messages.len());
        if let Some((progress, model)) = unanswered.zip(agent.origin.model.clone()) {
            Probe::RemoteCancelled.hit();
            self.after_commit(Effect::CancelRemoteTask(model, progress.remote.clone()));
        }
    }
}
