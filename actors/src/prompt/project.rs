//! What an agent is told of its project. What all share is in the system prompt, where a cache serves it.

use std::fmt::Write;
use std::path::Path;

use super::markup::{attribute, body};
use crate::protocol::{Definition, GitState, Project, Timestamp, Worktree};

pub(super) fn write_rules(system: &mut String, project: &Project, reader: &Definition) {
    let rules = project.rules.iter().filter(|file| !file.hidden_from.contains(&reader.name));
    for (index, file) in rules.enumerate() {
        if index == 0 {
            system.push_str("\n\nFollow the project's rules. Where they differ, the later wins.");
        }
        let (path, text) = (attribute(&file.path), body(file.text.trim()));
        let _ = write!(system, "\n<project-rules file=\"{path}\">\n{text}\n</project-rules>");
    }
}

/// The end of an agent's first message.
pub(crate) fn briefing(
    project: &Project,
    folder: &Path,
    worktree: Option<&Worktree>,
    now: Timestamp,
) -> String {
    let mut facts = format!(
        "Working folder: {}\nPlatform: {}\nDate: {:.10} (UTC)",
        folder.display(),
        project.platform,
        now.to_string()
    );
    let _ = match (worktree, &project.git) {
        (Some(worktree), _) => {
            write!(facts, "\nGit: a worktree of its own, on the branch {}", worktree.branch)
        }
        (None, Some(git)) => write!(facts, "\nGit, when the session began: {}", checkout(git)),
        (None, None) => Ok(()),
    };
    format!("\n\n<agent-environment>\n{}\n</agent-environment>", body(facts))
}

fn checkout(git: &GitState) -> String {
    let branch =
        git.branch.as_ref().map_or("on no branch".into(), |it| format!("on the branch {it}"));
    match git.uncommitted {
        0 => format!("{branch}, with nothing uncommitted"),
        1 => format!("{branch}, with 1 uncommitted change"),
        count => format!("{branch}, with {count} uncommitted changes"),
    }
}
