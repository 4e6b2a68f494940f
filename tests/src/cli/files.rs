//! `check`, `agents` and `run --agent`.

use super::flags;
use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

const TEAM: [(&str, &str); 2] = [
    (".claude/agents/lead.md", "---\ndescription: Leads\nroster: [tester]\n---\nYou lead."),
    (
        ".claude/agents/tester.md",
        "---\ndescription: Tests\ntools: Read\nmodel: haiku\n---\nYou test.",
    ),
];

#[tokio::test]
async fn check_prints_each_file_and_fails_on_an_error() {
    let cli = Cli::new(&TEAM);
    let agents = cli.run("check .claude --json").await.json()["agents"].take();
    assert_eq!(
        (&agents[0]["tools"], &agents[1]["tools"], &agents[1]["model"]),
        (&Value::Null, &json!(["Read"]), &json!("haiku"))
    );

    write(&cli.path().join("deputize.toml"), "\nmodle = 1");
    let ran = cli.run("check --json").await;

    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (ran.code, &report["diagnostics"][0]["line"], &report["diagnostics"][0]["level"]),
        (Some(1), &json!(2), &json!("error"))
    );
}

#[tokio::test]
async fn a_published_team_leads_a_run_at_its_pinned_versions() {
    let (cli, mock) = (Cli::new(&TEAM), Mock::start(|_| say("ok")).await);
    cli.run("agents publish .claude").await.ok();
    write(&cli.path().join(TEAM[1].0), "---\ndescription: Tests harder\n---\n");
    cli.run(&format!("agents publish {}", TEAM[1].0)).await.ok();

    cli.run(&format!("run go --agent lead@1 {}", flags(&mock))).await.ok();

    assert_has!(mock.seen()[0].body, "You lead.", "- tester: Tests\"");
    assert_eq!(cli.run("agents show lead --json").await.json()["roster"], json!(["tester@1"]));
    assert_has!(cli.run("agents archive tester").await.ok(), "archived");
    assert_eq!(cli.run("agents list --json").await.json()[1]["version"], 2);
}

#[tokio::test]
async fn the_example_team_is_free_of_faults() {
    let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../runtime/examples/team");
    let cli = Cli::new(&[]);

    let child =
        cli.command(crate::support::cli::BINARY, "check --json").arg(example).spawn().unwrap();
    let report = crate::support::cli::Ran::of(child).await.json();

    assert_eq!(
        (report["agents"].as_array().unwrap().len(), &report["diagnostics"]),
        (5, &json!([]))
    );
}
