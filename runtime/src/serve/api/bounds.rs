//! What a client may ask of a new session or a definition: never more than the server allows.

use std::collections::BTreeMap;

use deputize_actors::protocol::Catalog;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::Labels;
use super::error::ApiError;
use crate::{Definition, Limits, Runtime};

/// Such labels say which programs a resume starts, and which server hosts the session.
const RESERVED: &str = "deputize.";
pub(super) const MAX_LABELS: usize = 32;
const MAX_LABEL_BYTES: usize = 512;

/// Limits by name. Each may be lower than the server's, and none higher.
#[derive(Default, Deserialize)]
pub(super) struct AskedLimits(BTreeMap<String, Value>);

impl AskedLimits {
    pub(super) fn within(&self, most: &Limits) -> Result<Limits, ApiError> {
        let mut limits = most.clone();
        for (name, value) in &self.0 {
            match value {
                Value::String(text) => limits.set(name, text)?,
                Value::Null => limits.set(name, "none")?,
                other => limits.set(name, &other.to_string())?,
            }
        }
        match limits.first_above(most) {
            Some(("budgets", _)) => {
                Err(ApiError::forbidden("only the server chooses a session's budgets"))
            }
            Some((name, most)) => Err(ApiError::forbidden(format_args!(
                "the server's {name} is {most}, and a client cannot allow more"
            ))),
            None => Ok(limits),
        }
    }
}

impl JsonSchema for AskedLimits {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Limits".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Limits by name, such as {\"max_tokens\": 200000, \"run_timeout\": \"5m\"}. None may allow more than the server's.",
            "type": "object",
            "propertyNames": { "enum": Limits::NAMES },
            "additionalProperties": { "type": ["number", "string", "null"] },
        })
    }
}

pub(super) fn is_reserved(label: &str) -> bool {
    label.starts_with(RESERVED)
}

/// The labels that a client asks for, with those that are `fixed` for it.
pub(super) fn labels_with(mut asked: Labels, fixed: &Labels) -> Result<Labels, ApiError> {
    for (key, value) in fixed {
        if asked.insert(key.clone(), value.clone()).is_some_and(|it| it != *value) {
            return Err(ApiError::forbidden(format_args!(
                "the label {key:?} is not the client's to choose"
            )));
        }
    }
    Ok(asked)
}

pub(super) fn check_labels(asked: &Labels) -> Result<(), ApiError> {
    if asked.len() > MAX_LABELS {
        return Err(ApiError::malformed(format_args!("a session can have {MAX_LABELS} labels")));
    }
    let is_unfit = |(key, value): &(&String, &String)| {
        key.is_empty()
            || key.contains('=')
            || is_reserved(key)
            || key.len() + value.len() > MAX_LABEL_BYTES
    };
    asked.iter().find(is_unfit).map_or(Ok(()), |(key, _)| {
        Err(ApiError::unprocessable(format_args!(
            "{key:?} cannot be a label: a key has no = and does not begin with {RESERVED}, and with its value has 1 to {MAX_LABEL_BYTES} bytes"
        )))
    })
}

/// A definition's budgets replace the session's, so one from the registry is held to the server's.
pub(super) fn check_definition(
    definition: &Definition,
    team: &Catalog,
    most: &Limits,
) -> Result<(), ApiError> {
    let mut asked = most.clone();
    asked.max_turns = definition.max_turns.unwrap_or(most.max_turns);
    asked.agent_max_tokens = definition.max_tokens.or(most.agent_max_tokens);
    asked.agent_max_cost = definition.max_cost.or(most.agent_max_cost);
    let model = definition.model.as_deref().and_then(|it| team.models.resolve(it));
    let is_usual = |model: &_| team.models.default.as_ref() == Some(model);
    let cause = match (asked.first_above(most), model) {
        (Some((name, most)), _) => format!("allows more than the server's {name}, which is {most}"),
        (_, Some(model)) if !team.models.allows(&model) && !is_usual(&model) => {
            format!("names {model}, which is not among the server's choices")
        }
        _ => return Ok(()),
    };
    Err(ApiError::forbidden(format_args!("the definition {:?} {cause}", definition.name)))
}

/// The same for each member of a team, but for those that the server itself has loaded.
pub(super) fn check_team(team: &Catalog, runtime: &Runtime, most: &Limits) -> Result<(), ApiError> {
    let is_loaded = |it: &Definition| {
        let own = runtime.inner.teams.loaded(&it.name);
        own.is_some_and(|own| {
            (own.max_turns, own.max_tokens, own.max_cost, &own.model)
                == (it.max_turns, it.max_tokens, it.max_cost, &it.model)
        })
    };
    let members = team.delegates.iter().chain([&team.coordinator]);
    members.filter(|it| !is_loaded(it)).try_for_each(|it| check_definition(it, team, most))
}
