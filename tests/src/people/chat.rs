//! `chat` and the prompts of `run`, on a pseudo-terminal whose screen is emulated.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::cli::{BINARY, Cli};
use crate::support::mock::{Answer, Mock, Seen};
use crate::support::*;

struct Terminal {
    pty: pty_process::Pty,
    screen: vt100::Parser,
    child: tokio::process::Child,
}

impl Terminal {
    fn run(cli: &Cli, words: &str) -> Self {
        let (pty, pts) = pty_process::open().unwrap();
        pty.resize(pty_process::Size::new(50, 110)).unwrap();
        let command = pty_process::Command::new(BINARY)
            .args(words.split_whitespace())
            .current_dir(cli.path())
            .env_clear();
        let child = command
            .env("HOME", cli.home.path())
            .env("TERM", "xterm")
            .env("USER", "tester")
            .kill_on_drop(true)
            .spawn(pts)
            .unwrap();
        Self { pty, screen: vt100::Parser::new(50, 110, 0), child }
    }

    /// Waits until the screen shows this, and gives all that it shows.
    async fn shows(&mut self, words: &str) -> String {
        loop {
            let (text, mut bytes) = (self.screen.screen().contents(), [0; 4096]);
            if text.contains(words) {
                return text;
            }
            match tokio::time::timeout(secs(60), self.pty.read(&mut bytes)).await {
                Ok(Ok(length @ 1..)) => self.screen.process(&bytes[..length]),
                _ => panic!("{words:?} never came:\n{text}"),
            }
        }
    }

    async fn types(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).await.unwrap();
    }

    async fn status(mut self) -> Option<i32> {
        let _ = self.pty.read_to_end(&mut Vec::new()).await;
        self.child.wait().await.unwrap().code()
    }
}

fn model(mock: &Mock) -> String {
    format!("--model openai-chat:small --base-url {}", mock.url)
}

fn last_words(seen: &Seen) -> String {
    seen.mail().lines().last().unwrap().into()
}

#[tokio::test]
async fn a_chat_answers_and_is_taken_up_again() {
    let mock = Mock::start(|seen: &Seen| {
        say(format!("You said {}\u{1b}[2J", last_words(seen))).usage(Usage::new(10, 1))
    })
    .await;
    let cli = Cli::new(&[]);
    let mut chat = Terminal::run(&cli, &format!("chat {}", model(&mock)));
    chat.shows("/help").await;

    chat.types("helo\x7flo\r").await;
    chat.shows("You said hello").await;
    chat.types("/cost\r/nonsense\r@ghost boo\r").await;
    let screen = chat.shows("no agent is named").await;
    assert_has!(
        screen,
        "> hello\nYou said hello\\u{1b}[2J\n11 tokens, cost unknown\nerror: there is no command /nonsense"
    );
    chat.types("\x04").await;
    chat.shows("To go on: deputize chat ").await;
    assert_eq!(chat.status().await, Some(0));

    let mut chat = Terminal::run(&cli, "chat --last");
    chat.shows("You said hello").await;
    chat.types("again\r").await;
    chat.shows("You said again").await;
    assert_eq!(mock.seen()[1].mail(), "hello\nagain");
}

#[tokio::test]
async fn a_reply_streams_and_ctrl_c_ends_the_turn_but_not_the_chat() {
    let half = format!(
        "data: {}\n\n",
        json!({ "choices": [{ "index": 0, "delta": { "content": "Once upon a" } }] })
    );
    let unfinished = Answer::pieces(
        200,
        Duration::from_millis(20),
        std::iter::once(half).chain(std::iter::repeat(": ping\n\n".into())),
    );
    let (mock, cli) = (Mock::playing([unfinished, say("Short.").into()]).await, Cli::new(&[]));
    let mut chat = Terminal::run(&cli, &format!("chat {}", model(&mock)));
    chat.shows("/help").await;

    chat.types("a story\r").await;
    assert_has!(chat.shows("Once upon a").await, "> a story");
    chat.types("\x03").await;
    chat.shows("main was stopped").await;
    chat.types("shorter\r").await;

    assert!(!chat.shows("Short.").await.contains("Once upon"));
}

#[tokio::test]
async fn a_turn_is_steered_and_its_delegates_are_seen_addressed_and_approved() {
    let mock = Mock::start(|seen: &Seen| match (last_words(seen), seen.replies()) {
        (_, 0) if seen.mail() == "go" => spawn("scribe"),
        (_, 0) => Reply::call("Write", json!({ "file_path": "a.txt", "content": "first draft\n" })),
        _ if seen.mail().starts_with("Task") => {
            say(if seen.mail().contains("be brief") { "Briefly written" } else { "Written" })
        }
        (words, _) if words == "which colour?" && seen.results().len() == 1 => Reply::call(
            "AskUserQuestion",
            json!({ "question": "Ink?", "options": ["red", "blue"] }),
        ),
        _ => say(format!(
            "Heard {:?}, brief: {}",
            seen.results().last().and_then(|it| it.get(..4)),
            seen.mail().contains("Briefly written")
        )),
    })
    .await;
    let cli = Cli::new(&[]);
    let mut chat = Terminal::run(&cli, &format!("chat {}", model(&mock)));
    chat.shows("/help").await;

    chat.types("go\r").await;
    assert_has!(chat.shows("Allow? [y]es").await, "scribe wants to call Write", "+first draft");
    assert_has!(chat.shows("Write needs a person").await, "└─ scribe");
    chat.types("@scribe be brief\r").await;
    chat.shows("> @scribe be brief").await;
    chat.types("y\r").await;
    assert_has!(chat.shows("brief: true").await, "request 1 was approved by tester");
    chat.types("which colour?\r").await;
    chat.shows("2. blue").await;
    chat.types("2\r").await;
    chat.shows("Heard Some(\"blue\")").await;
    chat.types("/agents\r").await;

    chat.shows("✓ completed").await;
    assert!(cli.path().join("a.txt").exists());
}

#[tokio::test]
async fn run_asks_at_the_terminal_and_goes_on_if_another_process_decides() {
    let put = |name: &str| {
        Answer::from(Reply::call("Write", json!({ "file_path": name, "content": "" })))
    };
    let mock =
        Mock::playing([put("a"), put("b"), put("c"), put("d"), say("All written").into()]).await;
    let cli = Cli::new(&[]);
    let mut run = Terminal::run(
        &cli,
        &format!("run go --session s --agent general-purpose {}", model(&mock)),
    );

    run.shows("file_path: a").await;
    run.types("too soon\r").await;
    run.shows("file_path: b").await;
    assert_has!(cli.run("approve s 2").await.err, "Done.");
    run.shows("file_path: c").await;
    run.types("A\r").await;

    run.shows("All written").await;
    assert_eq!(run.status().await, Some(0));
    assert_eq!(
        ["a", "b", "c", "d"].map(|it| cli.path().join(it).exists()),
        [false, true, true, true]
    );
    assert_has!(mock.seen()[1].results()[0], "too soon");
}

#[tokio::test]
async fn a_chat_needs_a_terminal_and_one_that_was_never_used_is_not_kept() {
    let cli = Cli::new(&[]);
    assert_has!(cli.run("chat").await.failed(2), "needs a terminal");

    let mut chat = Terminal::run(&cli, "chat --model ollama:none --base-url http://127.0.0.1:9");
    chat.shows("/help").await;
    chat.types("/quit\r").await;

    assert_eq!(
        (chat.status().await, cli.run("sessions --json").await.json()),
        (Some(0), json!([]))
    );
}
