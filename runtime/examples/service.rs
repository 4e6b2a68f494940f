//! A web service that embeds a team: `POST /ask` starts a session, and streams its events as
//! server-sent events until the turn ends.
//!
//! ```sh
//! cargo run -p deputize --example service    # port 8080 and a stand-in model, which needs no key
//! cargo run -p deputize --example service -- 8080 anthropic:claude-sonnet-4-6
//! curl -N http://127.0.0.1:8080/ask -d 'Should we rewrite the parser?'
//! ```

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use deputize::event::Event;
use deputize::model::{Model, Reply};
use deputize::testing::model_fn;
use deputize::{Definition, Error, Runtime};
use futures::StreamExt;
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let port: u16 = args.next().map_or(Ok(8080), |port| port.parse())?;
    let builder = match args.next() {
        Some(name) => Runtime::builder().model(name),
        None => Runtime::builder().model(stand_in()),
    };
    let researcher = Definition::new("researcher", "Finds facts").tools(["Read", "Grep"]);
    let app = Router::new().route("/ask", post(ask)).with_state(builder.agent(researcher).build()?);

    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("POST a question to http://{}/ask", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// The stream owns the session, so a client that hangs up suspends it.
async fn ask(State(runtime): State<Runtime>, question: String) -> Response {
    let events = async { runtime.session().start().await?.ask(question).events().await };
    match events.await {
        Ok(events) => Sse::new(events.map(frame)).keep_alive(KeepAlive::default()).into_response(),
        Err(Error::Refused(why)) => (StatusCode::BAD_REQUEST, why.to_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn frame(event: Result<Event, Error>) -> anyhow::Result<sse::Event> {
    let event = event?;
    Ok(sse::Event::default().id(event.seq.to_string()).json_data(&event)?)
}

/// A coordinator that spawns two researchers, waits for both, and sums up.
fn stand_in() -> impl Model {
    model_fn(|request| async move {
        let research = |prompt: &str| {
            json!({
                "subagent_type": "researcher",
                "description": prompt,
                "prompt": prompt,
                "run_in_background": false,
            })
        };
        Ok(match (request.origin().parent, request.messages().len()) {
            (None, 1) => Reply::call("Agent", research("Find the case for"))
                .and_call("Agent", research("Find the case against")),
            (None, _) => Reply::text("There is a case on each side."),
            (Some(_), _) => Reply::text("I found one."),
        })
    })
}
