//! The manual's rules on what is granted, written a second time. `None` is a case that they leave open.

use super::runs::Runs;
use crate::{AgentId, AgentState, Party, WhenFull};

impl Runs {
    /// A name that no open agent holds is that of the last which did.
    pub(super) fn find(&self, name: &str) -> Option<AgentId> {
        let named = self.agents.iter().filter(|(_, it)| it.origin.name.as_deref() == Some(name));
        let named = named.max_by_key(|(_, it)| it.state != AgentState::Closed).map(|(&id, _)| id);
        named.or_else(|| name.parse().ok().filter(|it| self.agents.contains_key(it)))
    }

    pub(super) fn is_open(&self, id: AgentId) -> bool {
        self.agents.get(&id).is_some_and(|it| it.state != AgentState::Closed && !it.is_stopped)
    }

    pub(super) fn is_busy(&self, id: AgentId) -> bool {
        self.agents.get(&id).is_some_and(|it| it.run.is_some())
    }

    pub(super) fn parent_of(&self, id: AgentId) -> Option<AgentId> {
        self.agents.get(&id)?.origin.parent
    }

    pub(super) fn is_above(&self, ancestor: AgentId, id: AgentId) -> bool {
        self.lineage(id).skip(1).any(|(it, _)| it == ancestor)
    }

    pub(super) fn owner_of(&self, id: AgentId) -> Option<Party> {
        Some(self.agents.get(&id)?.run.as_ref()?.owner)
    }

    /// A delegate that waits in the foreground gives up its own permit.
    fn has_room(&self, by: Party, in_foreground: bool) -> bool {
        let taken =
            self.delegates_in(AgentState::Running).chain(self.delegates_in(AgentState::Queued));
        let lends = in_foreground && by.agent().is_some_and(|it| it != AgentId::MAIN);
        self.limits.when_full == WhenFull::Queue
            || taken.count() < self.limits.max_concurrent as usize + usize::from(lends)
    }

    pub(super) fn may_spawn(
        &self,
        by: Party,
        definition: &str,
        name: Option<&str>,
        in_foreground: bool,
    ) -> Option<bool> {
        let (limits, parent) = (&self.limits, by.agent().unwrap_or(AgentId::MAIN));
        let open = self.agents.values().filter(|it| it.state != AgentState::Closed);
        let is_taken = by == Party::Host
            && name.is_some()
            && open.clone().any(|it| it.origin.name.as_deref() == name);
        let is_read_only = self.lineage(parent).any(|(_, it)| &*it.origin.definition == "reader");
        let fits = self.lineage(parent).count() <= limits.max_depth as usize
            && self.turn.spawns < limits.max_spawns
            && open.count() <= limits.max_agents as usize
            && self.has_room(by, in_foreground && !is_always_in_background(definition));
        let is_known = super::super::ports::DEFINITIONS.iter().any(|(it, _)| *it == definition);
        is_known.then_some(
            fits && name != Some("main") && !is_taken && !(is_read_only && definition == "far"),
        )
    }

    pub(super) fn may_send(&self, from: Party, to: &str, in_foreground: bool) -> bool {
        let Some((to, recipient)) = self.find(to).and_then(|id| Some((id, self.agents.get(&id)?)))
        else {
            return false;
        };
        let is_in_reach = from.agent().is_none_or(|from| {
            let are_kin = self.parent_of(from) == Some(to) || self.parent_of(to) == Some(from);
            from != to && (self.is_team || are_kin) && !(self.is_workflow && to == AgentId::MAIN)
        });
        is_in_reach
            && self.is_open(to)
            && ((from, to) == (Party::Host, AgentId::MAIN)
                || self.turn.messages < self.limits.max_messages)
            && recipient.unread.len() < self.limits.mailbox as usize
            && (self.is_busy(to) || to == AgentId::MAIN || self.has_room(from, in_foreground))
    }

    /// Who is told of a run that a message starts.
    pub(super) fn owner_for(&self, from: Party, to: AgentId, notify: bool) -> Party {
        match from.agent() {
            _ if to == AgentId::MAIN => Party::Host,
            Some(from) if self.is_above(to, from) => Party::Session,
            _ if notify => from,
            _ => Party::Session,
        }
    }

    /// Whether a budget of the whole session is.
    pub(super) fn is_spent(&self) -> bool {
        self.turn.met_shared_budget
            || self.turn.model_calls >= self.limits.max_model_calls
            || self.limits.max_tokens.is_some_and(|most| self.usage.total() >= most)
            || self.limits.max_cost.zip(self.usage.cost).is_some_and(|(most, cost)| cost >= most)
    }

    pub(super) fn may_schedule(&self, agent: AgentId) -> bool {
        self.is_open(agent) && self.schedules.len() < self.limits.max_schedules as usize
    }
}

pub(super) fn is_always_in_background(definition: &str) -> bool {
    ["hasty", "far"].contains(&definition)
}
