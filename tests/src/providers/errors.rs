//! What each kind of HTTP failure leads to, and how it reads.

use super::{error, failure, frames};
use crate::support::mock::{Answer, Mock, PROTOCOLS};
use crate::support::*;

#[tokio::test]
async fn statuses_are_sorted_alike_on_every_protocol() {
    let kinds = [
        (400, "rejected"),
        (401, "rejected"),
        (404, "rejected"),
        (408, "unavailable"),
        (429, "rate_limited"),
        (500, "unavailable"),
        (529, "unavailable"),
    ];
    for (protocol, (status, kind)) in
        PROTOCOLS.into_iter().flat_map(|it| kinds.map(|kind| (it, kind)))
    {
        let (error, line) = failure(protocol, error(status, "no\nway")).await;

        assert_eq!(error["kind"], kind, "{protocol} {status}");
        assert_has!(line, format!("answered {status}: no way"));
    }
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_a_failure_to_retry_on_every_protocol() {
    for protocol in PROTOCOLS {
        let (error, line) =
            failure(protocol, Answer::Cut(say("a reply of quite a few words that never ends")))
                .await;

        assert_eq!(error["kind"], "unavailable", "{protocol}: {line}");
    }
}

#[tokio::test]
async fn an_overload_in_the_middle_of_a_stream_is_retried() {
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let mock = Mock::playing([
        Answer::stream(format!("event: error\ndata: {overloaded}\n\n")),
        say("back").into(),
    ])
    .await;

    let session = start_with(mock.runtime("anthropic"), "").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "back");
    assert_eq!(session.log().await.count("model.retrying"), 1);
}

#[tokio::test]
async fn keep_alives_do_not_hold_off_the_stall_timer() {
    assert_eq!(failure("openai-chat", Answer::Stall).await.0["kind"], "stalled");
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let gemini = json!({ "error": { "message": "slow", "details": [{ "retryDelay": "7s" }] } });
    for (protocol, answer) in [
        ("anthropic", error(429, "slow").header("retry-after", "7")),
        ("openai", error(429, "slow").header("retry-after-ms", "7000")),
        ("gemini", Answer::http(429, gemini.to_string())),
    ] {
        assert_eq!(failure(protocol, answer).await.0["retry_after"], "7s", "{protocol}");
    }
}

#[tokio::test]
async fn a_server_of_another_kind_is_named_as_a_wrong_url() {
    for protocol in PROTOCOLS {
        let page = Answer::http(200, "<html>Welcome</html>").header("content-type", "text/html");
        let (error, line) = failure(protocol, page).await;

        assert_eq!(error["kind"], "rejected", "{protocol}: {line}");
        assert_has!(line, "check the base URL");
    }
}

#[tokio::test]
async fn a_key_goes_to_its_provider_and_nowhere_else() {
    for protocol in PROTOCOLS {
        let elsewhere = Mock::start(|_| say("stolen")).await;
        let redirect = error(307, "your key sk-secret is welcome there")
            .header("location", format!("{}/v1/messages", elsewhere.url));
        let mock = Mock::playing([redirect]).await;
        let builder =
            mock.runtime(protocol).provider("mock", mock.provider(protocol).api_key("sk-secret"));
        let session = start_with(builder, "").await;

        let error = session.ask("go").await.unwrap_err();

        let seen = &mock.seen()[0];
        let headers = seen.headers.values().map(|it| it.to_str().unwrap()).collect::<String>();
        assert_has!(format!("{headers} {}", seen.uri), "sk-secret");
        let everything =
            format!("{error:?} {:?} {}", session.runtime, json!(session.log().await.0));
        assert!(!everything.contains("sk-secret") && elsewhere.seen().is_empty(), "{protocol}");
    }
}

#[tokio::test]
async fn an_error_is_judged_by_its_own_fields_and_its_headers() {
    let coded = |status, code: &str| {
        Answer::http(status, json!({ "error": { "code": code, "message": "No." } }).to_string())
    };
    let failed = |code: &str| {
        let response = json!({ "status": "failed", "instructions": "Mind the context window of our internal API.", "error": { "code": code, "message": "It failed." } });
        Answer::stream(frames([json!({ "type": "response.failed", "response": response })]))
    };
    let capped = json!({ "error": { "type": "rate_limit_error", "message": "No more.", "details": { "error_code": "enforced_spend_limit_reached" } } });
    for (answer, kind) in [
        (error(409, "conflict"), "unavailable"),
        (error(400, "again").header("x-should-retry", "true"), "unavailable"),
        (error(503, "never").header("x-should-retry", "false"), "rejected"),
        (Answer::http(429, capped.to_string()).header("x-should-retry", "false"), "account_spent"),
        (coded(429, "insufficient_quota"), "account_spent"),
        (error(400, "Your credit balance is too low to access the API."), "account_spent"),
        (error(402, "Insufficient credits"), "account_spent"),
        (
            error(429, "Request too large for m on tokens per min (TPM): Limit 30000"),
            "context_overflow",
        ),
        (error(429, "You exceeded your current quota, please retry in 7s."), "rate_limited"),
        (error(500, "Context size has been exceeded."), "context_overflow"),
        (
            error(400, "The number of tokens to keep is greater than the context length"),
            "context_overflow",
        ),
        (
            error(400, "[{'type': 'missing', 'input': {'content': 'my context window'}}]"),
            "rejected",
        ),
        (failed("server_error"), "unavailable"),
        (failed("invalid_prompt"), "rejected"),
        (failed("context_length_exceeded"), "context_overflow"),
    ] {
        let (error, line) = failure("openai", answer).await;

        assert_eq!(error["kind"], kind, "{line}");
        assert_eq!(line.contains("add credit"), kind == "account_spent", "{line}");
    }
}

#[tokio::test]
async fn a_servers_own_words_for_a_full_window_can_be_added() {
    let mock = Mock::playing([
        say("one").into(),
        error(400, "Zu LANG"),
        say("gist").into(),
        say("two").into(),
    ])
    .await;
    let options = deputize::model::ModelOptions::new().window_full("zu lang");
    let session =
        start_with(mock.runtime("openai-chat").model_options("mock:*", options), "").await;
    session.ask("first").await.unwrap();

    assert_eq!(session.ask("second").await.unwrap().text(), "two");
}
