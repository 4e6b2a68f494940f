//! Requests that the hosted providers would accept.

use deputize::model::{Effort, ModelOptions};

use super::{error, frames, thoughtful};
use crate::support::mock::{Answer, Item, Mock, PROTOCOLS, Seen};
use crate::support::*;

/// The last request of a coordinator with this effort, and the session's warnings.
async fn sent(
    mock: &Mock,
    protocol: &str,
    model: &str,
    effort: Option<Effort>,
    options: ModelOptions,
) -> (Value, String) {
    let lead = effort.into_iter().fold(Definition::new("lead", "Leads"), Definition::effort);
    let builder =
        mock.runtime(protocol).model(format!("mock:{model}")).model_options("mock:*", options);
    let session = start_with(builder.agent(lead).coordinator("lead"), "").await;
    session.ask("go").await.unwrap();
    (mock.seen().pop().unwrap().body, json!(session.log().await.all("warning")).to_string())
}

#[tokio::test]
async fn an_effort_becomes_the_nearest_that_the_model_has() {
    let mock = Mock::start(|_| say("ok")).await;
    for (protocol, model, effort, field, value) in [
        ("anthropic", "claude-sonnet-4-6", Effort::XHigh, "/output_config/effort", json!("high")),
        ("anthropic", "claude-haiku-4-5", Effort::High, "/thinking/budget_tokens", json!(16_384)),
        ("openai", "gpt-5.4", Effort::Max, "/reasoning/effort", json!("xhigh")),
        (
            "gemini",
            "gemini-3.8-flash",
            Effort::Max,
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("high"),
        ),
        (
            "gemini",
            "gemini-2.5-flash",
            Effort::Max,
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(24_576),
        ),
        ("ollama", "qwen3", Effort::Max, "/reasoning_effort", json!("high")),
    ] {
        let (body, warnings) =
            sent(&mock, protocol, model, Some(effort), ModelOptions::new()).await;

        assert_eq!((body.pointer(field), &*warnings), (Some(&value), "[]"), "{model}");
    }
}

#[tokio::test]
async fn what_a_model_cannot_take_is_left_out_with_a_warning() {
    let mock = Mock::start(|_| say("ok")).await;
    let warm = || ModelOptions::new().temperature(0.5);

    let (body, warnings) = sent(&mock, "openai", "gpt-4.1", Some(Effort::Low), warm()).await;
    assert_eq!((body.get("reasoning"), &body["temperature"]), (None, &json!(0.5)));
    assert_has!(warnings, "the effort low is left out");

    let (body, warnings) =
        sent(&mock, "openai-chat", "gpt-5.6-sol", Some(Effort::High), ModelOptions::new()).await;
    assert_eq!(body["reasoning_effort"], "none");
    assert_has!(warnings, "takes tools only without reasoning");

    let (body, warnings) = sent(&mock, "anthropic", "claude-opus-5-5", None, warm()).await;
    assert_eq!(body.get("temperature"), None);
    assert_has!(warnings, "does not take temperature");
}

#[tokio::test]
async fn a_refused_effort_is_learnt_from_the_refusal() {
    let mock = Mock::start(|seen: &Seen| {
        match (seen.body["model"].as_str().unwrap(), seen.body["reasoning_effort"].as_str()) {
            ("plain", Some(_)) => error(400, r#""plain" does not support thinking"#),
            (_, Some("max")) => {
                error(400, "Unsupported value: 'reasoning_effort' does not support 'max'")
            }
            _ => say("ok").into(),
        }
    })
    .await;

    let (body, warnings) =
        sent(&mock, "ollama", "plain", Some(Effort::Low), ModelOptions::new()).await;
    assert_eq!((body.get("reasoning_effort"), mock.seen().len()), (None, 2));
    assert_has!(warnings, "plain takes no effort");

    let (body, _) =
        sent(&mock, "openai-chat", "deep", Some(Effort::Max), ModelOptions::new()).await;
    assert_eq!(body["reasoning_effort"], "high");
}

#[tokio::test]
async fn anthropic_gets_an_output_limit_that_fits_the_model() {
    let mock = Mock::start(|_| say("ok")).await;
    for (model, set, limit) in [
        ("claude-opus-9", 0, 32_000),
        ("claude-sonnet-4-6", 0, 128_000),
        ("claude-3-5-haiku-latest", 0, 8_192),
        ("granite", 0, 8_192),
        ("granite", 20_000, 20_000),
        ("claude-haiku-4-5", 100_000, 64_000),
    ] {
        let (body, _) =
            sent(&mock, "anthropic", model, None, ModelOptions::new().max_output_tokens(set)).await;

        assert_eq!(body["max_tokens"], limit, "{model}");
    }
}

#[tokio::test]
async fn a_choice_at_the_root_of_a_tools_schema_moves_to_its_description() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(tag = "by")]
    #[schemars(extend("type" = "object"))]
    enum Find {
        Name { name: String },
        Id { id: u32 },
    }
    let find = Tool::from_fn("find", "Finds", |by| async move {
        Ok(match by {
            Find::Name { name } => name,
            Find::Id { id } => id.to_string(),
        })
    });
    let mock = Mock::start(|_| say("ok")).await;
    let builder = led_by_all_tools("mock:small")
        .provider("mock", mock.provider("anthropic"))
        .tool(find.clone());

    start_with(builder, "").await.ask("go").await.unwrap();

    let body = mock.seen().remove(0).body;
    let tool = body["tools"].as_array().unwrap().iter().find(|it| it["name"] == "find").unwrap();
    let schema = &tool["input_schema"];
    assert!(schema.get("oneOf").is_none() && schema["type"] == "object", "{schema}");
    assert_has!(schema["properties"], "name", "id", r#""const":"Name""#, r#""const":"Id""#);
    assert_has!(tool["description"], "oneOf");

    // A server on a borrowed protocol may take it whole, and is asked only once.
    let is_whole = |seen: &Seen| {
        seen.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["function"]["parameters"].get("oneOf").is_some())
    };
    let mock = Mock::start(
        move |seen: &Seen| if is_whole(seen) { error(400, "no") } else { say("ok").into() },
    )
    .await;
    let builder =
        led_by_all_tools("mock:small").provider("mock", mock.provider("openai-chat")).tool(find);
    let session = start_with(builder, "").await;
    for prompt in ["go", "again"] {
        session.ask(prompt).await.unwrap();
    }
    assert_eq!(mock.seen().iter().map(is_whole).collect::<Vec<_>>(), [true, false, false]);
}

#[tokio::test]
async fn a_version_early_in_a_base_urls_path_does_not_cost_it_the_last() {
    let mock = Mock::start(|_| say("ok")).await;
    let builder = mock.runtime("openai-chat").base_url(format!("{}/client/v4/ai/v1", mock.url));

    start_with(builder, "").await.ask("go").await.unwrap();

    assert_eq!(mock.seen()[0].uri.path(), "/client/v4/ai/v1/chat/completions");
}

#[tokio::test]
async fn a_server_that_refuses_mail_after_a_result_gets_a_turn_between_them() {
    let mock = Mock::start(|seen: &Seen| match seen.items.as_slice() {
        [.., Item::Result(..), Item::User(_)] => {
            error(400, "Unexpected role 'user' after role 'tool'")
        }
        [_] => nap(600).into(),
        _ => say("done").into(),
    })
    .await;
    let session = start_with(mock.runtime("openai-chat"), "").await;

    for name in ["a", "b"] {
        let from = session.view().seq().await.unwrap();
        session.hire(name).await;
        until(session.events().from_seq(from), "tool.started").await;
        session.interrupt(name).await.unwrap();
        let run = session.run(session.send(name, "new mail").await.unwrap());
        assert_eq!(run.outcome().await.unwrap().status, Status::Completed);
    }

    let last = mock.seen().pop().unwrap();
    assert_fits!(last.items.as_slice(), [.., Item::Result(_, result), Item::Assistant(_), Item::User(mail)]
        if mail.contains("new mail") && !result.contains("new mail"));
    assert_eq!(mock.seen().len(), 5, "only the first was refused");
}

/// All that Claude signs a thinking block over, when it comes after `count` messages.
fn signed_over(body: &Value, count: usize) -> String {
    let text = json!([
        body["model"],
        body["system"],
        body["tools"],
        body["messages"].as_array().unwrap()[..count]
    ])
    .to_string();
    crc32fast::hash(text.replace(r#","cache_control":{"type":"ephemeral"}"#, "").as_bytes())
        .to_string()
}

#[tokio::test]
async fn thinking_goes_back_only_to_the_conversation_that_it_is_bound_to() {
    let calls = Mutex::new(0);
    let mock = Mock::start(move |seen: &Seen| {
        let messages = seen.body["messages"].as_array().unwrap();
        for (index, message) in messages.iter().enumerate() {
            if message["content"][0]["signature"]
                .as_str()
                .is_some_and(|it| it != signed_over(&seen.body, index))
            {
                return error(400, "The block is bound to a different conversation.");
            }
        }
        *calls.lock() += 1;
        let (id, tokens) = match *calls.lock() {
            1 => (Some("first"), 10),
            2 => (Some("second"), 90_000),
            4 => (Some("third"), 10),
            _ => (None, 10),
        };
        Answer::stream(frames(thoughtful(&signed_over(&seen.body, messages.len()), id, tokens)))
    })
    .await;
    let session =
        start_with(mock.runtime("anthropic").context_window("mock:small", 100_000), "").await;

    session.ask("go").await.unwrap();
    session.set_model("mock:other").await.unwrap();
    session.ask("more").await.unwrap();

    let signatures = |seen: &Seen| seen.body.to_string().matches(r#""signature""#).count();
    assert_eq!(session.log().await.count("thread.compacted"), 1);
    assert_eq!(mock.seen().iter().map(signatures).collect::<Vec<_>>(), [0, 1, 2, 0, 1, 0]);
}

#[tokio::test]
async fn sampling_and_extra_fields_reach_every_protocol() {
    let mock = Mock::start(|_| say("ok")).await;
    for protocol in PROTOCOLS {
        let options = ModelOptions::new()
            .extra_body("service_tier", "auto")
            .extra_body("generationConfig", json!({ "seed": 7 }));
        let (warm, _) =
            sent(&mock, protocol, "small", None, options.temperature(0.25).max_output_tokens(321))
                .await;
        let (narrow, _) =
            sent(&mock, protocol, "small", None, ModelOptions::new().top_p(0.75)).await;

        assert_has!(
            warm,
            r#""temperature":0.25"#,
            r#""service_tier":"auto""#,
            r#""seed":7"#,
            ":321"
        );
        assert_has!(narrow, ":0.75");
    }
}
