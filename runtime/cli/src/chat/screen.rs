//! The chat's terminal: lines that scroll away, under them an area that is drawn again and again, and last
//! the line that is being typed.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use console::{Term, truncate_str};
use rustyline_async::{Readline, ReadlineEvent, SharedWriter};

use crate::output;

pub(super) struct Screen {
    editor: Readline,
    writer: SharedWriter,
    /// The live area as it was last drawn.
    live: Vec<String>,
}

impl Screen {
    /// Takes the terminal. Until this is dropped, what would go to standard error scrolls here.
    pub(super) fn open() -> Result<Self> {
        let (mut editor, writer) = Readline::new("> ".into())?;
        // It would be printed under the live area.
        editor.should_print_line_on(false, false);
        output::take_asides(true);
        Ok(Self { editor, writer, live: Vec::new() })
    }

    /// Rows and columns.
    pub(super) fn size() -> (usize, usize) {
        let (rows, columns) = Term::stdout().size();
        (rows.into(), usize::from(columns).max(2))
    }

    /// Dropping the future loses nothing.
    pub(super) async fn typed(&mut self) -> Result<ReadlineEvent> {
        let typed = self.editor.readline().await?;
        if let ReadlineEvent::Line(line) = &typed {
            self.editor.add_history_entry(line.clone());
        }
        Ok(typed)
    }

    /// Prints what is new, and then the live area, which must have a line.
    pub(super) fn draw(&mut self, live: &[String]) -> Result<()> {
        let (news, width) = (output::take_asides(true), Self::size().1);
        let live: Vec<String> =
            live.iter().map(|line| truncate_str(line, width - 1, "…").into()).collect();
        if news.is_empty() && live == self.live {
            return Ok(());
        }
        let mut text = String::new();
        if !self.live.is_empty() {
            write!(text, "\x1b[{}A\x1b[J", self.live.len())?;
        }
        news.iter().chain(&live).try_for_each(|line| writeln!(text, "{line}"))?;
        self.live = live;
        Ok(self.writer.write_all(text.as_bytes())?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // With no terminal left there is nothing to tidy.
        let _ = self.editor.flush();
        let _ = Term::stdout().clear_last_lines(self.live.len());
        for line in output::take_asides(false) {
            let _ = write!(std::io::stderr(), "{}\r\n", line.replace('\n', "\r\n"));
        }
    }
}
