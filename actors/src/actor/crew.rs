//! A session's agent actors and its permits. A permit lives in exactly one place here, and
//! dropping that place returns it, so there is no path on which one can leak.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::agent::{AgentActor, Job};
use crate::protocol::{AgentId, CommandId};

pub(super) struct Crew {
    template: AgentActor,
    semaphore: Arc<Semaphore>,
    members: BTreeMap<Post, Member>,
    /// Actors that are aborting their calls. Each keeps its permit until it has done so.
    leaving: HashMap<ActorId, Option<OwnedSemaphorePermit>>,
}

/// What an actor is for. Only a run holds a permit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Post {
    Run(AgentId),
    Command(CommandId),
    Worktree(AgentId),
}

#[derive(Default)]
struct Member {
    actor: Option<ActorRef<Job>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Crew {
    pub(super) fn new(template: AgentActor, max_concurrent: u32) -> Self {
        let semaphore = Arc::new(Semaphore::new(max_concurrent as usize));
        Self { template, semaphore, members: BTreeMap::new(), leaving: HashMap::new() }
    }

    /// Takes a free permit for the agent that `admit` names, and says whether there were both.
    pub(super) fn seat(&mut self, admit: impl FnOnce() -> Option<AgentId>) -> bool {
        let Ok(permit) = self.semaphore.clone().try_acquire_owned() else { return false };
        let Some(agent) = admit() else { return false };
        self.members.entry(Post::Run(agent)).or_default().permit = Some(permit);
        true
    }

    pub(super) fn release(&mut self, agent: AgentId) {
        if let Some(member) = self.members.get_mut(&Post::Run(agent)) {
            member.permit = None;
        }
    }

    /// Gives a job to a post's actor, which is started if there is none.
    pub(super) async fn assign(&mut self, post: Post, job: Job) -> Result<(), ActorProcessingErr> {
        let slot = &mut self.members.entry(post).or_default().actor;
        let actor = if let Some(actor) = slot {
            actor
        } else {
            // Anonymous, since ractor's names are shared by the whole process.
            let supervisor = self.template.session.get_cell();
            slot.insert(Actor::spawn_linked(None, self.template.clone(), (), supervisor).await?.0)
        };
        // If the actor has just failed, its restart makes the call again.
        let _ = actor.cast(job);
        Ok(())
    }

    pub(super) fn dismiss(&mut self, post: Post, in_flight: bool) {
        if let Some(Member { actor: Some(actor), permit }) = self.members.remove(&post) {
            actor.stop(None);
            if in_flight {
                self.leaving.insert(actor.get_id(), permit);
            }
        }
    }

    /// In id order, which ractor's own `stop_children` does not keep.
    pub(super) fn dismiss_all(&mut self) {
        while let Some((&post, _)) = self.members.first_key_value() {
            self.dismiss(post, true);
        }
    }

    /// Notes that an actor has stopped, and says whether it was awaited.
    pub(super) fn gone(&mut self, actor: ActorId) -> bool {
        !self.leaving.is_empty() && self.leaving.remove(&actor).is_some()
    }

    /// Notes that an actor has failed, and says whose it was if its run goes on.
    pub(super) fn failed(&mut self, actor: ActorId) -> Option<AgentId> {
        self.gone(actor);
        let mut members = self.members.iter_mut();
        members.find_map(|(&post, member)| match post {
            Post::Run(agent) => member.actor.take_if(|it| it.get_id() == actor).map(|_| agent),
            Post::Command(_) | Post::Worktree(_) => None,
        })
    }

    /// Whether every call of every ended run has been dropped.
    pub(super) fn is_settled(&self) -> bool {
        self.leaving.is_empty()
    }
}
