//! What one task came to, run once under one configuration.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Diagnosis;
use crate::{SessionId, Usage};

/// How a trial is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The coordinator completed, and every check held.
    Passed,
    /// A check did not hold, or the team ran into a limit or the timeout.
    Failed,
    /// It did not pass, and a provider had failed one of its agents. It counts neither way.
    ProviderError,
    /// The suite's budget was spent before it ended.
    Skipped,
    /// Its setup failed, or a check panicked or could not run. It counts neither way.
    Error,
}

impl Verdict {
    /// Whether it says anything of the configuration: it passed or it failed.
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::ProviderError => "provider_error",
            Self::Skipped => "skipped",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What one trial came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The task's id.
    pub task: String,
    /// The configuration's name.
    pub configuration: String,
    /// Counted from 1.
    pub repeat: u32,
    /// How it is counted.
    pub verdict: Verdict,
    /// Why it did not pass. It is empty if it did.
    pub cause: String,
    /// The coordinator's last reply.
    pub answer: String,
    /// How long its turn took.
    pub makespan_s: f64,
    /// How long its delegates waited for permits, added up.
    pub queue_s: f64,
    /// How many delegates it spawned.
    pub delegations: u64,
    /// Its tokens and their cost.
    pub usage: Usage,
    /// Its session in the suite's journal, unless it never started.
    pub session: Option<SessionId>,
    /// The task's group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The mean of its checks' scores, from 0 to 1. It is 0 if the team gave no answer.
    #[serde(default)]
    pub score: f64,
    /// What each check said of the answer.
    #[serde(default)]
    pub grades: Vec<Grade>,
    /// What the judge used, which is no part of `usage`.
    #[serde(default)]
    pub judge_usage: Usage,
    /// What its log shows of how the team worked.
    #[serde(default)]
    pub diagnosis: Diagnosis,
    /// Whether its agents called only tools that change nothing, so that its workspace can be made again.
    #[serde(default)]
    pub(crate) only_read: bool,
}

/// What one check said of an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grade {
    /// The start of what had to hold.
    pub check: String,
    /// Whether it did.
    pub holds: bool,
    /// From 0 to 1.
    pub score: f64,
    /// Why it did not hold, or the judge's reason either way.
    pub reason: String,
    /// Whether a model gave the grade.
    pub model_labelled: bool,
}
