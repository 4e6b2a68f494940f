//! Models: the providers that are built in, and the trait for your own.

#[cfg(feature = "providers")]
mod http;
mod provider;
pub(crate) mod remote;
mod settings;

#[doc(inline)]
pub use deputize_actors::port::{Delta, DeltaKind, DeltaSink, Model, ModelChoice};
#[doc(inline)]
pub use deputize_actors::protocol::{
    Effort, Message, ModelError, ModelErrorKind, ModelName, Price, Reply, Request, ToolCall,
    ToolResult,
};
pub use provider::{Protocol, Provider};
pub(crate) use settings::ModelSettings;
