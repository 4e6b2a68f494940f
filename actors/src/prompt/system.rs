//! System prompts, and the form that an answer must have.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use crate::protocol::{Catalog, Definition, Skill};

pub(crate) fn of_definition(
    definition: &Definition,
    skills: &[Arc<Skill>],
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
