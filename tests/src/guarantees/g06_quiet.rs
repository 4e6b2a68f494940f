//! G6: a turn ends only when the session is quiet, and never calls cut-off work a success.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g6_the_turn_goes_on_when_the_coordinator_stops_talking() {
    let model = ScriptedModel::new()
        .script("main", [spawn("slow"), say("I am done, surely"), say("now I am")])
        .script("slow", [after(200, say("late"))]);
    let session = start(model, "").await;

    let turn = session.ask("go").await.unwrap();

    assert_eq!((turn.text(), turn.duration()), ("now I am", secs(200)));
    assert_eq!(session.log().await.count("turn.finished"), 1);
}

#[tokio::test(start_paused = true)]
async fn g6_session_owned_work_holds_the_turn_open_and_tells_nobody() {
    let quietly =
        Reply::call("SendMessage", json!({ "to": "a", "message": "tidy up", "notify": false }));
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("a"), quietly, say("done")])
        .script("a", steps![say("first"), after(60, say("tidied"))]);
    let session = start(model.clone(), "").await;

    let turn = session.ask("go").await.unwrap();

    assert_eq!((turn.text(), turn.duration()), ("done", secs(60)));
    assert_eq!(session.mail("main").await, "go");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g6_a_reply_cut_at_the_output_limit_is_not_a_success() {
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("a"), say("The answer i").cut()])
        .script("a", [say("half a rep").cut()]);
    let session = start(model, "").await;

    let Err(Error::Incomplete(turn)) = session.ask("go").await else { panic!("it completed") };

    assert_eq!(turn.text(), "The answer i");
    assert_fits!(
        &turn.unfinished()[0].status,
        Status::Exhausted { limit: Budget::MaxOutputTokens, .. }
    );
    assert_has!(session.results("main").await[0], "<status>exhausted</status>", "half a rep");
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn g6_a_turn_lists_the_questions_that_it_leaves_open() {
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("a"), say("over to you")])
        .script("a", steps![ask_parent("Which?"), rejection(), say("thanks")]);
    let session = start(model, "").await;
    assert_eq!(&*session.ask("go").await.unwrap().questions()[0].label, "a");

    for (answer, still_open) in [("this one, but the run fails", 1), ("this one", 0)] {
        session.send("a", answer).await.unwrap();
        assert_eq!(session.quiet().await.unwrap().unwrap().questions().len(), still_open);
    }
}

#[tokio::test(start_paused = true)]
async fn g6_a_prompt_during_a_turn_joins_it() {
    let model = ScriptedModel::new().script("main", steps![after(2, say("first")), say("both")]);
    let session = start(model, "").await;

    let (first, second) = tokio::join!(session.ask("one").into_future(), async {
        sleep(secs(1)).await;
        session.ask("two").await
    });

    assert_eq!(first, second);
    assert_eq!(first.unwrap().text(), "both");
}
