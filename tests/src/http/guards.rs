//! What the API refuses. Every request here goes to a server of the test's own, on loopback.

use deputize::serve::Caller;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

#[tokio::test]
async fn every_described_route_needs_the_token_and_refuses_other_sites() {
    let runtime = team(echo()).build().unwrap();
    let api = serve(&runtime).await;
    let stranger = Client { headers: Vec::new(), ..api.clone() };
    let description = api.get("/openapi.json").await.is(200);
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() > 20);
    for (path, methods) in paths.iter().filter_map(|(it, all)| Some((it.strip_prefix("/v1")?, all)))
    {
        for method in methods.as_object().unwrap().keys() {
            let send = |client: Client| {
                Answer::of(client.request(method.to_uppercase().parse().unwrap(), path))
            };
            send(stranger.clone()).await.fails(401);
            send(stranger.with("authorization", "Bearer sesam")).await.fails(401);
            send(api.with("host", "other.example")).await.fails(403);
            for origin in ["https://other.example", "http://localhost:1", "null"] {
                send(api.with("origin", origin)).await.fails(403);
            }
        }
    }
    assert_eq!(stranger.get("/../healthz").await.is(200), json!({ "status": "ok" }));
    let page = stranger.request(Method::GET, "/../console/").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has!(policy, "default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'");
    assert!(!policy.contains("unsafe"));
}

#[tokio::test]
async fn bad_requests_are_refused_in_one_form_and_change_nothing() {
    let runtime = team(echo()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let messages = format!("{session}/messages");
    for (body, status, why) in [
        (json!({}), 400, "message"),
        (json!(["Hi"]), 400, "object"),
        (json!({ "message": "Hi", "too": "ant" }), 400, "too"),
        (json!({ "message": " " }), 422, "empty"),
        (json!({ "message": "Hi", "to": "ant" }), 404, "ant"),
        (json!({ "message": "Hi", "schema": { "type": 7 } }), 422, "schema"),
        (json!({ "message": "x".repeat(2 << 20) }), 413, "MiB"),
    ] {
        assert_has!(api.post(&messages, body).await.fails(status), why);
    }
    let form = api.request(Method::POST, &messages).header("content-type", "text/plain");
    Answer::of(form.body(r#"{"message":"Hi"}"#)).await.fails(415);
    api.get("/sessions?limit=0").await.fails(400);
    api.get("/sessions?lable=a=b").await.fails(400);
    api.with("last-event-id", "five").get(&format!("{session}/events")).await.fails(400);
    api.get("/nothing").await.fails(404);
    api.delete("/sessions").await.fails(405);
    assert_has!(
        api.post("/sessions", json!({ "coordinator": "nobody" })).await.fails(404),
        "nobody"
    );
    assert_eq!(api.column("/sessions", "prompt").await, [Value::Null]);
}

#[tokio::test]
async fn a_client_can_lower_limits_and_raise_none() {
    let runtime = team(echo()).build().unwrap();
    let api = listen(Api::new(&runtime).session(|it, _| it.set("max_tokens", "1000"))).await;
    for limits in [
        json!({ "max_tokens": 1001 }),
        json!({ "max_tokens": null }),
        json!({ "max_concurrent": 7 }),
        json!({ "max_depth": "2" }),
        json!({ "run_timeout": "1h" }),
        json!({ "schedule_interval": "1s" }),
        json!({ "budgets": "another's" }),
    ] {
        api.post("/sessions", json!({ "limits": limits })).await.fails(403);
    }
    api.post("/sessions", json!({ "labels": { "deputize.recipe": "{}" } })).await.fails(422);
    api.post("/sessions", json!({ "workspace": "/" })).await.fails(400);
    api.post("/sessions", json!({ "limits": { "max_concurrent": 0 } })).await.fails(422);

    let session = api.start(json!({ "limits": { "max_concurrent": 2 } })).await;
    let limits = api.get(&session).await.is(200)["limits"].take();
    assert_eq!((&limits["max_concurrent"], &limits["max_tokens"]), (&json!(2), &json!(1000)));
}

#[tokio::test]
async fn a_mounted_router_keeps_each_caller_to_their_label() {
    let runtime = team(echo()).build().unwrap();
    assert_has!(Api::new(&runtime).router().await.unwrap_err(), "needs an authoriser or a token");
    let api = Api::new(&runtime).authoriser(|request| async move {
        let tenant = request.headers.get("x-tenant")?.to_str().ok()?;
        Some(Caller::new(tenant).label("tenant", tenant))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/desk/v1", listener.local_addr().unwrap());
    let app = axum::Router::new().nest("/desk", api.router().await.unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    let nobody = Client { url, headers: Vec::new(), _server: None };
    let (acme, globex) = (nobody.with("x-tenant", "acme"), nobody.with("x-tenant", "globex"));

    nobody.get("/sessions").await.fails(401);
    let session = acme.keyed("k").start(json!({})).await;
    assert_ne!(session, globex.keyed("k").start(json!({})).await);
    assert_eq!(acme.column("/sessions", "labels").await, [json!({ "tenant": "acme" })]);
    assert!(globex.column("/sessions?label=tenant=acme", "id").await.is_empty());
    globex.post("/sessions", json!({ "labels": { "tenant": "acme" } })).await.fails(403);
    globex.post("/agents", json!({ "name": "spy", "description": "Spies" })).await.fails(403);
    for path in ["", "/events", "/agents", "/agents/main/items", "/turns", "/approvals"] {
        globex.get(&format!("{session}{path}")).await.fails(404);
    }
    globex.post(&format!("{session}/messages"), json!({ "message": "Hi" })).await.fails(404);
    globex.post(&format!("{session}/branch"), json!({})).await.fails(404);
    globex.delete(&session).await.fails(404);

    acme.post(&format!("{session}/branch"), json!({})).await.is(201);
    assert_eq!(acme.column("/sessions", "id").await.len(), 2);
    let page = nobody.request(Method::GET, "/../console").send().await.unwrap();
    assert!(page.url().path() == "/desk/console/" && page.status() == 200);
}

#[tokio::test]
async fn streams_and_bodies_are_bounded_while_other_requests_go_on() {
    let runtime = team(echo()).build().unwrap();
    let api = listen(Api::new(&runtime).max_connections(4)).await;
    let session = api.start(json!({})).await;
    let events = format!("{session}/events");
    let _held = [api.stream(&events).await, api.stream(&events).await, api.stream(&events).await];
    assert_has!(api.get(&events).await.fails(503), "max_connections");
    api.get(&session).await.is(200);

    let address = api.url.trim_start_matches("http://").trim_end_matches("/v1");
    let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
    let head = b"POST /v1/sessions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 40000000\r\n\r\n";
    stream.write_all(head).await.unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");
}
