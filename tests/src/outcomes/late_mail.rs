//! A report, and then a late message that draws one more reply.

use crate::support::*;

/// The text of the outcome of `a`, which has a message during its first call.
async fn text_after_late_mail(model: ScriptedModel) -> Arc<str> {
    let session = start(model.clone(), "max_depth=2").await;
    let run = session.hire("a").await;
    sleep(secs(1)).await;
    session.send("a", "No hurry").await.unwrap();
    let outcome = run.outcome().await.unwrap();
    model.assert_finished();
    assert_eq!(outcome.status, Status::Completed);
    outcome.text
}

#[tokio::test(start_paused = true)]
async fn the_outcome_keeps_the_report_and_the_later_answers() {
    let mut aside = nap(1);
    aside.text = "Let me check".into();
    let model =
        ScriptedModel::new().script("a", steps![after(2, say("REPORT")), aside, say("Noted")]);
    assert_eq!(&*text_after_late_mail(model).await, "REPORT\n\nNoted");
}

#[tokio::test(start_paused = true)]
async fn having_nothing_to_add_is_no_failure() {
    for later in ["", "REPORT"] {
        let model = ScriptedModel::new().script("a", steps![after(2, say("REPORT")), say(later)]);
        assert_eq!(&*text_after_late_mail(model).await, "REPORT");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_made_while_its_own_work_ran_is_not_kept() {
    // The child ends after the second reply, and then during it.
    for child_takes in [5, 1] {
        let model = ScriptedModel::new()
            .script("a", steps![spawn("b"), after(2, say("Waiting"))])
            .script("a", (child_takes == 5).then(|| say("Still waiting")))
            .script("a", [say("REPORT")])
            .script("b", [after(child_takes, say("found"))]);
        assert_eq!(&*text_after_late_mail(model).await, "REPORT");
    }
}

#[tokio::test(start_paused = true)]
async fn the_coordinators_answer_and_a_typed_one_are_the_last_reply() {
    let script = || steps![after(2, say("1")), say("2")];
    let session =
        start(ScriptedModel::new().script("main", script()).script("a", script()), "").await;
    let late = async {
        sleep(secs(1)).await;
        session.send("main", "Add one").await.unwrap();
        session.send("a", "Add one").await.unwrap();
    };

    let (turn, typed, ()) = tokio::join!(
        session.ask("go"),
        session.spawn("Explore", "Count").name("a").typed::<u8>(),
        late
    );

    assert_eq!((turn.unwrap().text(), typed.unwrap()), ("2", 2));
}
