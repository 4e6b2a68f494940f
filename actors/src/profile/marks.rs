//! Which of an agent's calls may need a person.

use super::{Offer, readable_rules};
use crate::protocol::{Catalog, Scope, ToolRule, ToolSpec};

/// What stands between one tool's calls and their start.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    pub(crate) marked: Option<Scope>,
    pub(crate) askable: Option<Scope>,
    /// Whether each call is judged behind the port before it starts, where patterns have their meaning.
    pub(crate) screens: bool,
}

/// The session's marks, and those that its runtime has added since.
pub(super) struct MarkRules {
    ask: Vec<ToolRule>,
    offer: Vec<ToolRule>,
    pub(super) questions: bool,
    asks_above_ceiling: bool,
    never_screens: bool,
}

impl MarkRules {
    pub(super) fn new(catalog: &Catalog, offer: &Offer) -> Self {
        // A mark that cannot be read marks all.
        let mark = |text: &String| text.parse().or_else(|_| "*".parse()).ok();
        Self {
            ask: catalog.marks.ask.iter().chain(&offer.marks.ask).filter_map(mark).collect(),
            offer: readable_rules(&catalog.marks.offer),
            questions: catalog.marks.questions || offer.marks.questions,
            asks_above_ceiling: catalog.asks,
            never_screens: offer.never_screens,
        }
    }

    /// The rules that mark only some calls of a tool, if there are any.
    pub(super) fn patterns(&self) -> Option<Vec<ToolRule>> {
        let patterns: Vec<ToolRule> =
            self.ask.iter().filter(|it| it.pattern().is_some()).cloned().collect();
        Some(patterns).filter(|it| !it.is_empty())
    }

    pub(super) fn gate(&self, spec: &ToolSpec, ceiling: Option<&Scope>) -> Gate {
        let in_full = self.ask.iter().any(|rule| rule.names_in_full(spec)).then(Scope::default);
        let marked = in_full.or_else(|| Scope::of(&spec.name, Some(&self.ask), &[]));
        let askable = Scope::of(&spec.name, Some(&self.offer), &[])
            .filter(|it| spec.traits.scoped || it.is_whole());
        let may_pass_ceiling = self.asks_above_ceiling && !ceiling.is_some_and(Scope::is_whole);
        let screens =
            !self.never_screens && (marked.is_some() || spec.traits.asks || may_pass_ceiling);
        Gate { marked, askable, screens }
    }

    pub(super) fn gate_of_delegation(&self, tool: &str) -> Gate {
        Gate { marked: Scope::of(tool, Some(&self.ask), &[]), ..Gate::default() }
    }
}
