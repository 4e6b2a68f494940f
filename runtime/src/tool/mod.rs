//! Tools: the ones that are built in, and the means to write your own.

mod builtin;
pub(crate) mod callbacks;
pub(crate) mod hook;
mod marks;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
mod permission;
mod toolbox;
#[cfg(feature = "commands")]
pub(crate) mod worktree;

#[doc(inline)]
pub use deputize_actors::port::{ToolContext, ToolError, ToolHandler};
use deputize_actors::protocol::DELEGATION_TOOLS;
#[doc(inline)]
pub use deputize_actors::protocol::ToolSpec;

pub(crate) use self::builtin::DeniedPaths;
#[cfg(feature = "web")]
pub use self::builtin::is_public_address;
#[cfg(feature = "web")]
pub(crate) use self::builtin::search::tool as search_tool;
#[cfg(feature = "web")]
pub use self::builtin::search::{SearchApi, SearchEngine, SearchHit};
pub(crate) use self::permission::Permissions;
pub(crate) use self::toolbox::{ToolSettings, Toolbox, Toolset};
pub use crate::support::process::Sandbox;
#[cfg(feature = "commands")]
pub use crate::support::process::{CommandRunner, Script};
use crate::{Error, Tool};

/// The tool that there is only once the host has given it an engine.
pub(crate) const WEB_SEARCH: &str = "WebSearch";

/// Refuses a tool of the host's that providers would refuse.
pub(crate) fn check(own: &[Tool]) -> Result<(), Error> {
    let mut names: Vec<String> = Vec::new();
    for spec in own.iter().map(Tool::spec) {
        let name = spec.name.to_lowercase();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let cause = if !(1..=64).contains(&name.len()) || !spec.name.bytes().all(allowed) {
            "providers take only names of 1 to 64 letters, digits, _ or -"
        } else if DELEGATION_TOOLS.iter().chain(&["Task"]).any(|it| it.eq_ignore_ascii_case(&name))
        {
            "a delegation tool has that name; choose another"
        } else if names.contains(&name) {
            "it was added twice"
        } else if spec.parameters.get("type").is_none_or(|kind| kind != "object") {
            "its arguments must be a struct, a map or (), since models pass a JSON object"
        } else {
            names.push(name);
            continue;
        };
        return Err(Error::Tool { tool: spec.name.to_string(), cause: cause.into() });
    }
    Ok(())
}
