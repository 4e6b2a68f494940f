//! The coordinator's questions.

use deputize::hook::Decision;

use super::waiting;
use crate::support::*;

fn question() -> Reply {
    Reply::call(
        "AskUserQuestion",
        json!({ "question": "Which colour?", "options": ["red", "blue"] }),
    )
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_its_answer_and_no_approver_is_asked() {
    for (decision, result) in [
        (Decision::answer("teal"), "teal"),
        (Decision::deny("You choose."), "The user gave no answer. You choose."),
    ] {
        let model = ScriptedModel::new().script("main", [question(), say("done")]);
        let session = start_with(
            Runtime::builder().model(model).questions(true).approver(|_| async { panic!() }),
            "",
        )
        .await;
        session.ask("go").await.unwrap_err();

        assert_eq!(waiting(&session).await[0].question().unwrap().options, ["red", "blue"]);
        assert_has!(
            session.decide(1, Decision::approve(), "me").await.unwrap_err(),
            "it is a question"
        );
        session.decide(1, decision, "me").await.unwrap();

        assert_eq!(session.quiet().await.unwrap().unwrap().text(), "done");
        assert_eq!(session.results("main").await, [result]);
        session.log().await;
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_coordinator_asks_and_only_if_a_person_can_be_reached() {
    for reachable in [false, true] {
        let fork = with(foreground("copy"), &json!({ "subagent_type": "fork" }));
        let model = ScriptedModel::new()
            .script("main", [spawn_and_wait("a").and_call("Agent", fork), say("done")])
            .script("a", [question(), say("ok")])
            .script("copy", [question(), say("ok")]);
        let session =
            start_with(Runtime::builder().model(model.clone()).questions(reachable), "").await;

        session.ask("go").await.unwrap();

        let has_it = |agent| tool_names(&model.requests_of(agent)[0]).contains(&"AskUserQuestion");
        assert_eq!((has_it("main"), has_it("a")), (reachable, false));
        assert_has!(session.results("copy").await.last().unwrap(), "Not run");
    }
}
