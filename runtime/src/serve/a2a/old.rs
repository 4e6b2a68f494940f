//! Calls in A2A 0.3, put to the same handler.

use std::sync::Arc;

use a2a::{A2AError, JsonRpcId, JsonRpcRequest, JsonRpcResponse, StreamResponse, methods};
use a2a_pb::protojson_conv::{self, ProtoJsonPayload};
use a2a_server::sse::sse_jsonrpc_stream;
use a2a_server::{RequestHandler, ServiceParams};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::Value;

use super::handler::Handler;
use crate::serve::guard::MAX_BODY_BYTES;
use crate::support::old_a2a::{self, downgrade, downgrade_response, upgrade};

/// The names of the methods tell the versions apart, since only those of 0.3 have a slash.
pub(super) async fn unless_current(
    State(handler): State<Arc<Handler>>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    // The guard has read all of it already.
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
    let is_of_other_type = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|it| !it.to_str().is_ok_and(|it| it.contains("json")));
    match serde_json::from_slice::<JsonRpcRequest>(&body) {
        Ok(call) if call.method.contains('/') => answer(&handler, call, None).await,
        Err(error) if is_of_other_type && !error.is_data() => {
            refuse(JsonRpcId::Null, &A2AError::content_type_not_supported())
        }
        _ => next.run(Request::from_parts(head, Body::from(body))).await,
    }
}

/// 0.3 has no tenants, so each collaborator has a URL.
pub(super) async fn for_collaborator(
    State(handler): State<Arc<Handler>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Response {
    match serde_json::from_slice(&body) {
        Ok(call) => answer(&handler, call, Some(name)).await,
        Err(error) => refuse(JsonRpcId::Null, &A2AError::invalid_request(error.to_string())),
    }
}

async fn answer(handler: &Handler, call: JsonRpcRequest, tenant: Option<String>) -> Response {
    let id = call.id.clone();
    Box::pin(carry_out(handler, call, tenant)).await.unwrap_or_else(|error| refuse(id, &error))
}

async fn carry_out(
    handler: &Handler,
    call: JsonRpcRequest,
    tenant: Option<String>,
) -> Result<Response, A2AError> {
    let (mut params, none) = (upgrade(&call.params.unwrap_or_default()), &ServiceParams::new());
    params
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.extend(tenant.clone().map(|name| ("tenant".into(), name.into()))));
    let stream = |updates: BoxStream<'static, Result<StreamResponse, A2AError>>| {
        let updates = updates.map(|update| Ok(downgrade_response(&json_of(&update?)?)));
        Ok(sse_jsonrpc_stream(call.id.clone(), updates.boxed()).into_response())
    };
    let result =
        match old_a2a::METHODS.iter().find(|(_, old)| *old == call.method).map(|(new, _)| *new) {
            Some(methods::SEND_MESSAGE) => {
                downgrade_response(&json_of(&handler.send_message(none, read(params)?).await?)?)
            }
            Some(methods::GET_TASK) => {
                downgrade(&json_of(&handler.get_task(none, read(params)?).await?)?, Some("task"))
            }
            Some(methods::CANCEL_TASK) => {
                downgrade(&json_of(&handler.cancel_task(none, read(params)?).await?)?, Some("task"))
            }
            Some(methods::SEND_STREAMING_MESSAGE) => {
                return stream(handler.send_streaming_message(none, read(params)?).await?);
            }
            Some(methods::SUBSCRIBE_TO_TASK) => {
                return stream(handler.subscribe_to_task(none, read(params)?).await?);
            }
            _ if call.method.starts_with("tasks/pushNotificationConfig/") => {
                return Err(A2AError::push_notification_not_supported());
            }
            _ => return Err(A2AError::method_not_found(&format!("{:.80}", call.method))),
        };
    Ok(Json(JsonRpcResponse::success(call.id, result)).into_response())
}

fn read<T: ProtoJsonPayload>(params: Value) -> Result<T, A2AError> {
    protojson_conv::from_value(params).map_err(|error| A2AError::invalid_params(error.to_string()))
}

fn json_of(payload: &impl ProtoJsonPayload) -> Result<Value, A2AError> {
    protojson_conv::to_value(payload).map_err(|error| A2AError::internal(error.to_string()))
}

fn refuse(id: JsonRpcId, error: &A2AError) -> Response {
    Json(JsonRpcResponse::error(id, error.to_jsonrpc_error())).into_response()
}
