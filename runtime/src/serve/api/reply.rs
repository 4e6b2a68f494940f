//! What a route can answer. Each type says both how it is sent and how it is described.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Turn;
use crate::command::HostReply;

pub(super) trait Answer: IntoResponse {
    /// The `responses` of an operation, without its errors.
    fn describe(schemas: &mut SchemaGenerator) -> Value;
}

pub(super) fn json_of<T: JsonSchema>(description: &str, schemas: &mut SchemaGenerator) -> Value {
    json!({ "description": description, "content": { "application/json": { "schema": schemas.subschema_for::<T>() } } })
}

impl<T: Serialize + JsonSchema> Answer for Json<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({ "200": json_of::<T>("It is as follows.", schemas) })
    }
}

pub(super) struct Created<T>(pub(super) T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<T: Serialize + JsonSchema> Answer for Created<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({ "201": json_of::<T>("It was made, now or under the same Idempotency-Key.", schemas) })
    }
}

pub(super) struct Deleted;

impl IntoResponse for Deleted {
    fn into_response(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

impl Answer for Deleted {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({ "204": { "description": "It is gone." } })
    }
}

/// What became of a command.
#[derive(Serialize, JsonSchema)]
pub(super) struct Commanded {
    /// Whether the session's host has carried it out. If not, it waits in the journal until the session is resumed.
    applied: bool,
    /// What the session answered.
    pub(super) reply: Option<HostReply>,
    /// The turn, as it ended or paused, if the request waited for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) turn: Option<Turn>,
}

impl From<Option<HostReply>> for Commanded {
    fn from(reply: Option<HostReply>) -> Self {
        Self { applied: reply.is_some(), reply, turn: None }
    }
}

impl IntoResponse for Commanded {
    fn into_response(self) -> Response {
        (if self.applied { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(self))
            .into_response()
    }
}

impl Answer for Commanded {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({
            "200": json_of::<Self>("It was carried out, and is committed.", schemas),
            "202": json_of::<Self>("It is stored, and no process hosts the session.", schemas),
        })
    }
}
