//! Entries of a tool list, such as `Read`, `mcp__tracker__*` and `Agent(a, b)`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::ToolSpec;

/// A name with only the characters that every provider takes in a tool's.
pub fn plain_name(name: &str) -> String {
    name.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Text that is not an entry of a tool list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a tool name, or a name with a pattern such as Bash(git diff:*)")]
pub struct InvalidRule(String);

/// Selects tools by name, and perhaps only some of their calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolRule {
    name: Box<str>,
    pattern: Option<Arc<str>>,
}

impl ToolRule {
    /// The name, which may end in `*`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text in brackets, whose meaning is the tool's own.
    pub fn pattern(&self) -> Option<&Arc<str>> {
        self.pattern.as_ref()
    }

    /// Whether the rule is about this tool. Letter case does not matter.
    pub fn names(&self, tool: &str) -> bool {
        match self.name.strip_suffix('*') {
            Some(prefix) => {
                tool.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix))
            }
            None if self.name.eq_ignore_ascii_case("Task") => tool == "Agent",
            None => self.name.eq_ignore_ascii_case(tool) || self.is_server_of(tool),
        }
    }

    /// Whether the rule is about a server's tool, if both are spelt as providers would take them.
    pub(crate) fn names_in_full(&self, spec: &ToolSpec) -> bool {
        spec.traits.full_name.as_ref().is_some_and(|full| {
            let (stem, end) = self.name.strip_suffix('*').map_or((&*self.name, ""), |it| (it, "*"));
            Self { name: (plain_name(stem) + end).into(), pattern: None }.names(full)
        })
    }

    /// `mcp__server` stands for all the tools of that server.
    fn is_server_of(&self, tool: &str) -> bool {
        let rest = tool.strip_prefix(&*self.name).filter(|_| self.name.starts_with("mcp__"));
        self.name.matches("__").count() == 1 && rest.is_some_and(|rest| rest.starts_with("__"))
    }
}

impl FromStr for ToolRule {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let invalid = || InvalidRule(text.into());
        let (name, pattern) = match text.trim().split_once('(') {
            Some((name, rest)) => (name.trim(), Some(rest.strip_suffix(')').ok_or_else(invalid)?)),
            None => (text.trim(), None),
        };
        let allowed = |c: char| c.is_alphanumeric() || "_-./:".contains(c);
        if name.is_empty() || !name.strip_suffix('*').unwrap_or(name).chars().all(allowed) {
            return Err(invalid());
        }
        let pattern = pattern.map(str::trim).filter(|pattern| *pattern != "*");
        Ok(Self { name: name.into(), pattern: pattern.map(Arc::from) })
    }
}

impl fmt::Display for ToolRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.pattern.as_ref().map_or(Ok(()), |pattern| write!(f, "({pattern})"))
    }
}

/// Which calls of one tool an agent may make.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// If present, a call must match one of these patterns.
    pub only: Option<Vec<Arc<str>>>,
    /// A call must match none of these.
    pub except: Vec<Arc<str>>,
}

impl Scope {
    /// What two lists leave of `tool`, or `None` if they leave nothing. No allow list means all.
    pub fn of(tool: &str, allow: Option<&[ToolRule]>, deny: &[ToolRule]) -> Option<Self> {
        let patterns = |rules: &[ToolRule]| -> Option<Vec<Arc<str>>> {
            rules.iter().filter(|rule| rule.names(tool)).map(|rule| rule.pattern.clone()).collect()
        };
        let (only, except) = (allow.and_then(patterns), patterns(deny)?);
        only.as_ref().is_none_or(|only| !only.is_empty()).then_some(Self { only, except })
    }

    /// Whether every call is allowed.
    pub fn is_whole(&self) -> bool {
        self.only.is_none() && self.except.is_empty()
    }

    /// Whether a call is allowed, given a test of whether a pattern matches it.
    pub fn allows(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|pattern| matches(pattern)))
            && !self.except.iter().any(|pattern| matches(pattern))
    }
}
