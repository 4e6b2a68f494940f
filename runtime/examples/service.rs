//! A support desk for two tenants. Each ticket is a session, and each tenant has a budget. A reply is
//! streamed and typed, and a large refund waits for a person, even across a restart.
//!
//! ```sh
//! cargo run -p deputize --example service    # port 8080 and a stand-in model, which needs no key
//! cargo run -p deputize --example service -- 8080 anthropic:claude-sonnet-4-6
//! curl -N 127.0.0.1:8080/acme/17 --json '{"text": "Refund me", "files": [{"data": "'$(base64 -w0 shot.png)'"}]}'
//! curl -X POST 127.0.0.1:8080/acme/17/approve/1    # after Ctrl-C and a new start, if you like
//! ```

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Sse, sse};
use axum::{Json, Router, routing::post};
use deputize::model::{Model, Reply};
use deputize::session::AskRequest;
use deputize::{Allowance, Attachment, Error, Runtime, Session, Tool, Usage};
use deputize::{hook::Decision, journal::SqliteJournal, testing::model_fn};
use futures::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// What tools know of a session, and no model sees. A real one would hold a database pool too.
#[derive(Clone, Copy)]
struct Tenant {
    name: &'static str,
    refund_limit: u32,
}

const TENANTS: [Tenant; 2] =
    [Tenant { name: "acme", refund_limit: 50 }, Tenant { name: "globex", refund_limit: 500 }];

#[derive(Deserialize)]
struct Question {
    text: String,
    #[serde(default)]
    files: Vec<Attachment>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the client reads it")]
struct Answer {
    reply: String,
    resolved: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    dollars: u32,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let port: u16 = args.next().map_or(Ok(8080), |port| port.parse())?;
    let refund =
        Tool::with_context("refund", "Pays a customer back", |it: Refund, call| async move {
            let tenant: &Tenant = call.get().ok_or("The session has no tenant.")?;
            Ok(format!("{} has paid back ${}", tenant.name, it.dollars))
        })
        .ask_when(|it: Refund, call| {
            call.get().is_none_or(|by: &Tenant| it.dollars > by.refund_limit)
        });
    let runtime = Runtime::builder()
        .model(args.next().map_or_else(|| stand_in().into(), deputize::model::ModelChoice::from))
        .journal(SqliteJournal::open("desk.db")?)
        .without_file_tools()
        .tool(refund)
        .coordinator_calls_tools(true)
        .build()?;
    for tenant in TENANTS {
        runtime.set_budget(tenant.name, Allowance::tokens(1_000_000)).await?;
    }

    let app = Router::new()
        .route("/{tenant}/{ticket}", post(ask))
        .route("/{tenant}/{ticket}/approve/{request}", post(approve))
        .layer(DefaultBodyLimit::max(2 * Attachment::MAX_BYTES))
        .with_state(runtime.clone());
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("POST a question to http://{}/acme/17", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app) => served?,
        _ = tokio::signal::ctrl_c() => runtime.shutdown().await,
    }
    Ok(())
}

type Refused = (StatusCode, String);

/// A real desk would take the tenant from the caller's credentials.
async fn open(runtime: &Runtime, tenant: &str, ticket: &str) -> Result<Session, Refused> {
    let known = TENANTS.into_iter().find(|it| it.name == tenant);
    let tenant = known.ok_or((StatusCode::NOT_FOUND, "There is no such tenant.".into()))?;
    let session = runtime.open(ticket).label("tenant", tenant.name).budget(tenant.name);
    let instructions = format!("You are the support desk of {}.", tenant.name);
    session.context(tenant).instructions(instructions).await.map_err(refused)
}

async fn ask(
    State(runtime): State<Runtime>,
    Path((tenant, ticket)): Path<(String, String)>,
    Json(question): Json<Question>,
) -> Result<impl IntoResponse, Refused> {
    let ask = open(&runtime, &tenant, &ticket).await?.ask(question.text);
    let ask = question.files.into_iter().fold(ask, AskRequest::attach);
    let updates = ask.typed::<Answer>().stream().await.map_err(refused)?;
    Ok(Sse::new(updates.map(|update| anyhow::Ok(sse::Event::default().json_data(update?)?))))
}

async fn approve(
    State(runtime): State<Runtime>,
    Path((tenant, ticket, request)): Path<(String, String, u32)>,
) -> Result<impl IntoResponse, Refused> {
    let session = open(&runtime, &tenant, &ticket).await?;
    session.decide(request, Decision::approve(), "the desk's manager").await.map_err(refused)?;
    Ok(Json(session.quiet().await.map_err(refused)?))
}

#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn refused(error: Error) -> Refused {
    let status = match error {
        Error::Refused(_) | Error::Id(_) => StatusCode::BAD_REQUEST,
        Error::LabelMismatch { .. } => StatusCode::FORBIDDEN,
        Error::HostedElsewhere(_) => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string())
}

/// Refunds $120, and then says what came of that.
fn stand_in() -> impl Model {
    model_fn(|request| async move {
        let reply = match request.last_results() {
            [] => Reply::call("refund", json!({ "dollars": 120 })),
            [result, ..] => {
                let files = request.attachments().count();
                let reply = format!("I looked at {files} file(s). {}.", result.content);
                Reply::text(json!({ "reply": reply, "resolved": !result.is_error }).to_string())
            }
        };
        Ok(reply.usage(Usage::new(400, 30)))
    })
}
