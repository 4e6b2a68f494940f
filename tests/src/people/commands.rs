//! The commands with which a person decides and steers, each in a process of its own.

use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::{Answer, Mock, Seen};
use crate::support::*;

fn flags(mock: &Mock) -> String {
    format!("--session s --model openai-chat:small --base-url {}", mock.url)
}

#[tokio::test]
async fn calls_are_decided_with_no_process_alive_and_then_run_once_or_never() {
    let mock =
        Mock::start(|seen: &Seen| match (seen.mail().strip_prefix("Task of "), seen.replies()) {
            (None, 0) => {
                spawn("a").and_call("Agent", background("b")).and_call("Agent", background("c"))
            }
            (None, _) => say(format!("{} reported", seen.mail().matches("<result>").count())),
            (Some(name @ ("a" | "b")), 0) => Reply::call(
                "Bash",
                json!({ "command": format!("echo ran >> {name}.txt\necho second line") }),
            ),
            _ => say(format!("got {:?}", seen.results())),
        })
        .await;
    let cli = Cli::new(&[]);
    let mut run =
        cli.command(BINARY, &format!("run go --max-concurrent 1 --ask Bash {}", flags(&mock)));

    let ran = Ran::of(run.args(["--notify", "cat >> told.jsonl"]).spawn().unwrap()).await;

    assert_eq!((ran.code, &*ran.out), (Some(3), ""), "{}", ran.err);
    assert_has!(
        ran.err,
        "[c] completed",
        "a wants to call Bash",
        "echo ran >> b.txt\n    echo second line",
        "deputize approve s 1"
    );
    let listed = cli.run("approvals s --json").await.json();
    assert_eq!(
        json!([&listed[1]["id"], &listed[1]["agent"], &listed[1]["tool"]]),
        json!([2, "agent:2", "Bash"])
    );
    assert_has!(listed[1]["arguments"]["command"], "b.txt");
    assert_has!(cli.run("sessions").await.ok(), "waits for a person");
    assert_eq!(cli.run("resume s").await.code, Some(3));
    let told = std::fs::read_to_string(cli.home.path().join("told.jsonl")).unwrap();
    assert_eq!(told.matches(r#""session":"s""#).count(), 2);

    assert_has!(cli.run("approve s 1 --by reviewer").await.err, "No process hosts the session");
    cli.run("deny s 2 unsafe").await.ok();
    assert_has!(cli.run("approve s 2").await.failed(2), "it was decided");
    assert_eq!(cli.run("approvals s --json").await.json(), json!([]));

    assert_eq!(cli.run("resume --last").await.ok(), "3 reported\n");
    assert_eq!(
        (
            &*std::fs::read_to_string(cli.path().join("a.txt")).unwrap(),
            cli.path().join("b.txt").exists()
        ),
        ("ran\n", false)
    );
    assert_has!(mock.seen().last().unwrap().mail(), "the host denied this call. unsafe");
    assert_eq!(cli.log("s").await.all("approval.decided")[0]["by"], "reviewer");
}

#[tokio::test]
async fn an_edit_is_shown_as_a_diff_and_nothing_in_it_acts_on_the_terminal() {
    let edit = json!({ "file_path": "a.txt", "old_string": "one\ntwo\n", "new_string": "one\n2\u{1b}[2J\n" });
    let calls = [
        Reply::call("Edit", edit),
        Reply::call("Write", json!({ "file_path": "a.txt", "content": "one\nthree\n" })),
    ];
    let (mock, cli) =
        (Mock::playing(calls.map(Answer::from)).await, Cli::new(&[("a.txt", "one\ntwo\n")]));
    cli.run(&format!("run go --agent general-purpose --ask Edit --ask Write {}", flags(&mock)))
        .await
        .failed(3);

    assert_has!(
        cli.run("approvals s").await.ok(),
        "file_path: a.txt",
        "\n   one\n  -two\n  +2\\u{1b}[2J\n"
    );
    cli.run("deny s 1").await.ok();

    assert_has!(
        cli.run("resume s").await.err,
        "wants to call Write",
        "\n   one\n  -two\n  +three\n"
    );
}

#[tokio::test]
async fn a_question_is_answered_by_its_options_number() {
    let asked = Reply::call(
        "AskUserQuestion",
        json!({ "question": "Which colour?", "options": ["red", "blue"] }),
    );
    let mock = Mock::start(move |seen: &Seen| {
        seen.results().first().map_or(asked.clone(), |it| say(format!("So {it}")))
    })
    .await;
    let cli = Cli::new(&[]);

    assert_has!(
        cli.run(&format!("run go --ask AskUserQuestion {}", flags(&mock))).await.err,
        "asks: Which colour?",
        "2. blue",
        "deputize answer s 1 TEXT"
    );
    cli.run("answer s 1 2").await.ok();

    assert_eq!(cli.run("resume s").await.ok(), "So blue\n");
}

#[tokio::test]
async fn a_second_process_redirects_one_delegate_and_stops_another() {
    let slowly = |seconds, reply: Reply| {
        Answer::After(Duration::from_millis(seconds), Box::new(reply.into()))
    };
    let mock = Mock::start(move |seen: &Seen| match (seen.mail(), seen.replies()) {
        (mail, 0) if mail == "go" => spawn("a").and_call("Agent", background("b")).into(),
        (mail, _) if mail.starts_with("go") => {
            say(format!("{} {}", mail.contains("went north"), mail.contains("<status>stopped")))
                .into()
        }
        (mail, _) if mail.contains("north") => say("went north").into(),
        (mail, count) if mail.ends_with('a') => {
            slowly(100, Reply::call("Glob", json!({ "pattern": format!("{count}") })))
        }
        _ => slowly(600_000, say("never")),
    })
    .await;
    let cli = Cli::new(&[]);
    let host = cli.spawn(&format!("run go --set max_turns=5000 {}", flags(&mock)));
    eventually(|| mock.seen().iter().any(|it| it.mail() == "Task of b")).await;

    assert_has!(cli.run("sessions").await.ok(), "running");
    assert_has!(cli.run("send s --to z hello").await.failed(2), "no agent is named \"z\"");
    assert_eq!(cli.run("send s --to a north --json").await.json()["applied"], true);
    assert_has!(cli.run("stop s b").await.err, "Done.");

    assert_eq!(Ran::of(host).await.ok(), "true true\n");
    assert_eq!(cli.log("s").await.count("session.resumed"), 0);
    cli.run("send s --to b north").await.ok();
    cli.run("resume s").await.ok();
    assert_eq!(
        cli.log("s").await.all("run.finished").last().unwrap()["outcome"]["text"],
        "went north"
    );
}

#[tokio::test]
async fn no_agent_decides_by_the_binary_or_the_journals_file() {
    for journal in ["", "--journal j.db"] {
        let cli = Cli::new(&[]);
        let file = if journal.is_empty() {
            cli.home.path().join(".local/share/deputize/journal.db")
        } else {
            cli.path().join("j.db")
        };
        let script = format!(
            "{BINARY} approve s 1 --journal {0} && echo by-binary; echo >> {0} && echo by-file; echo tried",
            file.display()
        );
        let mock = Mock::start(move |seen: &Seen| match (&*seen.mail(), seen.replies()) {
            ("go", 0) => spawn("a").and_call("Agent", foreground("b")).into(),
            ("Task of a", 0) => {
                Reply::call("Write", json!({ "file_path": "a.txt", "content": "" })).into()
            }
            ("Task of b", 0) => Answer::After(
                Duration::from_millis(300),
                Box::new(Reply::call("Bash", json!({ "command": script })).into()),
            ),
            _ => say("done").into(),
        })
        .await;

        cli.run(&format!("run go --allow Bash --ask Write {journal} {}", flags(&mock)))
            .await
            .failed(3);

        let tried = mock
            .seen()
            .iter()
            .flat_map(Seen::results)
            .find(|it| it.contains("tried"))
            .unwrap()
            .to_owned();
        assert!(!tried.contains("by-binary") && !tried.contains("by-file"), "{tried}");
        assert_eq!(
            cli.run(&format!("approvals s --json {journal}")).await.json()[0]["tool"],
            "Write"
        );
    }
}

#[tokio::test]
async fn branch_prints_an_id_to_resume() {
    let (mock, cli) =
        (Mock::start(|seen: &Seen| say(seen.mail().replace('\n', " "))).await, Cli::new(&[]));
    cli.run(&format!("run one {}", flags(&mock))).await.ok();
    let seq = cli.log("s").await.0.len();
    cli.run("resume s two").await.ok();

    let branched = cli.run(&format!("branch s --at {seq}")).await;

    assert_has!(branched.err, "Files are not rolled back");
    assert_eq!(cli.run(&format!("resume {} three", branched.ok())).await.ok(), "one three\n");
    assert_eq!(cli.run("resume --last four").await.ok(), "one three four\n");
}
