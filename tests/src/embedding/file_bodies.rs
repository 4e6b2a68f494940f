//! Images and PDFs as each provider's server gets them.

use deputize::model::ModelOptions;

use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock, PROTOCOLS, Seen};
use crate::support::*;

fn has(seen: &Seen, file: &deputize::Attachment) -> bool {
    seen.body.to_string().contains(&file.base64().unwrap())
}

fn read(path: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": path }))
}

#[tokio::test]
async fn each_protocol_gets_the_files_of_a_prompt_and_of_a_read_unchanged() {
    let workspace = folder(&[]);
    for file in [square(3), pdf(2)] {
        save(&file, workspace.path());
    }
    for protocol in PROTOCOLS {
        let reads = read("3.png").and_call("Read", json!({ "file_path": "report.pdf" }));
        let mock = Mock::playing([reads.into(), say("Seen").into()]).await;
        let session = start_with(mock.runtime(protocol).workspace(workspace.path()), "").await;
        session.ask("Look").attach(dot()).attach(pdf(1)).await.unwrap();

        let (seen, takes_pdfs) = (mock.seen(), protocol != "ollama");
        let held = [dot(), pdf(1), square(3), pdf(2)].map(|file| has(&seen[1], &file));
        assert_eq!(held, [true, takes_pdfs, true, takes_pdfs], "{protocol}: {:#}", seen[1].body);
        assert_eq!(session.log().await.count("warning"), if takes_pdfs { 0 } else { 2 });
    }
}

#[tokio::test]
async fn a_model_that_cannot_see_gets_a_note_and_the_user_a_warning() {
    let refusal = r#"{"error": {"code": 500, "message": "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"}}"#;
    let mock = Mock::start(move |seen| {
        if has(seen, &dot()) { Answer::http(500, refusal) } else { say("Fine").into() }
    })
    .await;
    let told =
        mock.runtime("openai-chat").model_options("mock:small", ModelOptions::new().images(false));
    let listed = mock.runtime("openai-chat").model("mock:o3-mini");
    for (builder, requests) in [(told, 2), (listed, 2), (mock.runtime("openai-chat"), 3)] {
        let (before, session) = (mock.seen().len(), start_with(builder, "").await);
        session.ask("Look").attach(dot()).await.unwrap();
        session.ask("Go on").await.unwrap();
        assert_eq!(mock.seen().len() - before, requests);
        assert_has!(mock.seen().last().unwrap().mail(), "dot.png", "is not shown");
        let warnings = session.log().await.all("warning");
        assert_eq!(warnings.len(), 1);
        assert_has!(warnings[0], "dot.png", "does not take image/png");
    }
}

#[tokio::test]
async fn a_file_that_the_server_refuses_does_not_spoil_the_session() {
    let refusal = r#"{"type": "error", "error": {"type": "invalid_request_error", "message": "Could not process image"}}"#;
    let mock = Mock::start(move |seen| {
        if has(seen, &square(3)) { Answer::http(400, refusal) } else { say("Fine").into() }
    })
    .await;
    let session = start_with(mock.runtime("anthropic"), "").await;
    for file in [dot(), square(3), square(4)] {
        session.ask("Look").attach(file).await.unwrap();
    }
    let seen = mock.seen();
    assert_eq!((seen.len(), has(&seen[3], &dot()), has(&seen[3], &square(4))), (4, true, true));
    assert_has!(session.log().await.all("warning")[0], "3.png", "Could not process image");

    let session = start_with(mock.runtime("anthropic"), "").await;
    session.ask("Look").attach(dot()).attach(square(3)).attach(square(4)).await.unwrap();
    let last = mock.seen().pop().unwrap();
    assert!(has(&last, &dot()) && has(&last, &square(4)));
}

#[tokio::test]
async fn a_schema_that_the_server_refuses_is_still_in_the_prompt_and_still_checked() {
    let refusal = r#"{"error": {"message": "Invalid schema for response_format: 'oneOf' is not permitted."}}"#;
    let mock = Mock::start(move |seen| match seen.body.pointer("/text/format") {
        Some(_) => Answer::http(400, refusal),
        None => say(r#"It is {"n": 1}."#).into(),
    })
    .await;
    let schema = json!({ "type": "object", "required": ["n"], "properties": { "n": { "oneOf": [{ "type": "integer" }] } } });
    let session = start_with(mock.runtime("openai"), "").await;
    assert_eq!(session.ask("Count").schema(schema).await.unwrap().text(), r#"{"n": 1}"#);
    assert_has!(mock.seen()[1].body, "oneOf");

    // A strict mode would make the model give a field that it may leave out.
    let optional = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    session.ask("Count").schema(optional).await.unwrap();
    assert_eq!(mock.seen().len(), 3);
}

#[tokio::test]
async fn run_sends_its_file_a_delegate_reads_it_and_only_the_json_is_printed() {
    let mock = Mock::start(|seen| match (seen.mail().starts_with("Task of"), seen.replies()) {
        (true, 0) => read("dot.png"),
        (true, _) => say("It is red"),
        (false, 0) => spawn_and_wait("eye"),
        (false, _) => say("Here you are:\n```json\n{\"colour\": \"red\"}\n```\nAnything else?"),
    })
    .await;
    let schema = |kind| {
        json!({ "type": "object", "properties": { "colour": { "type": kind } } }).to_string()
    };
    let cli = Cli::new(&[
        ("s.json", &schema("string")),
        ("n.json", &schema("number")),
        ("bad.json", r#"{"type": 5}"#),
    ]);
    save(&dot(), cli.path());
    let run = async |flags: &str| {
        cli.run(&format!("run --model anthropic:m --base-url {} {flags} Colour?", mock.url)).await
    };

    assert_eq!(
        run("--session s --file dot.png --schema s.json").await.ok(),
        "{\"colour\": \"red\"}\n"
    );
    assert_eq!(
        mock.seen().iter().map(|it| has(it, &dot())).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    assert_has!(cli.run("show s main").await.ok(), "dot.png (image/png, 69 bytes)");
    cli.run("replay s").await.ok();

    let misfit = run("--schema n.json").await;
    assert_eq!(misfit.out, "");
    assert_has!(misfit.failed(1), "does not fit the schema", "/colour");
    assert_has!(run("--schema bad.json").await.failed(2), "bad.json", "not valid JSON Schema");
    assert_has!(run("--file s.json").await.failed(2), "s.json cannot be attached");
    assert_has!(run("--file none.png").await.failed(2), "none.png cannot be attached");
}
