//! What a delegate starts with: its context, its model and its reach.

use deputize::model::{Effort, Provider};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_delegate_sees_its_prompt_and_its_task_and_nothing_else() {
    let task = json!({ "prompt": " <b>Verbatim</b> & whole\n", "subagent_type": "reader", "run_in_background": false });
    let model = ScriptedModel::new()
        .script("main", [Reply::call("Task", task), say("done")])
        .script("reader", [say("ok")]);
    let builder = Runtime::builder()
        .model(model.clone())
        .agent(Definition::new("reader", "Reads").prompt("You read."));

    start_with(builder, "").await.ask("a secret").await.unwrap();

    let request = &model.requests_of("reader")[0];
    assert_eq!(
        (request.system(), request.messages()),
        ("You read.", &[Message::User(" <b>Verbatim</b> & whole\n".into())][..])
    );
}

#[tokio::test(start_paused = true)]
async fn a_fork_keeps_its_parents_tools_and_is_refused_what_its_depth_forbids() {
    let fork = Reply::call("Agent", with(foreground("copy"), &json!({ "subagent_type": "fork" })));
    let model = ScriptedModel::new()
        .script("main", [fork, say("done")])
        .script("copy", [spawn("deeper"), say("ok")]);
    let session = start(model.clone(), "").await;

    session.ask("go").await.unwrap();

    let [parent, fork] = ["main", "copy"].map(|agent| model.requests_of(agent).remove(0));
    assert!(fork.messages().starts_with(parent.messages()) && fork.tools().eq(parent.tools()));
    assert_eq!((fork.system(), fork.last_text()), (parent.system(), Some("Task of copy")));
    assert_has!(session.results("copy").await[1], "max_depth (1)");
}

#[tokio::test(start_paused = true)]
async fn model_and_effort_come_from_the_call_else_the_definition_else_the_parent() {
    let call = |name, more: Value| with(foreground(name), &more);
    let calls = Reply::call(
        "Agent",
        call("called", json!({ "subagent_type": "picky", "model": "big", "effort": "high" })),
    )
    .and_call("Agent", call("defined", json!({ "subagent_type": "picky" })))
    .and_call("Agent", call("unmapped", json!({ "model": "haiku" })))
    .and_call("Agent", call("barred", json!({ "model": "lab:huge" })));
    let model = ScriptedModel::new()
        .script("main", [calls, say("done")])
        .script("picky", [say("ok")])
        .script("unmapped", [say("ok")]);
    let builder = Runtime::builder()
        .provider("lab", Provider::custom(model.clone()))
        .model("lab:usual")
        .alias("big", "lab:large")
        .model_choices(["big", "lab:small"])
        .agent(Definition::new("picky", "Chooses").model("lab:small").effort(Effort::Low));
    let session = start_with(builder, "").await;

    session.ask("go").await.unwrap();

    for (agent, name, effort) in [
        ("called", "large", Some(Effort::High)),
        ("defined", "small", Some(Effort::Low)),
        ("unmapped", "usual", None),
    ] {
        let request = &model.requests_of(agent)[0];
        assert_eq!((request.model().name(), request.effort()), (name, effort));
    }
    assert_has!(session.log().await.all("warning")[0]["message"], "haiku");
    assert_has!(session.results("main").await[3], "not among the host's choices", "big, lab:small");
}

#[tokio::test(start_paused = true)]
async fn siblings_message_each_other_only_in_a_team() {
    for (settings, expected) in [("", "only a parent and its child"), ("team", "Delivered")] {
        let model = ScriptedModel::new()
            .script("a", [say("ready"), say("heard")])
            .script("b", [send("a", "hi"), say("ok"), say("ok")]);
        let session = start(model, settings).await;
        session.hire("a").await.outcome().await.unwrap();

        session.hire("b").await.outcome().await.unwrap();

        assert_has!(session.results("b").await[0], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_background_definition_is_never_waited_for() {
    let call = Reply::call("Agent", with(foreground("a"), &json!({ "subagent_type": "aloof" })));
    let model = ScriptedModel::new()
        .script("main", [call, say("waiting"), say("done")])
        .script("a", [after(1, say("ok"))]);
    let session = start_with(
        Runtime::builder().model(model).agent(Definition::new("aloof", "Works alone").background()),
        "",
    )
    .await;

    session.ask("go").await.unwrap();

    assert_has!(session.results("main").await[0], "in the background");
}
