//! The team that Deputize and every peer are given: the same two system prompts, a coordinator
//! that only delegates, and one tool for the delegates.

use anyhow::Result;
use deputize::{Definition, Runtime, RuntimeBuilder, Tool};

/// The tools that a delegate has unless its definition denies them, and that no peer's delegate has.
pub(crate) const MESSAGING: &[&str] = &["SendMessage", "AskParent"];

/// `name` is the tool's.
pub(crate) fn of(
    builder: RuntimeBuilder,
    name: &str,
    tool: Tool,
    denied: &[&str],
) -> Result<Runtime> {
    let lead = Definition::new("lead", "Leads a review.")
        .prompt(include_str!("../peers/prompts/coordinator.txt"))
        .tools(["Agent"])
        .roster(["general-purpose"]);
    let worker = Definition::new("general-purpose", "Reviews code.")
        .prompt(include_str!("../peers/prompts/delegate.txt"))
        .tools([name])
        .deny(denied.iter().copied());
    Ok(builder.agent(lead).coordinator("lead").agent(worker).tool(tool).build()?)
}
