//! rig's agent loop. Usage: `rig fanout`, `rig resident` or `rig served JOB`.
use std::sync::Arc;

use futures::StreamExt;
use peers::job::{self, JOB};
use peers::script::{self, Reply};
use peers::{COORDINATOR, DELEGATE, FANOUT, Peer, schema};
use rig_agent::agent::MultiTurnStreamItem;
use rig_agent::{Agent, AgentBuilder};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, CompletionResponse, Usage};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::message::{
    AssistantContent, Message, Origin, ToolCall, ToolFunction, ToolName, UserContent,
};
use rig_core::operation::Completion;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::test_utils::{MOCK_API, MockFrame, MockScript};
use rig_core::tool::{DynamicTool, ToolOutput};
use serde_json::{Value, json};

const RIG: Peer = Peer { name: "rig-agent", version: "0.44.0" };

async fn turn(history: &[Message]) -> Vec<AssistantContent> {
    let (Message::User { content: first }, Some(Message::User { content: last })) =
        (&history[1], history.last())
    else {
        panic!("{history:?}")
    };
    let UserContent::Text(prompt) = &first[0] else { panic!("{first:?}") };
    let results = last.iter().filter_map(|part| match part {
        UserContent::ToolResult(result) => result.content[0].as_text(),
        _ => None,
    });
    let call = |tool: &str, task: &str| {
        let function = ToolFunction::new(ToolName::new(tool).unwrap(), json!({ "prompt": task }));
        AssistantContent::ToolCall(ToolCall::from_wire(format!("{tool}-{task}"), function))
    };
    match script::turn(prompt.text(), results.collect()).await {
        Reply::Text(text) => vec![AssistantContent::text(text)],
        Reply::Calls(tool, tasks) => tasks.iter().map(|task| call(tool, task)).collect(),
    }
}

#[derive(Clone)]
struct Scripted;

impl Transport<MockScript> for Scripted {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        Opening::new(async move {
            let choice = turn(&request.chat_history).await;
            let usage = Usage::new().input_tokens(1).output_tokens(1);
            let response = CompletionResponse::new(
                choice,
                usage,
                Origin::new(MOCK_API, "mock", ""),
                Value::Null,
            );
            Ok(Opened::new(futures::stream::iter([Ok(MockFrame::Response(Box::new(response)))])))
        })
    }
}

fn agent(model: impl Into<DynModel<Completion>>, system: &str) -> AgentBuilder {
    AgentBuilder::new(model).preamble(system).default_max_turns(10)
}

fn tool(
    name: &str,
    description: &str,
    parameter: &'static str,
    run: fn(&str) -> String,
) -> DynamicTool {
    DynamicTool::new(ToolName::new(name).unwrap(), description, schema(parameter), move |args| {
        Box::pin(async move { Ok(ToolOutput::text(run(args[parameter].as_str().unwrap()))) })
    })
}

async fn scripted(workload: &str) {
    let model = || Model::new(MockScript::default(), Scripted);
    let echo = tool("echo", "Return the task unchanged.", "prompt", script::echo);
    let worker = agent(model(), DELEGATE).name("delegate").dynamic_tool(echo).build();
    let lead = agent(model(), COORDINATOR).dynamic_tool(worker.into_tool().unwrap()).build();
    let ask = async |prompt: &str| {
        lead.prompt(prompt).tool_concurrency(FANOUT).await.unwrap().output().to_string()
    };
    script::run(&RIG, workload, ask).await;
}

async fn stream(agent: &Agent, prompt: &str) -> String {
    let mut items = agent.prompt(prompt).tool_concurrency(FANOUT).stream();
    while let Some(item) = items.next().await {
        if let MultiTurnStreamItem::FinalResponse(response) = item.unwrap() {
            return response.output().to_string();
        }
    }
    panic!("the stream had no answer")
}

async fn served() {
    let client = OpenAIConfig::new("unused").with_base_url(&JOB.url).client();
    let read = tool("read_file", "Read a file.", "path", job::read_file);
    let worker = Arc::new(agent(client.chat("scripted"), DELEGATE).dynamic_tool(read).build());
    // `Agent::into_tool` would not stream.
    let name = ToolName::new("delegate").unwrap();
    let delegate = DynamicTool::new(name, "Delegate a task.", schema("task"), move |args| {
        let worker = worker.clone();
        Box::pin(async move {
            Ok(ToolOutput::text(stream(&worker, args["task"].as_str().unwrap()).await))
        })
    });
    let lead = agent(client.chat("scripted"), COORDINATOR).dynamic_tool(delegate).build();
    job::run(&RIG, async |prompt| stream(&lead, prompt).await).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "served" => served().await,
        workload => scripted(workload).await,
    }
}
