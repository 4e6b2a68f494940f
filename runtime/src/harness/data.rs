//! The rows of a data set, in any of the formats that they are published in.

use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use crate::Error;
use crate::support::{table, text_file};

/// For a compressed file, this bounds what it holds.
const MAX_MEBIBYTES: usize = 64;

pub(super) struct Row {
    /// Counted from 1.
    pub(super) number: usize,
    /// Where it is in a file that has a row on each line.
    line: Option<usize>,
    is_of_table: bool,
    pub(super) fields: Vec<(String, Value)>,
}

impl Row {
    /// Its fields, without the spaces that people put around the cells of a table.
    pub(super) fn take_trimmed(&mut self) -> Vec<(String, Value)> {
        let mut fields = std::mem::take(&mut self.fields);
        for (_, value) in fields.iter_mut().filter(|_| self.is_of_table) {
            *value = value.as_str().unwrap_or_default().trim().into();
        }
        fields
    }

    pub(super) fn refuse(&self, path: &Path, cause: &str) -> Error {
        match self.line {
            Some(line) => Error::in_file(path, Some(line), cause),
            None => Error::in_file(path, None, format!("row {}: {cause}", self.number)),
        }
    }
}

/// A table must have one of the `wanted` columns, and can have twice only one that `may_repeat`.
pub(super) fn rows(
    path: &Path,
    wanted: &[&str],
    may_repeat: impl Fn(&str) -> bool,
) -> Result<Vec<Row>, Error> {
    let unreadable = |error: io::Error| Error::in_file(path, None, error);
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let plain_name = name.strip_suffix(".gz").unwrap_or(&name);
    let text = || {
        let file = text_file::open(path)?;
        if plain_name == name {
            text_file::decode(file, MAX_MEBIBYTES)
        } else {
            text_file::decode(MultiGzDecoder::new(file), MAX_MEBIBYTES)
        }
    };
    let rows: Vec<(Option<usize>, Value)> = match plain_name.rsplit('.').next() {
        Some("jsonl" | "ndjson") => json_lines(path, &text().map_err(unreadable)?)?,
        Some("json") => {
            json(path, &text().map_err(unreadable)?)?.into_iter().map(|it| (None, it)).collect()
        }
        Some("parquet") => {
            parquet(path).map_err(unreadable)?.into_iter().map(|it| (None, it)).collect()
        }
        Some("csv" | "tsv") => {
            let rows = table::rows(path, &text().map_err(unreadable)?, wanted, may_repeat)?;
            let row = |(number, table::Row { line, cells })| Row {
                number,
                line: Some(line),
                is_of_table: true,
                fields: cells.into_iter().map(|(name, cell)| (name, Value::String(cell))).collect(),
            };
            return Ok((1..).zip(rows).map(row).collect());
        }
        _ => Err(Error::in_file(
            path,
            None,
            "a task file's name must end in .jsonl, .json, .csv, .tsv or .parquet",
        ))?,
    };
    let row = |(number, (line, value))| match value {
        Value::Object(fields) => {
            Ok(Row { number, line, is_of_table: false, fields: fields.into_iter().collect() })
        }
        _ => Err(Row { number, line, is_of_table: false, fields: Vec::new() }
            .refuse(path, "each row must be one JSON object")),
    };
    (1..).zip(rows).map(row).collect()
}

fn json_lines(path: &Path, text: &str) -> Result<Vec<(Option<usize>, Value)>, Error> {
    let parse = |(number, line)| match serde_json::from_str::<serde_json::Map<_, _>>(line) {
        Ok(fields) => Ok((Some(number), fields.into())),
        Err(error) => {
            let cause =
                format!("each line must be one JSON object: {error}").replace("line 1 ", "");
            Err(Error::in_file(path, Some(number), cause))
        }
    };
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()).map(parse).collect()
}

/// A list of objects, by itself or as the only such field of an object.
fn json(path: &Path, text: &str) -> Result<Vec<Value>, Error> {
    let whole = serde_json::from_str(text).map_err(|error| {
        let hint = if error.to_string().starts_with("trailing") {
            "; if it has an object on each line, name it .jsonl"
        } else {
            ""
        };
        Error::in_file(path, Some(error.line()), format!("it is not JSON: {error}{hint}"))
    })?;
    let candidates = match whole {
        Value::Array(rows) => return Ok(rows),
        Value::Object(fields) => fields.into_values().collect(),
        _ => Vec::new(),
    };
    let mut lists = candidates.into_iter().filter_map(|it| match it {
        Value::Array(rows) if rows.first().is_some_and(Value::is_object) => Some(rows),
        _ => None,
    });
    let only = lists.next().filter(|_| lists.next().is_none());
    only.ok_or_else(|| {
        Error::in_file(
            path,
            None,
            "it must be a list of objects, or an object that has one such list",
        )
    })
}

fn parquet(path: &Path) -> io::Result<Vec<Value>> {
    let too_large =
        || io::Error::other(format!("it holds more than the limit of {MAX_MEBIBYTES} MiB"));
    let read = || {
        let reader = SerializedFileReader::new(text_file::open(path)?).map_err(io::Error::other)?;
        let sizes =
            reader.metadata().row_groups().iter().map(|it| it.total_byte_size().unsigned_abs());
        if sizes.fold(0, u64::saturating_add) > (MAX_MEBIBYTES << 20) as u64 {
            return Err(too_large());
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for row in reader.get_row_iter(None).map_err(io::Error::other)? {
            let row = row.map_err(io::Error::other)?.to_json_value();
            // A value that is stored once can be in every row.
            bytes += row.to_string().len();
            if bytes > MAX_MEBIBYTES << 20 {
                return Err(too_large());
            }
            rows.push(row);
        }
        Ok(rows)
    };
    // Its reader asserts much of what a file says.
    std::panic::catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| {
        Err(io::Error::other("it is damaged, or has a type of column that cannot be read"))
    })
}
