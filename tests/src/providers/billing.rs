//! Prices, windows, and the tokens that are counted.

use deputize::model::Price;

use super::{frames, thoughtful};
use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock, PROTOCOLS};
use crate::support::*;

/// A million tokens of fresh input, a million from the cache, and five of output.
fn cached_reply() -> Answer {
    let tokens = r#""input_tokens":1000000"#;
    Answer::stream(
        frames(thoughtful("s", None, 1_000_000))
            .replace(tokens, &format!(r#"{tokens},"cache_read_input_tokens":1000000"#)),
    )
}

fn cents(usage: &Value) -> String {
    format!("{:.2}", usage["cost"].as_f64().unwrap())
}

#[tokio::test]
async fn a_published_price_is_built_in_and_a_users_wins_field_by_field() {
    let mock = Mock::playing([cached_reply()]).await;
    for (price, cost) in [
        (None, "3.30"),
        (Some(Price::per_million(2.0, 1.0)), "2.30"),
        (Some(Price::per_million(2.0, 1.0).cached(1.0, 1.0)), "3.00"),
    ] {
        let builder = mock.runtime("anthropic").model("mock:claude-sonnet-4-6");
        let builder =
            price.into_iter().fold(builder, |it, price| it.price("mock:claude-sonnet-4-6", price));

        let turn = start_with(builder, "max_cost=10").await.ask("go").await.unwrap();

        assert_eq!(cents(&json!(turn.usage())), cost);
    }
}

#[tokio::test]
async fn a_file_that_was_only_found_can_raise_a_built_in_price_but_not_lower_it() {
    let mock = Mock::playing([cached_reply()]).await;
    for (table, price, flags, cost, warns) in [
        ("anthropic:claude-sonnet-4-6", "input = 0", "", "3.30", true),
        ("anthropic:*", "cache_read = 0", "", "3.30", true),
        ("anthropic:claude-sonnet-4-6", "input = 4", "", "4.30", false),
        ("anthropic:claude-sonnet-4-6", "input = 0", "--config deputize.toml", "0.30", false),
    ] {
        let cli =
            Cli::new(&[("deputize.toml", &format!("[models.\"{table}\"]\nprice = {{ {price} }}"))]);

        let ran = cli
            .run(&format!(
                "run go --json --model anthropic:claude-sonnet-4-6 --base-url {} {flags}",
                mock.url
            ))
            .await;

        assert_eq!(ran.err.contains("cannot lower a built-in price"), warns, "{}", ran.err);
        assert_eq!(cents(&ran.events().all("model.replied")[0]["usage"]), cost, "{price}");
    }
}

#[tokio::test]
async fn a_spawn_on_another_published_model_has_a_price() {
    let mock = Mock::start(|_| say("ok").usage(Usage::new(1_000_000, 0))).await;
    let session = start_with(mock.runtime("openai").model("mock:gpt-5.4"), "max_cost=10").await;

    let run = session.spawn("Explore", "look").model("mock:gpt-4.1").await.unwrap();

    assert_eq!(cents(&json!(run.outcome().await.unwrap().usage)), "2.00");
}

#[tokio::test]
async fn a_published_window_or_a_minutes_allowance_starts_a_compaction_in_time() {
    for (model, per_minute, tokens) in
        [("mock:gemini-3.8-flash", 0, 900_000), ("mock:small", 1_000_000, 850_000)]
    {
        let mock =
            Mock::playing([say("one").usage(Usage::new(tokens, 1)).into(), say("two").into()])
                .await;
        let provider = mock.provider("gemini").tokens_per_minute(per_minute);
        let session =
            start_with(Runtime::builder().provider("mock", provider).model(model), "").await;

        session.ask("first").await.unwrap();
        let from = session.view().seq().await.unwrap();
        session.send("main", "second").await.unwrap();

        assert_eq!(
            until(session.events().from_seq(from), "model.requested").await["compaction"],
            true,
            "{model}"
        );
    }
}

#[tokio::test]
async fn the_request_for_a_summary_begins_as_the_last_request_did() {
    for protocol in PROTOCOLS {
        let mock =
            Mock::playing([say("one").usage(Usage::new(850, 1)).into(), say("two").into()]).await;
        let session =
            start_with(mock.runtime(protocol).context_window("mock:small", 1_000), "").await;

        session.ask("first").await.unwrap();
        session.ask("second").await.unwrap();

        let (before, summary) = (mock.seen().remove(0), mock.seen().remove(1));
        for part in ["tools", "system", "instructions", "systemInstruction"] {
            assert_eq!(before.body[part], summary.body[part], "{protocol}");
        }
        assert!(summary.items.starts_with(&before.items), "{protocol}");
        assert_has!(summary.mail(), "Summarise the conversation");
    }
}

#[tokio::test]
async fn the_tokens_that_a_broken_stream_reported_are_counted() {
    let broken = Answer::stream(frames(thoughtful("s", None, 50_000).into_iter().take(3)));
    let mock = Mock::playing([broken, say("ok").usage(Usage::new(7, 0)).into()]).await;

    let turn = start_with(mock.runtime("anthropic"), "").await.ask("go").await.unwrap();

    assert_eq!(turn.usage().input_tokens, 50_007);
}
