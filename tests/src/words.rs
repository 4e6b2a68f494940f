//! The words that models read, as they arrive in requests. A change to a snapshot here changes what
//! every user pays for and what their models do, so try it on a real model first.

use std::fmt::Write;

use deputize::definition::Skill;
use deputize::workflow::{Flow, WorkflowError};

use crate::support::*;

/// All that one request gives a model to read, but for its tools and its own replies.
fn transcript(request: &Request) -> String {
    let mut text = format!("== {}\n[system] {}\n", request.agent(), request.system());
    for message in request.messages() {
        match message {
            Message::User(user) => writeln!(text, "[user] {user}").unwrap(),
            Message::ToolResults(results) => {
                for result in results.iter() {
                    writeln!(text, "[{}] {}", result.name, result.content).unwrap();
                }
            }
            _ => {}
        }
    }
    text
}

/// The last request of each of these agents.
fn last_requests(model: &ScriptedModel, agents: &[&str]) -> String {
    agents.iter().map(|agent| transcript(model.requests_of(agent).last().unwrap())).collect()
}

fn calls(calls: &[(&str, Value)]) -> Reply {
    calls.iter().fold(Reply::default(), |reply, (tool, arguments)| reply.and_call(*tool, arguments))
}

#[tokio::test(start_paused = true)]
async fn tools_and_system_prompts() {
    let model = ScriptedModel::new().script("main", [say("ok")]);
    let definitions = ["general-purpose", "Explore", "Plan", "skilled"];
    let model = definitions.iter().fold(model, |model, name| model.script(*name, [say("1")]));
    let builder = Runtime::builder()
        .model(model.clone())
        .alias("fast", "custom:model")
        .skill(Skill::new("reporting", "How to write a report", "Be brief."))
        .agent(Definition::new("skilled", "Has a skill").skills(["reporting"]));
    let builder =
        ["Write", "Edit", "Bash", "WebFetch"].into_iter().fold(builder, RuntimeBuilder::allow);
    let session = start_with(builder, "team").await;
    session.ask("go").await.unwrap();
    for definition in &definitions[..3] {
        session.spawn(*definition, "work").await.unwrap().outcome().await.unwrap();
    }
    session.spawn("skilled", "work").typed::<u8>().await.unwrap();

    let mut tools = std::collections::BTreeMap::new();
    for request in model.requests() {
        for tool in request.tools() {
            let text = format!("{}: {}\n{}\n", tool.name, tool.description, tool.parameters);
            tools.insert(tool.name.clone(), text);
        }
    }
    let prompts = last_requests(&model, &[&["main"][..], &definitions].concat());
    insta::assert_snapshot!(prompts + "\n" + &tools.into_values().collect::<Vec<_>>().join("\n"));
}

#[tokio::test(start_paused = true)]
async fn receipts_notifications_and_messages() {
    let question = json!({ "question": "Which <one>?", "options": ["a & b", "c"] });
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![
                spawn("long")
                    .and_call("Agent", background("asker"))
                    .and_call("Agent", background("slow")),
                after(
                    1,
                    calls(&[
                        ("SendMessage", json!({ "to": "slow", "message": "hurry" })),
                        ("AgentManage", json!({})),
                        ("AgentManage", json!({ "id": "long", "offset": 100 })),
                        ("AgentManage", json!({ "id": "slow", "message": "more" })),
                        ("TaskStop", json!({ "task_id": "slow" })),
                        ("TaskStop", json!({ "task_id": "slow" })),
                        (
                            "SendMessage",
                            json!({ "to": "asker", "message": "c", "summary": "an \"answer\"" })
                        ),
                        (
                            "SendMessage",
                            json!({ "to": "slow", "message": "again", "notify": false })
                        ),
                        ("AgentManage", json!({ "id": "long", "close": true })),
                    ])
                ),
                after(
                    5,
                    Reply::call(
                        "Agent",
                        with(foreground("copy"), &json!({ "subagent_type": "fork" }))
                    )
                ),
                say("done"),
            ],
        )
        .script("long", [say("Vec<T> && </result> ".repeat(12))])
        .script(
            "asker",
            [Reply::call("AskParent", question), send("main", "<b>thanks</b>"), say("c it is")],
        )
        .script("slow", steps![Step::hang(), rejection()])
        .script("copy", [say("copied")]);
    let session = start(model.clone(), "max_result_chars=100").await;
    session.ask("go").await.unwrap();

    insta::assert_snapshot!(
        last_requests(&model, &["main", "asker"])
            + &transcript(&model.requests_of("copy")[0])
                .lines()
                .rev()
                .take(2)
                .collect::<Vec<_>>()
                .join("\n")
    );
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_not_run() {
    async fn oops((): ()) -> Result<(), deputize::tool::ToolError> {
        panic!("oops")
    }
    let panics = Tool::from_fn("panics", "Panics", oops);
    let model = ScriptedModel::new().script(
        "a",
        [
            calls(&[
                ("Teleport", json!({})),
                ("nap", json!([1])),
                ("nap", json!({ "seconds": "soon" })),
                ("nap", json!({ "seconds": 60 })),
                ("panics", json!({})),
                ("SendMessage", json!({ "to": "nobody", "message": "hi" })),
                ("SendMessage", json!({ "to": "a", "message": "hi" })),
                ("SendMessage", json!({ "to": "main", "message": " " })),
                ("Write", json!({ "file_path": "x", "content": "" })),
            ])
            .and_call("nap", "{\"seconds\": ")
            .and_call("nap", "{}")
            .cut(),
            nap(1).and_call("Write", "{}"),
            say("done"),
        ],
    );
    let builder = Runtime::builder().model(model.clone()).tool(panics).allow("Write(docs/**)");
    let session = start_with(builder, "command_timeout=10s").await;
    session.hire("a").await;
    sleep(Duration::from_millis(10_500)).await;
    session.interrupt("a").await.unwrap();
    session.send("a", "go on").await.unwrap();
    session.quiet().await.unwrap();

    insta::assert_snapshot!(last_requests(&model, &["a"]));
}

#[tokio::test(start_paused = true)]
async fn the_task_board() {
    let board = calls(&[
        ("TaskList", json!({})),
        ("TaskCreate", json!({ "subject": "Write", "description": "All of it" })),
        ("TaskCreate", json!({ "subject": "Test", "blockedBy": ["1"] })),
        ("TaskUpdate", json!({ "taskId": "2", "status": "in_progress" })),
        ("TaskUpdate", json!({ "taskId": "1", "addBlockedBy": ["2"] })),
        ("TaskUpdate", json!({ "taskId": "1", "status": "in_progress" })),
        ("TaskGet", json!({ "taskId": "1" })),
        ("TaskGet", json!({ "taskId": "9" })),
        ("TaskList", json!({})),
    ]);
    let model = ScriptedModel::new().script("main", [board, say("done")]);
    start(model.clone(), "team").await.ask("go").await.unwrap();

    insta::assert_snapshot!(last_requests(&model, &["main"]).split_once("[user]").unwrap().1);
}

#[tokio::test(start_paused = true)]
async fn a_compaction() {
    let overflow = ModelError::new(ModelErrorKind::ContextOverflow, "too long");
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![
                say("first ".repeat(200)),
                spawn("a"),
                overflow,
                say("So far <so good>"),
                say("waiting"),
                say("done")
            ],
        )
        .script("a", [after(5, say("found"))]);
    let session = start(model.clone(), "").await;
    session.ask("one").await.unwrap();
    session.ask("two").await.unwrap();

    let requests = model.requests_of("main");
    insta::assert_snapshot!(
        transcript(&requests[3]) + transcript(&requests[4]).split_once("[user]").unwrap().1
    );
}

#[tokio::test(start_paused = true)]
async fn a_workflows_request_and_a_typed_replys_repair() {
    async fn code(flow: Flow, (): ()) -> Result<u8, WorkflowError> {
        flow.ask("first", "Explore", "Look at <this>").await?;
        flow.ask("second", "Plan", "How many?").context("A & B").typed().await
    }
    let model = ScriptedModel::new()
        .script("first", [say("Seen")])
        .script("second", [say("two"), say("2")]);
    let runtime = Runtime::builder().model(model.clone()).build().unwrap();
    runtime.workflow("count").start(code, ()).await.unwrap().result().await.unwrap();

    insta::assert_snapshot!(last_requests(&model, &["second"]));
}
