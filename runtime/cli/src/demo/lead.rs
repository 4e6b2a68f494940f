//! The stand-in's rules for the coordinator.

use std::collections::HashMap;
use std::io::Write;

use deputize::model::{Message, Reply, Request};
use serde_json::json;
use tabwriter::TabWriter;

use super::between;
use super::surveyor::{Counts, FIRST_TODO, LINES, TASK, count_calls};
use crate::output::one_line;

/// What the transcript has told the coordinator so far.
#[derive(Default)]
struct Survey<'a> {
    /// `None` until the workspace has been listed.
    folders: Option<Vec<&'a str>>,
    /// Where the listing goes on, if it is not complete.
    more: Option<&'a str>,
    /// What it has counted itself: the top level, and then any folders in order.
    counted: Vec<Option<Counts>>,
    /// For each folder, the id of its surveyor, unless the spawn was refused.
    surveyors: Vec<Option<&'a str>>,
    /// Whether the follow-up was delivered, once it has been sent.
    followed_up: Option<bool>,
    /// Each agent's results, in order.
    reports: HashMap<&'a str, Vec<&'a str>>,
}

pub(super) fn reply(request: &Request) -> Reply {
    let survey = Survey::read(request.messages());
    let folders = match survey.listing() {
        Ok(folders) => folders,
        Err(read) => return read,
    };
    if survey.surveyors.len() < folders.len() {
        return folders.iter().enumerate().fold(Reply::default(), |reply, (index, folder)| {
            let task = format!("{TASK}{folder}");
            reply.and_call(
                "Agent",
                json!({ "name": name(index), "description": folder, "prompt": task }),
            )
        });
    }
    if survey.surveyors.iter().flatten().any(|agent| !survey.reports.contains_key(agent)) {
        return Reply::text("Waiting for the surveyors.");
    }

    let counted = folders.iter().enumerate().rev();
    let counted =
        counted.filter_map(|(index, folder)| Some((index, folder, survey.counts(index)?)));
    let Some((index, folder, counts)) = counted.max_by_key(|(.., it)| (it.todos, it.files)) else {
        return Reply::text(survey.table(folders, ""));
    };
    let question = if counts.todos > 0 { FIRST_TODO } else { LINES };
    match (survey.followed_up, survey.report(index, 1)) {
        (None, _) => Reply::call("SendMessage", json!({ "to": name(index), "message": question })),
        (Some(true), None) => Reply::text("Waiting for the answer to my follow-up."),
        (_, answer) => {
            let answer = one_line(unescape(answer.unwrap_or("(no answer)")));
            let follow_up =
                format!("Follow-up to {}: {question}\n  {answer}\n\n", one_line(folder));
            Reply::text(survey.table(folders, &follow_up))
        }
    }
}

/// With nobody to delegate to, it counts one folder after another.
pub(super) fn reply_alone(request: &Request) -> Reply {
    let survey = Survey::read(request.messages());
    let folders = match survey.listing() {
        Ok(folders) => folders,
        Err(read) => return read,
    };
    match folders.get(survey.counted.len().saturating_sub(1)) {
        Some(folder) => count_calls(Reply::default(), folder, "*"),
        None => Reply::text(survey.table(folders, "")),
    }
}

fn name(index: usize) -> String {
    format!("survey-{}", index + 1)
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<")
}

impl<'a> Survey<'a> {
    fn read(messages: &'a [Message]) -> Self {
        let mut survey = Self::default();
        for message in messages {
            match message {
                Message::User(mail) => {
                    for notification in mail.split("<task-notification>") {
                        let agent = between(notification, "<task-id>", "</task-id>");
                        if let Some((agent, result)) =
                            agent.zip(between(notification, "<result>", "</result>"))
                        {
                            survey.reports.entry(agent).or_default().push(result);
                        }
                    }
                }
                Message::ToolResults(results) => {
                    for result in results.iter() {
                        match &*result.name {
                            "Read" => survey.listed(&result.content),
                            "Grep" => survey.counted.push(Counts::of(results)),
                            "Agent" => {
                                survey.surveyors.push(between(&result.content, "Started ", " "));
                            }
                            "SendMessage" => survey.followed_up = Some(!result.is_error),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        survey
    }

    /// The folders, or the reply that reads more of them.
    fn listing(&self) -> Result<&[&'a str], Reply> {
        match (&self.folders, self.more.and_then(|offset| offset.parse::<usize>().ok())) {
            (None, _) => {
                Err(count_calls(Reply::call("Read", json!({ "file_path": "." })), ".", "./*"))
            }
            (_, Some(offset)) => {
                Err(Reply::call("Read", json!({ "file_path": ".", "offset": offset })))
            }
            (Some(folders), None) => Ok(folders),
        }
    }

    fn listed(&mut self, listing: &'a str) {
        self.folders.get_or_insert_default().extend(listing.lines().filter(|it| it.ends_with('/')));
        self.more =
            listing.lines().last().and_then(|note| between(note, "Read on with offset ", ".]"));
    }

    /// The `nth` result of a folder's surveyor.
    fn report(&self, folder: usize, nth: usize) -> Option<&'a str> {
        self.reports.get((*self.surveyors.get(folder)?)?)?.get(nth).copied()
    }

    fn counts(&self, folder: usize) -> Option<Counts> {
        self.counted
            .get(folder + 1)
            .copied()
            .unwrap_or_else(|| Counts::reported(self.report(folder, 0)?))
    }

    fn table(&self, folders: &[&str], follow_up: &str) -> String {
        let mut rows: Vec<_> =
            (0..).zip(folders).map(|(index, it)| (one_line(it), self.counts(index))).collect();
        rows.push(("(top level)".into(), self.counted.first().copied().flatten()));
        let known = || rows.iter().filter_map(|(_, counts)| *counts);
        let total = Counts {
            files: known().map(|it| it.files).sum(),
            todos: known().map(|it| it.todos).sum(),
        };
        rows.push(("Total".into(), Some(total)));

        let mut table = TabWriter::new(Vec::new());
        let _ = writeln!(table, "Folder\t Files\t TODOs");
        for (folder, counts) in rows {
            let _ = match counts {
                Some(Counts { files, todos }) => writeln!(table, "{folder}\t{files:6}\t{todos:6}"),
                None => writeln!(table, "{folder}\t     ?\t     ?"),
            };
        }
        format!(
            "{}\n{follow_up}Written by a rule-based stand-in model from real tool results. Files that git \
             ignores are left out.",
            String::from_utf8_lossy(&table.into_inner().unwrap_or_default()),
        )
    }
}
