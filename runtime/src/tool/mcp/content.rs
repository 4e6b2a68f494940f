//! What a server sends, as a model reads it. Images and PDFs are attached to the call's result, and the
//! text says where each stood.

use deputize_actors::prompt::attachments;
use rmcp::model::{CallToolResult, ContentBlock, Resource, ResourceContents, ResourceTemplate};
use serde_json::Value;

use crate::Attachment;
use crate::tool::{ToolContext, ToolError};

pub(super) fn of_result(
    result: CallToolResult,
    context: &ToolContext,
) -> Result<String, ToolError> {
    let part = |block: ContentBlock| match block {
        ContentBlock::Text(it) => it.text,
        ContentBlock::Image(image) => file("image", &image.data, context),
        ContentBlock::ResourceLink(link) => format!("[A link to {}]", of_link(&link)),
        ContentBlock::Resource(embedded) => of_resources(vec![embedded.resource], context),
        _ => "[A sound, which cannot be shown]".into(),
    };
    let mut parts: Vec<String> = result.content.into_iter().map(part).collect();
    if let Some(structured) = result.structured_content.filter(|it| !is_repeated(it, &parts)) {
        parts.push(structured.to_string());
    }
    let text = parts.join("\n");
    if result.is_error == Some(true) { Err(text.into()) } else { Ok(text) }
}

/// Servers are told to repeat structured content as text. A plain value is wrapped in an object of one field.
fn is_repeated(structured: &Value, parts: &[String]) -> bool {
    let wrapped =
        structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    let says = |part: &String, value: &Value| {
        value.as_str() == Some(part)
            || serde_json::from_str::<Value>(part).is_ok_and(|it| it == *value)
    };
    match wrapped {
        Some(Value::Array(items)) if items.len() == parts.len() && !items.is_empty() => {
            parts.iter().zip(items).all(|(part, item)| says(part, item))
        }
        _ => parts
            .iter()
            .any(|part| says(part, structured) || wrapped.is_some_and(|it| says(part, it))),
    }
}

pub(super) fn of_resources(contents: Vec<ResourceContents>, context: &ToolContext) -> String {
    let part = |contents| match contents {
        ResourceContents::TextResourceContents { text, .. } => text,
        ResourceContents::BlobResourceContents { uri, blob, .. } => file(&uri, &blob, context),
        _ => "[Binary data, which cannot be shown]".into(),
    };
    contents.into_iter().map(part).collect::<Vec<_>>().join("\n")
}

pub(super) fn of_list(resources: &[Resource], templates: &[ResourceTemplate]) -> String {
    let template = |it: &ResourceTemplate| {
        let line = describe(
            &it.uri_template,
            &it.name,
            it.mime_type.as_deref(),
            it.description.as_deref(),
        );
        format!("Any URI of the form {line}")
    };
    let lines: Vec<String> =
        resources.iter().map(of_link).chain(templates.iter().map(template)).collect();
    if lines.is_empty() { "The server has no resources.".into() } else { lines.join("\n") }
}

fn of_link(it: &Resource) -> String {
    describe(&it.uri, &it.name, it.mime_type.as_deref(), it.description.as_deref())
}

fn describe(uri: &str, name: &str, media_type: Option<&str>, description: Option<&str>) -> String {
    let facts: Vec<&str> = [Some(name), media_type, description].into_iter().flatten().collect();
    format!("{uri} ({})", facts.join("; "))
}

fn file(name: &str, base64: &str, context: &ToolContext) -> String {
    let attach = || {
        let file = Attachment::from_base64(name, base64).map_err(|it| it.cause)?;
        let text = attachments::given(&file);
        context.attach(file).map(|()| text).map_err(ToolError::into_text)
    };
    attach().unwrap_or_else(|cause| format!("[Binary data, which cannot be shown: {cause}]"))
}
