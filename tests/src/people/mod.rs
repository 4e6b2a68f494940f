//! A person in the loop: approvals, questions, steering from outside, branches and the chat.

mod approvals;
mod branches;
#[cfg(unix)]
mod chat;
#[cfg(target_os = "linux")]
mod commands;
mod inbox;
mod marks;
mod questions;

use deputize::hook::ApprovalRequest;

use crate::support::*;

/// What the turn waits on, once only a person can move it.
async fn waiting(session: &Session) -> Vec<ApprovalRequest> {
    session.quiet().await.unwrap().unwrap().waiting().cloned().collect()
}
