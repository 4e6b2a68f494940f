//! Tables as spreadsheets save them, and cells that a spreadsheet will not act on.

use std::path::Path;

use csv::StringRecord;

use crate::Error;

/// One row that is not blank.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) line: usize,
    /// Each column's name as it was written, and the cell under it.
    pub(crate) cells: Vec<(String, String)>,
}

/// A column's name, however it was typed.
pub(crate) fn key(written: &str) -> String {
    written.trim().to_lowercase().replace([' ', '-'], "_")
}

/// The rows of a file's text. Its separator is the one with which the first row names one of the
/// `wanted` columns. Only a column that `may_repeat` can be there twice.
pub(crate) fn rows(
    path: &Path,
    text: &str,
    wanted: &[&str],
    may_repeat: impl Fn(&str) -> bool,
) -> Result<Vec<Row>, Error> {
    let refuse = |line, cause: &str| Error::in_file(path, Some(line), cause);
    let with_header = |&separator: &u8| {
        let mut rows = records(text, separator);
        let (line, header) = rows.next()?;
        let is_wanted = |name: &str| wanted.iter().any(|it| key(it) == key(name));
        header.iter().any(is_wanted).then_some((line, header, rows))
    };
    let Some((line, header, rows)) = b",;\t|".iter().find_map(with_header) else {
        let first = wanted.first().unwrap_or(&"");
        let cause = format!("the first row must name the columns, one of which is {first:?}");
        return Err(refuse(1, &cause));
    };
    let mut seen = std::collections::HashSet::new();
    let is_repeated = |name: &&str| {
        let name = key(name);
        !name.is_empty() && !may_repeat(&name) && !seen.insert(name)
    };
    if let Some(name) = header.iter().find(is_repeated) {
        return Err(refuse(line, &format!("there are two columns named {name:?}")));
    }
    let mut all = Vec::new();
    for (line, record) in rows {
        let mut cells = Vec::with_capacity(header.len());
        for (index, cell) in record.iter().enumerate() {
            match header.get(index).map(str::trim) {
                Some(name) if !name.is_empty() => cells.push((name.into(), cell.into())),
                // Data frames are saved with their row numbers in a first column that has no name.
                _ if cell.trim().is_empty() || index == 0 && cell.parse::<u64>().is_ok() => {}
                _ => {
                    let cause = format!(
                        "the cell {cell:?} is under no column's name; put quotes around a cell that has the separator"
                    );
                    return Err(refuse(line, &cause));
                }
            }
        }
        all.push(Row { line, cells });
    }
    match all.last().filter(|_| text.matches('"').count() % 2 == 1) {
        Some(last) => Err(refuse(
            last.line,
            "a quote is never closed, in this row or before it; write a quote in a cell as two",
        )),
        None => Ok(all),
    }
}

/// The rows that are not blank, each with its line. Excel may put a `sep=` line first.
pub(crate) fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // A flexible reader of valid text gives no error.
    let rows = reader.into_records().flatten().filter(|row| !row.as_slice().trim().is_empty());
    let rows = rows.skip_while(|row| row.as_slice().to_lowercase().starts_with("sep="));
    rows.map(|row| {
        // A row's position is that of the empty lines before it.
        let (line, byte) = row.position().map_or((1, 0), |it| (it.line(), it.byte()));
        let before = text.bytes().skip(byte.try_into().unwrap_or(0)).take_while(|&it| it == b'\n');
        (usize::try_from(line).unwrap_or(0) + before.count(), row)
    })
}

/// Text that neither a spreadsheet nor a terminal will act on.
pub(crate) fn inert(text: &str) -> String {
    let text = text
        .replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

#[cfg(feature = "sim")]
impl Row {
    /// The cell under a column, unless it is empty.
    pub(crate) fn get(&self, column: &str) -> Option<&str> {
        let (_, cell) = self.cells.iter().find(|(name, _)| key(name) == column)?;
        Some(cell.trim()).filter(|it| !it.is_empty())
    }
}
