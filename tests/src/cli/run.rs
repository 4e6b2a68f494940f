//! `demo`, `run`, `resume`, `sessions` and `show`.

use super::{flags, team};
use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock};
use crate::support::*;

#[tokio::test]
async fn the_demo_reports_what_is_really_in_the_folder() {
    let cli = Cli::new(&[
        ("src/a.rs", "// TODO one\n// TODO two\n"),
        ("src/b.rs", ""),
        ("docs/c.md", "TODO"),
        ("top.txt", ""),
    ]);

    let report = cli.run("demo").await.ok();

    let rows: Vec<String> =
        report.lines().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..5], ["docs/ 1 1", "src/ 2 2", "(top level) 1 0", "Total 4 3"]);
    assert_has!(report, "src/a.rs:1:// TODO one", "rule-based stand-in");
    assert_eq!(std::fs::read_dir(&cli.home).unwrap().count(), 0, "the demo keeps nothing");
}

#[tokio::test]
async fn run_prints_the_reply_and_keeps_the_session_out_of_the_workspace() {
    let (cli, mock) = (Cli::new(&[("note.txt", "hello")]), Mock::start(team).await);

    let ran = cli
        .run_with_input(&format!("run - --session s {}", flags(&mock)), "from standard input")
        .await;

    assert_has!(ran.err, "[a] calls Read", "turn 1 finished");
    assert_eq!(ran.ok(), "2 reported\n");
    assert_eq!(std::fs::read_dir(cli.path()).unwrap().count(), 1);
    assert_has!(cli.run("sessions").await.ok(), "quiet", "from standard input");
    assert_eq!(cli.run("show s --json").await.json()["totals"]["runs"], 3);
    assert_has!(cli.run("show s a").await.ok(), "assistant calls Read", "it says 1\thello");
}

#[tokio::test]
async fn json_prints_the_whole_log_and_nothing_else() {
    let (cli, mock) = (Cli::new(&[("note.txt", "hello")]), Mock::start(team).await);

    let printed = cli
        .run(&format!("run go --json --session s --max-concurrent 1 {}", flags(&mock)))
        .await
        .events();

    assert_eq!((printed.peak(), printed.count("turn.finished")), (1, 1));
    assert_eq!(printed.0, cli.log("s").await.0);
}

#[tokio::test]
async fn resume_needs_no_flags_and_asks_nothing_twice() {
    let (cli, mock) = (Cli::new(&[]), Mock::start(|seen| say(seen.mail())).await);
    cli.run(&format!("run one --session s {}", flags(&mock))).await.ok();

    assert_eq!(cli.run("resume s").await.ok(), "one\n");
    assert_eq!(cli.run("resume s two").await.ok(), "one\ntwo\n");

    assert_eq!(mock.seen().len(), 2);
    cli.run("sessions delete s").await.ok();
    assert_has!(cli.run("resume s").await.failed(2), "no session \"s\"");
}

#[tokio::test]
async fn a_failed_delegate_is_listed_and_a_failed_coordinator_is_status_1() {
    let refusal = Answer::http(400, r#"{"error":{"message":"no \u001b[2J"}}"#);
    let mock =
        Mock::playing([spawn_and_wait("a").into(), refusal.clone(), say("alone").into(), refusal])
            .await;
    let (cli, words) = (Cli::new(&[]), format!("run go {}", flags(&mock)));

    let first = cli.run(&words).await;

    assert!(
        first.err.contains("warning: agent:1 (a) failed") && !first.err.contains('\u{1b}'),
        "{first:?}"
    );
    assert_eq!(first.ok(), "alone\n");
    assert_has!(cli.run(&words).await.failed(1), "the coordinator failed", "answered 400");
}

#[tokio::test]
async fn bad_usage_is_one_line_and_status_2_and_leaves_no_session() {
    let (cli, mock) = (
        Cli::new(&[("notes.txt", "These are notes, and not a journal.")]),
        Mock::start(team).await,
    );
    let model = flags(&mock);
    for (words, expected) in [
        ("run go".into(), "--model"),
        ("run go --model sonnet".into(), "PROVIDER:NAME"),
        ("run go --model anthropic:x".into(), "ANTHROPIC_API_KEY is not set"),
        ("run go --model openai:x --base-url localhost".into(), "is not a URL"),
        (format!("run go {model} --max-concurrent 26"), "from 1 to 25"),
        (format!("run go {model} --set run_timeout=5"), "run_timeout must be"),
        (format!("run go {model} --set max_dept=2"), "did you mean \"max_depth\""),
        (format!("run go {model} -C nowhere"), "nowhere"),
        (format!("run go {model} --agent nobody"), "nobody"),
        (format!("run go {model} --session a/b"), "session id"),
        (format!("run go {model} --journal notes.txt"), "not a Deputize journal"),
        ("show nothing".into(), "no session"),
    ] {
        let ran = cli.run(&words).await;
        assert_eq!(ran.err.lines().count(), 1, "{words}: {ran:?}");
        assert_has!(ran.failed(2), expected);
    }
    assert_has!(
        cli.run_with_input(&format!("run - {model}"), &"x".repeat(2 << 20)).await.failed(2),
        "1 MiB"
    );
    assert_eq!((cli.run("sessions --json").await.json(), mock.seen().len()), (json!([]), 0));
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();

    let ran = Cli::new(&[])
        .run(&format!("run go --model ollama:x --base-url http://{port} --set retry_window=0s"))
        .await;

    assert_has!(ran.failed(1), format!("cannot reach http://{port}"), "check the base URL");
}
