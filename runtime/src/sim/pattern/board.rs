//! Workers list the board, race to claim a task, do it and complete it, until none is pending.

use super::{Dice, Message, Reply, Request, Settings, done, number, work};

/// How many tasks `TaskList` shows at a time.
const PAGE: u64 = 100;

pub(super) fn tasks(settings: &Settings) -> Reply {
    (0..settings.tasks())
        .fold(Reply::default(), |reply, _| reply.and_call("TaskCreate", r#"{"subject":"Work."}"#))
}

pub(super) fn reply(settings: &Settings, request: &Request, dice: &mut Dice) -> Reply {
    // Each worker reads only the pages that hold its share of a large board.
    let share = |worker: u32| {
        u64::from(worker) * u64::from(settings.tasks()) / u64::from(settings.agents())
    };
    let worker = number(request);
    for (made, result) in results(request.messages()).enumerate() {
        let task = task_of(&result.content);
        match (&*result.name, task) {
            ("TaskList", Some(first)) => {
                let (page, pending) = (first - 1, pending(&result.content));
                let chosen =
                    pending.get(dice.below(pending.len().try_into().unwrap_or(0)) as usize);
                return match chosen {
                    _ if made > 0 => list(Reply::default(), page), // Its claim was refused.
                    Some(task) => update(*task, "in_progress"),
                    None if page + PAGE < share(worker) => list(Reply::default(), page + PAGE),
                    None => done(),
                };
            }
            ("TaskUpdate", Some(task)) if !result.is_error => {
                let reply = work(settings, made, dice);
                return if reply.calls.is_empty() {
                    list(update(task, "completed"), task - 1)
                } else {
                    reply
                };
            }
            _ => {}
        }
    }
    list(Reply::default(), share(worker.saturating_sub(1)))
}

/// The last result of each reply, the latest first.
fn results(messages: &[Message]) -> impl Iterator<Item = &crate::model::ToolResult> {
    messages.iter().rev().filter_map(|message| match message {
        Message::ToolResults(results) => results.last().map(AsRef::as_ref),
        _ => None,
    })
}

/// The number of a line such as `#3 [pending] Work.`
fn task_of(line: &str) -> Option<u64> {
    line.strip_prefix('#')?.split_once(' ')?.0.parse().ok()
}

fn pending(listing: &str) -> Vec<u64> {
    listing.lines().filter(|line| line.contains("[pending]")).filter_map(task_of).collect()
}

/// Adds a call for the page that has this position.
fn list(reply: Reply, position: u64) -> Reply {
    reply.and_call("TaskList", format_args!(r#"{{"offset":{}}}"#, position / PAGE * PAGE))
}

fn update(task: u64, status: &str) -> Reply {
    Reply::call("TaskUpdate", format_args!(r#"{{"taskId":{task},"status":"{status}"}}"#))
}
