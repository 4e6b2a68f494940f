//! JSON schemas, in the forms that providers accept.

use deputize_actors::prompt::calls::with_root_constraint;
use deputize_actors::protocol::ToolSpec;
use rig_core::completion::ToolDefinition;
use rig_core::message::ToolName;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

use crate::model::{Protocol, Request};

/// One of these at the root of one tool's schema fails the whole request, at Anthropic and OpenAI.
const NOT_AT_THE_ROOT: [&str; 5] = ["anyOf", "oneOf", "allOf", "not", "enum"];

pub(super) fn has_a_doubtful_root(spec: &ToolSpec) -> bool {
    NOT_AT_THE_ROOT.iter().any(|key| spec.parameters.get(key).is_some())
}

/// What cannot stay in the schema's root goes into the description, and its branches' properties stay.
pub(super) fn tool(spec: &ToolSpec, keeps_root: bool) -> Option<ToolDefinition> {
    let mut root = spec.parameters.as_object().cloned().unwrap_or_default();
    let moved: Map<String, Value> = NOT_AT_THE_ROOT
        .iter()
        .filter(|_| !keeps_root)
        .filter_map(|&key| Some((key.into(), root.shift_remove(key)?)))
        .collect();
    root.entry("type").or_insert("object".into());
    let properties = root.entry("properties").or_insert(json!({})).as_object_mut();
    if let Some(properties) = properties {
        let branches = moved.values().filter_map(Value::as_array).flatten();
        let branches =
            branches.filter_map(|branch| match branch.get("$ref").and_then(Value::as_str) {
                Some(reference) => spec.parameters.pointer(reference.strip_prefix('#')?),
                None => Some(branch),
            });
        let mut choices = std::collections::BTreeMap::<&String, Vec<&Value>>::new();
        for (name, schema) in branches.filter_map(|it| it.get("properties")?.as_object()).flatten()
        {
            choices.entry(name).or_default().push(schema);
        }
        for (name, mut schemas) in choices {
            schemas.dedup();
            let merged =
                if let [only] = *schemas { only.clone() } else { json!({ "anyOf": schemas }) };
            properties.entry(name).or_insert(merged);
        }
    }
    let description = if moved.is_empty() {
        spec.description.clone()
    } else {
        with_root_constraint(&spec.description, &moved.into())
    };
    Some(ToolDefinition::new(ToolName::new(&*spec.name).ok()?, description, Value::Object(root)))
}

/// The reply's schema, if the provider can hold the model to it.
pub(super) fn of_reply(request: &Request, protocol: Protocol) -> Option<schemars::Schema> {
    let schema =
        request.reply_schema().filter(|it| it.get("type").is_some_and(|kind| kind == "object"))?;
    // On the other APIs a schema keeps the model from its tools.
    let leaves_tools =
        matches!(protocol, Protocol::OpenAi | Protocol::Anthropic) || request.tools().len() == 0;
    // Strict modes have no maps, free values or recursion.
    let text = schema.to_string();
    let is_closed = !["\"additionalProperties\":{", ":true", "\"$ref\"", "\"prefixItems\""]
        .iter()
        .any(|form| text.contains(form));
    let mut schema: schemars::Schema =
        schema.clone().try_into().ok().filter(|_| leaves_tools && is_closed)?;
    // They make every field required, so the model would have to invent one that cannot be null.
    let mut forces_a_value = false;
    RecursiveTransform(|it: &mut schemars::Schema| forces_a_value |= has_field_to_omit(it))
        .transform(&mut schema);
    if forces_a_value && !matches!(protocol, Protocol::Gemini | Protocol::Ollama) {
        return None;
    }
    if protocol == Protocol::Anthropic {
        RecursiveTransform(drop_bounds).transform(&mut schema);
    }
    Some(schema)
}

/// Whether an object has a field that is optional, and cannot be null.
fn has_field_to_omit(schema: &schemars::Schema) -> bool {
    let required = schema.get("required").and_then(Value::as_array);
    schema.get("properties").and_then(Value::as_object).into_iter().flatten().any(
        |(name, field)| {
            !required.is_some_and(|all| all.iter().any(|it| it == name))
                && !field.to_string().contains("\"null\"")
        },
    )
}

/// Anthropic refuses a schema that has these. They are still in the prompt, and checked on the reply.
fn drop_bounds(schema: &mut schemars::Schema) {
    const BOUNDS: [&str; 10] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "uniqueItems",
    ];
    for bound in BOUNDS {
        schema.remove(bound);
    }
}
