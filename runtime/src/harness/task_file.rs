//! Tasks in JSON Lines, or as spreadsheets save them.

use std::path::Path;

use serde_json::{Map, Value};

use super::task::{Task, key};
use crate::Error;
use crate::support::text_file;

const MAX_MEBIBYTES: usize = 64;

type Fields = Vec<(String, Value)>;
/// A row's line, and its fields or what is wrong with it.
type Row = (usize, Result<Fields, String>);

impl Task {
    /// Reads a file of tasks, of at most 64 MiB: JSON Lines if its name ends in `.jsonl` or `.ndjson`,
    /// and a table with a header if it ends in `.csv` or `.tsv`.
    pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let path = path.as_ref();
        let text = text_file::read_up_to(path, MAX_MEBIBYTES)
            .map_err(|error| Error::in_file(path, None, error))?;
        let rows = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("jsonl" | "ndjson") => json_lines(&text),
            Some("csv" | "tsv") => table(&text),
            _ => Err(Error::in_file(
                path,
                None,
                "a task file's name must end in .jsonl, .csv or .tsv",
            ))?,
        };
        let folder = path.parent().unwrap_or(path);
        let task = |(number, (line, fields)): (usize, Row)| {
            let task = fields.and_then(|fields| Self::from_fields(number, folder, fields));
            task.map_err(|cause| Error::in_file(path, Some(line), cause))
        };
        (1..).zip(rows).map(task).collect()
    }
}

fn json_lines(text: &str) -> Vec<Row> {
    let parse = |line| match serde_json::from_str::<Map<_, _>>(line) {
        Ok(fields) => Ok(fields.into_iter().collect()),
        Err(error) => {
            Err(format!("each line must be one JSON object: {error}").replace("line 1 ", ""))
        }
    };
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    lines.map(|(number, line)| (number, parse(line))).collect()
}

/// The separator is the one with which the first row has a `prompt` column.
fn table(text: &str) -> Vec<Row> {
    let with_header = |separator| {
        let mut rows = records(text, separator);
        let (line, header) = rows.next()?;
        header.iter().any(|name| key(name) == "prompt").then_some((line, header, rows))
    };
    let Some((line, header, rows)) = b",;\t|".iter().copied().find_map(with_header) else {
        return vec![(
            1,
            Err("the first row must name the columns, one of which is \"prompt\"".into()),
        )];
    };
    let is_repeated = |name: &&str| header.iter().filter(|it| key(it) == key(name)).count() > 1;
    if let Some(name) = header
        .iter()
        .filter(is_repeated)
        .find(|name| matches!(&*key(name), "id" | "prompt" | "workspace"))
    {
        return vec![(line, Err(format!("there are two columns named {name:?}")))];
    }
    let fields = |row: &csv::StringRecord| {
        let names = header.iter().chain(std::iter::repeat(""));
        let filled = names.zip(row).filter(|(_, cell)| !cell.trim().is_empty());
        let field = |(name, cell): (&str, &str)| match name.trim() {
            "" => Err(format!(
                "the cell {cell:?} is under no column's name; put quotes around a cell that has the separator"
            )),
            name => Ok((name.into(), cell.trim().into())),
        };
        filled.map(field).collect()
    };
    let mut rows: Vec<Row> = rows.map(|(line, row)| (line, fields(&row))).collect();
    if let Some((_, last)) = rows.last_mut().filter(|_| text.matches('"').count() % 2 == 1) {
        *last = Err(
            "a quote is never closed, in this row or before it; write a quote in a cell as two"
                .into(),
        );
    }
    rows
}

/// The rows that are not blank, each with its line. Excel may put a `sep=` line first.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, csv::StringRecord)> {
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
