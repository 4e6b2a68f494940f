//! Finding the JSON in a reply, and holding it to a schema.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{MAX_MESSAGE_BYTES, Refusal, check_value};

/// How many faults a model is told of at once.
const MAX_FAULTS: usize = 5;
/// How many pieces of JSON in one reply are tried.
const MAX_CANDIDATES: usize = 32;

/// Inlined and untitled, since some providers take no `$ref` and all charge for every word.
pub fn inline_schema<T: JsonSchema>() -> schemars::Schema {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

/// Refuses a schema that no answer could be checked against. None is ever fetched.
pub fn check_schema(schema: &Value) -> Result<(), Refusal> {
    check_value("the schema", schema)?;
    let bytes = schema.to_string().len();
    if bytes > MAX_MESSAGE_BYTES {
        return Err(Refusal::TooLarge { what: "the schema", bytes });
    }
    validator(schema).map(drop).map_err(|cause| Refusal::InvalidSchema { cause })
}

/// The part of a reply that is JSON and fits, or why there is none.
pub(crate) fn fitting_json<'a>(reply: &'a str, schema: &Value) -> Result<&'a str, String> {
    let validator = validator(schema)?;
    find_json(reply, |json| {
        let value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let faults: Vec<String> =
            validator.iter_errors(&value).take(MAX_FAULTS).map(|it| fault(&it)).collect();
        if faults.is_empty() { Ok(json) } else { Err(faults.join("; ")) }
    })
}

/// What `read` makes of the JSON in a reply: the whole reply, a fenced block, or else an object or list in
/// its prose. If it takes two that differ, neither is the answer. If it takes none, the error is its first.
pub fn find_json<'a, T>(
    reply: &'a str,
    read: impl Fn(&'a str) -> Result<T, String>,
) -> Result<T, String> {
    let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_json(&reply) {
        return read(reply.trim());
    }
    let fenced = reply.split("```").skip(1).step_by(2);
    let fenced = fenced.map(|it| it.trim_start_matches(char::is_alphabetic).trim()).filter(is_json);
    let value = |json| serde_json::from_str::<Value>(json).ok();
    let mut misfit = None;
    for candidates in [fenced.collect(), bracketed(reply)] {
        let mut fitting = candidates.into_iter().take(MAX_CANDIDATES).filter_map(|json| {
            read(json).map_err(|cause| misfit.get_or_insert(cause)).ok().zip(Some(json))
        });
        if let Some((found, json)) = fitting.next() {
            return match fitting.find(|&(_, other)| value(other) != value(json)) {
                Some(_) => Err("it has more than one JSON value that fits; give only one".into()),
                None => Ok(found),
            };
        }
    }
    Err(misfit.unwrap_or_else(|| "it has no valid JSON".into()))
}

/// Reads JSON as a `T`. The error names the field that does not fit.
pub fn read_json<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let (inner, path) = (error.inner(), error.path());
        let (text, place) =
            (inner.to_string(), format!(" at line {} column {}", inner.line(), inner.column()));
        match text.strip_suffix(&place).filter(|_| inner.is_data()) {
            Some(cause) if path.iter().len() > 0 => format!("`{path}`: {cause}"),
            cause => cause.unwrap_or(&text).to_owned(),
        }
    })?;
    reader.end().map(|()| value).map_err(|error| error.to_string())
}

fn validator(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| fault(&error))
}

fn fault(error: &jsonschema::ValidationError<'_>) -> String {
    // The message quotes the value, which can be as long as the reply.
    let whole = error.to_string();
    let cause = if whole.len() > 200 { error.masked().to_string() } else { whole };
    match error.instance_path().as_str() {
        "" => cause,
        path => format!("at {path}, {cause}"),
    }
}

/// The outermost objects and lists, the longest first. It reads each byte about once.
fn bracketed(mut text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(rest) = text.find(['{', '[']).and_then(|start| text.get(start..)) {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let read = match values.next() {
            Some(Ok(_)) => {
                found.extend(rest.get(..values.byte_offset()));
                values.byte_offset()
            }
            // What is inside broken JSON is no answer by itself.
            Some(Err(_)) if starts_as_object(rest) => closing_bracket(rest).unwrap_or(rest.len()),
            Some(Err(error)) if !error.is_eof() => {
                let lines = rest.split_inclusive('\n').take(error.line().saturating_sub(1));
                lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
            }
            _ => break,
        };
        text = rest.get(rest.ceil_char_boundary(read.max(1))..).unwrap_or_default();
    }
    found.sort_by_key(|json| std::cmp::Reverse(json.len()));
    found
}

/// Whether it opens an object, or a list of them, rather than being a bracket in prose.
fn starts_as_object(text: &str) -> bool {
    let inside = text.strip_prefix('[').unwrap_or(text).trim_start().strip_prefix('{');
    inside.is_some_and(|it| it.trim_start().starts_with('"'))
}

fn closing_bracket(text: &str) -> Option<usize> {
    let mut depth = 0_isize;
    text.bytes().position(|byte| {
        depth += isize::from(b"{[".contains(&byte)) - isize::from(b"}]".contains(&byte));
        depth == 0
    })
}
