//! Commands in the background.

use deputize::journal::MemoryJournal;

use super::{processes_in, trusting};
use crate::support::*;

fn launch(command: &str, more: &Value) -> Reply {
    Reply::call("Bash", with(json!({ "command": command, "run_in_background": true }), more))
}

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.01; done";

#[tokio::test]
async fn a_command_gives_a_receipt_and_then_one_notification() {
    let command =
        launch(&format!("{UNTIL_GO}; echo '<built>'; exit 2"), &json!({ "description": "build" }));
    let (project, model) =
        (folder(&[]), ScriptedModel::new().script("a", [command, say("waiting"), say("it broke")]));
    let session = start_with(trusting(&project).model(model.clone()), "").await;
    let task = session.hire("a").await;
    until(session.events(), "run.waiting").await;

    write(&project.path().join("go"), "");

    assert_eq!(&*task.outcome().await.unwrap().text, "it broke");
    assert_has!(session.results("a").await[0], "Started command:1");
    let expected = "<task-notification>\n<task-id>command:1</task-id>\n<status>failed</status>\n\
        <summary>Command \"build\" failed: exit status: 2</summary>\n<result><built></result>\n</task-notification>";
    assert_eq!(model.requests()[2].last_text(), Some(expected));
    session.log().await;
}

#[tokio::test]
async fn a_command_that_wakes_nobody_holds_the_turn_open() {
    let (project, command) =
        (folder(&[]), launch(UNTIL_GO, &json!({ "wake_on_completion": false })));
    let model = ScriptedModel::new().script("a", [command, say("done")]);
    let session = start_with(trusting(&project).model(model.clone()), "").await;

    session.hire("a").await.outcome().await.unwrap();

    assert!(!session.view().is_quiet().await.unwrap());
    write(&project.path().join("go"), "");
    session.quiet().await.unwrap();
    assert_eq!(session.log().await.all("command.finished")[0]["owner"], "session");
    model.assert_finished();
}

#[tokio::test]
async fn g7_every_way_of_stopping_ends_a_command() {
    let stop = Reply::call("TaskStop", json!({ "task_id": "command:1" }));
    for (wake, next, by_host) in [
        (true, Step::from(stop), None),
        (true, rejection().into(), None),
        (true, say("waiting").into(), Some("command:1")),
        (true, say("waiting").into(), Some("a")),
        (false, say("done").into(), Some("a")),
    ] {
        let (project, command) =
            (folder(&[]), launch("sleep 600 & sleep 600", &json!({ "wake_on_completion": wake })));
        let model = ScriptedModel::new().script("a", [command.into(), next, say("stopped").into()]);
        let session = start_with(trusting(&project).model(model), "").await;
        session.hire("a").await;

        if let Some(target) = by_host {
            eventually(|| processes_in(&project) > 1).await;
            session.stop(target).await.unwrap();
        }

        session.quiet().await.unwrap();
        assert_eq!(session.log().await.all("command.finished")[0]["outcome"]["status"], "stopped");
        eventually(|| processes_in(&project) == 0).await;
    }
}

#[tokio::test]
async fn g5_a_chain_of_commands_ends_at_its_depth_even_across_a_resume() {
    let project = folder(&[]);
    let model = model_fn(|request| async move {
        let refused = request.last_results().iter().any(|result| result.is_error);
        let command = if user_text(&request).contains("command:2<") {
            "true"
        } else if user_text(&request).contains("command:1<") {
            "touch second; sleep 600"
        } else {
            "true"
        };
        Ok(if request.last_text().is_some() && !refused {
            launch(command, &json!({}))
        } else {
            say("waiting")
        })
    });
    let first = start_with(trusting(&project).model(model).journal(MemoryJournal::new()), "").await;
    first.hire("a").await;
    eventually(|| project.path().join("second").exists()).await;
    first.suspend().await;

    let session = first.runtime.resume(first.id()).await.unwrap();
    session.quiet().await.unwrap();

    let log = Log::of(&session.view()).await.checked();
    assert_eq!(log.count("command.started"), 1 + 4);
    assert_has!(log.all("tool.finished").last().unwrap(), "max_chain_depth (4)");
}
