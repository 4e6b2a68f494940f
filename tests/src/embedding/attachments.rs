//! Images and PDFs: which request holds them, and how they are stored.

use deputize::command::HostCommand;
use deputize::journal::{MemoryJournal, SqliteJournal};
use deputize::{Attachment, attachment};

use crate::support::journal::Spy;
use crate::support::*;

/// The name of each file that a request holds with its bytes.
fn files(request: &Request) -> Vec<&str> {
    request.attachments().filter(|it| it.bytes().is_some()).map(Attachment::name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_prompt_a_task_a_message_and_a_result_each_reach_their_model() {
    let chart = Tool::with_context("chart", "Draws", |(): (), call| async move {
        call.attach(square(7)).map(|()| "Drawn")
    });
    let model = ScriptedModel::new()
        .script("main", [say("Seen")])
        .script("a", [Reply::call("chart", "{}"), say("Done"), say("Again")]);
    let session = start_with(Runtime::builder().model(model.clone()).tool(chart), "").await;
    session.ask("What is this?").attach(dot()).attach(pdf(1)).await.unwrap();
    let task = session.spawn("general-purpose", "Look").name("a").attach(square(5));
    task.await.unwrap().outcome().await.unwrap();
    session.send("a", "And this").attach(pdf(2)).await.unwrap();
    session.quiet().await.unwrap();

    let (main, delegate) = (model.requests_of("main"), model.requests_of("a"));
    assert_eq!(
        (files(&main[0]), main[0].last_text()),
        (vec!["dot.png", "report.pdf"], Some("What is this?"))
    );
    assert_eq!(main[0].attachments().next().unwrap().bytes(), dot().bytes());
    assert_eq!(files(&delegate[2]), ["5.png", "7.png", "report.pdf"]);
    let log = session.log().await;
    assert!(!json!(log.0).to_string().contains(&dot().base64().unwrap()));
    assert_eq!(log.all("message.sent")[0]["attachments"][0]["sha256"], dot().sha256());
}

#[tokio::test(start_paused = true)]
async fn an_agent_passes_on_only_the_files_that_it_was_given_and_names() {
    let handle = |file: Attachment| format!("attachment:{:.8}", file.sha256());
    let prompt = format!("Compare {} with {}", handle(dot()), handle(square(9)));
    let model = ScriptedModel::new()
        .script("other", [say("Done")])
        .script(
            "main",
            [
                Reply::call("Agent", with(foreground("a"), &json!({ "prompt": prompt }))),
                say("Done"),
            ],
        )
        .script("a", [say("Seen")]);
    let session = start(model.clone(), "").await;
    session.spawn("general-purpose", "Keep this").name("other").attach(square(9)).await.unwrap();
    session.ask("Look").attach(dot()).attach(pdf(1)).await.unwrap();
    assert_eq!(files(&model.requests_of("a")[0]), ["dot.png"]);
}

#[tokio::test]
async fn bytes_are_stored_once_survive_a_restart_and_go_with_their_last_session() {
    let home = folder(&[]);
    let (path, mark) = (home.path().join("sessions.db"), b"a mark that only this file has");
    let file = Attachment::new("dot.png", [dot().bytes().unwrap(), &mark[..]].concat()).unwrap();
    let copies =
        || std::fs::read(&path).unwrap().windows(mark.len()).filter(|it| it == mark).count();
    let model = || model_fn(|request| async move { Ok(say(files(&request).join(" "))) });
    let open = || {
        Runtime::builder()
            .model(model())
            .journal(SqliteJournal::open(&path).unwrap())
            .build()
            .unwrap()
    };

    let runtime = open();
    for id in ["one", "two"] {
        runtime.open(id).await.unwrap().ask("Look").attach(file.clone()).await.unwrap();
    }
    runtime.branch("one").id("twig").await.unwrap();
    runtime.shutdown().await;
    assert_eq!(copies(), 1);

    let runtime = open();
    runtime.delete("one").await.unwrap();
    runtime.delete("two").await.unwrap();
    assert_eq!(runtime.open("twig").await.unwrap().ask("Again").await.unwrap().text(), "dot.png");
    runtime.delete("twig").await.unwrap();
    assert_eq!(copies(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_keeps_no_attachments_has_them_while_the_session_is_live() {
    let model = model_fn(|request| async move { Ok(say(format!("{:?}", files(&request)))) });
    let session = start_with(Runtime::builder().model(model).journal(Spy::default()), "").await;
    assert_eq!(session.ask("Look").attach(dot()).await.unwrap().text(), r#"["dot.png"]"#);
    session.suspend().await;
    assert_eq!(
        session.runtime.resume(session.id()).await.unwrap().ask("Again").await.unwrap().text(),
        "[]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_with_a_file_waits_in_the_inbox_as_json() {
    let model = ScriptedModel::new().script("main", [say("Seen")]);
    let session =
        start_with(Runtime::builder().model(model.clone()).journal(MemoryJournal::new()), "").await;
    session.suspend().await;
    let json = json!({ "type": "ask", "prompt": "Look", "attachments": [{ "name": "a.png", "data": dot().base64() }] });
    let command: HostCommand = serde_json::from_value(json).unwrap();
    session.runtime.post(session.id(), command).await.unwrap();
    session.runtime.resume(session.id()).await.unwrap().quiet().await.unwrap();
    assert_eq!(files(&model.requests()[0]), ["a.png"]);
}

#[tokio::test(start_paused = true)]
async fn files_count_toward_the_window_and_unread_ones_come_again_after_a_compaction() {
    let overflow = ModelError::new(ModelErrorKind::ContextOverflow, "too long");
    let model = ScriptedModel::new().script(
        "main",
        steps![say("One"), say("Summary"), say("Two"), overflow, say("Summary"), say("Three")],
    );
    let builder = Runtime::builder().model(model.clone()).context_window("custom:model", 20_000);
    let session = start_with(builder, "").await;
    session.ask("First").attach(pdf(7)).await.unwrap();
    session.ask("Second").attach(square(2_000)).attach(square(2_001)).await.unwrap();
    session.ask("Third").attach(dot()).await.unwrap();

    let requests = model.requests();
    assert_eq!((requests[1].is_compaction(), files(&requests[1])), (true, vec!["report.pdf"]));
    assert_eq!(files(&requests[2]), ["2000.png", "2001.png"]);
    assert_eq!(files(&requests[5]).last(), Some(&"dot.png"));
    assert_eq!(requests[5].last_text(), Some("Third"));
    model.assert_finished();
}

/// Overflows at the file of this name, and otherwise says what files and last words it got.
fn too_small_for(name: &'static str) -> impl deputize::model::Model {
    model_fn(move |request| async move {
        if files(&request).contains(&name) {
            return Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long"));
        }
        Ok(say(format!("{:?} {:?}", files(&request), request.messages().iter().rev().take(3))))
    })
}

#[tokio::test(start_paused = true)]
async fn a_file_that_overflows_the_window_becomes_a_note_and_blocks_no_later_turn() {
    let session = start(too_small_for("report.pdf"), "").await;
    session.ask("Hello").await.unwrap();
    let turn = session.ask("Read these").attach(dot()).attach(pdf(90)).await.unwrap();
    assert_has!(turn.text(), r#"["dot.png"]"#, "[Attached: report.pdf] [It is not shown");
    session.ask("Anything else").await.unwrap();
    assert_has!(session.log().await.all("warning")[0], "report.pdf", "no room");

    let session = start(too_small_for("report.pdf"), "").await;
    assert_fits!(session.ask("Read it").attach(pdf(90)).await, Err(Error::Incomplete(_)));
    assert_has!(session.ask("Then?").await.unwrap().text(), "report.pdf] [It is not shown");
    assert_has!(session.log().await.all("warning")[0], "report.pdf", "no room");
}

#[tokio::test(start_paused = true)]
async fn a_result_larger_than_the_window_is_a_note_at_once() {
    let book = Tool::with_context("book", "Reads", |(): (), call| async move {
        call.attach(pdf(90)).map(|()| "Here")
    });
    let model = ScriptedModel::new().script("main", [Reply::call("book", "{}"), say("Too long")]);
    let builder = led_by_all_tools(model).tool(book).context_window("custom:model", 20_000);
    let session = start_with(builder, "").await;
    session.ask("Go").await.unwrap();
    assert_has!(session.results("main").await[0], "Here", "does not fit your context");
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_attached_is_refused_with_its_cause() {
    let padded = |file: Attachment, size| {
        let mut bytes = file.bytes().unwrap().to_vec();
        bytes.resize(size, 0);
        Attachment::new(file.name(), bytes)
    };
    assert!(padded(dot(), 5 << 20).is_ok() && padded(pdf(1), 20 << 20).is_ok());
    assert_has!(padded(dot(), (5 << 20) + 1).unwrap_err(), "dot.png", "5 MiB");
    assert_has!(padded(pdf(1), (20 << 20) + 1).unwrap_err(), "20 MiB");
    assert_has!(padded(dot(), 14).unwrap_err(), "damaged");
    for text in ["", "GIF89 is a format", "<svg></svg>"] {
        assert_has!(Attachment::new("a.png", text.as_bytes()).unwrap_err(), "not a PNG");
    }
    assert_has!(attachment::read("/dev/zero").unwrap_err(), "not a regular file");

    let session = start(ScriptedModel::new().script("main", [say("Seen")]), "").await;
    let many = (0..21).fold(session.ask("Look"), |ask, _| ask.attach(dot()));
    assert_fits!(many.await, Err(Error::Refused(Refusal::TooManyAttachments { .. })));
    session.ask("Look").attach(dot()).await.unwrap();
    let reference =
        session.log().await.0.iter().find_map(|it| it.kind.attachments().first().cloned());
    assert_fits!(
        session.ask("Look").attach(reference.unwrap()).await,
        Err(Error::Refused(Refusal::EmptyAttachment { .. }))
    );
}
