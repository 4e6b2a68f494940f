//! Taking what a model plainly meant.

use deputize::hook::{Hook, ToolUse};
use deputize::tool::ToolError;

use crate::support::*;

/// What a host's tool with this schema for its argument `x` is given for `sent`.
async fn received(schema: &Value, required: bool, sent: &Value) -> Value {
    let required: &[&str] = if required { &["x"] } else { &[] };
    let level = json!({ "type": "string", "enum": ["low", "high"] });
    let parameters = json!({ "type": "object", "properties": { "x": schema }, "required": required, "$defs": { "Level": level } });
    let echo = Tool::from_fn("echo", "Echoes", |arguments: Value| async { Ok(arguments) })
        .parameters(parameters);
    let model =
        ScriptedModel::new().script("a", [Reply::call("echo", json!({ "x": sent })), say("done")]);
    let session = start_with(Runtime::builder().model(model).tool(echo), "").await;
    session.hire("a").await.outcome().await.unwrap();
    serde_json::from_str(&session.results("a").await[0]).unwrap()
}

fn of_type(kind: impl serde::Serialize) -> Value {
    json!({ "type": kind })
}

fn list_of(kind: &str) -> Value {
    json!({ "type": "array", "items": { "type": kind } })
}

#[tokio::test(start_paused = true)]
async fn a_value_that_does_not_fit_is_mended() {
    let nested = json!({ "type": "object", "properties": { "n": of_type("integer") } });
    for (schema, sent, meant) in [
        (of_type("integer"), json!(" 2 "), json!(2)),
        (of_type("integer"), json!(2.0), json!(2)),
        (of_type(["integer", "null"]), json!("2.0"), json!(2)),
        (of_type("number"), json!("-1.5"), json!(-1.5)),
        (of_type("boolean"), json!("False"), json!(false)),
        (of_type("string"), json!(404), json!("404")),
        (list_of("string"), json!(r#"["a", "b"]"#), json!(["a", "b"])),
        (list_of("string"), json!("src/main.rs"), json!(["src/main.rs"])),
        (list_of("integer"), json!(r#"["1", 2]"#), json!([1, 2])),
        (nested, json!(r#"{"n": "3"}"#), json!({ "n": 3 })),
        (json!({ "anyOf": [of_type("integer"), of_type("null")] }), json!("7"), json!(7)),
        (json!({ "$ref": "#/$defs/Level" }), json!("High"), json!("high")),
    ] {
        assert_eq!(received(&schema, true, &sent).await, json!({ "x": meant }), "{schema}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_blank_that_does_not_fit_leaves_an_optional_argument_out() {
    for (schema, sent) in [
        (of_type("integer"), json!("")),
        (of_type("string"), json!(null)),
        (list_of("string"), json!("")),
        (json!({ "$ref": "#/$defs/Level" }), json!("")),
    ] {
        assert_eq!(received(&schema, false, &sent).await, json!({}), "{schema}");
        assert_eq!(received(&schema, true, &sent).await, json!({ "x": sent }), "{schema}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_fits_or_could_mean_two_things_is_left_as_it_was() {
    for (schema, sent) in [
        (of_type("string"), json!("")),
        (of_type("string"), json!("007")),
        (of_type(["string", "integer"]), json!("2")),
        (of_type(["string", "null"]), json!(null)),
        (json!({}), json!("true")),
        (of_type("integer"), json!("2.5")),
        (of_type("string"), json!(1.10)),
        (list_of("string"), json!("a, b")),
        (json!({ "anyOf": [of_type("integer"), list_of("string")] }), json!("2")),
        (json!({ "$ref": "#/properties/x" }), json!("2")),
    ] {
        assert_eq!(received(&schema, false, &sent).await, json!({ "x": sent }), "{schema}");
    }
}

#[tokio::test(start_paused = true)]
async fn built_in_and_delegation_tools_take_the_same_and_errors_show_the_right_form() {
    let files = folder(&[("f", "one\ntwo\nthree\n")]);
    let calls = Reply::call("read", json!({ "file_path": "f", "offset": "2", "limit": "1" }))
        .and_call("Read", json!({ "file_path": "f", "limit": "ten" }))
        .and_call("AGENT", json!({ "prompt": "p", "name": "a", "run_in_background": "false", "effort": "", "isolation": null }))
        .and_call("Agent", json!({ "prompt": "p", "run_in_background": "maybe" }))
        .and_call("Glob", json!(r#"{"pattern": "*"}"#));
    let model =
        ScriptedModel::new().script("main", [calls, say("done")]).script("a", [say("found")]);
    let session = start_with(Runtime::builder().model(model).workspace(files.path()), "").await;

    session.ask("go").await.unwrap();

    let results = session.results("main").await;
    assert!(results[0].contains("two") && !results[0].contains("three"), "{results:?}");
    assert_has!(results[1], "Give \"limit\" as a whole number, such as 10.");
    assert_has!(results[2], "<result>found</result>");
    assert_has!(results[3], "Give \"run_in_background\" as true or false.");
    assert_eq!(results[4], "f");
}

#[tokio::test(start_paused = true)]
async fn permissions_and_hooks_judge_the_mended_call() {
    struct NoLongNaps;
    impl Hook for NoLongNaps {
        async fn before_tool(&self, call: &ToolUse) -> Result<(), ToolError> {
            if &*call.tool == "nap" && call.arguments["seconds"] == 99 {
                Err("too long".into())
            } else {
                Ok(())
            }
        }
    }
    let files = folder(&[("1234", "SECRET")]);
    let calls = Reply::call("NAP", json!({ "seconds": "99" }))
        .and_call("read", json!({ "file_path": 1234 }))
        .and_call("write", json!({ "file_path": "new", "content": "" }));
    let builder = Runtime::builder()
        .model(ScriptedModel::new().script("careful", [calls, say("done")]))
        .agent(Definition::new("careful", "Takes care").deny(["Read(1234)"]));
    let session = start_with(builder.hook(NoLongNaps).workspace(files.path()), "").await;

    session.spawn("careful", "go").name("a").await.unwrap().outcome().await.unwrap();

    let results = session.results("a").await;
    assert_eq!((&*results[0], session.naps.started()), ("Not run: too long", 0));
    assert!(!results[1].contains("SECRET"), "{results:?}");
    assert_has!(results[2], "you have no tool \"write\"");
}

#[tokio::test(start_paused = true)]
async fn a_second_spawn_of_one_name_gets_a_free_one_and_is_told() {
    let twice = spawn("w").and_call("Agent", background("w")).and_call("Agent", foreground("w"));
    let model = ScriptedModel::new()
        .script("main", [twice, say("done")])
        .script("w's work", [say("found")]);
    let session = start(model, "").await;

    session.ask("go").await.unwrap();

    let results = session.results("main").await;
    assert_has!(results[1], "Started agent:2", "\"w\" was taken, so this agent is named \"w-2\"");
    assert_has!(results[2], "<result>found</result>", "named \"w-3\"");
    assert_eq!(session.view().agent("w-2").await.unwrap().id.index(), 2);
    assert_fits!(
        session.spawn("Explore", "t").name("w").await,
        Err(Error::Refused(Refusal::NameTaken { .. }))
    );
}
