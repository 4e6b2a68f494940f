//! `WebFetch`, against loopback servers only.

use axum::Router;
use axum::response::{Html, Redirect};
use axum::routing::get;
use deputize::tool::is_public_address;

use super::{run_as, worker};
use crate::support::*;

#[test]
fn only_addresses_on_the_public_internet_are_public() {
    let private = [
        "0.0.0.0",
        "127.0.0.1",
        "127.9.9.9",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.0.7",
        "100.64.0.1",
        "198.18.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "::ffff:127.0.0.1",
        "fe80::1",
        "fd00::1",
        "ff02::1",
        "64:ff9b::10.0.0.1",
        "2002:7f00:1::",
        "2001::1",
        "2001:db8::1",
    ];
    let public =
        ["1.2.3.4", "172.32.0.1", "100.128.0.1", "2600::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"];

    for address in private.iter().chain(&public) {
        assert_eq!(
            is_public_address(address.parse().unwrap()),
            public.contains(address),
            "{address}"
        );
    }
}

/// Serves a small site, and gives its port and a count of the requests for `/secret`.
async fn site() -> (u16, Arc<Mutex<u32>>) {
    let (listener, visits) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(0)));
    let (port, counted) = (listener.local_addr().unwrap().port(), visits.clone());
    let endless =
        || futures::stream::repeat(Ok::<_, std::convert::Infallible>("word ".repeat(1000)));
    let app = Router::new()
        .route(
            "/page",
            get(async || Html("<script>hidden()</script><h1>Title</h1><p>a &amp; b</p>")),
        )
        .route(
            "/latin",
            get(async || ([("content-type", "text/plain; charset=ISO-8859-1")], b"caf\xe9")),
        )
        .route("/binary", get(async || vec![0_u8; 9]))
        .route("/endless", get(async move || axum::body::Body::from_stream(endless())))
        .route("/silent", get(std::future::pending::<()>))
        .route("/moved", get(async || Redirect::to("/page")))
        .route("/loop", get(async || Redirect::to("/loop")))
        .route(
            "/by-name",
            get(async move || Redirect::to(&format!("http://localhost:{port}/secret"))),
        )
        .route(
            "/by-number",
            get(async move || Redirect::to(&format!("http://127.0.0.1:{port}/secret"))),
        )
        .route("/secret", get(async move || *counted.lock() += 1));
    tokio::spawn(async { axum::serve(listener, app).await });
    (port, visits)
}

async fn fetch(builder: RuntimeBuilder, url: String) -> String {
    run_as(builder, worker(), &[("WebFetch", json!({ "url": url, "prompt": "What is it?" }))])
        .await
        .remove(0)
}

fn allowing(host: &str) -> RuntimeBuilder {
    Runtime::builder().allow("WebFetch").allow_private_host(host)
}

#[tokio::test]
async fn a_page_comes_back_as_bounded_text() {
    let (port, _) = site().await;
    let page =
        async |path| fetch(allowing("127.0.0.1"), format!("http://127.0.0.1:{port}/{path}")).await;

    assert_eq!([page("moved").await, page("latin").await], ["# Title\n\na & b", "café"]);
    for (path, expected) in [
        ("endless", "first 2 MiB"),
        ("binary", "not text"),
        ("loop", "more than 10"),
        ("none", "404"),
    ] {
        assert_has!(page(path).await, expected);
    }
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let ((port, _), mut limits) = (site().await, deputize::Limits::default());
    limits.command_timeout = secs(1);

    assert_has!(
        fetch(allowing("127.0.0.1").limits(limits), format!("http://127.0.0.1:{port}/silent"))
            .await,
        "too long"
    );
}

#[tokio::test]
async fn loopback_is_refused_however_it_is_written_and_after_a_redirect() {
    let (port, visits) = site().await;
    let direct = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
        .map(|host| ("none", format!("{host}:{port}/secret")));
    let redirected = [
        ("127.0.0.1", format!("127.0.0.1:{port}/by-name")),
        ("localhost", format!("localhost:{port}/by-number")),
    ];

    for (allowed, url) in direct.into_iter().chain(redirected) {
        assert_has!(fetch(allowing(allowed), format!("http://{url}")).await, "private or loopback");
    }

    assert_has!(
        fetch(allowing("none"), format!("file://{}", fixture("awkward/unclosed.md").display()))
            .await,
        "only http"
    );
    assert_eq!(*visits.lock(), 0);
}

#[tokio::test]
async fn a_domain_pattern_holds_after_a_redirect() {
    let (port, visits) = site().await;
    let builder = || {
        Runtime::builder()
            .allow("WebFetch(domain:127.0.0.1)")
            .allow_private_host("127.0.0.1")
            .allow_private_host("localhost")
    };

    assert_has!(
        fetch(builder(), format!("http://127.0.0.1:{port}/by-name")).await,
        "redirects to another host"
    );
    assert_has!(
        fetch(builder(), format!("http://localhost:{port}/secret")).await,
        "has not allowed"
    );
    assert_eq!(*visits.lock(), 0);
}

#[tokio::test]
async fn no_nesting_makes_a_page_take_long() {
    let intro = "<p>Intro</p>".repeat(2_000);
    let unclosed: String = (0..200).map(|id| ["<b id=", &id.to_string(), ">"].concat()).collect();
    for (html, expected) in [
        ("<div>".repeat(100_000), "Not fetched: its HTML is nested too deeply."),
        ("<template><div>".repeat(100_000), "nested too deeply"),
        (intro + &"<ul><li>".repeat(100_000), "nested too deeply.]\nIntro"),
        (format!("<p>{unclosed}{}", "<p>x".repeat(100_000)), "nested too deeply"),
        (
            format!("{}<pre>{}", "<blockquote>".repeat(200), "x\n".repeat(500_000)),
            "nested too deeply",
        ),
        ("<table><tr><td colspan=999999999 rowspan=999999999>".repeat(30) + "cell", "cell"),
    ] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().route("/", get(async move || Html(html)));
        tokio::spawn(async { axum::serve(listener, app).await });

        assert_has!(fetch(allowing("127.0.0.1"), url).await, expected);
    }
}
