//! The grammar of front matter, which reads valid YAML and the forms that people publish alike.
//!
//! The text between the `---` lines is a list of fields. A field starts at an unindented `key:` and
//! runs to the next. Its value is what YAML makes of that field alone, or else its text. So a fault
//! in one field never reaches another. Where a line might be a field that restricts the agent and
//! yet would be read as something else, the file is refused.

use serde_json::Value;

/// The keys that mean something, as [`normal`] spells them. These always start a field.
const KNOWN: [&str; 17] = [
    "name",
    "description",
    "tools",
    "disallowedtools",
    "model",
    "effort",
    "maxturns",
    "background",
    "isolation",
    "skills",
    "color",
    "permissionmode",
    "roster",
    "hooks",
    "mcpservers",
    "outputschema",
    "disablemodelinvocation",
];
/// Those whose loss would give an agent more tools.
const RESTRICTING: [&str; 4] = ["tools", "disallowedtools", "permissionmode", "roster"];
/// The speakers of the examples that descriptions often hold.
const DIALOGUE: [&str; 5] = ["user", "assistant", "context", "commentary", "example"];
/// Far more than any real file has, and few enough that no file is slow to read.
const MAX_FIELDS: usize = 500;

/// What is wrong, and on which line.
pub(super) type Fault = (usize, String);

#[derive(Debug)]
pub(super) struct Document<'a> {
    pub(super) fields: Vec<Field<'a>>,
    pub(super) body: &'a str,
}

#[derive(Debug)]
pub(super) struct Field<'a> {
    pub(super) line: usize,
    /// The key as it was written.
    pub(super) written: &'a str,
    /// The key as [`normal`] spells it.
    pub(super) key: String,
    /// What follows the colon, and then the field's other lines.
    lines: Vec<&'a str>,
    /// `None` if the field is not valid YAML.
    pub(super) yaml: Option<Value>,
}

impl Field<'_> {
    /// The value as text: YAML's reading if that is a string, and otherwise what was written.
    pub(super) fn text(&self) -> String {
        match &self.yaml {
            Some(Value::String(text)) => text.trim().into(),
            Some(Value::Null) => String::new(),
            Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
            _ => {
                let is_indicator = |line: &&str| ["|", ">", "|-", ">-"].contains(line);
                let lines: Vec<&str> =
                    self.lines.iter().map(|line| line.trim()).skip_while(is_indicator).collect();
                lines.join("\n").trim().into()
            }
        }
    }

    fn takes(&self, key: &str, written: &str) -> bool {
        let count = |tag| self.lines.iter().map(|line| line.matches(tag).count()).sum::<usize>();
        self.key == "description"
            && !KNOWN.contains(&key)
            && near_restricting(key).is_none()
            && (DIALOGUE.contains(&key)
                || written.starts_with(char::is_uppercase)
                || count("<example") > count("</example"))
    }
}

/// `None` if the text has no front matter.
pub(super) fn parse(text: &str) -> Result<Option<Document<'_>>, Fault> {
    let mut lines =
        (1..).zip(text.split_inclusive('\n')).skip_while(|(_, line)| line.trim().is_empty());
    let Some((opened, _)) = lines.next().filter(|(_, line)| line.trim() == "---") else {
        return Ok(None);
    };
    let inside: Vec<(usize, &str)> =
        lines.clone().take_while(|(_, line)| line.trim_end() != "---").collect();
    let mut after = lines.skip(inside.len());
    after.next().ok_or((
        opened,
        "the front matter that opens here is never closed by a line of ---".into(),
    ))?;
    let body = text
        .get(text.len() - after.map(|(_, line)| line.len()).sum::<usize>()..)
        .unwrap_or_default();

    // Field by field an alias could not be followed, and whole it could expand without bound.
    if let Err(TooBig) = yaml(&inside.iter().map(|(_, line)| *line).collect::<String>()) {
        return Err((opened, "the front matter has YAML aliases or deep nesting, which can expand without bound; write the values out".into()));
    }
    let mut fields = split(&inside)?;
    for field in &mut fields {
        let alone = yaml(&format!("key: {}\n", field.lines.join("\n"))).ok().flatten();
        field.yaml =
            alone.and_then(|it| it.as_object().filter(|it| it.len() == 1)?.get("key").cloned());
    }
    fields.iter().try_for_each(|field| check_unambiguous(field, &fields))?;
    Ok(Some(Document { fields, body: body.trim() }))
}

fn split<'a>(lines: &[(usize, &'a str)]) -> Result<Vec<Field<'a>>, Fault> {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
    let first =
        lines.iter().map(|(_, line)| *line).find(|line| !is_blank(line)).unwrap_or_default();
    let indent = first.strip_suffix(first.trim_start()).unwrap_or_default();
    let mut fields: Vec<Field<'_>> = Vec::new();
    for &(line, text) in lines {
        let text = text.strip_prefix(indent).unwrap_or(text).trim_end();
        let start = key_and_rest(text).map(|(written, rest)| (normal(written), written, rest));
        match (start, fields.last_mut()) {
            (Some((key, written, _)), Some(last))
                if last.lines.len() < MAX_FIELDS && last.takes(&key, written) =>
            {
                last.lines.push(text);
            }
            (Some((key, written, rest)), _) => {
                fields.push(Field { line, written, key, lines: vec![rest], yaml: None });
            }
            (None, Some(last)) => last.lines.push(text),
            (None, None) if is_blank(text) => {}
            (None, None) => {
                return Err((
                    line,
                    "the front matter must start with a key, such as `name:`".into(),
                ));
            }
        }
        if fields.len() > MAX_FIELDS {
            return Err((line, format!("the front matter has more than {MAX_FIELDS} keys")));
        }
    }
    Ok(fields)
}

fn key_and_rest(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_ ".contains(c));
    // Only a known key may have a space in it, or none after its colon, unlike `http://…`.
    let is_tidy = !key.contains(' ') && rest.chars().next().is_none_or(char::is_whitespace);
    (is_word && (is_tidy || KNOWN.contains(&normal(key).as_str())))
        .then_some((key, rest.trim_start()))
}

/// A key without letter case or separators, and with synonyms as one.
fn normal(key: &str) -> String {
    match key.to_lowercase().replace(['-', '_', ' '], "") {
        key if key == "allowedtools" => "tools".into(),
        key if key == "deniedtools" => "disallowedtools".into(),
        key => key,
    }
}

fn near_restricting(key: &str) -> Option<&'static str> {
    let slips = |known: &str| if known.len() > 8 { 2 } else { 1 };
    RESTRICTING
        .into_iter()
        .find(|known| key.len() < 32 && strsim::damerau_levenshtein(key, known) <= slips(known))
}

fn check_unambiguous(field: &Field<'_>, all: &[Field<'_>]) -> Result<(), Fault> {
    let first = |key: &str| all.iter().find(|field| field.key == key).map(|field| field.line);
    match near_restricting(&field.key) {
        Some(known) if known != field.key => {
            return Err((
                field.line,
                format!("the key {:?} is unknown; did you mean {known:?}?", field.written),
            ));
        }
        Some(key) if first(key) != Some(field.line) => {
            return Err((field.line, format!("{:?} is given twice; keep one", field.written)));
        }
        _ => {}
    }
    if field.yaml.is_some() {
        return Ok(());
    }
    for (line, text) in (field.line..).zip(&field.lines).skip(1) {
        let word = text
            .trim_start_matches([' ', '\t', '\u{a0}', '-', '"', '\''])
            .split([':', '：', '=', ' ', '"', '\''])
            .next();
        if let Some(word) = word.filter(|word| {
            RESTRICTING.contains(&normal(word).as_str()) && first(&normal(word)).is_none()
        }) {
            return Err((
                line,
                format!(
                    "this line is part of {:?}; if it is a key, start it with `{word}:`, unindented",
                    field.written
                ),
            ));
        }
    }
    Ok(())
}

struct TooBig;

/// `None` if the text is not valid YAML.
fn yaml(text: &str) -> Result<Option<Value>, TooBig> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_aliases: 0 },
        strict_booleans: true,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(value) => Ok(Some(value)),
        Err(serde_saphyr::Error::Budget { .. }) => Err(TooBig),
        Err(_) => Ok(None),
    }
}
