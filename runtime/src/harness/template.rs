//! Building tasks from the rows of a data set, as it was published.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use deputize_actors::protocol::did_you_mean;
use regex::Regex;
use serde_json::{Map, Value};

use super::data::{self, Row};
use super::script::Script;
use super::{Check, Task};
use crate::Error;
use crate::support::table::key;
use crate::support::toml_file::TomlFile;

/// `{{name}}`, which stands for `{name}` itself, or `{name}` with or without a form after a colon.
static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"[\pL_](?:[\w. -]*\w)?(?::\w+)?";
    Regex::new(&format!(r"\{{(\{{{name}\}})\}}|\{{({name})\}}")).ok()
});

/// The keys of a task, whose text can name a row's fields in braces. It parses from the body of a `[template]` table.
///
/// ```no_run
/// let template: deputize::harness::Template = "prompt = '{question}'\nnumber = '{answer}'".parse()?;
/// let tasks = template.tasks("test.jsonl")?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Template {
    keys: Map<String, Value>,
    /// Where its paths start from.
    folder: PathBuf,
}

enum Piece<'a> {
    Text(&'a str),
    Field(&'a str),
}

fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in FIELD.iter().flat_map(|it| it.captures_iter(text)) {
        let whole = found.get_match();
        pieces.push(Piece::Text(text.get(done..whole.start()).unwrap_or_default()));
        pieces.extend(
            found
                .get(1)
                .map(|it| Piece::Text(it.as_str()))
                .or(found.get(2).map(|it| Piece::Field(it.as_str()))),
        );
        done = whole.end();
    }
    pieces.push(Piece::Text(text.get(done..).unwrap_or_default()));
    pieces
}

impl Template {
    pub(super) fn new(keys: Map<String, Value>, folder: &Path) -> Result<Self, String> {
        keys.keys().try_for_each(|written| Task::check_key(written))?;
        if !keys.keys().any(|written| key(written) == "prompt") {
            return Err("a template needs a prompt, such as \"{question}\"".into());
        }
        Ok(Self { keys, folder: folder.into() })
    }

    /// A task for each row of a file in JSON Lines, JSON, CSV or Parquet, of at most 64 MiB.
    pub fn tasks(&self, path: impl AsRef<Path>) -> Result<Vec<Task>, Error> {
        let path = path.as_ref();
        let texts = self.keys.values().filter_map(Value::as_str).flat_map(pieces);
        let named = texts.filter_map(|piece| {
            if let Piece::Field(field) = piece { field.split(':').next() } else { None }
        });
        let named: Vec<&str> = named.collect();
        let rows = data::rows(path, &named, |column| named.iter().all(|it| key(it) != column))?;
        rows.iter().map(|row| self.task(row).map_err(|cause| row.refuse(path, &cause))).collect()
    }

    fn task(&self, row: &Row) -> Result<Task, String> {
        let (mut fields, mut scripts) = (Vec::new(), Vec::new());
        for (written, value) in &self.keys {
            let name = key(written);
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match (name.as_str(), value) {
                    ("command" | "setup", Value::String(text)) => {
                        scripts.push((name.clone(), script(text, row)?));
                    }
                    ("files" | "hidden_files", Value::Object(files)) => {
                        let file = |(path, text): (&String, &Value)| {
                            Ok((
                                fill(path, row, str::to_owned)?,
                                fill(text.as_str().unwrap_or_default(), row, str::to_owned)?.into(),
                            ))
                        };
                        fields.push((
                            name.clone(),
                            Value::Object(files.iter().map(file).collect::<Result<_, String>>()?),
                        ));
                    }
                    (_, Value::String(text)) => {
                        fields.push((name.clone(), filled(&name, text, row)?));
                    }
                    _ => fields.push((name.clone(), value.clone())),
                }
            }
        }
        let mut task = Task::from_fields(row.number, &self.folder, fields)?;
        for (name, script) in scripts {
            if name == "setup" {
                task.setup.push(script);
            } else {
                task.checks.push(Check::of_script(script));
            }
        }
        Ok(task)
    }
}

impl FromStr for Template {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let file = TomlFile { path: "template".into(), text: text.into() };
        Self::new(file.parse()?, Path::new(""))
            .map_err(|cause| Error::in_file(&file.path, None, cause))
    }
}

/// A check that is one field alone takes it as it is, so that a list gives several checks, and a pattern is one.
fn filled(name: &str, text: &str, row: &Row) -> Result<Value, String> {
    let is_check = Check::KEYS.contains(&name);
    let value = match pieces(text).as_slice() {
        [Piece::Text(""), Piece::Field(field), Piece::Text("")]
            if is_check && !field.contains(':') =>
        {
            find(row, field)?.clone()
        }
        _ if name == "regex" => fill(text, row, regex::escape)?.into(),
        _ => fill(text, row, str::to_owned)?.into(),
    };
    if is_check && text_of(&value).trim().is_empty() {
        return Err(format!("{text} is empty in this row, so its {name} check would say nothing"));
    }
    Ok(value)
}

fn fill(text: &str, row: &Row, escape: fn(&str) -> String) -> Result<String, String> {
    let piece = |piece| match piece {
        Piece::Text(text) => Ok(text.to_owned()),
        Piece::Field(field) => Ok(escape(&field_text(row, field)?)),
    };
    pieces(text).into_iter().map(piece).collect()
}

fn script(text: &str, row: &Row) -> Result<Script, String> {
    let (mut script, mut follows_dollar) = (Script::default(), false);
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => {
                script.push_text(text);
                follows_dollar = text.ends_with('$');
            }
            // `${HOME}` is the shell's.
            Piece::Field(field) if follows_dollar => script.push_text(&format!("{{{field}}}")),
            Piece::Field(field) => script.push_field(field_text(row, field)?)?,
        }
    }
    Ok(script)
}

fn field_text(row: &Row, field: &str) -> Result<String, String> {
    let (name, form) = field.split_once(':').unwrap_or((field, ""));
    let (value, letters) = (find(row, name)?, 'A'..='Z');
    let text = match (form, value) {
        ("", _) => Some(text_of(value)),
        ("lettered", Value::Array(items)) if items.len() <= 26 => Some(
            letters
                .zip(items)
                .map(|(letter, it)| format!("{letter}. {}", text_of(it)))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        ("lettered", _) => return Err(format!("{{{field}}} needs a list of at most 26 items")),
        ("letter", _) => text_of(value)
            .trim()
            .parse()
            .ok()
            .and_then(|index| letters.into_iter().nth(index))
            .map(String::from),
        _ => {
            return Err(format!(
                "{{{field}}} has no known form; the forms are letter and lettered"
            ));
        }
    };
    text.ok_or_else(|| format!("{{{field}}} needs a number from 0 to 25, not {value}"))
}

/// A list has an item on each line.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

/// A field by its name as it is written or however it was typed, or else by a path with dots.
fn find<'a>(row: &'a Row, name: &str) -> Result<&'a Value, String> {
    let field = |name: &str| {
        let exact = row.fields.iter().find(|(it, _)| it == name);
        exact
            .or_else(|| row.fields.iter().find(|(it, _)| key(it) == key(name)))
            .map(|(_, value)| value)
    };
    let nested = || {
        let (first, rest) = name.split_once('.')?;
        field(first)?.pointer(&format!("/{}", rest.replace('.', "/")))
    };
    field(name).or_else(nested).filter(|it| !it.is_null()).ok_or_else(|| {
        let names = || {
            row.fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.as_str())
        };
        let (hint, all) =
            (did_you_mean(name, names()), names().take(20).collect::<Vec<_>>().join(", "));
        format!("this row has no field {name:?}{hint} (it has: {all})")
    })
}
