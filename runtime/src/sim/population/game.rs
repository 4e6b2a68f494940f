//! What a population's agents do.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::member::{Member, Neighbour, Step};

/// Past this many states, no share is measured for each.
const MOST_SHARES: usize = 20;
/// Begins the name of a measure that is the share of one state.
pub(super) const SHARE: &str = "share:";

pub(super) type Measures = BTreeMap<String, f64>;

/// What agents do on their turn, and when a neighbour speaks to them.
///
/// Decide from the agent and its dice alone, since a step is taken again after a fault.
///
/// ```
/// use deputize::sim::population::{Game, Member, Neighbour};
///
/// struct Rumour;
///
/// impl Game for Rumour {
///     type State = bool;
///
///     async fn act(&self, me: &mut Member<'_, bool>) {
///         if let Some(neighbour) = me.any_neighbour().filter(|_| me.state) {
///             me.tell(neighbour, "Have you heard?");
///         }
///     }
///
///     async fn hear(&self, me: &mut Member<'_, bool>, _: Neighbour, _: &str) {
///         me.state = true;
///     }
/// }
/// ```
pub trait Game: Send + Sync + 'static {
    /// All that changes about an agent. Scenarios and the journal have it as text, so it must parse from what it
    /// displays.
    type State: Display + FromStr + Send;

    /// It is the agent's turn.
    fn act(&self, me: &mut Member<'_, Self::State>) -> impl Future<Output = ()> + Send;

    /// A neighbour has told it something.
    fn hear(
        &self,
        me: &mut Member<'_, Self::State>,
        from: Neighbour,
        text: &str,
    ) -> impl Future<Output = ()> + Send;

    /// Measures of your own, which are taken after each round beside the usual ones.
    fn measure(&self, states: &[Self::State]) -> Vec<(String, f64)> {
        let _ = states;
        Vec::new()
    }
}

/// Why an agent takes a step.
pub(super) enum Cause {
    Turn,
    Told(Neighbour, String),
}

/// A [`Game`] behind a pointer, with its states as text.
pub(super) trait DynGame: Send + Sync {
    /// A state as it displays, if it is one.
    fn normal_form(&self, state: &str) -> Option<String>;

    /// The agent's next state, and the step with all that it said and asked. `None` if its state does not parse.
    fn step<'a>(
        &'a self,
        state: &'a str,
        step: Step<'a>,
        causes: Vec<Cause>,
    ) -> BoxFuture<'a, Option<(String, Step<'a>)>>;

    fn measures(&self, states: &[Arc<str>]) -> Measures;
}

impl<G: Game> DynGame for G {
    fn normal_form(&self, state: &str) -> Option<String> {
        state.parse::<G::State>().ok().map(|it| it.to_string())
    }

    fn step<'a>(
        &'a self,
        state: &'a str,
        step: Step<'a>,
        causes: Vec<Cause>,
    ) -> BoxFuture<'a, Option<(String, Step<'a>)>> {
        Box::pin(async move {
            let mut me = Member { state: state.parse().ok()?, step };
            for cause in causes {
                match cause {
                    Cause::Turn => self.act(&mut me).await,
                    Cause::Told(from, text) => self.hear(&mut me, from, &text).await,
                }
                if me.is_committed() {
                    me.state = state.parse().ok()?;
                }
            }
            Some((me.state.to_string(), me.step))
        })
    }

    fn measures(&self, states: &[Arc<str>]) -> Measures {
        let mut counts = BTreeMap::<&str, f64>::new();
        for state in states {
            *counts.entry(state).or_default() += 1.0;
        }
        let share = |count: f64| count / states.len() as f64;
        let usual = [
            ("distinct_states".into(), counts.len() as f64),
            ("largest_share".into(), share(counts.values().copied().fold(0.0, f64::max))),
        ];
        let each = counts.iter().filter(|_| counts.len() <= MOST_SHARES);
        let each = each.map(|(state, &count)| (format!("{SHARE}{state}"), share(count)));
        let parsed: Vec<_> = states.iter().filter_map(|it| it.parse().ok()).collect();
        usual.into_iter().chain(each).chain(self.measure(&parsed)).collect()
    }
}
