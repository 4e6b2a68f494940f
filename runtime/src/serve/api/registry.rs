//! The registry's routes.

use axum::Json;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::bounds;
use super::call::{Call, Nothing};
use super::error::ApiError;
use super::lists::{List, MAX_LIMIT, Paging, checked_limit};
use super::reply::Created;
use crate::definition::{Published, check_definition};
use crate::{Definition, Error};

/// A definition in which a misspelt field is an error, since it might have been one that restricts.
pub(super) struct NewDefinition(Definition);

impl<'de> Deserialize<'de> for NewDefinition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let (fields, known) = (Map::deserialize(deserializer)?, schemars::schema_for!(Definition));
        let is_known =
            |name: &String| known.get("properties").is_some_and(|all| all.get(name).is_some());
        if let Some(name) = fields.keys().find(|name| !is_known(name)) {
            return Err(D::Error::custom(format_args!("unknown field `{name}`")));
        }
        if !fields.contains_key("name") {
            return Err(D::Error::missing_field("name"));
        }
        deputize_actors::protocol::read_json(&Value::Object(fields).to_string())
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl JsonSchema for NewDefinition {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "NewDefinition".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> Schema {
        let mut schema = Definition::json_schema(generator);
        schema.insert("additionalProperties".into(), false.into());
        schema.insert("required".into(), ["name"].into());
        schema
    }
}

/// All callers share the registry, so one who is limited to some sessions may not change it.
fn check_caller<Input>(call: &Call<Nothing, Input>) -> Result<(), ApiError> {
    let refusal =
        ApiError::forbidden("a caller who is limited to some sessions cannot change the registry");
    call.caller.labels.is_empty().then_some(()).ok_or(refusal)
}

pub(super) async fn publish(
    call: Call<Nothing, NewDefinition>,
) -> Result<Created<Published>, ApiError> {
    check_caller(&call)?;
    let (NewDefinition(definition), template) =
        (&call.body, call.host.template(&call.caller.labels));
    check_definition(definition)?;
    let most = template.terms()?.0;
    bounds::check_definition(definition, &template.preview().await?.0, &most)?;
    let (registry, key) =
        (call.host.runtime().registry()?, call.key.as_ref().map(|key| format!("publish {key}")));
    Ok(Created(registry.change_once(key.as_deref(), |it| it.publish(definition)).await?))
}

pub(super) async fn archive(call: Call) -> Result<Json<Published>, ApiError> {
    check_caller(&call)?;
    let (registry, name) = (call.host.runtime().registry()?, call.named("name"));
    let key = call.key.as_ref().map(|key| format!("archive {name} {key}"));
    Ok(Json(registry.change_once(key.as_deref(), |it| it.archive(name)).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ByName {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// The most items to give. The default is 100.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
}

/// A name is the cursor, since a new definition may come anywhere in the order.
pub(super) async fn list(call: Call<ByName>) -> Result<Json<List<Published>>, ApiError> {
    let (limit, mut data) =
        (checked_limit(call.query.limit)?, call.host.runtime().registry()?.list().await?);
    data.retain(|it| Some(&*it.definition.name) > call.query.cursor.as_deref());
    data.sort_by(|a, b| a.definition.name.cmp(&b.definition.name));
    let has_more = data.len() > limit;
    data.truncate(limit);
    Ok(Json(List {
        has_more,
        next_cursor: data.last().map(|it| it.definition.name.to_string()),
        data,
    }))
}

pub(super) async fn show(call: Call) -> Result<Json<Published>, ApiError> {
    match call.host.runtime().registry()?.get(call.named("name")).await {
        Err(error @ Error::Roster(_)) => Err(ApiError::not_found(error)),
        found => Ok(Json(found?)),
    }
}

pub(super) async fn versions(call: Call<Paging>) -> Result<Json<List<Published>>, ApiError> {
    let range = call.query.range()?;
    Ok(Json(List::of_all(
        call.host.runtime().registry()?.history(call.named("name")).await?,
        &range,
    )))
}
