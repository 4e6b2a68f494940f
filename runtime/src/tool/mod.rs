//! Tools: the ones that are built in, and the means to write your own.

#[cfg(feature = "commands")]
mod bash;
mod change;
mod edit;
#[cfg(feature = "web")]
mod fetch;
mod glob;
mod grep;
mod listing;
mod read;
mod skill;
mod workspace;
mod write;

#[doc(inline)]
pub use deputize_actors::port::{ToolContext, ToolError, ToolHandler};
use deputize_actors::protocol::ToolRule;
#[doc(inline)]
pub use deputize_actors::protocol::ToolSpec;
use deputize_actors::state::DELEGATION_TOOLS;

#[cfg(feature = "web")]
pub use self::fetch::is_public_address;
use crate::hook::Judge;
pub use crate::process::Sandbox;
use crate::{Error, Tool};

pub(crate) const BUILT_IN: &[&str] = &[
    "Read",
    "Glob",
    "Grep",
    "Skill",
    "Write",
    "Edit",
    #[cfg(feature = "commands")]
    "Bash",
    #[cfg(feature = "web")]
    "WebFetch",
];

/// A tool, with the meaning of its patterns if the guard is to enforce them.
pub(crate) type Judged = (Tool, Option<Judge>);

pub(crate) fn for_files() -> Vec<Judged> {
    let reading =
        [read::tool(), glob::tool(), grep::tool(), skill::tool()].map(|tool| (tool, None));
    let writing = [write::tool(), edit::tool()].map(|tool| (tool, Some(workspace::judge as Judge)));
    reading.into_iter().chain(writing).collect()
}

#[cfg(feature = "commands")]
pub(crate) fn for_commands(shell: crate::process::Shell) -> Judged {
    (bash::tool(shell), Some(bash::judge))
}

#[cfg(feature = "web")]
pub(crate) fn for_the_web(private_hosts: Vec<String>) -> Judged {
    (fetch::tool(private_hosts), Some(fetch::judge))
}

/// Whether a rule is about a delegation tool or any of `names`, which may end in `*`.
pub(crate) fn exists(rule: &ToolRule, names: &[String]) -> bool {
    let mut names = names.iter().map(String::as_str).chain(DELEGATION_TOOLS);
    names.any(|name| {
        rule.names(name) || name.strip_suffix('*').is_some_and(|it| rule.name().starts_with(it))
    })
}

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
