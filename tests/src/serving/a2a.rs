//! The A2A server, on the wire.

use deputize::journal::MemoryJournal;

use super::*;

async fn call(server: &Listening, method: &str, params: Value) -> Value {
    post(&server.a2a_url())
        .json(&rpc(1, method, &params))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

fn message(id: &str, text: &str, more: &Value) -> Value {
    json!({ "tenant": "poet", "message": with(json!({ "messageId": id, "role": "ROLE_USER", "parts": [{ "text": text }] }), more) })
}

async fn send(server: &Listening, params: Value) -> Value {
    let mut answer = call(server, "SendMessage", params).await;
    assert_eq!(answer["error"], Value::Null);
    answer["result"]["task"].take()
}

fn at_once(params: Value) -> Value {
    with(params, &json!({ "configuration": { "returnImmediately": true } }))
}

fn answer_of(task: &Value) -> &str {
    task["artifacts"][0]["parts"][0]["text"].as_str().unwrap()
}

#[tokio::test]
async fn a_context_is_a_session_and_a_question_is_input_required() {
    let server = listen(Server::new(&team(&Naps::default()).build().unwrap())).await;
    let asked = send(&server, message("1", "vague", &json!({}))).await;
    assert_eq!(asked["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert_eq!(asked["status"]["message"]["parts"][0]["text"], "Which one?");

    let answered = send(&server, message("2", "the red", &json!({ "taskId": asked["id"] }))).await;
    assert_eq!(
        (&answered["id"], &answered["status"]["state"]),
        (&asked["id"], &json!("TASK_STATE_COMPLETED"))
    );
    let next =
        send(&server, message("3", "again", &json!({ "contextId": asked["contextId"] }))).await;
    assert_ne!(next["id"], asked["id"]);
    assert_has!(answer_of(&next), "poet heard: vague", "the red", "again");

    assert_eq!(call(&server, "GetTask", json!({ "id": asked["id"] })).await["result"], answered);
    let late =
        call(&server, "SendMessage", message("4", "more", &json!({ "taskId": asked["id"] }))).await;
    assert_eq!(late["error"]["code"], -32004);
    assert_eq!(
        send(&server, message("5", "fail", &json!({}))).await["status"]["state"],
        "TASK_STATE_FAILED"
    );
}

#[tokio::test]
async fn cancelling_stops_the_work_or_withdraws_the_question() {
    let naps = Naps::default();
    let server = listen(Server::new(&team(&naps).build().unwrap())).await;
    let working = send(&server, at_once(message("1", "nap", &json!({})))).await;
    let asking = send(&server, message("2", "vague", &json!({}))).await;
    eventually(|| naps.in_flight() == 1).await;
    for task in [working, asking] {
        let id = json!({ "id": task["id"] });
        assert_eq!(
            call(&server, "CancelTask", id.clone()).await["result"]["status"]["state"],
            "TASK_STATE_CANCELED"
        );
        assert_eq!(call(&server, "CancelTask", id).await["error"]["code"], -32002);
    }
    assert_eq!(naps.in_flight(), 0);
}

#[tokio::test]
async fn a_message_that_is_sent_again_starts_nothing_even_after_a_restart() {
    let (naps, journal) = (Naps::default(), MemoryJournal::new());
    let mut answers = Vec::new();
    for _ in 0..2 {
        let runtime = team(&naps).journal(journal.clone()).build().unwrap();
        let server = listen(Server::new(&runtime)).await;
        let first = send(&server, message("1", "roses", &json!({}))).await;
        let again =
            || send(&server, message("2", "violets", &json!({ "contextId": first["contextId"] })));
        let (second, twin) = tokio::join!(again(), again());
        assert_eq!(second, twin);
        answers.push((first, second));

        let [session] = &runtime.sessions(..).await.unwrap()[..] else {
            panic!("there must be one session")
        };
        assert_eq!(
            Log::of(&runtime.view(&session.id).await.unwrap())
                .await
                .checked()
                .count("model.requested"),
            2
        );
        runtime.shutdown().await;
    }
    assert_eq!(answers[0], answers[1]);
}

#[tokio::test]
async fn bad_requests_get_their_protocols_errors_and_reach_no_other_session() {
    let runtime = team(&Naps::default()).journal(MemoryJournal::new()).build().unwrap();
    runtime.session().id("private").start().await.unwrap().ask("a secret").await.unwrap();
    let server = listen(Server::new(&runtime)).await;
    let cases = [
        ("GetTask", json!({ "id": "private:1" }), -32001),
        ("GetTask", json!({ "id": "no such thing" }), -32001),
        ("SendMessage", json!({ "message": 1 }), -32602),
        ("SendMessage", message("1", " ", &json!({})), -32602),
        ("SendMessage", message("1", &"x".repeat(2 << 20), &json!({})), -32602),
        (
            "SendMessage",
            with(message("1", "hi", &json!({})), &json!({ "tenant": "nobody" })),
            -32602,
        ),
        ("SendMessage", message("1", "", &json!({ "parts": [{ "raw": "AAAA" }] })), -32005),
        ("Dance", json!({}), -32601),
    ];
    for (method, params, code) in cases {
        let answer = call(&server, method, params).await;
        assert_eq!(answer["error"]["code"], code, "{answer}");
    }
    let broken: Value =
        post(&server.a2a_url()).body("{").send().await.unwrap().json().await.unwrap();
    assert_eq!(broken["error"]["code"], -32700);
    assert_eq!(runtime.sessions(..).await.unwrap().len(), 1);
    assert_eq!(
        answer_of(&send(&server, message("1", "hi", &json!({ "contextId": "private" }))).await),
        "poet heard: hi"
    );
}

#[tokio::test]
async fn a_quiet_context_makes_room_and_a_busy_one_does_not() {
    let runtime = team(&Naps::default()).journal(MemoryJournal::new()).build().unwrap();
    let server = listen(Server::new(&runtime).max_sessions(1)).await;
    let quiet = send(&server, message("1", "roses", &json!({}))).await;
    let busy = send(&server, at_once(message("2", "nap", &json!({})))).await;
    assert_has!(
        call(&server, "SendMessage", message("3", "hi", &json!({}))).await["error"]["message"],
        "max_sessions"
    );
    assert_eq!(call(&server, "GetTask", json!({ "id": quiet["id"] })).await["result"], quiet);

    call(&server, "CancelTask", json!({ "id": busy["id"] })).await;
    let resumed =
        send(&server, message("4", "violets", &json!({ "contextId": quiet["contextId"] }))).await;
    assert_has!(answer_of(&resumed), "roses", "violets");
}

#[tokio::test]
async fn servers_of_two_workspaces_share_a_journal_and_no_context() {
    let (journal, mut tasks) = (MemoryJournal::new(), Vec::<Value>::new());
    for text in ["roses", "violets"] {
        let workspace = folder(&[]);
        let server = listen(Server::new(
            &team(&Naps::default())
                .workspace(workspace.path())
                .journal(journal.clone())
                .build()
                .unwrap(),
        ))
        .await;
        for earlier in &tasks {
            assert_eq!(
                call(&server, "GetTask", json!({ "id": earlier["id"] })).await["error"]["code"],
                -32001
            );
        }
        let task =
            tasks.push_mut(send(&server, message(text, text, &json!({ "contextId": "1" }))).await);
        assert_eq!(answer_of(task), format!("poet heard: {text}"));
    }
}

#[tokio::test]
async fn tasks_are_listed_a_page_at_a_time_with_their_history() {
    let server =
        listen(Server::new(&team(&Naps::default()).journal(MemoryJournal::new()).build().unwrap()))
            .await;
    let asked = send(&server, message("1", "vague", &json!({}))).await;
    send(&server, message("2", "the red", &json!({ "taskId": asked["id"] }))).await;
    let failed = send(&server, message("3", "fail", &json!({}))).await;
    let list = async |more: Value| {
        call(&server, "ListTasks", with(json!({ "tenant": "poet" }), &more)).await["result"].take()
    };

    let first = list(json!({ "pageSize": 1 })).await;
    let second = list(json!({ "pageSize": 1, "pageToken": first["nextPageToken"] })).await;
    let ids = [&first, &second].map(|page| &page["tasks"][0]["id"]);
    assert!(ids.contains(&&asked["id"]) && ids.contains(&&failed["id"]), "{first} {second}");
    assert_eq!((&first["totalSize"], &second["nextPageToken"]), (&json!(2), &json!("")));
    assert_eq!(
        list(json!({ "status": "TASK_STATE_FAILED" })).await["tasks"][0]["id"],
        failed["id"]
    );

    let history = async |length: u32| {
        let task =
            call(&server, "GetTask", json!({ "id": asked["id"], "historyLength": length })).await;
        let messages = task["result"]["history"].as_array().cloned().unwrap_or_default();
        messages.iter().map(|it| it["parts"][0]["text"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(history(9).await[..3], ["vague", "Which one?", "the red"]);
    assert_eq!((history(1).await.len(), history(0).await.len()), (1, 0));
}

#[tokio::test]
async fn a_file_is_read_from_its_bytes_and_never_fetched() {
    let server = listen(Server::new(&team(&Naps::default()).build().unwrap())).await;
    let with_file =
        |id, file: Value| message(id, "", &json!({ "parts": [{ "text": "read this" }, file] }));

    let note = json!({ "raw": "c3dvcmRmaXNo", "mediaType": "text/plain", "filename": "note.txt" });
    assert_has!(answer_of(&send(&server, with_file("1", note)).await), "read this", "swordfish");
    let link = json!({ "url": format!("{}/note.txt", server.a2a_url()) });
    let answer = call(&server, "SendMessage", with_file("2", link)).await;
    assert_has!(answer, "note.txt");
    let archive = json!({ "raw": "UEsDBP//", "mediaType": "application/zip" });
    assert_eq!(
        call(&server, "SendMessage", with_file("3", archive)).await["error"]["code"],
        -32005
    );
}
