//! Replies that are no answer.

use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock, PROTOCOLS};
use crate::support::*;

const CALLS_AS_TEXT: [&str; 10] = [
    r#"<tool_call>{"name": "Read", "arguments": {"file_path": "f"}}</tool_call>"#,
    "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"file_path\": \"f}}\n</tool_call>\n<tool_call>{}</tool_call>",
    r#"{"name": "Read", "parameters": {"file_path": "f"}}"#,
    "```json\n[{\"type\": \"function\", \"function\": {\"name\": \"Glob\", \"arguments\": \"{}\"}}]\n```",
    r#"[TOOL_CALLS]Read[ARGS]{"file_path": "f"}"#,
    r#"<|python_tag|>{"name": "Grep", "parameters": {"pattern": "x"}}"#,
    "<tool_call>\n<function=Read>\n<parameter=file_path>f</parameter>\n</function>\n</tool_call>",
    "<function_calls>\n<invoke name=\"Read\">\n</invoke>\n</function_calls>",
    r#"Read(file_path="f")"#,
    r#" Read({"file_path": "f"}) "#,
];

fn non_answers() -> impl Iterator<Item = (Reply, &'static str)> {
    let as_text = CALLS_AS_TEXT.map(|text| (say(text), "as text"));
    [(say(""), "empty"), (say(" \n"), "empty"), (Reply::call("", "{}"), "no name")]
        .into_iter()
        .chain(as_text)
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_and_may_then_answer() {
    for (reply, told) in non_answers() {
        let model =
            ScriptedModel::new().script("a", [reply.clone(), reply.clone(), say("FINDINGS")]);
        let session = start(model.clone(), "").await;

        let outcome = session.hire("a").await.outcome().await.unwrap();

        assert_eq!((outcome.status, &*outcome.text), (Status::Completed, "FINDINGS"), "{reply:?}");
        assert_has!(json!(model.requests()[1].messages().last()), told);
        session.log().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_third_in_a_row_fails_the_run_with_the_cause() {
    for (reply, cause) in non_answers() {
        let model = ScriptedModel::new().script("main", vec![reply; 3]);

        let error = start(model.clone(), "").await.ask("go").await.unwrap_err();

        assert_has!(error, cause);
        let Error::Incomplete(turn) = error else { panic!("{error}") };
        assert_fits!(
            &turn.coordinator().unwrap().status,
            Status::Failed { failure: Failure::NoAnswer, .. }
        );
        assert_eq!(turn.text(), "");
        model.assert_finished();
    }
}

#[tokio::test(start_paused = true)]
async fn text_that_only_speaks_of_a_call_is_an_answer() {
    for text in [
        r#"Write <tool_call>{"name": "Read", "arguments": {}}</tool_call>"#,
        r#"<tool_call>{"name": "Read", "arguments": {}}</tool_call> is how a call looks."#,
        r#"<tool_call>{"name": "Bash", "arguments": {}}</tool_call>"#,
        r#"{"name": "Read", "pages": 300}"#,
        "Read (the first chapter)",
        "Read(src/**)",
    ] {
        let session = start(ScriptedModel::new().script("a", [say(text)]), "").await;
        assert_eq!(&*session.hire("a").await.outcome().await.unwrap().text, text);
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_reply_is_waiting_only_while_there_is_work_to_wait_for() {
    let model = ScriptedModel::new().script(
        "main",
        [spawn_workers(4), say(""), say(""), say(""), say("Nearly"), say(""), say("ALL IN")],
    );
    let model =
        (0..4).fold(model, |model, n| model.script(format!("w{n}"), [after(n + 1, say("found"))]));
    let session = start(model.clone(), "").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "ALL IN");

    assert_eq!(session.log().await.count("agent.reminded"), 1);
    model.assert_finished();
}

#[tokio::test]
async fn an_empty_stream_is_asked_again_and_then_fails_on_every_protocol() {
    for protocol in PROTOCOLS {
        let only_its_end = protocol.ends_with("chat").then(|| Answer::stream("data: [DONE]\n\n"));
        for empty in [Answer::stream(""), say("").into()].into_iter().chain(only_its_end) {
            let mock = Mock::playing([empty.clone(), say("FINDINGS").into()]).await;
            let session = start_with(mock.runtime(protocol), "").await;
            assert_eq!(session.ask("go").await.unwrap().text(), "FINDINGS", "{protocol}");

            let mock = Mock::playing([empty]).await;
            let error = start_with(mock.runtime(protocol), "retry_window=0s")
                .await
                .ask("go")
                .await
                .unwrap_err();
            assert_has!(error, "empty");
            assert!(mock.seen().len() <= 3, "{protocol}");
        }
    }
}

#[tokio::test]
async fn a_call_with_no_name_is_no_answer_on_any_protocol() {
    for protocol in PROTOCOLS {
        let mock = Mock::playing([Reply::call("", "{}").into(), say("FINDINGS").into()]).await;
        let session = start_with(mock.runtime(protocol), "").await;
        assert_eq!(
            session.ask("go").await.map(|it| it.text().to_owned()),
            Ok("FINDINGS".into()),
            "{protocol}"
        );
    }
}

#[tokio::test]
async fn the_command_line_exits_with_1() {
    let mock = Mock::playing([say("").into()]).await;
    let ran =
        Cli::new(&[]).run(&format!("run go --model openai-chat:m --base-url {}", mock.url)).await;
    assert_has!(ran.failed(1), "replies were empty");
}

#[tokio::test]
async fn the_harness_counts_it_as_a_wrong_answer() {
    use deputize::harness::{Check, Configuration, Suite, Task, Verdict};
    let silent =
        Configuration::new("silent", |builder| builder.model(model_fn(|_| async { Ok(say("")) })));
    let suite = Suite::new("s")
        .task(Task::new("t", "Say Paris").check(Check::contains("Paris")))
        .configuration(silent);

    let results = suite.run().await.unwrap();

    assert_eq!(results.trials[0].verdict, Verdict::Failed);
    assert_has!(results.trials[0].cause, "replies were empty");
}
