//! `WebSearch`, against loopback servers only.

use axum::extract::RawQuery;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use deputize::tool::{SearchApi, SearchEngine};

use super::flags;
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::{Mock, Seen};
use crate::support::*;

/// Answers as each service does, with the query as the first page's snippet.
async fn services() -> String {
    let pages = |field: &str, query: Option<String>| {
        let urls =
            ["https://docs.example.org/a", "https://notexample.org/b", "https://ads.example.org/c"];
        json!(urls.map(|url| json!({ "title": "A\ntitle", "url": url, field: query })))
    };
    let searxng = move |RawQuery(query)| async move {
        json!({ "results": pages("content", query) }).to_string()
    };
    let brave = move |headers: HeaderMap, RawQuery(query)| async move {
        let is_known = headers.get("x-subscription-token").is_some_and(|it| it == "the-key");
        is_known
            .then(|| json!({ "web": { "results": pages("description", query) } }).to_string())
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let app = axum::Router::new()
        .route("/search", get(searxng))
        .route("/res/v1/web/search", get(brave))
        .route("/closed/search", get(StatusCode::FORBIDDEN));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
    url
}

async fn search(engine: impl SearchEngine, arguments: Value) -> String {
    let model =
        ScriptedModel::new().script("a", [Reply::call("WebSearch", arguments), say("done")]);
    let session =
        start_with(Runtime::builder().model(model).web_search(engine).allow("WebSearch"), "").await;
    session.hire("a").await.outcome().await.unwrap();
    session.results("a").await.remove(0)
}

#[tokio::test]
async fn each_service_gets_the_query_as_text_and_only_wanted_domains_come_back() {
    let url = services().await;
    let arguments = json!({ "query": "!!g a&format=csv", "allowed_domains": ["https://Example.org/"], "blocked_domains": ["*.ads.example.org"] });
    let found = "A title\nhttps://docs.example.org/a\nq=g+a%26format%3Dcsv+site%3Aexample.org";

    assert_eq!(
        search(SearchApi::searxng(&url), arguments.clone()).await,
        format!("{found}&format=json")
    );
    assert_eq!(
        search(SearchApi::brave().base_url(&url).api_key("the-key"), arguments).await,
        format!("{found}&count=20&text_decorations=false")
    );
}

#[tokio::test]
async fn a_failure_says_what_to_mend() {
    let (url, query) = (services().await, json!({ "query": "rust" }));

    assert_has!(
        search(SearchApi::searxng(format!("{url}/closed")), query.clone()).await,
        "add json to its search.formats"
    );
    assert_has!(search(SearchApi::brave().base_url(&url).api_key("wrong"), query).await, "401");
    assert_has!(
        search(SearchApi::searxng(&url), json!({ "query": " " })).await,
        "the query must have"
    );
    assert_has!(Runtime::builder().allow("WebSearch").build().unwrap_err(), "it needs an engine");
}

#[tokio::test]
async fn it_is_offered_when_a_trusted_file_sets_it_up_and_it_is_allowed() {
    let config = format!(
        "[search]\nengine = 'Brave'\nbase_url = '{}'\napi_key_env = 'FINDER'",
        services().await
    );
    let mock = Mock::start(|seen: &Seen| {
        seen.results()
            .first()
            .map_or(Reply::call("WebSearch", json!({ "query": "rust" })), |it| say(*it))
    })
    .await;
    let cli = Cli::new(&[("deputize.toml", &config)]);
    let run = async |more| {
        let words = format!("run go --agent general-purpose {more} {}", flags(&mock));
        Ran::of(cli.command(BINARY, &words).env("FINDER", "the-key").spawn().unwrap()).await
    };

    assert_has!(run("--allow WebSearch").await.failed(2), "it needs an engine");
    assert_has!(run("--config deputize.toml").await.ok(), "you have no tool");
    write(&cli.home.path().join(".config/deputize/config.toml"), &config);
    assert_has!(run("--allow WebSearch --session s").await.ok(), "https://notexample.org/b");
    assert_has!(cli.run("replay s").await.ok(), "It is the same");
}
