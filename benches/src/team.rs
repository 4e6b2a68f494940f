//! The team that Deputize and every peer are given: the same two system prompts, a coordinator
//! that only delegates, and one tool for the delegates. Ours keep `SendMessage` and `AskParent` too,
//! as any definition does that does not deny them.

use anyhow::Result;
use deputize::{Definition, Runtime, RuntimeBuilder, Tool};

/// `name` is the tool's.
pub(crate) fn of(builder: RuntimeBuilder, name: &str, tool: Tool) -> Result<Runtime> {
    let lead = Definition::new("lead", "Leads a review.")
        .prompt(include_str!("../peers/prompts/coordinator.txt"))
        .tools(["Agent"])
        .roster(["general-purpose"]);
    let worker = Definition::new("general-purpose", "Reviews code.")
        .prompt(include_str!("../peers/prompts/delegate.txt"))
        .tools([name]);
    Ok(builder.agent(lead).coordinator("lead").agent(worker).tool(tool).build()?)
}
