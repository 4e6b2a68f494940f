//! Where definitions come from: files, the registry, and what is built in.

mod agent_file;
mod files;
mod front_matter;
pub(crate) mod mcp_server;
mod registry;
mod roster;
mod rules;
mod teams;
mod tool_list;

pub use agent_file::AgentFile;
#[doc(inline)]
pub use deputize_actors::protocol::{Isolation, Skill};
use deputize_actors::protocol::{ToolRule, check_schema};
pub(crate) use files::AgentFolder;
pub use files::Files;
pub(crate) use registry::Versions;
pub use registry::{Published, Registry};
pub(crate) use roster::{Entry, Roster};
pub(crate) use rules::{
    CLAUDE_SETTINGS, ClaudeSettings, fault_of_rule, from_folder, marks_with_alike_tools,
    with_alike_tools,
};
pub(crate) use teams::{CoordinatorChoice, Teams};
pub(crate) use tool_list::names_a_tool;

pub use crate::support::diagnostic::{Diagnostic, Level};
pub use crate::support::roster_error::RosterError;
use crate::{Definition, Error};

/// Refuses a definition that could not work as written.
pub(crate) fn check_definition(definition: &Definition) -> Result<(), Error> {
    let refuse =
        |cause: String| Error::Definition { definition: definition.name.to_string(), cause };
    check_name(&definition.name).map_err(refuse)?;
    for rule in definition.tools.iter().flatten().chain(&definition.denied_tools) {
        rule.parse::<ToolRule>().map_err(|error| refuse(error.to_string()))?;
    }
    if let Some(schema) = &definition.output_schema {
        check_schema(schema).map_err(|error| refuse(error.to_string()))?;
    }
    if let Some(roster) = &definition.roster {
        Roster::parse(roster)?;
    }
    Ok(())
}

/// Reads a JSON schema from a file of at most 1 MiB, and checks that answers can be held to it.
#[doc(hidden)]
pub fn read_schema(path: impl AsRef<std::path::Path>) -> Result<serde_json::Value, Error> {
    let path = path.as_ref();
    let text =
        crate::support::text_file::read(path).map_err(|error| Error::in_file(path, None, error))?;
    let schema = serde_json::from_str(&text).map_err(|error| {
        Error::in_file(path, Some(error.line()), format!("this is not JSON: {error}"))
    })?;
    check_schema(&schema).map_err(|error| Error::in_file(path, None, error))?;
    Ok(schema)
}

/// A name must be able to stand in a roster and in `Agent(a, b)`.
fn check_name(name: &str) -> Result<(), String> {
    let has_bad_char = name.contains(|c: char| c.is_control() || "@,".contains(c));
    if name.is_empty() || name != name.trim() || name.chars().count() > 128 || has_bad_char {
        Err("a name must be one line of 1 to 128 characters, with no @ or comma".into())
    } else if ["fork", "self"].iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        Err(format!("the name {name:?} is reserved; choose another"))
    } else {
        Ok(())
    }
}
