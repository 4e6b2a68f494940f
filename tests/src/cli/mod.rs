//! The real binary, against a provider on loopback.

#[cfg(unix)]
mod crashes;
mod files;
mod init;
mod journal_file;
mod run;
mod spans;
mod surface;
mod terminal;

use crate::support::mock::{Mock, Seen};
use crate::support::*;

fn flags(mock: &Mock) -> String {
    format!("--model openai-chat:small --base-url {}", mock.url)
}

/// A coordinator that has two delegates each read a file, and says how many have reported.
fn team(seen: &Seen) -> Reply {
    let mail = seen.mail();
    match (mail.starts_with("Task of"), seen.replies()) {
        (false, 0) => spawn("a").and_call("Agent", background("b")),
        (false, _) => say(format!("{} reported", mail.matches("<result>it says").count())),
        (true, 0) => Reply::call("Read", json!({ "file_path": "note.txt" })),
        (true, _) => say(format!("it says {}", seen.results()[0].trim())),
    }
    .usage(Usage::new(10, 1))
}
