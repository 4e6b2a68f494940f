//! Spans, as a collector on loopback receives them.

use axum::Json;

use super::{flags, team};
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

/// The spans of one `run` of the team.
async fn collect(variables: &[(&str, &str)]) -> Vec<Value> {
    let (spans, listener) = (
        Arc::new(Mutex::new(Vec::new())),
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let (kept, endpoint) = (spans.clone(), format!("http://{}", listener.local_addr().unwrap()));
    let receive = axum::routing::post(move |Json(export): Json<Value>| async move {
        kept.lock().extend(
            export["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone(),
        );
        "{}"
    });
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/v1/traces", receive)).into_future(),
    );

    let (mock, cli) = (Mock::start(team).await, Cli::new(&[("note.txt", "swordfish")]));
    let mut run = cli.command(BINARY, &format!("run Whisper {}", flags(&mock)));
    run.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    Ran::of(run.envs(variables.iter().copied()).spawn().unwrap()).await.ok();
    spans.lock().clone()
}

fn attribute<'a>(span: &'a Value, key: &str) -> &'a Value {
    let found = span["attributes"].as_array().unwrap().iter().find(|it| it["key"] == key);
    found.unwrap_or_else(|| panic!("{key} is not in {span}"))["value"]
        .as_object()
        .unwrap()
        .values()
        .next()
        .unwrap()
}

#[tokio::test]
async fn a_delegates_spans_are_under_its_spawners_and_have_no_text() {
    let spans = collect(&[]).await;
    let parent = |span: &&Value| spans.iter().find(|it| it["spanId"] == span["parentSpanId"]);
    let path = |span| {
        let names =
            std::iter::successors(Some(span), parent).map(|it| it["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" < ")
    };
    let count = |wanted: &str| spans.iter().filter(|&span| path(span) == wanted).count();

    let delegate = "invoke_agent general-purpose < invoke_agent coordinator";
    let own_calls = count("chat small < invoke_agent coordinator");
    let others = [
        "invoke_agent coordinator",
        delegate,
        &format!("chat small < {delegate}"),
        &format!("execute_tool Read < {delegate}"),
    ];
    assert_eq!(
        (others.map(count), spans.len()),
        ([1, 2, 4, 2], 9 + own_calls),
        "{:#?}",
        spans.iter().map(path).collect::<Vec<_>>()
    );
    assert!(spans.iter().all(|span| span["traceId"] == spans[0]["traceId"]));

    let chat = spans.iter().find(|span| span["name"] == "chat small").unwrap();
    let keys = [
        "gen_ai.operation.name",
        "gen_ai.provider.name",
        "gen_ai.request.model",
        "gen_ai.usage.input_tokens",
    ];
    assert_eq!(keys.map(|key| attribute(chat, key)), ["chat", "openai", "small", "10"]);
    let all = json!(spans).to_string();
    assert!(
        !["Whisper", "swordfish", "note.txt", "Task of"].iter().any(|text| all.contains(text)),
        "{all}"
    );
}

#[tokio::test]
async fn text_is_exported_when_it_is_asked_for() {
    let spans = collect(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")]).await;
    let named = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    assert_has!(attribute(named("chat small"), "gen_ai.input.messages"), "Whisper");
    assert_has!(attribute(named("chat small"), "gen_ai.output.messages"), "tool_call");
    assert_has!(attribute(named("execute_tool Read"), "gen_ai.tool.call.result"), "swordfish");
}
