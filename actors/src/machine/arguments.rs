//! Taking what a model plainly meant by a call: one rule for every tool, driven by its schema.
//!
//! Only a value that does not fit the schema as it was sent is changed, since `""` can mean "clear
//! this". One that could mean two things is left for the tool to refuse.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::profile::Profile;
use crate::prompt::calls;
use crate::protocol::ToolCall;

/// Schemas can refer to themselves.
const MAX_DEPTH: u32 = 16;

/// Mends a call's name and arguments, before anything judges or runs it.
pub(super) fn mend(call: &mut ToolCall, profile: &Profile) {
    if profile.grant(&call.name).is_none()
        && let Some(name) = name_meant(&call.name, profile)
    {
        call.name = name;
    }
    let Some(grant) = profile.grant(&call.name) else { return };
    let Ok(mut arguments) = serde_json::from_str::<Value>(&call.arguments) else { return };
    let root = &grant.spec.parameters;
    if (Schema { root, part: root, depth: 0 }).mend(&mut arguments) {
        call.arguments = arguments.to_string().into();
    }
}

/// The right form of the first argument whose type is wrong, if there is one.
pub(super) fn right_form(call: &ToolCall, profile: &Profile) -> Option<String> {
    let root = &profile.grant(&call.name)?.spec.parameters;
    let schema = Schema { root, part: root, depth: 0 };
    let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
    arguments.iter().find_map(|(name, value)| {
        let property = schema.property(name)?;
        let misfits = property.choices().iter().all(|choice| !choice.has_type_of(value));
        misfits.then(|| calls::right_form(name, property.choices().first()?.part))?
    })
}

/// The only tool that has this name in any letter case.
fn name_meant(written: &str, profile: &Profile) -> Option<Arc<str>> {
    let written = written.trim();
    let written = written.strip_prefix("functions.").unwrap_or(written);
    let mut alike = profile.specs.iter().filter(|spec| spec.name.eq_ignore_ascii_case(written));
    match (alike.next(), alike.next()) {
        (Some(only), None) => Some(only.name.clone()),
        _ => written.eq_ignore_ascii_case("Task").then(|| "Task".into()),
    }
}

/// A part of a tool's schema.
#[derive(Clone, Copy)]
struct Schema<'a> {
    root: &'a Value,
    part: &'a Value,
    depth: u32,
}

impl<'a> Schema<'a> {
    /// Says whether it changed the value.
    fn mend(self, value: &mut Value) -> bool {
        let choices = self.choices();
        let mut changed = false;
        if !choices.iter().any(|choice| choice.fits(value)) {
            let mut meanings = choices.iter().filter_map(|choice| choice.meaning(value));
            let Some(meant) = meanings.next().filter(|first| meanings.all(|it| it == *first))
            else {
                return false;
            };
            (*value, changed) = (meant, true);
        }
        // If two choices fit, there is no telling which of them its parts are for.
        let mut fitting = choices.iter().filter(|choice| choice.fits(value));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => only.mend_parts(value) || changed,
            _ => changed,
        }
    }

    fn mend_parts(self, value: &mut Value) -> bool {
        let mut changed = false;
        match value {
            Value::Array(items) => {
                let Some(schema) = self.at(self.part.get("items")) else { return false };
                for item in items {
                    changed |= schema.mend(item);
                }
            }
            Value::Object(fields) => fields.retain(|name, value| {
                let Some(schema) = self.property(name) else { return true };
                let is_left_out = is_blank(value)
                    && !self.requires(name)
                    && !schema.choices().iter().any(|choice| choice.fits(value));
                changed |= is_left_out || schema.mend(value);
                !is_left_out
            }),
            _ => {}
        }
        changed
    }

    /// What a value that does not fit this schema was plainly meant as.
    fn meaning(self, value: &Value) -> Option<Value> {
        let meant = match value {
            Value::String(text) => self.meaning_of_text(text.trim())?,
            Value::Number(number) if self.allows("integer") => {
                number.to_string().strip_suffix(".0")?.parse::<i64>().ok()?.into()
            }
            // A fraction may have lost digits, as version 1.10 would.
            Value::Number(number) if !number.is_f64() && self.allows("string") => {
                number.to_string().into()
            }
            Value::Number(_) | Value::Object(_) if self.allows("array") => {
                Value::Array(vec![value.clone()])
            }
            _ => return None,
        };
        self.fits(&meant).then_some(meant)
    }

    fn meaning_of_text(self, text: &str) -> Option<Value> {
        let is_alike =
            |choice: &&Value| choice.as_str().is_some_and(|it| it.eq_ignore_ascii_case(text));
        let mut alike =
            self.part.get("enum").and_then(Value::as_array).into_iter().flatten().filter(is_alike);
        if let Some(choice) = alike.next() {
            return alike.next().is_none().then(|| choice.clone());
        }
        let is_word = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text));
        match serde_json::from_str(&if is_word { text.to_lowercase() } else { text.into() }) {
            Ok(Value::String(_)) => None,
            Ok(parsed) if self.fits(&parsed) => Some(parsed),
            Ok(parsed) if self.allows("integer") => self.meaning(&parsed),
            // `a, b` could be one item or two, and `['a']` is a list gone wrong.
            _ if text.is_empty() || text.contains([',', '\n', '[', '{']) => None,
            _ => Some(Value::Array(vec![text.into()])),
        }
    }

    /// Whether the value itself fits, whatever its parts do.
    fn fits(self, value: &Value) -> bool {
        let choices = self.part.get("enum").and_then(Value::as_array);
        self.has_type_of(value)
            && choices.is_none_or(|choices| choices.contains(value))
            && self.part.get("const").is_none_or(|only| only == value)
    }

    fn has_type_of(self, value: &Value) -> bool {
        match value {
            _ if self.part.get("type").is_none() => true,
            Value::Null => {
                self.allows("null") || self.part.get("nullable") == Some(&Value::Bool(true))
            }
            Value::Bool(_) => self.allows("boolean"),
            Value::Number(number) => {
                self.allows("number") || !number.is_f64() && self.allows("integer")
            }
            Value::String(_) => self.allows("string"),
            Value::Array(_) => self.allows("array"),
            Value::Object(_) => self.allows("object"),
        }
    }

    fn allows(self, kind: &str) -> bool {
        match self.part.get("type") {
            Some(Value::Array(kinds)) => kinds.iter().any(|it| it == kind),
            only => only.is_some_and(|it| it == kind),
        }
    }

    fn requires(self, name: &str) -> bool {
        self.part
            .get("required")
            .and_then(Value::as_array)
            .is_some_and(|all| all.iter().any(|it| it == name))
    }

    fn property(self, name: &str) -> Option<Self> {
        let named = self.part.get("properties").and_then(|all| all.get(name));
        self.at(named.or_else(|| self.part.get("additionalProperties")))
    }

    /// The schemas of which a value must fit one, with references followed.
    fn choices(self) -> Vec<Self> {
        let follow = |schema: Self| {
            let pointer =
                schema.part.get("$ref").or_else(|| schema.part.get("allOf")?.get(0)?.get("$ref"));
            let target = pointer.and_then(|it| self.root.pointer(it.as_str()?.strip_prefix('#')?));
            schema.at(target).unwrap_or(schema)
        };
        let schema = follow(self);
        let listed =
            schema.part.get("anyOf").or_else(|| schema.part.get("oneOf")).and_then(Value::as_array);
        match listed.filter(|_| schema.part.get("properties").is_none()) {
            Some(listed) => listed.iter().map(|part| follow(Self { part, ..schema })).collect(),
            None => vec![schema],
        }
    }

    fn at(self, part: Option<&'a Value>) -> Option<Self> {
        let part = part.filter(|part| part.is_object() && self.depth < MAX_DEPTH)?;
        Some(Self { part, depth: self.depth + 1, ..self })
    }
}

/// What models send for an argument that they mean to leave out.
fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| ["", "null"].contains(&text.trim()))
}
