//! Tools: the ones that are built in, and the means to write your own.

mod glob;
mod grep;
mod listing;
mod read;
mod skill;
mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;

#[doc(inline)]
pub use deputize_actors::port::{ToolContext, ToolError, ToolHandler};
#[doc(inline)]
pub use deputize_actors::protocol::ToolSpec;
use deputize_actors::state::DELEGATION_TOOLS;

use crate::{Error, Tool};

/// The built-in tools and the host's, by name.
pub(crate) fn table(own: Vec<Tool>) -> Result<BTreeMap<Arc<str>, Tool>, Error> {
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
    let built_in = [read::tool(), glob::tool(), grep::tool(), skill::tool()];
    Ok(built_in.into_iter().chain(own).map(|tool| (tool.spec().name.clone(), tool)).collect())
}
