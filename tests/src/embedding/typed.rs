//! Answers that are held to a schema.

use deputize::hook::Decision;
use deputize::journal::MemoryJournal;

use crate::support::journal::Spy;
use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    score: u8,
}

#[tokio::test(start_paused = true)]
async fn the_turns_last_answer_is_checked_repaired_and_taken_out_of_its_prose() {
    let replies = [
        spawn("a"),
        say("Waiting"),
        say(r#"{"score": "high"}"#),
        say(r#"See [1]: {"score": 7}, as {asked}."#),
        say("Plain"),
    ];
    let model = ScriptedModel::new().script("main", replies).script("a", [after(5, say("Found"))]);
    let session = start(model.clone(), "").await;
    assert_eq!(session.ask("Judge").typed::<Verdict>().await.unwrap(), Verdict { score: 7 });
    assert_eq!(session.ask("Chat").await.unwrap().text(), "Plain");

    let requests = model.requests_of("main");
    assert_has!(requests[3].last_text().unwrap(), "does not fit", "/score", "high");
    assert!(requests[0].system().contains("score") && !requests[4].system().contains("score"));
    assert!(model.requests_of("a")[0].reply_schema().is_none());
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn only_whole_json_that_fits_is_taken() {
    let fitting = [
        r#"{"score": 1}"#,
        "```json\n{\"score\": 1}\n```",
        "{oops} é {\n\"score\": 1} [",
        r#"Not {"score": "x"} but {"score": 1}"#,
        "Like {\"score\": 0}:\n```\n{\"score\": 1}\n```",
        r#"{"score":1}, so {"score": 1}"#,
        r#"{"score": one} I mean {"score": 1}"#,
    ];
    let unfit = [
        "Seven",
        r#"{"inner": {"score": 1}}"#,
        r#"So: {"cut": [{"score": 1}, "#,
        r#"{"score": 256}"#,
        r#"First {"score": 20}, or rather {"score": 1}"#,
        r#"{"score": high, "earlier": {"score": 1}}"#,
        &"[".repeat(500_000),
    ];
    for (reply, fits) in fitting.map(|it| (it, true)).into_iter().chain(unfit.map(|it| (it, false)))
    {
        let session =
            start(ScriptedModel::new().script("main", [say(reply)]), "max_repairs=0").await;
        match session.ask("Judge").typed::<Verdict>().await {
            Ok(verdict) => assert!(fits && verdict.score == 1, "{reply:.40}"),
            Err(error) => {
                assert!(!fits && matches!(error, Error::Misfit { .. }), "{reply:.40}: {error}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_schema_holds_across_a_pause_and_a_restart_and_a_second_one_is_refused() {
    let model =
        ScriptedModel::new().script("main", [nap(1), say("Seven"), say(r#"So {"score": 7}"#)]);
    let session =
        start_with(led_by_all_tools(model).ask("nap").journal(MemoryJournal::new()), "").await;
    assert_fits!(session.ask("Judge").typed::<Verdict>().await, Err(Error::Paused(_)));
    assert_fits!(
        session.ask("Count").typed::<u32>().await,
        Err(Error::Refused(Refusal::SchemaConflict { .. }))
    );
    session.suspend().await;
    let resumed = session.runtime.resume(session.id()).await.unwrap();
    resumed.decide(1, Decision::approve(), "a test").await.unwrap();
    assert_eq!(resumed.quiet().await.unwrap().unwrap().text(), r#"{"score": 7}"#);
}

#[tokio::test(start_paused = true)]
async fn a_request_has_no_schema_of_a_prompt_that_came_during_its_commit() {
    let model = ScriptedModel::new().script("main", [say("Hello"), say(r#"{"score": 7}"#)]);
    let spy = Spy::default();
    let session = start_with(led_by_all_tools(model.clone()).journal(spy.clone()), "").await;
    spy.take(secs(10));
    let later = async {
        tokio::time::sleep(secs(1)).await;
        session.ask("Judge").typed::<Verdict>().await
    };
    let (_, verdict) = tokio::join!(session.send("main", "Greet").into_future(), later);

    assert_eq!(verdict.unwrap(), Verdict { score: 7 });
    let told = |it: &Request| (it.reply_schema().is_some(), it.system().contains("score"));
    assert_eq!(
        model.requests().iter().map(told).collect::<Vec<_>>(),
        [(false, false), (true, true)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_is_invalid_remote_or_endless_never_hangs_or_fetches() {
    let session = start(model_fn(|_| async { Ok(say("{}")) }), "").await;
    for schema in [json!({ "type": 5 }), json!("text"), json!({ "$ref": "file:///nowhere.json" })] {
        assert_fits!(
            session.ask("Go").schema(schema).await,
            Err(Error::Refused(Refusal::InvalidSchema { .. }))
        );
    }
    for schema in [
        json!({ "$ref": "#" }),
        json!({ "allOf": [{ "$ref": "#/$defs/a" }], "$defs": { "a": { "$ref": "#" } } }),
    ] {
        assert_fits!(session.ask("Go").schema(schema).await, Ok(_) | Err(Error::Refused(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_gets_checked_data_from_a_definition_or_is_told_that_it_failed() {
    let file = "---\nname: filed\ndescription: Judges\noutputSchema:\n  type: object\n  required: [score]\n---\nJudge.";
    let (agents, kind) = (folder(&[("filed.md", file)]), |name, kind| {
        with(foreground(name), &json!({ "subagent_type": kind }))
    });
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                Reply::call("Agent", kind("good", "judge")).and_call("Agent", kind("bad", "filed")),
                say("Done"),
            ],
        )
        .script("good", [say("Good"), say(r#"I say {"score": 9}!"#)])
        .script("bad", [say("{}"), say("{}"), say("{}")]);
    let builder = Runtime::builder().model(model.clone()).agents_from(agents.path());
    let session =
        start_with(builder.agent(Definition::new("judge", "Judges").output::<Verdict>()), "").await;
    session.ask("Go").await.unwrap();
    let results = session.results("main").await;
    assert!(results[0].contains(r#"{"score": 9}"#) && !results[0].contains("I say"), "{results:?}");
    assert_has!(results[1], "failed", "score");
    assert_fits!(
        &session.statuses("bad").await[..],
        [Status::Failed { failure: Failure::Misfit, .. }]
    );
    model.assert_finished();

    let invalid = Definition::new("judge", "Judges").output_schema(json!({ "type": 5 }));
    assert_fits!(Runtime::builder().agent(invalid).build(), Err(Error::Definition { .. }));
}
