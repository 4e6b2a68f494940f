//! `AskCollaborator`, over a pair of streams.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
use tokio::task::JoinHandle;

use super::*;
use crate::support::cli::Cli;
use crate::support::mock::Mock;

struct Host {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    server: JoinHandle<Result<(), Error>>,
    progress: Vec<Value>,
}

impl Host {
    async fn connect(server: Server) -> Self {
        let ((input, theirs), (ours, output)) =
            (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        let server = tokio::spawn(server.connection(theirs, ours));
        let mut host =
            Self { input, output: BufReader::new(output).lines(), server, progress: Vec::new() };
        host.call(initialize()).await;
        host.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        host
    }

    async fn send(&mut self, line: impl std::fmt::Display) {
        self.input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    async fn answer(&mut self) -> Value {
        loop {
            let message: Value =
                serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap();
            if message.get("method").is_none() {
                return message;
            }
            self.progress.push(message["params"].clone());
        }
    }

    async fn call(&mut self, request: Value) -> Value {
        self.send(request).await;
        self.answer().await
    }

    async fn ask(&mut self, id: &str, message: &str) -> Result<String, String> {
        let result = self.call(asking(1, id, message)).await["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}

fn asking(call: u32, id: &str, message: &str) -> Value {
    let arguments = json!({ "id": id, "message": message });
    rpc(
        call,
        "tools/call",
        &json!({ "name": "AskCollaborator", "arguments": arguments, "_meta": { "progressToken": "p" } }),
    )
}

fn server(naps: &Naps) -> Server {
    Server::new(&team(naps).build().unwrap())
}

#[tokio::test(start_paused = true)]
async fn the_tool_lists_the_collaborators_and_so_does_a_wrong_id() {
    let mut host =
        Host::connect(server(&Naps::default()).collaborator("POET").collaborator("main")).await;
    let tools = host.call(rpc(1, "tools/list", &json!({}))).await["result"]["tools"].take();
    assert_eq!(tools[0]["inputSchema"]["properties"]["id"]["enum"], json!(["poet", "main"]));
    assert_has!(tools[0]["description"], "- poet: Writes verse", "- main: Leads");
    assert_has!(host.ask("Explore", "hi").await.unwrap_err(), "use one of: poet, main");
    assert_has!(host.ask("poet", " ").await.unwrap_err(), "is empty");
}

#[tokio::test(start_paused = true)]
async fn each_collaborator_keeps_its_conversation_for_the_connection() {
    let server = server(&Naps::default());
    let (mut first, mut second) =
        (Host::connect(server.clone()).await, Host::connect(server).await);
    assert_eq!(first.ask("poet", "roses").await.unwrap(), "poet heard: roses");
    assert_eq!(first.ask("main", "plans").await.unwrap(), "lead heard: plans");
    assert_has!(first.ask("poet", "violets").await.unwrap(), "roses", "violets");
    assert_eq!(second.ask("poet", "lilies").await.unwrap(), "poet heard: lilies");

    assert_has!(second.ask("Plan", "vague").await.unwrap(), "Which one?", "awaits your reply");
    assert_has!(second.ask("Plan", "the first").await.unwrap(), "Plan heard: vague", "the first");
    assert_has!(second.ask("main", "fail").await.unwrap_err(), "It failed: bad request");
}

#[tokio::test(start_paused = true)]
async fn a_call_past_its_collaborators_timeout_stops_the_run() {
    let naps = Naps::default();
    let mut host =
        Host::connect(server(&naps).timeout(secs(7200)).timeout_of("poet", secs(5))).await;
    let began = Instant::now();
    assert_has!(host.ask("poet", "nap").await.unwrap_err(), "timeout of 5s");
    assert_eq!((began.elapsed().as_secs(), naps.started(), naps.in_flight()), (5, 1, 0));
    assert!(
        host.progress
            .iter()
            .any(|it| it["message"] == "agent:1 is using nap" && it["progressToken"] == "p"),
        "{:?}",
        host.progress
    );
    assert_has!(host.ask("main", "nap").await.unwrap(), "lead heard");
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_call_stops_the_run_and_keeps_the_conversation() {
    let naps = Naps::default();
    let mut host = Host::connect(server(&naps)).await;
    host.send(asking(7, "poet", "nap")).await;
    eventually(|| naps.in_flight() == 1).await;
    host.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } })).await;
    eventually(|| naps.in_flight() == 0).await;
    assert_has!(host.ask("poet", "wake up").await.unwrap(), "nap", "wake up");
    assert_eq!(naps.finished(), 0);
}

#[tokio::test(start_paused = true)]
async fn calls_are_capped_for_each_connection() {
    let mut host = Host::connect(server(&Naps::default()).max_calls(1)).await;
    host.ask("poet", "one").await.unwrap();
    assert_has!(host.ask("main", "two").await.unwrap_err(), "max_calls (1)");
}

#[tokio::test(start_paused = true)]
async fn bad_lines_end_nothing_and_the_end_of_input_ends_the_work() {
    let naps = Naps::default();
    let mut host = Host::connect(server(&naps)).await;
    host.send("not json").await;
    assert_eq!(host.call(asking(1, "poet", &"x".repeat(5 << 20))).await["error"]["code"], -32600);
    assert_eq!(
        host.call(rpc(2, "tools/call", &json!({ "name": "Other" }))).await["error"]["code"],
        -32602
    );

    host.send(asking(3, "poet", "nap")).await;
    eventually(|| naps.in_flight() == 1).await;
    drop(host.input);
    assert_eq!(host.server.await.unwrap(), Ok(()));
    eventually(|| naps.in_flight() == 0).await;
}

#[tokio::test]
async fn the_command_exits_with_0_when_its_input_closes() {
    let (cli, mock) = (Cli::new(&[]), Mock::start(|_| say("hello")).await);
    let serve = format!("serve --stdio --model openai-chat:m --base-url {}", mock.url);
    assert_eq!(cli.run_with_input(&serve, "").await.ok(), "");
    assert_has!(
        cli.run_with_input(&serve, &format!("{}\r\n", initialize())).await.ok(),
        "\"name\":\"deputize\""
    );
    assert_has!(
        cli.run(&format!("{serve} --collaborator nobody")).await.failed(2),
        "use one of: main, general-purpose"
    );
    assert_has!(cli.run("serve --stdio").await.failed(2), "no model is named");
}
