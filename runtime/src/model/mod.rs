//! Models: the providers that are built in, and the trait for your own.

mod catalogue;
mod credential;
mod directory;
#[cfg(feature = "providers")]
mod http;
mod options;
mod provider;
pub(crate) mod remote;
mod settings;
mod variables;

pub use catalogue::CATALOGUE_DATE;
#[doc(inline)]
pub use deputize_actors::port::{Delta, DeltaKind, DeltaSink, Model, ModelChoice};
#[doc(inline)]
pub use deputize_actors::protocol::{
    Effort, Message, ModelError, ModelErrorKind, ModelName, Price, Reply, Request, ToolCall,
    ToolResult,
};
pub use options::ModelOptions;
pub(crate) use options::OptionFields;
pub use provider::{Protocol, Provider, ProviderModel};
pub(crate) use settings::{GivenOptions, ModelSettings};
pub(crate) use variables::Variables;
