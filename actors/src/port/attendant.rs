//! The host's ways of reaching a person.

use std::fmt;

use futures::future::BoxFuture;

use super::ToolContext;
use crate::protocol::{ApprovalRequest, Decision};

/// Is given each request when it opens, and again when its session is resumed. Its futures are dropped
/// when the request is decided in another way.
pub trait Attendant: fmt::Debug + Send + Sync {
    /// Tells someone of the request. `None` if the host has no way to.
    fn announce(
        &self,
        request: &ApprovalRequest,
        context: &ToolContext,
    ) -> Option<BoxFuture<'static, Result<(), String>>>;

    /// Decides the request. `None` leaves it to a later command.
    fn decide(
        &self,
        request: &ApprovalRequest,
        context: &ToolContext,
    ) -> Option<BoxFuture<'static, Decision>>;
}
