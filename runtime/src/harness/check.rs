//! What makes an answer right.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::protocol::did_you_mean;
use regex::Regex;
use serde_json::Value;
use tokio::time::Instant;

use crate::runtime::session::{AgentInfo, typed};
use crate::support::process::Shell;
use crate::{Error, Status, Turn};

const COMMAND_TIMEOUT: Duration = Duration::from_mins(10);

/// What a trial came to, for a [check of your own](Check::from_fn).
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer<'a> {
    /// The turn, whose text is the coordinator's last reply.
    pub turn: &'a Turn,
    /// The delegates, in the order of spawning.
    pub delegates: &'a [AgentInfo],
    /// The trial's workspace, as the agents left it.
    pub workspace: &'a Path,
}

/// One thing that must hold for a trial to pass.
#[derive(Clone, Debug)]
pub struct Check(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Exact(String),
    Contains(String),
    Regex(Regex),
    Schema(Value, Arc<jsonschema::Validator>),
    Command(String),
    Ran(String, bool),
    Code(String, Code),
}

#[derive(Clone)]
struct Code(Arc<dyn Fn(&Answer<'_>) -> bool + Send + Sync>);

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Code")
    }
}

impl Check {
    /// What files call the checks.
    pub(super) const KEYS: [&str; 7] =
        ["exact", "contains", "regex", "schema", "command", "ran", "not_ran"];

    /// The answer is this text, but for the space around it.
    pub fn exact(text: impl Into<String>) -> Self {
        Self(Kind::Exact(text.into()))
    }

    /// The answer has this text, in any letter case.
    pub fn contains(text: impl Into<String>) -> Self {
        Self(Kind::Contains(text.into()))
    }

    /// The answer has a match of this regular expression.
    pub fn regex(pattern: &str) -> Result<Self, Error> {
        // The last line has the cause, under a drawing of the pattern.
        let cause = |error: regex::Error| {
            error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
        };
        Regex::new(pattern)
            .map(Kind::Regex)
            .map(Self)
            .map_err(|error| Error::setting("regex", cause(error)))
    }

    /// The answer is JSON, plain or fenced, that fits this schema. No `$ref` is fetched.
    pub fn schema(schema: Value) -> Result<Self, Error> {
        let validator =
            jsonschema::validator_for(&schema).map_err(|error| Error::setting("schema", error))?;
        Ok(Self(Kind::Schema(schema, Arc::new(validator))))
    }

    /// This shell command exits with 0 within ten minutes. It runs in the trial's workspace and the
    /// configuration's sandbox, with the answer in the file `$TMPDIR/answer`.
    pub fn command(script: impl Into<String>) -> Self {
        Self(Kind::Command(script.into()))
    }

    /// A delegate with this definition or name ran. `*` is any delegate.
    pub fn ran(agent: impl Into<String>) -> Self {
        Self(Kind::Ran(agent.into(), true))
    }

    /// No delegate with this definition or name ran. `*` is any delegate.
    pub fn not_ran(agent: impl Into<String>) -> Self {
        Self(Kind::Ran(agent.into(), false))
    }

    /// Your own code says so. `claim` says what must hold, and is shown if it does not.
    pub fn from_fn(
        claim: impl Into<String>,
        holds: impl Fn(&Answer<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Code(claim.into(), Code(Arc::new(holds))))
    }

    /// The checks that a key of a file stands for. A list gives one for each item.
    pub(super) fn parse(key: &str, value: &Value) -> Result<Vec<Self>, Error> {
        let text = match value {
            Value::Array(items) => {
                let each = items.iter().map(|item| Self::parse(key, item));
                return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
            }
            Value::Object(_) if key != "schema" => {
                Err(Error::setting(key, "it must be text, or a list"))?
            }
            Value::String(text) => text.replace("\r\n", "\n"),
            other => other.to_string(),
        };
        let names = || text.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
        Ok(match key {
            "exact" => vec![Self::exact(text)],
            "contains" => vec![Self::contains(text.trim())],
            "regex" => vec![Self::regex(&text)?],
            "schema" => vec![Self::schema(
                serde_json::from_str(&text).map_err(|error| Error::setting(key, error))?,
            )?],
            "command" => vec![Self::command(text)],
            "ran" => names().map(Self::ran).collect(),
            "not_ran" => names().map(Self::not_ran).collect(),
            _ => Err(Error::setting(
                key,
                format!("there is no such check{}", did_you_mean(key, Self::KEYS)),
            ))?,
        })
    }

    /// Why the check does not hold, if it does not.
    pub(super) async fn fault(
        &self,
        answer: &Answer<'_>,
        shell: &Shell,
    ) -> std::io::Result<Option<String>> {
        let text = answer.turn.text();
        let holds = match &self.0 {
            Kind::Exact(expected) => text.trim() == expected.trim(),
            Kind::Contains(part) => text.to_lowercase().contains(&part.to_lowercase()),
            Kind::Regex(regex) => regex.is_match(text),
            Kind::Ran(agent, expected) => {
                answer.delegates.iter().any(|it| is_called(it, agent)) == *expected
            }
            Kind::Code(_, Code(holds)) => holds(answer),
            Kind::Schema(_, validator) => {
                let fits = typed::json_of::<Value>(text)
                    .and_then(|json| validator.validate(&json).map_err(|it| it.to_string()));
                return Ok(fits
                    .err()
                    .map(|cause| format!("the answer does not fit the schema: {cause}")));
            }
            Kind::Command(script) => {
                let scratch = tempfile::tempdir()?;
                tokio::fs::write(scratch.path().join("answer"), text).await?;
                let shell = shell.clone().writing(answer.workspace);
                let deadline = Instant::now() + COMMAND_TIMEOUT;
                let (status, output) =
                    shell.run(script, answer.workspace, scratch.path(), deadline).await?;
                let status = match status {
                    Status::Completed => return Ok(None),
                    Status::TimedOut => "timed out".into(),
                    status => status.to_string(),
                };
                let last = output.lines().last().unwrap_or_default();
                return Ok(Some(
                    format!("the command {script:?} {status} {last}").trim_end().into(),
                ));
            }
        };
        Ok((!holds).then(|| format!("expected {self}")))
    }
}

fn is_called(agent: &AgentInfo, name: &str) -> bool {
    let origin = &agent.origin;
    name == "*"
        || origin.name.iter().chain([&origin.definition]).any(|it| it.eq_ignore_ascii_case(name))
}

/// Says what must hold.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Exact(text) => write!(f, "exactly {text:?}"),
            Kind::Contains(text) => write!(f, "an answer with {text:?}"),
            Kind::Regex(regex) => write!(f, "a match of {regex}"),
            Kind::Schema(schema, _) => write!(f, "JSON that fits {schema}"),
            Kind::Command(script) => write!(f, "{script:?} to succeed"),
            Kind::Ran(agent, true) => write!(f, "{agent:?} to run"),
            Kind::Ran(agent, false) => write!(f, "{agent:?} not to run"),
            Kind::Code(claim, _) => f.write_str(claim),
        }
    }
}
