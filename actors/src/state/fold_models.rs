//! The part of the fold that says which model each agent is on.

use std::sync::Arc;
use std::time::Duration;

use super::run::Phase;
use super::session::SessionState;
use crate::protocol::{AgentId, ModelChange, ModelName};

/// How long a session avoids a model that it gave up on.
const DOWN_FOR: Duration = Duration::from_mins(5);

impl SessionState {
    pub(super) fn model_rerouted(
        &mut self,
        id: AgentId,
        from: &ModelName,
        to: &ModelName,
        gave_up: bool,
    ) -> Option<()> {
        let agent = &mut self.agents[id];
        agent.fallback = Some(to.clone()).filter(|to| agent.origin.model.as_ref() != Some(to));
        let run = agent.run_mut().filter(|run| run.calls().is_none())?;
        run.retry.start_on_another_model();
        if matches!(run.phase, Phase::Backoff { .. }) {
            run.phase = Phase::Ready;
        }
        if gave_up {
            run.retry.given_up.push(from.clone());
            self.down.insert(from.clone(), self.at + DOWN_FOR);
        }
        Some(())
    }

    pub(super) fn model_changed(&mut self, change: &ModelChange) -> Option<()> {
        let old = self.agents.checked(AgentId::MAIN)?.origin.model.clone();
        for id in self.agents.ids() {
            let agent = &mut self.agents[id];
            if agent.origin.model == old {
                Arc::make_mut(&mut agent.origin).model = Some(change.model.clone());
                agent.fallback = None;
                if let Some(run) = agent.run_mut() {
                    run.retry.start_on_another_model();
                }
            }
        }
        self.down.remove(&change.model);
        let setup = Arc::make_mut(&mut self.setup);
        setup.labels.extend(change.labels.clone());
        Arc::make_mut(&mut setup.catalog).models.learn(change);
        Some(())
    }
}
