//! The `[permissions]` table.

use deputize_actors::protocol::ToolRule;
use serde::Deserialize;
use toml::Spanned;

use crate::definition::{Diagnostic, fault_of_rule};
use crate::support::toml_file::TomlFile;
use crate::{Error, RuntimeBuilder};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PermissionTable {
    allow: Vec<Spanned<String>>,
    ask: Vec<Spanned<String>>,
    deny: Vec<Spanned<String>>,
    notify: Option<Spanned<String>>,
}

impl PermissionTable {
    pub(super) fn check(&self, source: &TomlFile) -> Result<(), Error> {
        self.allow.iter().chain(&self.ask).chain(&self.deny).try_for_each(|rule| {
            let parsed = rule.get_ref().parse::<ToolRule>();
            parsed.map(drop).map_err(|error| source.refuse(&rule.span(), error))
        })
    }

    pub(super) fn needs_trust(&self) -> bool {
        !self.allow.is_empty() || self.notify.is_some()
    }

    pub(super) fn narrowing(self) -> Self {
        Self { allow: Vec::new(), notify: None, ..self }
    }

    /// Any file can deny or ask, but only a trusted one can allow or run a command.
    pub(super) fn apply(
        self,
        mut builder: RuntimeBuilder,
        source: &TomlFile,
        trusted: bool,
    ) -> RuntimeBuilder {
        let line = |rule: &Spanned<String>| Some(source.line(&rule.span()));
        if trusted {
            builder = self
                .allow
                .into_iter()
                .map(Spanned::into_inner)
                .fold(builder, RuntimeBuilder::allow);
        } else if let Some(first) = self.allow.first() {
            let why = "a config file that was only found cannot allow a tool; name it with --config to trust it";
            builder.files.report(Diagnostic::warning(&source.path, line(first), why));
        }
        match self.notify {
            Some(command) if trusted => builder = builder.notify_command(command.into_inner()),
            Some(command) => {
                let why = "a config file that was only found cannot run a command; name it with --config to trust it";
                builder.files.report(Diagnostic::warning(&source.path, line(&command), why));
            }
            None => {}
        }
        // The host's own tools may be yet to come, so an unknown name is only a warning.
        let tools = builder.tools.names();
        for (verb, rule) in self
            .deny
            .iter()
            .map(|it| ("deny", it))
            .chain(self.ask.iter().map(|it| ("ask about", it)))
        {
            if let Some(fault) = fault_of_rule(verb, rule.get_ref(), &tools) {
                let message = format!("{:?} names no built-in tool: {fault}", rule.get_ref());
                builder.files.report(Diagnostic::warning(&source.path, line(rule), message));
            }
        }
        builder
            .tools
            .asked_by_files
            .extend(self.ask.into_iter().map(|rule| (rule.into_inner(), trusted)));
        builder
            .tools
            .denied_by_files
            .push(self.deny.into_iter().map(Spanned::into_inner).collect());
        builder
    }
}
