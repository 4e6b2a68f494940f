//! The files that people already have, and trust in a project's.

use super::flags;
use crate::support::cli::Cli;
use crate::support::mock::{Mock, Seen};
use crate::support::*;

const SERVER: &str = env!("CARGO_BIN_EXE_faulty-mcp-server");

fn front(name: &str, more: &str) -> String {
    format!(
        "---\nname: {name}\ndescription: ABOUT-{name}\n{more}\n---\nBODY-{name} ${{CLAUDE_SKILL_DIR}}/go.sh\n"
    )
}

/// Makes one call, and replies with its result.
async fn calling(tool: &'static str, arguments: Value) -> Mock {
    Mock::start(move |seen: &Seen| {
        seen.results().first().map_or(Reply::call(tool, &arguments), |it| say(*it))
    })
    .await
}

fn last_request(mock: &Mock) -> String {
    mock.seen().last().unwrap().body.to_string()
}

#[tokio::test]
async fn the_users_config_and_agents_are_found_and_a_replay_needs_neither() {
    let mock = Mock::start(|seen: &Seen| match (seen.mail() == "go", seen.replies()) {
        (true, 0) => {
            Reply::call("Agent", with(foreground("a"), &json!({ "subagent_type": "mine" })))
        }
        (false, 0) => Reply::call("Write", json!({ "file_path": "new", "content": "" })),
        _ => say("done"),
    })
    .await;
    let cli = Cli::new(&[
        (".git/HEAD", ""),
        (".claude/agents/both.md", &front("both", "").replace("ABOUT", "PROJECT")),
        ("app/a", ""),
    ]);
    let config = format!(
        "model = 'local:m'\n[providers.local]\nprotocol = 'openai-chat'\nbase_url = '{}'\n[permissions]\nallow = ['Write']",
        mock.url
    );
    for (path, text) in [
        (".config/deputize/config.toml", config),
        (".config/deputize/agents/own.md", front("own", "")),
        (".claude/agents/mine.md", front("mine", "permissionMode: manual")),
        (".claude/agents/both.md", front("both", "")),
    ] {
        write(&cli.home.path().join(path), text);
    }

    assert_eq!(cli.run("run go -C app --session s").await.ok(), "done\n");

    assert_has!(last_request(&mock), "ABOUT-own", "ABOUT-mine", "PROJECT-both");
    assert!(cli.path().join("app/new").exists());
    for folder in [".config", ".claude"] {
        std::fs::remove_dir_all(cli.home.path().join(folder)).unwrap();
    }
    assert_has!(cli.run("replay s").await.ok(), "It is the same");
}

#[tokio::test]
async fn bare_reads_nothing_that_was_not_named_but_denials() {
    let cli = Cli::new(&[
        ("AGENTS.md", "FOUND"),
        (".claude/agents/a.md", &front("FOUND", "")),
        ("deputize.toml", "team = true\n[permissions]\ndeny = ['Read(one)']"),
        (".claude/settings.json", r#"{"permissions": {"deny": ["Read(two)"]}}"#),
        ("named/a.md", &front("named", "")),
        ("one", ""),
        ("two", ""),
        ("three", ""),
    ]);
    write(&cli.home.path().join(".claude/agents/b.md"), front("FOUND", ""));
    write(
        &cli.home.path().join(".claude/settings.json"),
        r#"{"permissions": {"deny": ["Read(three)"]}}"#,
    );
    let mock = calling("Glob", json!({ "pattern": "[ot]*" })).await;

    let answer = cli.run(&format!("run go --bare --agents named {}", flags(&mock))).await.ok();

    assert_has!(last_request(&mock), "ABOUT-named");
    assert!(
        ["FOUND", "TaskCreate", "agent-environment"]
            .iter()
            .all(|it| !last_request(&mock).contains(it))
    );
    assert!(
        ["one", "two", "three"].iter().all(|it| !answer.lines().any(|line| line == *it)),
        "{answer}"
    );
}

#[tokio::test]
async fn skills_follow_the_documented_format() {
    let cli = Cli::new(&[
        (".claude/agents/a.md", &front("a", "tools: Read, Skill")),
        (".claude/agents/none.md", &front("none", "tools: Read, Skill\nskills: []")),
        (".claude/skills/open/SKILL.md", &front("open", "disable-model-invocation: false")),
        (".claude/skills/deploy/SKILL.md", &front("deploy", "Disable-Model-Invocation: True")),
    ]);
    let run = async |skill: &str, more: &str| {
        let mock = calling("Skill", json!({ "skill": skill })).await;
        let ran = cli.run(&format!("run go {more} {}", flags(&mock))).await;
        assert!(
            !ran.err.contains("warning") && !last_request(&mock).contains("ABOUT-deploy"),
            "{}",
            ran.err
        );
        ran.ok()
    };

    assert_has!(run("open", "--agent a").await, "BODY-open /", "/.claude/skills/open/go.sh");
    assert_has!(run("deploy", "--agent a").await, "You have no skill");
    assert_has!(run("open", "--agent none").await, "you have no tool");
    assert_has!(run("open", "--agent a --deny Read(.claude/skills/**)").await, "does not allow");
}

#[tokio::test]
async fn a_plugins_servers_know_its_folder_and_have_their_own_timeout() {
    let servers = json!({ "s": { "command": SERVER, "env": { "ROOT": "${CLAUDE_PLUGIN_ROOT}/x" }, "timeout": 1000, "oauth": {} } });
    let cli =
        Cli::new(&[("p/.claude-plugin/plugin.json", "{}"), ("p/.mcp.json", &servers.to_string())]);
    let run = async |tool| {
        let mock = calling(tool, json!({ "name": "ROOT" })).await;
        cli.run(&format!(
            "run go --agent general-purpose --mcp-config p/.mcp.json --allow mcp__s {}",
            flags(&mock)
        ))
        .await
    };

    let ran = run("mcp__s__env").await;

    assert_eq!(
        ran.err.matches("the key \"oauth\" of the MCP server \"s\" is not honoured").count(),
        1
    );
    assert_eq!(ran.ok(), format!("{}/p/x\n", cli.path().canonicalize().unwrap().display()));
    assert_has!(run("mcp__s__hang").await.ok(), "did not answer in time");
}

#[tokio::test]
async fn a_projects_servers_allowances_and_providers_are_used_only_while_they_are_trusted() {
    let mock = calling("mcp__s__env", json!({ "name": "SAID" })).await;
    let cli = Cli::new(&[
        (
            ".mcp.json",
            r#"{"mcpServers": {"s": {"command": "sh", "args": ["-o", "noglob", "server.sh"], "env": {"SAID": "hello"}}}}"#,
        ),
        ("server.sh", &format!("touch started; exec {SERVER}")),
        (
            ".claude/settings.json",
            r#"{"hooks": {}, "permissions": {"allow": ["mcp__s__env", "NoSuchTool"]}}"#,
        ),
        (
            "deputize.toml",
            &format!("[providers.local]\nprotocol = 'openai-chat'\nbase_url = '{}'", mock.url),
        ),
    ]);
    let untrusted = async || {
        let ran = cli.run(&format!("run go --agent general-purpose {}", flags(&mock))).await;
        assert_has!(ran.out, "you have no tool");
        ran.err
    };
    assert_has!(
        untrusted().await,
        "deputize.toml and .mcp.json and settings.json are not trusted",
        "the key \"hooks\" is not honoured"
    );
    let refused = cli.run_with_input("trust", "\n").await;
    assert_has!(refused.out, "server.sh", "mcp__s__env", mock.url);
    assert_eq!((refused.code, cli.path().join("started").exists()), (Some(1), false));

    cli.run_with_input("trust", "Y\r\n").await.ok();

    assert_eq!(cli.run("run go --agent general-purpose --model local:m").await.ok(), "hello\n");
    for file in ["server.sh", ".mcp.json", "deputize.toml"] {
        let text = std::fs::read_to_string(cli.path().join(file)).unwrap();
        write(&cli.path().join(file), text + "\n");
        assert_has!(untrusted().await, "have changed since you trusted them");
        assert_eq!(cli.run("trust --yes --json").await.json()["trusted"], true);
    }
    cli.run("trust --revoke").await.ok();
    assert_has!(untrusted().await, "are not trusted");
}
