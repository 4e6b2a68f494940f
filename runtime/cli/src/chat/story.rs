//! What a chat shows of its session: the lines that stay, and the reply and the tree as they stand.

use std::time::SystemTime;

use console::{measure_text_width, style};
use deputize::event::{Event, EventKind};
use deputize::model::{Delta, DeltaKind};
use deputize::{AgentId, Party, Status};

use crate::output::{self, inert};
use crate::progress::{Narrator, Tree};

const MAX_TREE_ROWS: usize = 12;
/// No terminal shows more of a reply that is being written.
const MAX_PREVIEW_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Story {
    narrator: Narrator,
    tree: Tree,
    /// The end of the coordinator's reply so far. The whole is printed from its event, once.
    preview: String,
    is_compacting: bool,
    pub(super) is_busy: bool,
}

impl Story {
    pub(super) fn hear(&mut self, delta: &Delta) {
        if delta.agent == AgentId::MAIN && delta.kind == DeltaKind::Text && !self.is_compacting {
            self.preview.push_str(&delta.text);
            let excess = self.preview.len().saturating_sub(MAX_PREVIEW_BYTES);
            self.preview.drain(..self.preview.ceil_char_boundary(excess));
        }
    }

    /// The line that an event leaves, if any. Of the past, only the conversation is told again.
    pub(super) fn tell(&mut self, event: &Event, is_news: bool) -> Option<String> {
        self.tree.apply(event);
        let (line, is_main) = (self.narrator.tell(event), event.agent == Some(AgentId::MAIN));
        let aside = || {
            Some(
                style(output::one_line(line.as_ref().filter(|_| is_news)?))
                    .for_stderr()
                    .dim()
                    .to_string(),
            )
        };
        match &event.kind {
            EventKind::TurnStarted { .. } => self.is_busy = true,
            EventKind::TurnFinished(_) => self.is_busy = false,
            EventKind::ModelRequested { compaction, .. } if is_main => {
                self.is_compacting = *compaction;
            }
            EventKind::MessageSent(envelope) if envelope.from == Party::Host => {
                let to = if is_main {
                    String::new()
                } else {
                    format!("@{} ", self.narrator.name(Party::Agent(envelope.to)))
                };
                return Some(
                    style(inert(format_args!("> {to}{}", envelope.body)))
                        .for_stderr()
                        .bold()
                        .to_string(),
                );
            }
            EventKind::ModelReplied(reply) if is_main => {
                self.preview.clear();
                return Some(inert(reply.text.trim())).filter(|it| !it.is_empty());
            }
            EventKind::RunFinished { outcome, owner, .. } => {
                let name = self.narrator.name(Party::Agent(event.agent?));
                if is_main {
                    self.preview.clear();
                }
                return match &outcome.status {
                    Status::Completed if is_main => None,
                    Status::Completed if *owner == Party::Host => {
                        Some(inert(format_args!("{name}: {}", outcome.text)))
                    }
                    Status::AwaitingReply(asked) if *owner == Party::Host => {
                        Some(inert(format_args!("{name} asks: {}", asked.question)))
                    }
                    status if status.is_abnormal() => Some(
                        style(output::one_line(format_args!("{name} {status}")))
                            .for_stderr()
                            .red()
                            .to_string(),
                    ),
                    _ => aside(),
                };
            }
            EventKind::ModelRetrying { .. } | EventKind::ThreadCompacted { .. } if is_main => {
                self.preview.clear();
            }
            EventKind::Warning { .. }
            | EventKind::AgentSpawned(_)
            | EventKind::ApprovalDecided { .. }
            | EventKind::ModelChanged(_)
            | EventKind::ModelRerouted { cause: Some(_), .. }
            | EventKind::WorktreeClosed { kept: true, .. } => return aside(),
            _ => {}
        }
        None
    }

    /// At most `height` lines, of which the last is on the whole session.
    pub(super) fn live(&self, height: usize, width: usize) -> Vec<String> {
        let mut tree = self.agents(height.min(MAX_TREE_ROWS), width);
        if !self.is_busy {
            return tree.split_off(tree.len().saturating_sub(1));
        }
        let mut lines =
            wrapped(&inert(self.preview.trim()).replace('\t', "    "), width.saturating_sub(1));
        lines.drain(..(lines.len() + tree.len()).saturating_sub(height).min(lines.len()));
        [lines, tree].concat()
    }

    pub(super) fn agents(&self, height: usize, width: usize) -> Vec<String> {
        self.tree.render(SystemTime::now().into(), height, width)
    }
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in text.lines() {
        let (mut row, mut used) = (String::new(), 0);
        for c in line.chars() {
            let columns = measure_text_width(c.encode_utf8(&mut [0; 4]));
            if used + columns > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            row.push(c);
            used += columns;
        }
        rows.push(row);
    }
    rows
}
