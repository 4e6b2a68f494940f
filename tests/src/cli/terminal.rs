//! Standard output that is hostile, or that nobody reads.

use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

#[tokio::test]
async fn json_has_no_character_that_a_terminal_acts_on() {
    let text = "a\u{9b}2J\u{7f}b\u{202e}c\u{2066}d\u{200f}é";
    let (cli, mock) = (Cli::new(&[]), Mock::start(move |_| say(text)).await);

    let ran =
        cli.run(&format!("run go --json --model openai-chat:m --base-url {}", mock.url)).await;

    assert!(
        !ran.out.contains(['\u{9b}', '\u{7f}', '\u{202e}', '\u{2066}', '\u{200f}']),
        "{}",
        ran.out
    );
    assert_eq!(ran.events().all("model.replied")[0]["text"], text);
}

#[cfg(unix)]
#[tokio::test]
async fn one_signal_suspends_the_session_while_nobody_reads_its_output() {
    let mock = Mock::start(|seen| {
        let mut reply = Reply::call("Glob", json!({ "pattern": format!("*.{}", seen.replies()) }));
        reply.text = "words ".repeat(10_000).into();
        crate::support::mock::Answer::After(Duration::from_millis(50), Box::new(reply.into()))
    })
    .await;
    let cli = Cli::new(&[]);
    let mut child = cli
        .spawn(&format!("run go --session s --json --model openai-chat:m --base-url {}", mock.url));
    eventually(|| mock.seen().len() > 4).await;

    cli.command("kill", &format!("-TERM {}", child.id().unwrap())).status().await.unwrap();

    assert_eq!(
        tokio::time::timeout(secs(60), child.wait()).await.unwrap().unwrap().code(),
        Some(143)
    );
    assert_eq!(cli.log("s").await.count("session.suspended"), 1);
}
