//! What makes an answer right.

mod reading;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use deputize_actors::actor::panic_text;
use deputize_actors::protocol::did_you_mean;
use regex::Regex;
use serde_json::Value;

pub(super) use self::reading::{chosen_letter, last_number};
use super::Grade;
use super::script::{Ending, Script};
use crate::runtime::session::{AgentInfo, typed};
use crate::support::process::Shell;
use crate::support::text_file;
use crate::{Error, Turn};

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
pub struct Check(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Exact(String),
    Contains(String),
    Regex(Regex),
    Schema(Value, Arc<jsonschema::Validator>),
    /// As it was written, and in the form that is compared.
    Number(String, String),
    Choice(char),
    Judge(String),
    Command(Script),
    Ran(String, bool),
    Code(String, Code),
}

#[derive(Clone)]
pub(super) struct Code(Arc<dyn Fn(&Answer<'_>) -> f64 + Send + Sync>);

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Code")
    }
}

impl Check {
    /// What files call the checks.
    pub(super) const KEYS: [&str; 10] = [
        "exact", "contains", "regex", "number", "choice", "schema", "judge", "command", "ran",
        "not_ran",
    ];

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

    /// The last number of the answer has the value and the sign of the last number of this text, whatever commas
    /// and currency signs they have.
    pub fn number(text: impl fmt::Display) -> Result<Self, Error> {
        let text = text.to_string();
        if reading::is_ambiguous_number(&text) {
            let cause = format!("{text:?} could mean two numbers; write it as in -1200.5");
            return Err(Error::setting("number", cause));
        }
        let value = last_number(&text)
            .ok_or_else(|| Error::setting("number", format!("{:?} has none", end_of(&text))))?;
        Ok(Self(Kind::Number(end_of(&text), value)))
    }

    /// The answer picks this letter of a multiple choice, as in `B`, `(b)`, `B. Paris` or `The answer is B`.
    pub fn choice(letter: &str) -> Result<Self, Error> {
        let cause = || {
            format!(
                "{:?} is no letter; in a template, {{answer:letter}} turns 0 into A",
                end_of(letter)
            )
        };
        chosen_letter(letter)
            .map(|it| Self(Kind::Choice(it)))
            .ok_or_else(|| Error::setting("choice", cause()))
    }

    /// The suite's [judge](super::Suite::judge) finds that the answer meets this rubric. It scores 1, or a half
    /// for an answer that meets it in part, which does not hold.
    pub fn judge(rubric: impl Into<String>) -> Self {
        Self(Kind::Judge(rubric.into()))
    }

    /// The answer is JSON, plain or fenced, that fits this schema. No `$ref` is fetched.
    pub fn schema(schema: Value) -> Result<Self, Error> {
        let validator =
            jsonschema::validator_for(&schema).map_err(|error| Error::setting("schema", error))?;
        Ok(Self(Kind::Schema(schema, Arc::new(validator))))
    }

    /// This shell command exits with 0 within ten minutes. It runs in the trial's workspace and the
    /// configuration's sandbox, with the answer in the file `$TMPDIR/answer` and its first fenced block in
    /// `$TMPDIR/code`. It can write a score from 0 to 1 to `$TMPDIR/score`.
    pub fn command(script: impl Into<String>) -> Self {
        Self::of_script(Script::new(script))
    }

    pub(super) fn of_script(script: Script) -> Self {
        Self(Kind::Command(script))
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
        Self::from_score(claim, move |answer| f64::from(holds(answer)))
    }

    /// Your own code gives a score from 0 to 1, and the check holds at 1.
    pub fn from_score(
        claim: impl Into<String>,
        score: impl Fn(&Answer<'_>) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Code(claim.into(), Code(Arc::new(score))))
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
            "number" => vec![Self::number(text)?],
            "choice" => vec![Self::choice(&text)?],
            "judge" => vec![Self::judge(text)],
            "command" => vec![Self::command(text)],
            "ran" => names().map(Self::ran).collect(),
            "not_ran" => names().map(Self::not_ran).collect(),
            _ => Err(Error::setting(
                key,
                format!("there is no such check{}", did_you_mean(key, Self::KEYS)),
            ))?,
        })
    }

    /// All that decides it, by which a stored trial or grade is known to be of this check.
    pub(super) fn fingerprint(&self) -> String {
        match &self.0 {
            Kind::Command(script) => format!("{:?} to succeed", script.whole()),
            Kind::Number(_, value) => format!("the number {value}"),
            _ => self.to_string(),
        }
    }

    /// An error says why the check could not be made. A judge's grades are not made here.
    pub(super) async fn grade(&self, answer: &Answer<'_>, shell: &Shell) -> Result<Grade, String> {
        let text = answer.turn.text();
        let score = match &self.0 {
            Kind::Exact(expected) => (text.trim() == expected.trim()).into(),
            Kind::Contains(part) => text.to_lowercase().contains(&part.to_lowercase()).into(),
            Kind::Regex(regex) => regex.is_match(text).into(),
            Kind::Number(_, value) => (last_number(text).as_ref() == Some(value)).into(),
            Kind::Choice(letter) => (chosen_letter(text) == Some(*letter)).into(),
            Kind::Ran(agent, expected) => {
                (answer.delegates.iter().any(|it| is_called(it, agent)) == *expected).into()
            }
            Kind::Code(claim, Code(score)) => std::panic::catch_unwind(AssertUnwindSafe(|| {
                score(answer)
            }))
            .map_err(|panic| format!("the check {claim:?} panicked: {}", panic_text(&*panic)))?,
            Kind::Schema(_, validator) => {
                let fits = typed::json_of::<Value>(text)
                    .and_then(|json| validator.validate(&json).map_err(|it| it.to_string()));
                let fault =
                    fits.err().map(|cause| format!("the answer does not fit the schema: {cause}"));
                return self.graded(None, fault);
            }
            Kind::Command(script) => return self.run(script, answer, shell).await,
            Kind::Judge(_) => return Err("the suite has no judge".into()),
        };
        self.graded(Some(score), (score < 1.0).then(|| format!("expected {self}")))
    }

    pub(super) fn graded(
        &self,
        score: Option<f64>,
        fault: Option<String>,
    ) -> Result<Grade, String> {
        let (holds, score) = (fault.is_none(), score.unwrap_or(fault.is_none().into()));
        if !(0.0..=1.0).contains(&score) {
            return Err(format!(
                "the check of {self} gave the score {score}, which is not from 0 to 1"
            ));
        }
        let (check, reason) =
            (self.to_string().chars().take(200).collect(), fault.unwrap_or_default());
        Ok(Grade { check, holds, score, reason, model_labelled: false })
    }

    async fn run(
        &self,
        script: &Script,
        answer: &Answer<'_>,
        shell: &Shell,
    ) -> Result<Grade, String> {
        let prepare = || {
            let (scratch, text) = (tempfile::tempdir()?, answer.turn.text());
            std::fs::write(scratch.path().join("answer"), text)?;
            std::fs::write(scratch.path().join("code"), reading::code(text)).map(|()| scratch)
        };
        let scratch = prepare()
            .map_err(|error| format!("the answer could not be written for {script}: {error}"))?;
        let fault = match script.run(shell, answer.workspace, scratch.path()).await? {
            Ending::Succeeded => None,
            Ending::Failed(cause) => Some(cause),
        };
        let score = text_file::read(&scratch.path().join("score"))
            .ok()
            .map(|it| it.trim().parse().unwrap_or(f64::NAN));
        self.graded(score, fault)
    }
}

/// The last few characters of a text, which may be a whole worked solution.
fn end_of(text: &str) -> String {
    let line = text.trim().lines().next_back().unwrap_or_default();
    line.chars().skip(line.chars().count().saturating_sub(60)).collect()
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
            Kind::Number(text, _) => write!(f, "the number of {text:?}"),
            Kind::Choice(letter) => write!(f, "the choice {letter}"),
            Kind::Judge(rubric) => write!(f, "an answer that meets {rubric:?}"),
            Kind::Command(script) => write!(f, "{script} to succeed"),
            Kind::Ran(agent, true) => write!(f, "{agent:?} to run"),
            Kind::Ran(agent, false) => write!(f, "{agent:?} not to run"),
            Kind::Code(claim, _) => f.write_str(claim),
        }
    }
}
