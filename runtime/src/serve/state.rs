//! What all the connections of a server share: its collaborators, and the signal that it has closed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use super::Server;
use crate::runtime::session::SessionBuilder;
use crate::{Error, Refusal};

/// The collaborator that is the whole team, under its coordinator.
pub(super) const MAIN: &str = "main";

#[derive(Clone, Debug)]
pub(super) struct Collaborator {
    pub(super) name: Arc<str>,
    pub(super) description: String,
    pub(super) timeout: Duration,
}

#[derive(Debug)]
pub(super) struct ServerState {
    pub(super) settings: Server,
    pub(super) collaborators: Vec<Collaborator>,
    pub(super) workspace: Arc<std::path::Path>,
    pub(super) started_at: SystemTime,
    pub(super) closed: CancellationToken,
}

impl ServerState {
    /// Refuses now whatever would make every call fail.
    pub(super) async fn new(settings: Server) -> Result<Arc<Self>, Error> {
        let (team, workspace) = settings.template.session(&settings.runtime).preview().await?;
        let delegates = team.delegates.iter().filter(|it| !it.name.eq_ignore_ascii_case(MAIN));
        let definitions = [(MAIN.into(), &team.coordinator)]
            .into_iter()
            .chain(delegates.map(|it| (it.name.clone(), it)));
        let can_run = |it: &crate::Definition| {
            team.models.default.is_some()
                || team.coordinator.model.is_some()
                || it.model.is_some()
                || it.remote.is_some()
        };
        let collaborators = definitions.filter(|(_, it)| can_run(it)).map(|(name, it)| {
            Collaborator { name, description: it.description.clone(), timeout: settings.timeout }
        });
        let mut server = Self {
            collaborators: collaborators.collect(),
            settings,
            workspace,
            started_at: SystemTime::now(),
            closed: CancellationToken::new(),
        };
        if server.collaborators.is_empty() {
            return Err(Refusal::NoModel.into());
        }
        let refuse = |cause| Error::Serve { cause };
        for (name, &timeout) in &server.settings.timeouts {
            let name = server.find(name).map_err(refuse)?.name.clone();
            server
                .collaborators
                .iter_mut()
                .filter(|it| it.name == name)
                .for_each(|it| it.timeout = timeout);
        }
        let mut chosen: Vec<Collaborator> = Vec::new();
        for name in &server.settings.collaborators {
            let found = server.find(name).map_err(refuse)?;
            if chosen.iter().all(|it| it.name != found.name) {
                chosen.push(found.clone());
            }
        }
        if !chosen.is_empty() {
            server.collaborators = chosen;
        }
        Ok(Arc::new(server))
    }

    pub(super) fn find(&self, name: &str) -> Result<&Collaborator, String> {
        self.collaborators.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let valid: Vec<&str> = self.collaborators.iter().map(|it| &*it.name).collect();
                format!(
                    "there is no collaborator {name:?}; use one of: {}",
                    valid.join(", "),
                    name = name.chars().take(80).collect::<String>()
                )
            },
        )
    }

    /// The collaborator of this name, or with none, the first.
    pub(super) fn addressed(&self, name: Option<&str>) -> Result<&Collaborator, String> {
        match (name.filter(|name| !name.is_empty()), self.collaborators.first()) {
            (None, Some(first)) => Ok(first),
            (name, _) => self.find(name.unwrap_or_default()),
        }
    }

    pub(super) fn session(&self) -> SessionBuilder {
        // A collaborator is a delegate, which would otherwise be closed between two messages.
        self.settings.template.session(&self.settings.runtime).set("idle_ttl", "3650d")
    }
}
