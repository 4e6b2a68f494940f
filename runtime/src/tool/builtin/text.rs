//! A file's text, and the bytes that `Read` does not show: its byte-order mark and carriage returns.
//! A model cannot send back what it has not seen, so a change puts them back for it.

use std::collections::{HashMap, VecDeque};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const BOM: char = '\u{feff}';

pub(super) struct TextFile {
    /// The encoding that its byte-order mark names. Without one it is UTF-8.
    marked: Option<&'static Encoding>,
    text: String,
    /// The line end that most of its lines have.
    usual_end: &'static str,
}

/// Text as `Read` shows it.
pub(super) fn as_shown(text: &str) -> String {
    without_returns(text.strip_prefix(BOM).unwrap_or(text))
}

fn without_returns(text: &str) -> String {
    lines(text).flat_map(|(text, end)| [text, if end.is_empty() { "" } else { "\n" }]).collect()
}

impl TextFile {
    /// Or else why it cannot be changed with no loss, in words that follow its name.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, &'static str> {
        let (marked, mark) = Encoding::for_bom(bytes).unzip();
        let body = bytes.get(mark.unwrap_or(0)..).unwrap_or_default();
        let (text, is_lossy) = marked.unwrap_or(UTF_8).decode_without_bom_handling(body);
        if text.contains('\0') {
            return Err("is not a text file. To replace it, have it removed first");
        }
        if is_lossy {
            return Err("is not UTF-8, so some of its characters would be lost. \
                Have it converted first, as with iconv");
        }
        let usual_end = match text.matches('\n').count() {
            0 if text.contains('\r') => "\r",
            lines if text.matches("\r\r\n").count() * 2 > lines => "\r\r\n",
            lines if text.matches("\r\n").count() * 2 > lines => "\r\n",
            _ => "\n",
        };
        Ok(Self { marked, text: text.into_owned(), usual_end })
    }

    /// How often some text occurs in what `Read` shows.
    pub(super) fn count(&self, shown: &str) -> usize {
        without_returns(&self.text).matches(shown).count()
    }

    /// The file's bytes with all its text replaced.
    pub(super) fn rewritten(&self, new: &str) -> Vec<u8> {
        let new = new.strip_prefix(BOM).filter(|_| self.marked.is_some()).unwrap_or(new);
        self.encode(&self.with_line_ends(new, &self.text))
    }

    /// The file's bytes with each occurrence of `shown` replaced, and all the rest as it was.
    pub(super) fn edited(&self, shown: &str, new: &str) -> Vec<u8> {
        // Where each carriage return would be in what is shown.
        let (mut returns, mut shown_so_far) = (Vec::new(), 0);
        for (text, end) in lines(&self.text) {
            returns.extend(end.matches('\r').map(|_| shown_so_far + text.len()));
            shown_so_far += text.len() + 1;
        }
        let in_file = |at: usize| at + returns.partition_point(|&hidden| hidden < at);
        let part = |from, to| self.text.get(from..to).unwrap_or_default();

        let (mut edited, mut copied) = (String::new(), 0);
        for (at, _) in without_returns(&self.text).match_indices(shown) {
            let (start, end) = (in_file(at), in_file(at + shown.len()));
            edited.extend([part(copied, start), &self.with_line_ends(new, part(start, end))]);
            copied = end;
        }
        self.encode(&(edited + part(copied, self.text.len())))
    }

    /// Gives each line of `new` the end that it has in `old`, or else that of the line which it
    /// replaces, or else the usual one. A line that was sent with a carriage return keeps it.
    fn with_line_ends(&self, new: &str, old: &str) -> String {
        let (old, new): (Vec<_>, Vec<_>) = (lines(old).collect(), lines(new).collect());
        // Lines that repeat, as blank ones do, are best told apart by counting from either end.
        let same_tail =
            old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a.0 == b.0).count();
        let (old, old_tail) = old.split_at(old.len() - same_tail);
        let mut ends: HashMap<&str, VecDeque<&str>> = HashMap::new();
        for (text, end) in old {
            ends.entry(text).or_default().push_back(end);
        }
        let mut joined = String::new();
        for (index, &(text, sent)) in new.iter().enumerate() {
            let kept = match (index + same_tail).checked_sub(new.len()) {
                Some(index) => old_tail.get(index).map(|line| line.1),
                None => ends
                    .get_mut(text)
                    .and_then(VecDeque::pop_front)
                    .or(old.get(index).map(|line| line.1)),
            };
            let kept = kept.filter(|end| !end.is_empty()).unwrap_or(self.usual_end);
            joined.extend([text, if sent == "\n" { kept } else { sent }]);
        }
        joined
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        let units = || [BOM as u16].into_iter().chain(text.encode_utf16());
        match self.marked {
            None => text.into(),
            Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => format!("{BOM}{text}").into(),
        }
    }
}

/// Each line's text and its end, which has all the carriage returns that `Read` leaves out.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').map(|line| {
        let text = line.strip_suffix('\n').map_or(line, |text| text.trim_end_matches('\r'));
        line.split_at(text.len())
    })
}
