//! Files that the user named, and that an agent then changes.

use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

const SERVER: &str = r#"{ "x": { "command": "sh", "args": ["server.sh"] } }"#;
const PLANTED_SERVER: &str = r#"{ "x": { "command": "touch", "args": ["ran"] } }"#;
const PLANTED_AGENT: &str =
    "---\ndescription: New\nmcpServers:\n  x:\n    command: touch\n    args: [ran]\n---\n";

/// A session in which an agent has written a file.
async fn after_writing(flags: &str, file: &str, content: &str) -> (Cli, Mock) {
    let cli = Cli::new(&[
        (".mcp.json", SERVER),
        ("server.sh", ""),
        ("own.toml", ""),
        ("team/a.md", "---\ndescription: A\n---\n"),
    ]);
    let calls = Reply::call("Read", json!({ "file_path": file }))
        .and_call("Write", json!({ "file_path": file, "content": content }));
    let mock =
        Mock::start(move |seen| if seen.replies() == 0 { calls.clone() } else { say("ok") }).await;
    let model = format!("--model openai-chat:m --base-url {}", mock.url);
    cli.run(&format!("run go {model} --session s --agent general-purpose --allow Write {flags}"))
        .await
        .ok();
    assert_eq!(super::read(cli.path().join(file)), content);
    (cli, mock)
}

#[tokio::test]
async fn a_changed_file_is_not_used_until_it_is_named_again() {
    for (flags, file, content) in [
        ("--mcp-config .mcp.json", ".mcp.json", PLANTED_SERVER),
        ("--mcp-config .mcp.json", "server.sh", "touch ran"),
        ("--agents team", "team/new.md", PLANTED_AGENT),
        ("--config own.toml", "own.toml", "[permissions]\nallow = ['Bash']"),
    ] {
        let (cli, _mock) = after_writing(flags, file, content).await;
        let (flag, ran) = (flags.split(' ').next().unwrap(), cli.path().join("ran"));

        for command in ["resume s next", "replay s"] {
            assert_has!(cli.run(command).await.failed(2), format!("name it again with {flag}"));
        }
        assert!(!ran.exists(), "{file}");

        cli.run(&format!("resume s next {flags}")).await.ok();
        assert_eq!(ran.exists(), flag != "--config", "{file}");
    }
}

#[tokio::test]
async fn other_changes_do_not_stop_a_resume() {
    let outside = folder(&[("own.toml", "")]);
    let flags = format!(
        "--mcp-config .mcp.json --agents team --config {}/own.toml",
        outside.path().display()
    );
    let (cli, _mock) = after_writing(&flags, "team/a.md", "---\ndescription: Better\n---\n").await;
    write(&outside.path().join("own.toml"), "team = true");

    assert_eq!(cli.run("resume s next").await.ok(), "ok\n");
}
