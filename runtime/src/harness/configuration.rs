//! One way to set up a team.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Check;
use crate::{Error, RuntimeBuilder};

pub(super) type Configure = Arc<dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync>;

/// A team, its models and its limits.
#[derive(Clone)]
#[must_use]
pub struct Configuration {
    pub(super) name: String,
    pub(super) checks: Vec<Check>,
    /// How a file wrote it, so that a changed one is not taken for the same.
    pub(super) source: String,
    pub(super) configure: Configure,
    pub(super) pattern: Pattern,
}

/// How a configuration's agents work together. All but a team are its rivals.
///
/// A rival's agents are all alike: the configuration's coordinator if it names one, and otherwise `general-purpose`.
/// A rule starts them as ordinary delegates, at no cost of its own, and they share the trial's workspace.
///
/// It parses from `team`, `solo`, `vote:AGENTS`, `debate:AGENTS:ROUNDS` and `review`. There are 3 agents and 2 rounds
/// unless they are given.
///
/// ```
/// use deputize::harness::{Configuration, Pattern};
///
/// let rival = Configuration::new("vote", |it| it.model("ollama:qwen3")).pattern(Pattern::vote(5));
/// assert_eq!("debate:3:2".parse::<Pattern>()?, Pattern::debate(3, 2));
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// A coordinator that delegates as it sees fit.
    #[default]
    Team,
    /// One agent that cannot delegate.
    Solo,
    /// Some agents answer apart, and the commonest answer wins. Answers are compared as the task's `number` or
    /// `choice` check reads them, or else as text, and a tie goes to the earlier.
    #[non_exhaustive]
    Vote {
        /// From 1 to 100.
        agents: u32,
    },
    /// Some agents answer for some rounds, each seeing the last round's answers, and then vote.
    #[non_exhaustive]
    Debate {
        /// From 2 to 20.
        agents: u32,
        /// From 1 to 10.
        rounds: u32,
    },
    /// One agent drafts, a second reviews the draft, and a third revises it.
    Review,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = text.to_lowercase();
        let mut parts = plain.split(':').map(str::trim);
        let (name, counts) =
            (parts.next(), parts.map(|it| it.parse().ok()).collect::<Option<Vec<u32>>>());
        let pattern = match (name, counts.as_deref()) {
            (Some("team"), Some([])) => Self::Team,
            (Some("solo"), Some([])) => Self::Solo,
            (Some("review"), Some([])) => Self::Review,
            (Some("vote"), Some([])) => Self::vote(3),
            (Some("vote"), Some(&[agents])) => Self::vote(agents),
            (Some("debate"), Some([])) => Self::debate(3, 2),
            (Some("debate"), Some(&[agents])) => Self::debate(agents, 2),
            (Some("debate"), Some(&[agents, rounds])) => Self::debate(agents, rounds),
            _ => Err(Error::setting(
                "pattern",
                format!(
                    "it must be team, solo, vote:AGENTS, debate:AGENTS:ROUNDS or review, not {text:?}"
                ),
            ))?,
        };
        pattern.check().map(|()| pattern)
    }
}

impl Pattern {
    /// A [`Vote`](Self::Vote).
    pub fn vote(agents: u32) -> Self {
        Self::Vote { agents }
    }

    /// A [`Debate`](Self::Debate).
    pub fn debate(agents: u32, rounds: u32) -> Self {
        Self::Debate { agents, rounds }
    }

    pub(super) fn check(self) -> Result<(), Error> {
        match self {
            Self::Team
            | Self::Solo
            | Self::Review
            | Self::Vote { agents: 1..=100 }
            | Self::Debate { agents: 2..=20, rounds: 1..=10 } => Ok(()),
            _ => Err(Error::setting(
                format!("pattern {self}"),
                "a vote has 1 to 100 agents, and a debate 2 to 20 for 1 to 10 rounds",
            )),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Team => f.write_str("team"),
            Self::Solo => f.write_str("solo"),
            Self::Vote { agents } => write!(f, "vote:{agents}"),
            Self::Debate { agents, rounds } => write!(f, "debate:{agents}:{rounds}"),
            Self::Review => f.write_str("review"),
        }
    }
}

impl Configuration {
    /// `configure` describes the runtime. Its workspace and its journal are the suite's.
    pub fn new(
        name: impl Into<String>,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        let (name, configure) = (name.into(), Arc::new(configure));
        Self { name, checks: Vec::new(), source: String::new(), configure, pattern: Pattern::Team }
    }

    /// Makes it a single agent that cannot delegate, as a baseline: its coordinator if it names one,
    /// and otherwise `general-purpose`.
    pub fn solo(self) -> Self {
        self.pattern(Pattern::Solo)
    }

    /// Sets how its agents work together. The default is a team.
    pub fn pattern(self, pattern: Pattern) -> Self {
        Self { pattern, ..self }
    }

    /// Adds a check to its trials alone, such as that a delegate ran.
    pub fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }
}

impl fmt::Debug for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Configuration").field("name", &self.name).finish_non_exhaustive()
    }
}
