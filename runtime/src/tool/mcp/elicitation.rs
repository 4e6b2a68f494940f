//! A server's request for input, as questions to a person: one for each field of its form.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

use crate::tool::ToolContext;

/// How often a field is asked for, if the answers do not fit it.
const TRIES: usize = 3;
const SKIP: &str = "skip";

/// The calls in flight. Before revision 2026-07-28, a server does not say which of them it asks for.
#[derive(Default)]
pub(super) struct Callers {
    /// In the order in which they began.
    calls: Mutex<BTreeMap<u64, ToolContext>>,
    asking: tokio::sync::Mutex<()>,
}

pub(super) struct Caller<'a>(&'a Callers, u64);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().remove(&self.1);
    }
}

impl Callers {
    pub(super) fn enter(&self, context: &ToolContext) -> Caller<'_> {
        let mut calls = self.calls.lock();
        let place = calls.last_key_value().map_or(0, |(last, _)| last + 1);
        calls.insert(place, context.clone());
        Caller(self, place)
    }

    /// Asks through the latest call. It is cancelled if several sessions are calling, since it might reach
    /// the wrong person, and if another question is open, so that a server cannot pile them up.
    pub(super) async fn elicit(&self, server: &str, request: ElicitRequestParams) -> ElicitResult {
        let latest = {
            let calls = self.calls.lock();
            let latest = calls.values().next_back();
            latest
                .filter(|latest| calls.values().all(|it| it.session() == latest.session()))
                .cloned()
        };
        match (latest, self.asking.try_lock()) {
            (Some(context), Ok(_asking)) => ask(server, request, &context).await,
            _ => ElicitResult::new(ElicitationAction::Cancel),
        }
    }
}

pub(super) async fn ask(
    server: &str,
    request: ElicitRequestParams,
    context: &ToolContext,
) -> ElicitResult {
    let opening = |message: &str| format!("The MCP server {server:?} asks: {message}");
    let accepted = match request {
        ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } => {
            fill_in(&opening(&message), &json!(requested_schema), context).await.map(Some)
        }
        ElicitRequestParams::UrlElicitationParams { message, url, .. } => {
            let question = format!(
                "{}\nIf you trust this address, open it. Have you? {url}",
                opening(&message)
            );
            confirm(question, context).await.map(|()| None)
        }
        _ => None,
    };
    let Some(filled) = accepted else { return ElicitResult::new(ElicitationAction::Decline) };
    let mut result = ElicitResult::new(ElicitationAction::Accept);
    result.content = filled;
    result
}

async fn confirm(question: String, context: &ToolContext) -> Option<()> {
    let answer = context.ask_person(question, vec!["yes".into(), "no".into()]).await?;
    yes_or_no(&answer)?.then_some(())
}

async fn fill_in(opening: &str, form: &Value, context: &ToolContext) -> Option<Value> {
    let (fields, mut filled) = (form.get("properties")?.as_object()?, Map::new());
    if fields.is_empty() {
        confirm(opening.into(), context).await?;
    }
    let required = form.get("required").and_then(Value::as_array);
    for (name, schema) in fields {
        let field = Field {
            name,
            schema,
            is_required: required.is_some_and(|all| all.iter().any(|it| it == name)),
        };
        filled.extend(field.ask(opening, context).await?.map(|value| (name.clone(), value)));
    }
    Some(filled.into())
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

impl Field<'_> {
    /// The inner `None` leaves the field out, and the outer one declines the form.
    async fn ask(&self, opening: &str, context: &ToolContext) -> Option<Option<Value>> {
        let mut complaint = String::new();
        for _ in 0..TRIES {
            let answer = context
                .ask_person(format!("{complaint}{opening}\n{}", self.words()), self.options())
                .await?;
            match self.read(answer.trim()) {
                Ok(value) => return Some(value),
                Err(cause) => complaint = format!("That does not fit: {cause}.\n"),
            }
        }
        None
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.schema.get(key)?.as_str()
    }

    fn words(&self) -> String {
        let mut words = self.text("title").unwrap_or(self.name).to_owned();
        words.extend(self.text("description").map(|it| format!(": {it}")));
        words.extend(
            (self.text("type") == Some("array")).then_some(" (any number, with commas between)"),
        );
        words.extend(self.schema.get("default").map(|it| format!(" ({SKIP} for {it})")));
        words
    }

    fn can_be_skipped(&self) -> bool {
        !self.is_required || self.schema.get("default").is_some()
    }

    /// Each as a person reads it, and as the server wants it.
    fn choices(&self) -> Vec<(&str, &str)> {
        let holder = self.schema.get("items").unwrap_or(self.schema);
        let list = |key: &str| holder.get(key).and_then(Value::as_array).into_iter().flatten();
        let plain = list("enum").filter_map(Value::as_str).map(|it| (it, it));
        let titled = list("oneOf").chain(list("anyOf"));
        plain
            .chain(titled.filter_map(|it| it.get("title")?.as_str().zip(it.get("const")?.as_str())))
            .collect()
    }

    fn options(&self) -> Vec<String> {
        let choices = self.choices().into_iter().map(|(title, _)| title);
        let either = ["yes", "no"].into_iter().filter(|_| self.text("type") == Some("boolean"));
        choices
            .chain(either)
            .chain(self.can_be_skipped().then_some(SKIP))
            .map(String::from)
            .collect()
    }

    fn read(&self, answer: &str) -> Result<Option<Value>, String> {
        let choices = self.choices();
        let chosen = |answer: &str| {
            let is_it = |word: &str| word.eq_ignore_ascii_case(answer.trim());
            choices
                .iter()
                .find(|(title, value)| is_it(title) || is_it(value))
                .map(|(_, value)| json!(value))
        };
        let choice_or_text = |answer: &str| chosen(answer).unwrap_or_else(|| json!(answer.trim()));
        let value = match self.text("type") {
            _ if self.can_be_skipped()
                && answer.eq_ignore_ascii_case(SKIP)
                && chosen(answer).is_none() =>
            {
                return Ok(self.schema.get("default").cloned());
            }
            Some("boolean") => yes_or_no(answer).ok_or("answer yes or no")?.into(),
            Some("number" | "integer") => {
                Value::Number(answer.parse().map_err(|_| "answer with a number")?)
            }
            Some("array") => answer.split(',').map(choice_or_text).collect(),
            _ => choice_or_text(answer),
        };
        let validator = jsonschema::options().should_validate_formats(true).build(self.schema);
        validator
            .and_then(|it| it.validate(&value).map_err(jsonschema::ValidationError::to_owned))
            .map_err(|it| it.to_string())?;
        Ok(Some(value))
    }
}

fn yes_or_no(answer: &str) -> Option<bool> {
    match answer.trim().to_lowercase().as_str() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}
