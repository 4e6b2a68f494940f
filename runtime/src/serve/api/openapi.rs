//! The API's description, made from the types of its handlers.

use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::call::MAX_KEY_BYTES;
use super::error::ErrorBody;
use super::reply::{Answer, json_of};

pub(super) struct Description {
    paths: Map<String, Value>,
    /// A field with a default may be left out of a request, and is always in a response.
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

/// What an operation is known by, and what it does.
pub(super) type About = (&'static str, &'static str);

impl Description {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| {
            (it.definitions_path, it.meta_schema) = ("/components/schemas".into(), None);
        });
        Self {
            paths: Map::new(),
            requests: settings.clone().with(|it| it.inline_subschemas = true).into_generator(),
            responses: settings.for_serialize().into_generator(),
        }
    }

    pub(super) fn add<Query: JsonSchema, Input: JsonSchema, Output: Answer>(
        &mut self,
        method: &Method,
        path: &str,
        (id, summary): About,
    ) {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<Value> = names.map(in_path).collect();
        let query = self.requests.subschema_for::<Query>();
        parameters.extend(
            query.get("properties").and_then(Value::as_object).into_iter().flatten().map(in_query),
        );
        let mut operation =
            Map::from_iter([("operationId".into(), id.into()), ("summary".into(), summary.into())]);
        if method == Method::POST {
            let key = json!({ "type": "string", "minLength": 1, "maxLength": MAX_KEY_BYTES });
            parameters.push(in_header(
                "Idempotency-Key",
                "The same key again does nothing, and gets the first answer.",
                &key,
            ));
            let body = self.requests.subschema_for::<Input>();
            let required = body.get("required").or_else(|| body.get("oneOf")).is_some();
            operation.insert("requestBody".into(), json!({ "required": required, "content": { "application/json": { "schema": body } } }));
        }
        if path.ends_with("/events") {
            parameters.push(in_header(
                "Last-Event-ID",
                "Starts after this `seq`.",
                &json!({ "type": "string", "pattern": "^[0-9]{0,19}$" }),
            ));
        }
        let mut responses = Output::describe(&mut self.responses);
        if let Some(responses) = responses.as_object_mut() {
            responses.insert(
                "4XX".into(),
                json_of::<ErrorBody>(
                    "The request was refused, and nothing changed.",
                    &mut self.responses,
                ),
            );
            responses.insert(
                "5XX".into(),
                json_of::<ErrorBody>("The server or its journal failed.", &mut self.responses),
            );
        }
        operation
            .extend([("parameters".into(), parameters.into()), ("responses".into(), responses)]);
        if let Some(methods) = self.paths.entry(path).or_insert(json!({})).as_object_mut() {
            methods.insert(method.as_str().to_lowercase(), operation.into());
        }
    }

    pub(super) fn finish(mut self, needs_token: bool) -> Value {
        let health = json!({ "get": {
            "operationId": "checkHealth",
            "summary": "Says whether the server is open and its journal answers",
            "security": [],
            "responses": {
                "200": json_of::<Map<String, Value>>("It is.", &mut self.responses),
                "503": json_of::<ErrorBody>("It is not.", &mut self.responses),
            },
        } });
        self.paths.insert("/healthz".into(), health);
        let mut description = json!({
            "openapi": "3.1.0",
            "info": { "title": "Deputize", "version": env!("CARGO_PKG_VERSION") },
            "security": if needs_token { json!([{ "bearer": [] }]) } else { json!([]) },
            "paths": self.paths,
            "components": {
                "schemas": self.responses.take_definitions(true),
                "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            },
        });
        tidy(&mut description);
        description
    }
}

fn in_path(name: &str) -> Value {
    let (about, schema) = match name {
        "id" => ("The session's id.", json!({ "type": "string" })),
        "agent" => {
            ("An agent's name or id, or `main`.", json!({ "type": "string", "examples": ["main"] }))
        }
        "number" => ("The request's `id`.", json!({ "type": "integer", "minimum": 1 })),
        "name" => (
            "A definition's name. To show one, it can end with `@VERSION`.",
            json!({ "type": "string" }),
        ),
        _ => ("An attachment's `sha256`.", json!({ "type": "string" })),
    };
    json!({ "name": name, "in": "path", "required": true, "description": about, "schema": schema })
}

fn in_query((name, schema): (&String, &Value)) -> Value {
    let mut schema = schema.clone();
    // A query leaves a parameter out, and has no null.
    if let Some(kind) = schema.get_mut("type")
        && let Some(first) = kind.get(0).cloned()
    {
        *kind = first;
    }
    json!({ "name": name, "in": "query", "description": schema.get("description"), "schema": schema })
}

fn in_header(name: &str, about: &str, schema: &Value) -> Value {
    json!({ "name": name, "in": "header", "description": about, "schema": schema })
}

/// Drops the Rust examples from descriptions, and states the bounds that Rust's integers imply.
fn tidy(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(fields) => {
            if let Some(Value::String(text)) = fields.get_mut("description") {
                *text = text.split("\n\n```").next().unwrap_or_default().replace('\n', " ");
            }
            match fields.get("format").and_then(Value::as_str) {
                Some("uint32") => drop(fields.entry("maximum").or_insert(u32::MAX.into())),
                Some("uint" | "uint64") => drop(fields.entry("maximum").or_insert(u64::MAX.into())),
                _ => {}
            }
            fields.values_mut().for_each(tidy);
        }
        _ => {}
    }
}
