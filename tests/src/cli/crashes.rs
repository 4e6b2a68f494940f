//! G9 on the real binary and a real disk: signals, SIGKILL and a disk that fills.

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::{flags, team};
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::{Answer, Mock};
use crate::support::*;

/// Reads what a `--json` run prints, up to the first event that passes a test.
async fn read_until(child: &mut Child, test: impl Fn(&Value) -> bool) -> Vec<Event> {
    let (mut lines, mut events) =
        (BufReader::new(child.stdout.as_mut().unwrap()).lines(), Vec::new());
    while let Some(line) = lines.next_line().await.unwrap() {
        events.push(serde_json::from_str(&line).unwrap());
        if test(&serde_json::from_str(&line).unwrap()) {
            break;
        }
    }
    events
}

#[tokio::test]
async fn g9_sigkill_at_any_event_repeats_nothing_recorded_and_loses_nothing_printed() {
    // The delay spreads the events out, so that the kill lands near the one that set it off.
    let mock =
        Mock::start(|seen| Answer::After(Duration::from_millis(15), Box::new(team(seen).into())))
            .await;
    let cli = Cli::new(&[("note.txt", "hello")]);
    let mut cut_short = 0;
    for seq in 4..44 {
        let (id, asked_before) = (format!("s{seq}"), mock.seen().len());
        let mut child = cli.spawn(&format!("run go --json --session {id} {}", flags(&mock)));
        let printed = read_until(&mut child, |event| event["seq"] == seq).await;
        child.kill().await.unwrap();
        let stored = cli.log(&id).await;
        cut_short += usize::from(stored.count("turn.finished") == 0);

        assert_eq!(cli.run(&format!("resume {id}")).await.ok(), "2 reported\n");

        let log = cli.log(&id).await;
        assert!(log.0.starts_with(&stored.0) && stored.0.starts_with(&printed));
        let in_flight = stored.count("model.requested") - stored.count("model.replied");
        assert!(mock.seen().len() - asked_before <= log.count("model.replied") + in_flight);
        let results = log.all("tool.finished");
        assert_eq!((results.len(), log.count("agent.spawned")), (4, 3), "killed at {seq}");
    }
    assert!(cut_short >= 10, "only {cut_short} kills landed in a turn");
}

#[tokio::test]
async fn a_signal_suspends_and_says_how_to_resume() {
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let hangs = Arc::new(Mutex::new(true));
        let still_hangs = hangs.clone();
        let mock =
            Mock::start(
                move |_| if *still_hangs.lock() { Answer::Stall } else { say("finished").into() },
            )
            .await;
        let cli = Cli::new(&[]);
        let mut child = cli.spawn(&format!("run go --json --session s {}", flags(&mock)));
        read_until(&mut child, |event| event["type"] == "model.requested").await;

        cli.command("kill", &format!("-{signal} {}", child.id().unwrap())).status().await.unwrap();

        assert_has!(Ran::of(child).await.failed(status), "deputize resume s");
        assert_eq!(cli.log("s").await.count("run.finished"), 0);
        *hangs.lock() = false;
        assert_eq!(cli.run("resume s").await.ok(), "finished\n");
    }
}

#[tokio::test]
async fn a_disk_that_fills_stops_the_session_and_loses_nothing() {
    let mock = Mock::start(|seen| match seen.replies() {
        0..10 => say("x".repeat(50_000)).and_call("Glob", json!({ "pattern": "*" })),
        _ => say("finished"),
    })
    .await;
    let cli = Cli::new(&[]);
    // Past this size a write fails, as it does on a full disk.
    let script =
        format!("trap '' XFSZ; ulimit -f 400; exec \"$0\" run go --session s {}", flags(&mock));

    let ran = Ran::of(cli.command("bash", "-c").args([&script, BINARY]).spawn().unwrap()).await;

    assert_has!(ran.failed(1), "the journal failed", "free some space");
    assert_eq!(
        mock.seen().len(),
        cli.log("s").await.count("model.requested"),
        "it acted only on what was stored"
    );
    assert_eq!(cli.run("resume s").await.ok(), "finished\n");
}
