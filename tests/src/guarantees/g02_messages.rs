//! G2: an accepted message is read exactly once, in order for each sender, or is returned.

use deputize::Party;
use deputize::session::Delivery;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g2_a_message_during_the_last_model_call_is_read_in_the_same_run() {
    let model = ScriptedModel::new().script("a", steps![after(2, say("first")), say("second")]);
    let session = start(model.clone(), "").await;
    let task = session.hire("a").await;
    sleep(secs(1)).await;

    let receipt = session.send("a", "one more thing").summary("more").await.unwrap();

    assert_eq!((receipt.delivery, receipt.run), (Delivery::Mailbox, task.id()));
    assert_eq!(&*task.outcome().await.unwrap().text, "first\n\nsecond");
    let envelope = "<message from=\"host\" summary=\"more\">one more thing</message>";
    assert_eq!(model.requests()[1].last_text(), Some(envelope));
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn g2_each_senders_messages_are_read_once_and_in_order() {
    let model = model_fn(|request| async move {
        sleep(Duration::from_millis(if request.agent().index() == 1 { 70 } else { 30 })).await;
        let (name, sent) = (request.origin().label(), replies(&request));
        Ok(if **name != *"reader" && sent < 20 {
            send("reader", &format!("{name}-{sent};"))
        } else {
            say("ok")
        })
    });
    let session = start(model, "team").await;
    for name in ["reader", "x", "y"] {
        session.hire(name).await;
    }
    session.quiet().await.unwrap();

    let mail = session.mail("reader").await;
    for sender in ["x", "y"] {
        let places: Vec<_> = (0..20)
            .flat_map(|n| {
                mail.match_indices(&format!(">{sender}-{n};")).map(|(at, _)| at).collect::<Vec<_>>()
            })
            .collect();
        assert!(places.len() == 20 && places.is_sorted(), "{mail}");
    }
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn g2_an_unknown_name_is_an_error_that_lists_the_valid_ones() {
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("alice"), send("alcie", "hi"), send("*", "hi"), say("oh")])
        .script("alice", [say("done")]);
    let session = start(model, "").await;

    session.ask("go").await.unwrap();

    let results = session.results("main").await;
    assert_has!(results[1], "no agent is named \"alcie\"", "alice");
    assert_has!(results[2], "no agent is named \"*\"");
    assert_has!(session.send("bob", "hi").await.unwrap_err(), "main, alice");
}

#[tokio::test(start_paused = true)]
async fn g2_mail_unread_at_a_failure_goes_back_to_its_senders() {
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![spawn("a"), after(1, send("a", "from main")), say("waiting"), say("oh")],
        )
        .script("a", [after(5, rejection())]);
    let session = start(model, "").await;
    session.send("main", "go").await.unwrap();
    sleep(secs(2)).await;
    session.send("a", "from the host").await.unwrap();

    let turn = session.quiet().await.unwrap().unwrap();

    assert_has!(
        session.mail("main").await,
        "<message-returned to=\"a\">from main</message-returned>"
    );
    assert_eq!(turn.returned().map(|it| &*it.body).collect::<Vec<_>>(), ["from the host"]);
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn g2_a_queued_agent_reads_its_mail_in_its_first_call() {
    let model = ScriptedModel::new().script("a", [after(1, say("a"))]).script("b", [say("b")]);
    let session = start(model.clone(), "max_concurrent=1").await;
    session.hire("a").await;
    let task = session.hire("b").await;

    session.send("b", "early").await.unwrap();
    task.outcome().await.unwrap();

    assert_eq!(
        user_text(&model.requests_of("b")[0]),
        "Task of b\n<message from=\"host\">early</message>"
    );
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g2_a_full_mailbox_refuses_the_next_message_and_keeps_the_rest() {
    let model = ScriptedModel::new().script("a", steps![after(5, say("first")), say("second")]);
    let session = start(model, "mailbox=2").await;
    let task = session.hire("a").await;
    sleep(secs(1)).await;
    for body in ["one", "two"] {
        session.send("a", body).await.unwrap();
    }

    assert_has!(session.send("a", "three").await.unwrap_err(), "mailbox (2)");

    task.outcome().await.unwrap();
    assert_eq!(session.mail("a").await.matches("<message").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn g2_a_closed_or_stopped_agent_refuses_mail() {
    let session = start(ScriptedModel::new().script("general-purpose", [Step::hang()]), "").await;
    session.hire("closed").await;
    session.hire("stopped").await;
    session.close("closed").await.unwrap();
    session.stop("stopped").await.unwrap();

    assert_fits!(session.send("closed", "hi").await, Err(Error::Refused(Refusal::Closed { .. })));
    assert_fits!(
        session.send("stopped", "hi").await,
        Err(Error::Refused(Refusal::StoppedByHost { .. }))
    );
    assert_eq!(session.log().await.count("message.sent"), 0);
}

#[tokio::test(start_paused = true)]
async fn g2_a_message_to_an_idle_agent_starts_a_run_with_its_context() {
    let model = ScriptedModel::new().script("a", [say("one"), say("two"), say("three")]);
    let session = start(model.clone(), "").await;
    session.hire("a").await.outcome().await.unwrap();

    for (notify, owner) in [(true, Party::Host), (false, Party::Session)] {
        let receipt = session.send("a", "more").notify(notify).await.unwrap();
        assert_fits!(receipt.delivery, Delivery::NewRun { owner: actual, .. } if actual == owner);
        session.run(receipt).outcome().await.unwrap();
    }

    assert_eq!(model.requests()[2].messages().len(), 5);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g2_a_message_past_one_mebibyte_is_refused() {
    let session = start(ScriptedModel::new(), "").await;

    assert_has!(session.ask("x".repeat((1 << 20) + 1)).await.unwrap_err(), "1 MiB");
    assert_fits!(session.ask(" \n").await, Err(Error::Refused(Refusal::Empty { .. })));
    assert_eq!(session.log().await.count("turn.started"), 0);
}
