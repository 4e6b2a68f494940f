//! Tools from an MCP server that misbehaves. `tests/interop` has the real ones.

use deputize::mcp::McpServer;

use super::{processes_in, run_as, worker};
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

const SERVER: &str = env!("CARGO_BIN_EXE_faulty-mcp-server");

fn faulty() -> McpServer {
    McpServer::stdio(SERVER, [""; 0])
}

fn with_server(server: McpServer) -> RuntimeBuilder {
    Runtime::builder().mcp_server("s", server).allow("mcp__s")
}

fn calls(tools: &[&'static str]) -> Vec<(&'static str, Value)> {
    tools.iter().map(|tool| (*tool, json!({}))).collect()
}

#[tokio::test]
async fn a_hundred_delegates_share_one_server_which_ends_with_the_runtime() {
    for graceful in [true, false] {
        let project = folder(&[]);
        let model = ScriptedModel::new()
            .script("general-purpose", [Reply::call("mcp__s__process_id", "{}"), say("ok")]);
        // Under a shell with a child of its own, as `npx` starts one.
        let server = McpServer::stdio("bash", ["-c", "sleep 600 & \"$0\"", SERVER]);
        let session = start_with(
            with_server(server).workspace(project.path()).model(model),
            "max_concurrent=25",
        )
        .await;
        for index in 0..100 {
            session.hire(&format!("w{index}")).await;
        }
        session.quiet().await.unwrap();
        let ids: Vec<Value> = session
            .log()
            .await
            .all("tool.finished")
            .iter()
            .map(|it| it["result"]["content"].clone())
            .collect();
        assert_eq!(
            (ids.len(), ids.iter().all(|id| *id == ids[0]), processes_in(&project)),
            (100, true, 3)
        );

        if graceful {
            session.runtime.shutdown().await;
        } else {
            drop(session.runtime);
        }

        eventually(|| processes_in(&project) == 0).await;
    }
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_is_an_error_that_names_it_and_is_started_again() {
    let mut limits = deputize::Limits::default();
    limits.command_timeout = secs(2);
    let calls = calls(&[
        "mcp__s__process_id",
        "mcp__s__refuse",
        "mcp__s__hang",
        "mcp__s__die",
        "mcp__s__process_id",
    ]);

    let results = run_as(with_server(faulty()).limits(limits), worker(), &calls).await;

    assert_eq!(results[1], "no");
    assert_has!(results[2], "the MCP server \"s\" did not answer");
    assert_has!(results[3], "the MCP server \"s\" failed");
    assert_ne!(results[0].parse::<u32>().unwrap(), results[4].parse::<u32>().unwrap());
}

#[tokio::test]
async fn a_server_that_fails_to_start_is_named_and_the_session_goes_on() {
    for (server, cause) in [
        (McpServer::stdio("no-such-program", [""; 0]), "no-such-program"),
        (McpServer::stdio("bash", ["-c", "echo no token >&2"]), "no token"),
        (
            McpServer::stdio("sleep", ["600"]).startup_timeout(Duration::from_millis(200)),
            "did not answer",
        ),
    ] {
        let (project, model) = (
            folder(&[]),
            ScriptedModel::new().script("a", [Reply::call("mcp__s__any", "{}"), say("ok")]),
        );
        let session =
            start_with(with_server(server).workspace(project.path()).model(model), "").await;

        assert_eq!(session.hire("a").await.outcome().await.unwrap().status, Status::Completed);

        assert_has!(session.results("a").await[0], "the MCP server \"s\" failed to start", cause);
        assert_has!(session.log().await.all("warning")[0], cause);
        eventually(|| processes_in(&project) == 0).await;
    }
}

#[tokio::test]
async fn a_delegate_gets_the_servers_that_it_declares() {
    let file = format!(
        "---\nname: owner\ndescription: d\ntools: Read\nmcpServers:\n  - own:\n      command: {SERVER}\n---\n"
    );
    let project = folder(&[(".claude/agents/owner.md", &file)]);
    let offered = async |definition: Definition, name: &str| {
        let model = ScriptedModel::new().script("a", [say("ok")]);
        let builder = with_server(faulty())
            .mcp_server("t", faulty())
            .allow("mcp__*")
            .agents_from(project.path())
            .agent(definition);
        let session = start_with(builder.model(model.clone()), "").await;
        session.spawn(name, "work").name("a").await.unwrap().outcome().await.unwrap();
        let request = model.requests().remove(0);
        ["mcp__own__", "mcp__s__", "mcp__t__"]
            .map(|prefix| tool_names(&request).iter().filter(|it| it.starts_with(prefix)).count())
    };

    assert_eq!(offered(worker(), "owner").await, [5, 0, 0]);
    assert_eq!(offered(worker(), "worker").await, [0, 5, 5]);
    assert_eq!(
        offered(worker().mcp_servers(["t"]).deny(["mcp__t__die"]), "worker").await,
        [0, 0, 4]
    );
    assert_eq!(
        offered(worker().mcp_servers(["t"]).tools(["mcp__t__env"]), "worker").await,
        [0, 0, 1]
    );
    assert_eq!(offered(worker(), "Explore").await, [0, 2, 2]);
    let found = Runtime::builder().agents_of_project(project.path()).check();
    assert_has!(found.diagnostics()[0], "cannot start the MCP server \"own\"");
}

#[tokio::test]
async fn a_config_is_read_with_or_without_its_wrapper_and_with_variables() {
    let entry =
        json!({ "s": { "command": "${SERVER}", "env": { "GIVEN": "${UNSET:-fall}back" } } });
    for config in [json!({ "mcpServers": entry }), entry] {
        let ask = |name: &str| json!({ "name": name });
        let calls =
            Reply::call("mcp__s__env", ask("GIVEN")).and_call("mcp__s__env", ask("GEMINI_API_KEY"));
        let mock = Mock::playing([spawn_and_wait("a"), calls, say("ok")].map(Into::into)).await;
        let cli = Cli::new(&[(".mcp.json", &format!("\u{feff}{config:#}").replace('\n', "\r\n"))]);
        let words = format!(
            "run go --model ollama:x --base-url {} --mcp-config .mcp.json --allow mcp__s",
            mock.url
        );
        assert_has!(
            cli.run("mcp list --mcp-config .mcp.json").await.out,
            "s: down",
            "SERVER is not set"
        );

        Ran::of(
            cli.command(BINARY, &words)
                .envs([("SERVER", SERVER), ("GEMINI_API_KEY", "made-up")])
                .spawn()
                .unwrap(),
        )
        .await
        .ok();

        assert_eq!(mock.seen()[2].results(), ["fallback", "unset"]);
    }
}
