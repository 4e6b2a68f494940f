//! The host's say in the calls of delegation tools, which never go behind the port.

use std::fmt;

use futures::future::BoxFuture;

use super::ToolError;
use crate::protocol::{Request, ToolCall};

/// Sees those calls as each reply arrives, so that its verdicts are recorded with the reply.
pub trait DelegationHook: fmt::Debug + Send + Sync {
    /// An error refuses the call, in words for the model.
    fn judge<'a>(
        &'a self,
        request: &'a Request,
        call: &'a ToolCall,
    ) -> BoxFuture<'a, Result<(), ToolError>>;
}
