//! System prompts, and the form that an answer must have.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use super::markup;
use super::text::head;
use crate::protocol::{Catalog, Definition, Skill, ToolSpec};

const MAX_SERVER_INSTRUCTION_CHARS: usize = 8_000;

pub(crate) fn of_definition(
    definition: &Definition,
    skills: &[Arc<Skill>],
    tools: &[Arc<ToolSpec>],
    catalog: &Catalog,
) -> String {
    let own =
        if definition.prompt.is_empty() { &definition.description } else { &definition.prompt };
    let mut prompt = own.clone();
    if !skills.is_empty() {
        prompt.push_str("\n\nLoad one of your skills with the Skill tool when it fits the task:");
    }
    for skill in skills {
        let _ = write!(prompt, "\n- {}: {}", skill.name, skill.description);
    }
    let of_servers = tools
        .iter()
        .filter_map(|tool| tool.traits.server.as_ref().zip(tool.traits.instructions.as_ref()));
    for (server, said) in of_servers.collect::<BTreeMap<_, _>>() {
        let said = markup::body(head(said.trim(), MAX_SERVER_INSTRUCTION_CHARS));
        let _ =
            write!(prompt, "\n\nThe server of your mcp__{server}__ tools says of them:\n{said}");
    }
    if let Some(project) = &catalog.project {
        super::project::write_rules(&mut prompt, project, definition);
    }
    if let Some(instructions) = &catalog.instructions {
        let _ = write!(prompt, "\n\n{instructions}");
    }
    prompt
}

pub(crate) fn with_reply_schema(system: &str, schema: &Value) -> String {
    format!("{system}\n\nGive your final reply as JSON alone, to this schema: {schema}")
}

/// Sends back an answer that does not fit its schema.
pub fn answer_misfit(cause: &str) -> String {
    format!("Your reply does not fit the schema: {cause:.500}. Reply again, with only the JSON.")
}
