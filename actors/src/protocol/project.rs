//! What agents are told of the project that they work in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A project as it was when its session began. It is recorded, so a resume or a replay reads no file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    /// The operating system.
    pub platform: String,
    /// `None` outside a repository, or if git could not say.
    pub git: Option<GitState>,
    /// Its instructions for agents, the most general first.
    pub rules: Vec<RuleFile>,
}

/// The state of a checkout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitState {
    /// `None` if no branch is checked out.
    pub branch: Option<String>,
    /// How many files and folders have changes that are not committed.
    pub uncommitted: usize,
}

/// An `AGENTS.md`, a `CLAUDE.md`, or a file that one of them imports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleFile {
    /// From the top of the project.
    pub path: String,
    /// Its text.
    pub text: String,
    /// The definitions that are denied it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden_from: Vec<Arc<str>>,
}
