//! Time alone destroys no work.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_open_question_outlives_idle_ttl_and_its_agent_expires_once_it_is_answered() {
    let session = start(
        ScriptedModel::new().script("a", [ask_parent("Which colour?"), say("Blue it is")]),
        "idle_ttl=2s",
    )
    .await;
    session.hire("a").await.outcome().await.unwrap();

    sleep(secs(1_000_000)).await;
    let answered = session.run(session.send("a", "blue").await.unwrap()).outcome().await.unwrap();
    sleep(secs(3)).await;

    assert_eq!((&*answered.text, session.state_of("a").await), ("Blue it is", AgentState::Closed));
}

#[tokio::test(start_paused = true)]
async fn an_idle_agents_expiry_spares_the_children_that_work_or_ask() {
    let three = spawn_and_wait("busy")
        .and_call("Agent", foreground("asker"))
        .and_call("Agent", foreground("idle"));
    let model = ScriptedModel::new()
        .script("a", [three, say("done")])
        .script("busy", steps![say("first"), after(60, say("second"))])
        .script("asker", [ask_parent("Which?")])
        .script("idle", [say("done")]);
    let session = start(model, "idle_ttl=5s max_depth=2").await;
    session.hire("a").await.outcome().await.unwrap();

    let outcome = session.run(session.send("busy", "more").await.unwrap()).outcome().await.unwrap();

    assert_eq!((outcome.status, &*outcome.text), (Status::Completed, "second"));
    for (agent, state) in
        [("a", AgentState::Closed), ("idle", AgentState::Closed), ("asker", AgentState::Idle)]
    {
        assert_eq!(session.state_of(agent).await, state, "{agent}");
    }
}
