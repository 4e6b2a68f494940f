//! Agents in a real project: its rules, the user's setup, and work that comes back.

#[cfg(target_os = "linux")]
mod coming_home;
#[cfg(target_os = "linux")]
mod making_worktrees;
#[cfg(target_os = "linux")]
mod merging;
#[cfg(target_os = "linux")]
mod repository;
mod results;
mod rules;
mod schedules;
mod searching;
#[cfg(unix)]
mod setup;

use crate::support::mock::Mock;

fn flags(mock: &Mock) -> String {
    format!("--model openai-chat:small --base-url {}", mock.url)
}
