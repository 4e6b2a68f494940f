//! Typed replies.

use super::*;
use crate::support::mock::{Mock, PROTOCOLS};

const JSON: &str = r#"{"specialists": ["a"]}"#;

async fn select(model: &ScriptedModel) -> Result<Selection, Error> {
    start(model.clone(), "").await.spawn("Explore", "Select").name("a").typed().await
}

#[tokio::test(start_paused = true)]
async fn json_is_accepted_plain_fenced_or_amid_prose() {
    for reply in [
        JSON.into(),
        format!("```json\n{JSON}\n```"),
        format!("Not ```{{}}``` but\r\n```JSON\r\n{JSON}```"),
        format!("Here: {JSON}. Enjoy!"),
    ] {
        let model = ScriptedModel::new().script("a", [say(reply)]);

        assert_eq!(select(&model).await, Ok(Selection { specialists: vec!["a".into()] }));

        assert_has!(model.requests()[0].system(), "\"required\":[\"specialists\"]");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_does_not_fit_is_sent_back_a_bounded_number_of_times() {
    let mended =
        ScriptedModel::new().script("a", [say("} no {"), say(r#"{"specialists": 3}"#), say(JSON)]);
    select(&mended).await.unwrap();
    assert_has!(mended.requests()[2].last_text().unwrap(), "expected a sequence");

    let hopeless = ScriptedModel::new().script("a", vec![say("no"); 3]);
    assert_fits!(select(&hopeless).await, Err(Error::Misfit { reply, .. }) if &*reply == "no");
    hopeless.assert_finished();

    assert_fits!(
        select(&ScriptedModel::new().script("a", [say(JSON).cut()])).await,
        Err(Error::Unanswered(_))
    );
}

#[tokio::test]
async fn the_schema_goes_to_each_provider() {
    let places = [
        "/output_config/format/schema",
        "/text/format/schema",
        "/response_format/json_schema/schema",
        "/generationConfig/responseJsonSchema",
        "/response_format/json_schema/schema",
    ];
    for (protocol, place) in PROTOCOLS.into_iter().zip(places) {
        let mock = Mock::start(|_| say(JSON)).await;
        let runtime = mock
            .runtime(protocol)
            .agent(Definition::new("selector", "Selects").tools([""; 0]))
            .build()
            .unwrap();

        begin(&runtime, async |flow| {
            flow.ask("select", "selector", "go").typed::<Selection>().await.map(drop)
        })
        .await
        .result()
        .await
        .unwrap();

        let body = &mock.seen()[0].body;
        assert_eq!(
            body.pointer(place).map(|it| &it["required"]),
            Some(&json!(["specialists"])),
            "{body}"
        );
    }
}

#[tokio::test]
async fn anthropic_is_sent_no_bounds() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Place {
        line: Option<u32>,
    }
    let mock = Mock::start(|_| say(r#"{"line": 3}"#)).await;
    let session = start_with(mock.runtime("anthropic"), "").await;

    assert_eq!(session.spawn("Explore", "Where?").typed::<Place>().await.unwrap().line, Some(3));

    let schema = mock.seen()[0].body["output_config"].to_string();
    assert!(schema.contains("\"line\"") && !schema.contains("minimum"), "{schema}");
}
