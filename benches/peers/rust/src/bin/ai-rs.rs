//! The crate `ai`, whose agents hold their conversations, so that each task gets a new one.
//! Usage: `ai-rs fanout`, `ai-rs resident` or `ai-rs served JOB`.
use std::sync::Arc;

use ai::providers::openai;
use ai::{
    Agent, AgentOptions, AgentToolBuilder, AgentToolResult, AssistantContent, AssistantEventStream,
    AssistantMessage, AssistantMessageEvent, Context, DynAgentTool, Message, Model, StopReason,
    StreamFn, TextContent, ToolCall, ToolResultContent, UserContent, UserMessageContent,
};
use futures::StreamExt;
use peers::job::{self, JOB};
use peers::script::{self, Reply};
use peers::{COORDINATOR, DELEGATE, Peer, schema};
use serde_json::json;

const AI: Peer = Peer { name: "ai", version: "0.8.0" };

async fn turn(model: Model, context: Context) -> ai::Result<AssistantEventStream> {
    let Message::User(first) = &context.messages[0] else { panic!("{context:?}") };
    let UserMessageContent::Parts(parts) = &first.content else { panic!("{first:?}") };
    let UserContent::Text(prompt) = &parts[0] else { panic!("{first:?}") };
    let results = context.messages.iter().filter_map(|message| {
        let Message::ToolResult(result) = message else { return None };
        let ToolResultContent::Text(part) = &result.content[0] else { return None };
        Some(part.text.as_str())
    });
    let call = |tool: &str, task: &str| {
        let (id, arguments) = (format!("{tool}-{task}"), json!({ "task": task }));
        AssistantContent::ToolCall(ToolCall {
            id,
            name: tool.into(),
            arguments,
            thought_signature: None,
        })
    };
    let (reason, content) = match script::turn(&prompt.text, results.collect()).await {
        Reply::Text(text) => (
            StopReason::Stop,
            vec![AssistantContent::Text(TextContent { text, text_signature: None })],
        ),
        Reply::Calls(tool, tasks) => {
            (StopReason::ToolUse, tasks.iter().map(|task| call(tool, task)).collect())
        }
    };
    let message =
        AssistantMessage { content, stop_reason: reason, ..AssistantMessage::empty_for(&model) };
    Ok(futures::stream::iter([Ok(AssistantMessageEvent::Done { reason, message })]).boxed())
}

#[derive(Clone)]
struct Role {
    model: Model,
    /// Takes the place of the model's client.
    script: Option<StreamFn>,
    system: &'static str,
    tool: DynAgentTool,
}

impl Role {
    async fn ask(self, prompt: &str) -> String {
        let mut options =
            AgentOptions::builder(self.model).system_prompt(self.system).tool(self.tool);
        if let Some(script) = self.script {
            options = options.stream_fn(script);
        }
        let agent = Agent::new(options.build());
        agent.prompt_text(prompt, Vec::new()).await.unwrap();
        let Some(Message::Assistant(mut last)) = agent.state().await.messages.pop() else {
            panic!("there was no reply")
        };
        let Some(AssistantContent::Text(answer)) = last.content.pop() else { panic!("{last:?}") };
        answer.text
    }
}

fn tool(
    name: &str,
    description: &str,
    parameter: &'static str,
    run: fn(&str) -> String,
) -> DynAgentTool {
    let tool = AgentToolBuilder::new(name).description(description).parameters(schema(parameter));
    tool.execute(move |args| async move {
        Ok(AgentToolResult::text(run(args[parameter].as_str().unwrap())))
    })
    .build()
    .unwrap()
}

fn coordinator(url: &str, script: Option<StreamFn>, tool: DynAgentTool) -> Role {
    let provider = openai::builder().api_key(Some("unused")).base_url(url).chat_completions();
    let provider = provider.http_client(reqwest::Client::new()).build().unwrap();
    let model = provider.model("scripted").build().unwrap();
    let worker = Role { model: model.clone(), script: script.clone(), system: DELEGATE, tool };
    let delegate =
        AgentToolBuilder::new("delegate")
            .description("Delegate a task.")
            .parameters(schema("task"))
            .execute(move |args| {
                let worker = worker.clone();
                async move {
                    Ok(AgentToolResult::text(worker.ask(args["task"].as_str().unwrap()).await))
                }
            });
    Role { model, script, system: COORDINATOR, tool: delegate.build().unwrap() }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let workload = std::env::args().nth(1).unwrap_or_default();
    if workload == "served" {
        let lead =
            coordinator(&JOB.url, None, tool("read_file", "Read a file.", "path", job::read_file));
        job::run(&AI, async |prompt| lead.clone().ask(prompt).await).await;
    } else {
        let model: StreamFn = Arc::new(|model, context, _| Box::pin(turn(model, context)));
        let echo = tool("echo", "Return the task unchanged.", "task", script::echo);
        let lead = coordinator("http://127.0.0.1/unused", Some(model), echo);
        script::run(&AI, &workload, async |prompt| lead.clone().ask(prompt).await).await;
    }
}
