//! The journal as a file that people copy, archive and delete from.

use std::fs;

use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

/// A folder with a journal `kept/j.db`, whose session `s` has had one turn.
async fn recorded(answer: &'static str) -> (Cli, Mock) {
    let (cli, mock) = (Cli::new(&[]), Mock::start(move |_| say(answer)).await);
    cli.run(&format!(
        "run go --session s --journal kept/j.db --model openai-chat:m --base-url {}",
        mock.url
    ))
    .await
    .ok();
    (cli, mock)
}

#[tokio::test]
async fn after_a_clean_exit_the_one_file_is_the_whole_journal() {
    let (cli, _mock) = recorded("first").await;
    // With another connection open, closing ours would not move the log into the file.
    let other = rusqlite::Connection::open(cli.path().join("kept/j.db")).unwrap();
    other.query_row("SELECT count(*) FROM sessions", [], |_| Ok(())).unwrap();
    cli.run("resume s again --journal kept/j.db").await.ok();

    fs::copy(cli.path().join("kept/j.db"), cli.path().join("copy.db")).unwrap();

    assert_eq!(
        cli.run("show s --from 1 --json --journal copy.db").await.events().count("turn.finished"),
        2
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_journal_in_a_read_only_folder_can_be_read_and_not_written() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let (cli, _mock) = recorded("first").await;
    let archive = cli.path().join("odd?name #1");
    fs::create_dir(&archive).unwrap();
    fs::copy(cli.path().join("kept/j.db"), archive.join("j.db")).unwrap();
    fs::set_permissions(&archive, fs::Permissions::from_mode(0o555)).unwrap();
    let run = async |words: &str| {
        // Root writes anywhere, unless it gives that up.
        let mut command = match archive.metadata().unwrap().uid() {
            0 => cli.command("setpriv", &format!("--bounding-set=-dac_override {BINARY} {words}")),
            _ => cli.command(BINARY, words),
        };
        Ran::of(command.arg("--journal").arg(archive.join("j.db")).spawn().unwrap()).await
    };

    for file_mode in [0o600, 0o400] {
        fs::set_permissions(archive.join("j.db"), fs::Permissions::from_mode(file_mode)).unwrap();
        assert_has!(run("show s main").await.ok(), "first");
        assert_has!(run("resume s more").await.failed(1), "readonly");
    }
    assert_eq!(fs::read_dir(&archive).unwrap().count(), 1);
    fs::set_permissions(&archive, fs::Permissions::from_mode(0o700)).unwrap();
}

#[tokio::test]
async fn a_wrong_last_seq_is_damage() {
    for change in ["last_seq - 1", "2", "0", "last_seq + 1"] {
        let (cli, _mock) = recorded("first").await;
        let db = rusqlite::Connection::open(cli.path().join("kept/j.db")).unwrap();
        db.execute(&format!("UPDATE sessions SET last_seq = {change}"), []).unwrap();

        assert_has!(cli.run("show s --journal kept/j.db").await.failed(1), "damaged");
        assert_has!(cli.run("sessions --journal kept/j.db").await.ok(), "damaged");
    }
}

#[tokio::test]
async fn a_deleted_sessions_text_is_gone_from_every_file_at_once() {
    let folder = folder(&[]);
    let journal = deputize::journal::SqliteJournal::open(folder.path().join("j.db")).unwrap();
    let runtime = Runtime::builder()
        .model(model_fn(|_| async { Ok(say("ok")) }))
        .journal(journal)
        .build()
        .unwrap();
    let session = runtime.session().start().await.unwrap();
    session.ask("CONFIDENTIAL ".repeat(2_000)).await.unwrap();
    let holds_it = || {
        let mut files =
            fs::read_dir(&folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains("CONFIDENTIAL"))
    };
    assert!(holds_it());

    runtime.delete(session.id()).await.unwrap();

    assert!(!holds_it());
}
