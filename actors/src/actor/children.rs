//! A session's job actors, and the permits that they hold. A permit lives in exactly one place here,
//! and dropping that place returns it, so there is no path on which one can leak.

use std::collections::{BTreeMap, HashMap};

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef};
use tokio::sync::OwnedSemaphorePermit;

use super::job::{Job, JobActor};
use crate::protocol::{AgentId, ApprovalId, CommandId};

pub(super) struct Children {
    template: JobActor,
    by_role: BTreeMap<Role, Child>,
    /// Actors that are aborting their calls. Each keeps its permit until it has done so.
    stopping: HashMap<ActorId, Option<OwnedSemaphorePermit>>,
    /// The actors of runs that ended with nothing in flight. Starting one costs about as much as a short run.
    spare: Vec<ActorRef<Job>>,
}

/// What an actor is for. Only a run holds a permit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Run(AgentId),
    Command(CommandId),
    Worktree(AgentId),
    Attendant(ApprovalId),
}

#[derive(Default)]
struct Child {
    actor: Option<ActorRef<Job>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Children {
    pub(super) fn new(template: JobActor) -> Self {
        Self { template, by_role: BTreeMap::new(), stopping: HashMap::new(), spare: Vec::new() }
    }

    pub(super) fn give_permit(&mut self, agent: AgentId, permit: OwnedSemaphorePermit) {
        self.by_role.entry(Role::Run(agent)).or_default().permit = Some(permit);
    }

    pub(super) fn release_permit(&mut self, agent: AgentId) {
        if let Some(child) = self.by_role.get_mut(&Role::Run(agent)) {
            child.permit = None;
        }
    }

    /// Gives a job to a role's actor, which is started if there is none.
    pub(super) async fn assign(&mut self, role: Role, job: Job) -> Result<(), ActorProcessingErr> {
        let slot = &mut self.by_role.entry(role).or_default().actor;
        let actor = if let Some(actor) = slot {
            actor
        } else if let Some(spare) = self.spare.pop() {
            slot.insert(spare)
        } else {
            // Anonymous, since ractor's names are shared by the whole process.
            let supervisor = self.template.session.get_cell();
            slot.insert(Actor::spawn_linked(None, self.template.clone(), (), supervisor).await?.0)
        };
        // If the actor has just failed, its restart makes the call again.
        let _ = actor.cast(job);
        Ok(())
    }

    pub(super) fn stop(&mut self, role: Role, in_flight: bool) {
        let Some(Child { actor: Some(actor), permit }) = self.by_role.remove(&role) else { return };
        if in_flight {
            actor.stop(None);
            self.stopping.insert(actor.get_id(), permit);
        } else {
            self.spare.push(actor);
        }
    }

    /// Stops the actors that have no role.
    pub(super) fn stop_spare(&mut self) {
        self.spare.drain(..).for_each(|actor| actor.stop(None));
    }

    /// In id order, which ractor's own `stop_children` does not keep.
    pub(super) fn stop_all(&mut self) {
        while let Some((&role, _)) = self.by_role.first_key_value() {
            self.stop(role, true);
        }
        self.stop_spare();
    }

    /// Notes that an actor has stopped, and says whether it was awaited.
    pub(super) fn note_stopped(&mut self, actor: ActorId) -> bool {
        !self.stopping.is_empty() && self.stopping.remove(&actor).is_some()
    }

    /// Notes that an actor has failed, and says whose it was if its run goes on.
    pub(super) fn note_failed(&mut self, actor: ActorId) -> Option<AgentId> {
        self.note_stopped(actor);
        self.spare.retain(|it| it.get_id() != actor);
        let mut children = self.by_role.iter_mut();
        children.find_map(|(&role, child)| match role {
            Role::Run(agent) => child.actor.take_if(|it| it.get_id() == actor).map(|_| agent),
            Role::Command(_) | Role::Worktree(_) | Role::Attendant(_) => None,
        })
    }

    pub(super) fn audit(&self, running: u32) -> Result<(), &'static str> {
        let held = self.by_role.values().filter(|child| child.permit.is_some()).count();
        if held == running as usize {
            Ok(())
        } else {
            Err("the permits that are held are not the running delegates'")
        }
    }

    /// Whether every call of every ended run has been dropped.
    pub(super) fn is_settled(&self) -> bool {
        self.stopping.is_empty()
    }
}
