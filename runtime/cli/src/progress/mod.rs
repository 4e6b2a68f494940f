//! Showing events as they happen: a live tree on a terminal, plain lines elsewhere, or JSON.

mod lines;
mod tree;

use std::io;
use std::time::SystemTime;

use console::Term;
use deputize::event::{Event, EventKind};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

pub(crate) use self::lines::Narrator;
pub(crate) use self::tree::Tree;
use crate::output;

/// Takes a session's events from its first, and shows those from `from_seq` on.
pub(crate) struct Progress {
    from_seq: u64,
    narrator: Narrator,
    screen: Screen,
}

enum Screen {
    Json,
    Lines,
    Tree(Box<Tree>, ProgressBar),
}

impl Progress {
    pub(crate) fn new(json: bool, from_seq: u64) -> Self {
        let target = ProgressDrawTarget::stderr();
        let screen = match ProgressStyle::with_template("{msg}") {
            _ if json => Screen::Json,
            Ok(style) if !target.is_hidden() => Screen::Tree(Box::default(), blank(target, style)),
            _ => Screen::Lines,
        };
        Self { from_seq, narrator: Narrator::default(), screen }
    }

    pub(crate) fn show(&mut self, event: &Event) -> io::Result<()> {
        let is_news = event.seq >= self.from_seq;
        let line = self.narrator.tell(event).filter(|_| is_news);
        match (&mut self.screen, line) {
            (Screen::Json, _) if is_news => output::json(event)?,
            (Screen::Lines, Some(line)) => output::note(line),
            (Screen::Tree(tree, canvas), line) => {
                tree.apply(event);
                if let (
                    EventKind::Warning { .. }
                    | EventKind::ModelRerouted { cause: Some(_), .. }
                    | EventKind::WorktreeClosed { kept: true, .. },
                    Some(line),
                ) = (&event.kind, line)
                {
                    canvas.suspend(|| output::warning(line));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn draw(&self) {
        if let Screen::Tree(tree, canvas) = &self.screen {
            canvas.set_message(frame(tree).join("\n"));
        }
    }

    /// Takes the tree off the terminal until it is next drawn.
    pub(crate) fn clear(&mut self) {
        if let Screen::Tree(_, canvas) = &mut self.screen {
            canvas.finish_and_clear();
            *canvas = blank(ProgressDrawTarget::stderr(), canvas.style());
        }
    }

    /// Leaves the last frame on the terminal.
    pub(crate) fn finish(self) {
        if let Screen::Tree(tree, canvas) = &self.screen {
            canvas.finish_and_clear();
            if tree.has_runs() {
                let _ = Term::stderr().write_line(&(frame(tree).join("\n") + "\n"));
            }
        }
    }
}

fn frame(tree: &Tree) -> Vec<String> {
    let (rows, columns) = Term::stderr().size();
    tree.render(SystemTime::now().into(), usize::from(rows).saturating_sub(1), columns.into())
}

fn blank(target: ProgressDrawTarget, style: ProgressStyle) -> ProgressBar {
    ProgressBar::with_draw_target(None, target)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

/// A bar for work that can be counted. It shows only on a terminal.
pub(crate) fn bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left{msg}");
    blank(ProgressDrawTarget::stderr(), style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Moves a bar when it is told how much is done, and how much there is.
pub(crate) fn teller(bar: &ProgressBar) -> impl Fn(u64, u64) + use<> {
    let bar = bar.clone();
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}
