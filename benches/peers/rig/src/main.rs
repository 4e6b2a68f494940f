//! rig's agent loop on the workload of common.py. Usage: `peer fanout` or `peer resident`.
use rig_agent::{Agent, AgentBuilder};
use rig_core::completion::{CompletionRequest, CompletionResponse, Usage};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::message::{
    AssistantContent, Message, Origin, ToolCall, ToolFunction, ToolName, UserContent,
};
use rig_core::test_utils::{MOCK_API, MockFrame, MockScript};
use rig_core::tool::{DynamicTool, ToolOutput};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::{Notify, Semaphore};

const FANOUT: usize = 25;
const RESIDENT: usize = 2000;
static MODEL_CALLS: AtomicUsize = AtomicUsize::new(0);
static TOOL_CALLS: AtomicUsize = AtomicUsize::new(0);
static HOLD: AtomicBool = AtomicBool::new(false);
static HELD: AtomicUsize = AtomicUsize::new(0);
static FULL: Notify = Notify::const_new();
static RELEASE: Semaphore = Semaphore::const_new(0);

fn call(tool: &str, task: &str) -> AssistantContent {
    let function = ToolFunction::new(ToolName::new(tool).unwrap(), json!({ "prompt": task }));
    AssistantContent::ToolCall(ToolCall::from_wire(format!("{tool}-{task}"), function))
}

async fn turn(history: &[Message]) -> Vec<AssistantContent> {
    MODEL_CALLS.fetch_add(1, Relaxed);
    let (Some(Message::User { content: first }), Some(Message::User { content: last })) =
        (history.first(), history.last())
    else {
        panic!("{history:?}")
    };
    let UserContent::Text(prompt) = &first[0] else { panic!("{first:?}") };
    let mut results: Vec<&str> = last
        .iter()
        .filter_map(|part| match part {
            UserContent::ToolResult(result) => result.content[0].as_text(),
            _ => None,
        })
        .collect();
    let tasks = (0..FANOUT).map(|i| format!("task-{i:02}"));
    match (prompt.text(), results.is_empty()) {
        ("go", true) => tasks.map(|task| call("delegate", &task)).collect(),
        ("go", false) => {
            results.sort();
            assert_eq!(results, tasks.map(|task| format!("{task:.<200}")).collect::<Vec<_>>());
            vec![AssistantContent::text("done")]
        }
        (task, true) => {
            if HOLD.load(Relaxed) {
                if HELD.fetch_add(1, Relaxed) + 1 == RESIDENT {
                    FULL.notify_one()
                }
                let _ = RELEASE.acquire().await;
            }
            vec![call("echo", task)]
        }
        (_, false) => vec![AssistantContent::text(format!("{:.<200}", results[0]))],
    }
}

#[derive(Clone)]
struct Scripted;
impl Transport<MockScript> for Scripted {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        Opening::new(async move {
            let (choice, origin) =
                (turn(&request.chat_history).await, Origin::new(MOCK_API, "mock", ""));
            let response = CompletionResponse::new(
                choice,
                Usage::new().input_tokens(1).output_tokens(1),
                origin,
                Value::Null,
            );
            Ok(Opened::new(futures::stream::iter([Ok(MockFrame::Response(Box::new(response)))])))
        })
    }
}

fn coordinator() -> Agent {
    let agent = |name| {
        AgentBuilder::new(Model::new(MockScript::default(), Scripted))
            .name(name)
            .default_max_turns(4)
    };
    let schema = json!({"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]});
    let echo = DynamicTool::new(
        ToolName::new("echo").unwrap(),
        "Return the task unchanged.",
        schema,
        |args| {
            TOOL_CALLS.fetch_add(1, Relaxed);
            Box::pin(async move { Ok(ToolOutput::text(args["prompt"].as_str().unwrap())) })
        },
    );
    let delegate = agent("delegate").dynamic_tool(echo).build();
    agent("coordinator").dynamic_tool(delegate.into_tool().unwrap()).build()
}

async fn session(agent: &Agent) {
    assert_eq!(agent.prompt("go").tool_concurrency(FANOUT).await.unwrap().output(), "done");
}

fn check(sessions: usize) {
    let calls = (MODEL_CALLS.swap(0, Relaxed), TOOL_CALLS.swap(0, Relaxed));
    assert_eq!(calls, (sessions * (2 * FANOUT + 2), sessions * FANOUT));
}

fn cpu_s() -> f64 {
    cpu_time::ProcessTime::now().as_duration().as_secs_f64()
}

fn rss_kib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

fn emit(workload: &str, value: f64, unit: &str) {
    let value: f64 = format!("{value:.3e}").parse().unwrap();
    println!(
        "{}",
        json!({"peer": "rig-agent", "version": "0.44.0", "workload": workload, "value": value, "unit": unit})
    );
}

async fn fanout(agent: Agent) {
    for _ in 0..3 {
        session(&agent).await;
        check(1)
    }
    let (mut done, wall, cpu) = (0.0, Instant::now(), cpu_s());
    while wall.elapsed().as_secs() < 3 {
        session(&agent).await;
        check(1);
        done += FANOUT as f64
    }
    let (wall, cpu) = (wall.elapsed().as_secs_f64(), cpu_s() - cpu);
    emit("fanout", done / wall, "delegations/s");
    emit("fanout", cpu / done, "cpu_s/delegation");
}

/// 80 concurrent sessions, with every delegate held in its first model call.
async fn resident(agent: Agent) {
    session(&agent).await;
    check(1);
    HOLD.store(true, Relaxed);
    let (before, agent) = (rss_kib(), std::sync::Arc::new(agent));
    let spawn = |agent: std::sync::Arc<Agent>| tokio::spawn(async move { session(&agent).await });
    let sessions: Vec<_> = (0..RESIDENT / FANOUT).map(|_| spawn(agent.clone())).collect();
    FULL.notified().await;
    let growth = rss_kib() - before;
    RELEASE.close();
    for session in sessions {
        session.await.unwrap()
    }
    check(RESIDENT / FANOUT);
    emit("resident", growth / RESIDENT as f64, "KiB/delegate");
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    match std::env::args().nth(1).as_deref() {
        Some("fanout") => runtime.block_on(fanout(coordinator())),
        Some("resident") => runtime.block_on(resident(coordinator())),
        _ => panic!("usage: peer fanout|resident"),
    }
}
