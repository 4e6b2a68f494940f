//! The task of an agent that a workflow asks.

use std::fmt::Write;
use std::sync::Arc;

use super::markup::{attribute, body};
use crate::protocol::{MAX_MESSAGE_BYTES, Memory, MemoryEntry};

/// A request, with what its agent reads of the shared memory and any context before it.
pub(crate) fn task(
    entries: &[Arc<MemoryEntry>],
    memory: &Memory,
    context: &[String],
    request: &str,
) -> String {
    let mut task = context.iter().fold(String::new(), |mut all, text| {
        let _ = writeln!(all, "<context>{}</context>", body(text));
        all
    });
    task.push_str(request);
    let is_wanted = |entry: &&Arc<MemoryEntry>| {
        let wrote_it = |name: &String| name.eq_ignore_ascii_case(&entry.author);
        memory.authors.as_ref().is_none_or(|authors| authors.iter().any(wrote_it))
    };
    let (mut read, mut room) = (Vec::new(), (MAX_MESSAGE_BYTES - 100).saturating_sub(task.len()));
    for entry in entries.iter().rev().filter(is_wanted).take(memory.last.unwrap_or(usize::MAX)) {
        let (author, request, reply) =
            (attribute(&*entry.author), body(&*entry.request), body(&*entry.reply));
        let text = format!(
            "<entry author=\"{author}\"><request>{request}</request><reply>{reply}</reply></entry>\n"
        );
        let Some(left) = room.checked_sub(text.len()) else {
            read.push("[Earlier entries are left out.]\n".into());
            break;
        };
        room = left;
        read.push(text);
    }
    read.reverse();
    if read.is_empty() {
        task
    } else {
        format!("<conversation>\n{}</conversation>\n{task}", read.concat())
    }
}
