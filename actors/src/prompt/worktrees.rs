//! What agents are told of worktrees.

use std::fmt::Write;

use super::markup::{attribute, body};
use super::reminders;
use crate::protocol::{Reminder, Worktree};

/// Past this many, names are only counted.
const MAX_NAMES: usize = 50;

pub(crate) const NEEDS_ID: &str = "Not done: give the delegate's name or id as id.";

/// The first few of `total` files.
pub fn list(names: &[String], total: usize) -> String {
    let shown = names.get(..MAX_NAMES).unwrap_or(names);
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more if shown.is_empty() => format!("{more} files"),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// For the outcome that the owner reads.
pub(super) fn write_kept(out: &mut String, worktree: &Worktree) {
    let (path, branch) = (attribute(worktree.path.to_string_lossy()), attribute(&worktree.branch));
    let _ = writeln!(out, "<worktree path=\"{path}\" branch=\"{branch}\"/>");
    let Some(changes) =
        worktree.changes.as_ref().filter(|it| it.total_files > 0 || !it.commits.is_empty())
    else {
        return;
    };
    let mut text =
        format!("Not yet in your workspace: {}", list(&changes.files, changes.total_files));
    text.extend(changes.commits.iter().flat_map(|commit| ["\nCommit ", commit]));
    let _ = writeln!(out, "<worktree-changes>{}</worktree-changes>", body(text));
}

pub(super) fn write_lacked(out: &mut String, lacks: &[String]) {
    if !lacks.is_empty() {
        let names = body(list(lacks, lacks.len()));
        let _ = writeln!(
            out,
            "<worktree-changes>It lacked your uncommitted work in: {names}</worktree-changes>"
        );
    }
}

/// What an agent must know before it works in its worktree, if anything.
pub(crate) fn notice(worktree: &Worktree) -> Option<String> {
    let about = |words: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("{words}: {}.", list(names, names.len())))
    };
    let notices = [
        about("Your worktree lacks your parent's uncommitted work in", &worktree.lacks),
        about(
            "Your worktree now has your parent's latest work, which conflicts with yours. A file that cannot \
             hold markers has one side's version, and must be saved again. Keep what both meant, and remove \
             any conflict markers, in",
            &worktree.conflicts,
        ),
    ];
    let notices: Vec<String> = notices.into_iter().flatten().collect();
    (!notices.is_empty()).then(|| {
        format!(
            "{}\n<worktree-changes>{}</worktree-changes>",
            reminders::text(Reminder::Worktree),
            body(notices.join(" "))
        )
    })
}
