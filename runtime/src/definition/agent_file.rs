//! From the fields of an agent file or a `SKILL.md` to what they define.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deputize_actors::protocol::{ToolRule, check_schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::front_matter::{Document, Fault, Field};
use super::mcp_server::{self, McpEntry, McpServer};
use super::{Diagnostic, Roster, Skill, check_name, tool_list};
use crate::Definition;

/// Keys that only describe a file, and so are safe to pass over.
const DESCRIPTIVE: [&str; 10] = [
    "author",
    "version",
    "license",
    "tags",
    "category",
    "metadata",
    "title",
    "emoji",
    "icon",
    "compatibility",
];

/// A definition, with the file that it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentFile {
    /// The file.
    pub path: PathBuf,
    /// What it defines.
    pub definition: Definition,
    lines: BTreeMap<String, usize>,
    /// The MCP servers that it describes, rather than only names.
    pub(super) servers: Vec<(String, McpEntry)>,
}

impl AgentFile {
    pub(crate) fn described_servers(&self) -> impl Iterator<Item = &McpServer> {
        self.servers.iter().flat_map(|(_, entry)| entry)
    }

    /// Reads an agent's fields, adding to `warnings` whatever it passes over.
    pub(super) fn read(
        path: &Path,
        document: &Document<'_>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self, Fault> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let definition = Definition::new(stem.trim_end_matches(".agent"), "").prompt(document.body);
        let mut file =
            Self { path: path.into(), definition, lines: BTreeMap::new(), servers: Vec::new() };
        for field in &document.fields {
            let warning = if file.lines.contains_key(&field.key) {
                Some(format!("{:?} is given twice; the first is used", field.written))
            } else {
                file.lines.insert(field.key.clone(), field.line);
                file.apply(field).map_err(|message| (field.line, message))?
            };
            warnings.extend(
                warning.map(|message| Diagnostic::warning(path, Some(field.line), message)),
            );
        }
        if !file.lines.contains_key("skills") {
            file.definition.skills = skills_in_tool_list(&file.definition);
        }
        check_name(&file.definition.name)
            .map_err(|message| (file.line("name").unwrap_or(1), message))?;
        if file.definition.description.is_empty() {
            warnings.push(file.warning(
                "description",
                "there is no description, so no coordinator can tell when to use it",
            ));
        }
        Ok(file)
    }

    fn apply(&mut self, field: &Field<'_>) -> Result<Option<String>, String> {
        if field.key != "mcpservers" {
            return apply(&mut self.definition, field);
        }
        let items = match field.yaml.clone() {
            Some(Value::Array(items)) => items,
            Some(map @ Value::Object(_)) => vec![map],
            _ => tool_list::entries(field).into_iter().map(Value::from).collect(),
        };
        let mut unknown = Vec::new();
        for item in items {
            match item {
                Value::String(name) => self.definition.mcp_servers.push(name),
                Value::Object(map) => {
                    self.definition.mcp_servers.extend(map.keys().cloned());
                    self.servers.extend(map.iter().map(|(name, it)| {
                        (name.clone(), McpServer::from_entry(name, it, &self.path))
                    }));
                    unknown.extend(
                        map.iter().flat_map(|(name, it)| mcp_server::unknown_keys(name, it)),
                    );
                }
                other => return Err(format!("{other} is not an MCP server's name or description")),
            }
        }
        Ok((!unknown.is_empty()).then(|| unknown.join("; ")))
    }

    pub(super) fn warning(&self, key: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(&self.path, self.line(key), message)
    }

    pub(super) fn line(&self, key: &str) -> Option<usize> {
        self.lines.get(key).copied()
    }
}

fn output_schema(definition: &mut Definition, field: &Field<'_>) -> Result<Option<String>, String> {
    const CONSTRAINTS: [&str; 9] =
        ["type", "properties", "required", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
    let key = field.written;
    let schema = match field.yaml.clone() {
        Some(Value::String(block)) => serde_json::from_str(&block).ok(),
        written => written,
    };
    let schema = schema
        .filter(Value::is_object)
        .ok_or_else(|| format!("{key} must be a JSON schema, written as YAML or JSON"))?;
    check_schema(&schema).map_err(|error| error.to_string())?;
    let checks_nothing = CONSTRAINTS.iter().all(|it| schema.get(it).is_none());
    definition.output_schema = Some(schema.into());
    Ok(checks_nothing.then(|| format!("{key} has no type or properties, so any JSON may fit it")))
}

/// Applies one field, and gives a warning if part of it was passed over. A value that would
/// restrict the agent and cannot be read is an error.
fn apply(definition: &mut Definition, field: &Field<'_>) -> Result<Option<String>, String> {
    let (key, text) = (field.written, field.text());
    let must_be = |expected: &str| format!("{key} must be {expected}, not {text:?}");
    match field.key.as_str() {
        "tools" => return Ok(allow(definition, field)),
        "disallowedtools" => deny(definition, field)?,
        "roster" => {
            let written = match field.yaml.clone() {
                Some(Value::String(_)) | None => tool_list::entries(field).into(),
                Some(value) => value,
            };
            definition.roster =
                Some(Roster::from_value(&written).map_err(|error| error.to_string())?.to_strings());
        }
        "outputschema" => return output_schema(definition, field),
        _ if text.is_empty() => {}
        "name" => definition.name = text.into(),
        "description" => definition.description = text,
        "remote" => definition.remote = Some(text),
        "color" => definition.color = Some(text.to_lowercase()),
        "skills" => definition.skills = tool_list::entries(field),
        "model" => {
            definition.model = Some(text).filter(|model| !model.eq_ignore_ascii_case("inherit"));
        }
        "maxturns" => {
            let calls = text.parse().ok().filter(|&calls| calls > 0);
            definition.max_turns = Some(calls.ok_or_else(|| must_be("a whole number above 0"))?);
        }
        "isolation" if text.eq_ignore_ascii_case("none") => {}
        "isolation" => {
            definition.isolation = Some(word(&text).ok_or_else(|| must_be("worktree or remote"))?);
        }
        "effort" => {
            definition.effort = word(&text);
            return Ok(definition
                .effort
                .is_none()
                .then(|| must_be("low, medium, high, xhigh or max")));
        }
        "background" => match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => definition.background = true,
            "false" | "no" | "off" => {}
            _ => return Ok(Some(must_be("true or false"))),
        },
        "permissionmode" => match text.to_lowercase().as_str() {
            "plan" => definition.read_only = true,
            "default" | "manual" => {}
            "acceptedits" | "dontask" | "bypasspermissions" | "auto" | "delegate" | "ignore" => {
                return Ok(Some(format!(
                    "{key}: {text} is not honoured; only the host grants permissions"
                )));
            }
            _ => return Err(must_be("plan, default or manual")),
        },
        other if DESCRIPTIVE.contains(&other) => {}
        _ => {
            return Ok(Some(format!(
                "the key {key:?} is not honoured, so whatever it would restrict is not"
            )));
        }
    }
    Ok(None)
}

/// `Skill` in a tool list stands for every skill, and `Skill(a, b)` for those.
fn skills_in_tool_list(definition: &Definition) -> Vec<String> {
    let rules = definition.tools.iter().flatten().filter_map(|text| text.parse::<ToolRule>().ok());
    let lists = rules
        .filter(|rule| rule.name().eq_ignore_ascii_case("Skill"))
        .map(|rule| rule.pattern().cloned().unwrap_or("*".into()));
    lists
        .flat_map(|list| list.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>())
        .collect()
}

fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.to_lowercase().into()).ok()
}

fn allow(definition: &mut Definition, field: &Field<'_>) -> Option<String> {
    let entries = tool_list::tools(field);
    let (rules, unreadable): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| it.parse::<ToolRule>().is_ok());
    // `*, but not Bash` must not be read as `*`.
    let rules: Vec<String> =
        rules.into_iter().filter(|rule| rule != "*" || unreadable.is_empty()).collect();
    definition.tools = Some(rules).filter(|rules| *rules != ["*"]);
    match &field.yaml {
        Some(Value::Null) => {
            Some("tools is blank, so the agent gets none; write * for all, or [] for none".into())
        }
        Some(Value::Object(_)) => {
            Some("tools is a mapping, so the agent gets only those that are true".into())
        }
        _ => (!unreadable.is_empty())
            .then(|| format!("these are not tools, and grant nothing: {unreadable:?}")),
    }
}

fn deny(definition: &mut Definition, field: &Field<'_>) -> Result<(), String> {
    if matches!(field.yaml, Some(Value::Object(_))) {
        return Err(format!("{} must be a list of tools", field.written));
    }
    definition.denied_tools = tool_list::tools(field);
    let unreadable = definition.denied_tools.iter().find_map(|rule| rule.parse::<ToolRule>().err());
    unreadable.map_or(Ok(()), |error| Err(error.to_string()))
}

/// Reads a `SKILL.md`, adding to `warnings` any key that would restrict its use.
pub(super) fn read_skill(
    path: &Path,
    document: &Document<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Skill {
    let text = |key: &str| {
        document.fields.iter().find(|it| it.key == key).map(Field::text).filter(|it| !it.is_empty())
    };
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    let folder_name = || Some(folder.as_ref()?.file_name()?.to_string_lossy().into_owned());
    let name = text("name").or_else(folder_name).unwrap_or_default();
    let mut skill = Skill::new(name, text("description").unwrap_or_default(), document.body);
    skill.folder = folder.filter(|folder| folder.to_str().is_some());
    // Whatever is not plainly a no keeps it from models.
    let is_no = |text: String| ["false", "no", "off"].contains(&text.to_lowercase().as_str());
    skill.disable_model_invocation = text("disablemodelinvocation").is_some_and(|it| !is_no(it));
    for field in &document.fields {
        if !["name", "description", "disablemodelinvocation"]
            .iter()
            .chain(&DESCRIPTIVE)
            .any(|key| *key == field.key)
        {
            let message = format!("the key {:?} is not honoured in a skill", field.written);
            warnings.push(Diagnostic::warning(path, Some(field.line), message));
        }
    }
    skill
}
