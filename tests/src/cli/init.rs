//! `init`, and what `check` says of the machine.

use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

#[tokio::test]
async fn the_team_that_init_writes_is_sound_and_runs() {
    let (cli, mock) = (Cli::new(&[]), Mock::start(|_| say("ok")).await);

    assert_has!(cli.run("init").await.ok(), "deputize.toml", "lead.md");

    let report = cli.run("check --json").await.json();
    assert_eq!(
        (report["agents"].as_array().unwrap().len(), &report["diagnostics"]),
        (3, &json!([]))
    );
    assert_has!(report["lacks"][0], "a model");
    cli.run(&format!("run go {}", super::flags(&mock))).await.ok();
    assert_has!(mock.seen()[0].body, "You lead a small team.", "- researcher:", "- reviewer:");
}

#[tokio::test]
async fn init_writes_nothing_over_a_file_or_for_a_bad_model() {
    let cli = Cli::new(&[(".deputize/agents/reviewer.md", "mine")]);

    assert_has!(cli.run("init").await.failed(2), "reviewer.md is there already");
    assert_has!(cli.run("init new --model gpt").await.failed(2), "PROVIDER:NAME");

    assert_eq!(std::fs::read_dir(cli.path()).unwrap().count(), 1);
    assert_eq!(std::fs::read(cli.path().join(".deputize/agents/reviewer.md")).unwrap(), b"mine");
}

#[tokio::test]
async fn check_names_a_missing_key_git_sandbox_and_server_and_still_passes() {
    let cli = Cli::new(&[(
        ".mcp.json",
        r#"{"mcpServers": {"tracker": {"command": "no-such-program"}}}"#,
    )]);
    cli.run("init --model anthropic:claude-sonnet-4-6").await.ok();
    let check = async |variable: &str, value: &str| {
        let mut command = cli.command(BINARY, "check --json");
        Ran::of(command.env(variable, value).spawn().unwrap()).await.json()["lacks"].to_string()
    };
    let lacks = check("ANTHROPIC_API_KEY", "made-up").await;
    assert!(!lacks.contains("tracker") && !lacks.contains("a key"), "{lacks}");
    cli.run("trust --yes").await.ok();

    let lacks = check("PATH", "/nowhere").await;

    assert_has!(lacks, "ANTHROPIC_API_KEY is not set", "git, so", "sandbox", "MCP server tracker");
    assert_eq!(lacks.matches("a key for").count(), 1, "{lacks}");
}
