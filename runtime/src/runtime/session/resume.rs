//! Resuming sessions.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use deputize_actors::actor::{Links, Resumption, SessionHandle};
use deputize_actors::protocol::HostValues;
use deputize_actors::replay::Loader;
use futures::future::{BoxFuture, OptionFuture};

use super::builder::warn_of_outages;
use super::open::check_labels;
use super::{Folds, Lease};
use crate::runtime::hosting::read_inbox;
use crate::{Error, Runtime, Session, Tool};

/// Resumes a session when it is awaited. Work that was cut short goes on at once, and
/// [`Session::quiet`] waits for it.
#[derive(Debug)]
#[must_use = "nothing is resumed until this is awaited"]
pub struct ResumeBuilder {
    runtime: Runtime,
    id: String,
    limits: Option<crate::Limits>,
    settings: Vec<(String, String)>,
    model: Option<String>,
    pub(super) tools: Vec<Tool>,
    pub(super) host_values: HostValues,
    /// If set, the session must have these labels, and is not taken from a host whose heartbeat is fresh.
    pub(super) opening: Option<BTreeMap<String, String>>,
    pub(super) lease: Lease,
    pub(crate) folds: Option<Arc<Folds>>,
}

impl ResumeBuilder {
    pub(crate) fn new(runtime: Runtime, id: &str) -> Self {
        let (settings, model, tools, host_values, opening, lease) = Default::default();
        Self {
            runtime,
            id: id.into(),
            limits: None,
            settings,
            model,
            tools,
            host_values,
            opening,
            lease,
            folds: None,
        }
    }

    /// Changes one limit from here on, as [`Limits::set`](crate::Limits::set) does: to lift a spent budget, say.
    /// Work that the budget cut short goes on only after [`Session::retry`].
    pub fn set(mut self, name: &str, value: impl Display) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    #[cfg(feature = "sim")]
    pub(crate) fn limits(self, limits: crate::Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Moves it to another model before any call is made, as [`Session::set_model`] does.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Gives it [its context](super::SessionBuilder::context) again, since that is not stored.
    pub fn context<T: Any + Send + Sync>(self, value: T) -> Self {
        Self { host_values: self.host_values.with(value), ..self }
    }

    /// Gives the turn in progress [a tool of its own](super::AskRequest::tool) again. A quiet session
    /// passes it over.
    pub fn turn_tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    async fn resume(self) -> Result<Session, Error> {
        let (runtime, journal, id) =
            (&self.runtime.inner, self.runtime.journal()?, self.id.parse()?);
        runtime.live.vacate(&id).await?;
        // All that can be refused comes before the claim, so that a refusal fences nobody.
        let loader = Loader { journal: &**journal, session: &id };
        let toolset = runtime.toolbox.toolset().await;
        let folds = self.folds.as_deref();
        let kept = OptionFuture::from(folds.map(|it| it.take(&id, &**journal))).await.flatten();
        let mut state = match kept {
            Some((mut state, tools)) if Arc::ptr_eq(&tools, &toolset) => {
                loader.catch_up(&mut state).await?;
                state
            }
            _ => loader.load(toolset.offer.clone()).await?,
        };
        self.opening.iter().try_for_each(|labels| check_labels(&id, state.setup(), labels))?;
        let tools = runtime.toolbox.permissions.turn_tools(self.tools)?;
        let mut limits = self.limits.unwrap_or_else(|| state.limits().clone());
        self.settings.iter().try_for_each(|(name, value)| limits.set(name, value))?;
        for name in limits.budgets.iter().filter(|it| !state.limits().budgets.contains(it)) {
            self.runtime.budget(name).await?;
        }
        let change = self.model.and_then(|model| toolset.change_to(model)).transpose()?;
        self.lease.confirm().await?;
        let epoch = match self.opening {
            Some(_) => journal
                .claim_unless_hosted(&id)
                .await?
                .ok_or_else(|| Error::HostedElsewhere(id.clone()))?,
            None => journal.claim(&id).await?,
        };
        // If it still holds, any successor's claim comes after this one, and so fences it.
        self.lease.confirm().await?;
        loader.catch_up(&mut state).await?;
        if let Some(folds) = folds {
            folds.keep(&id, (state.seq(), state.at()), (state.clone(), toolset.clone()));
        }
        let inbox = read_inbox(&**journal, &id).await?;
        let keys: Vec<String> = inbox.iter().map(|(key, _)| key.to_string()).collect();
        let resumption = Resumption { limits, model: change, inbox, tools };

        let (ports, setup) = (toolset.ports.clone(), state.setup().clone());
        let links = Links { ports, journal: journal.clone(), host_values: self.host_values };
        let handle =
            SessionHandle::resume(state, resumption, epoch, links).await.map_err(Error::ended)?;
        let session = Session::new(id, setup, handle, journal.clone(), runtime);
        warn_of_outages(&session, &toolset).await?;
        // A journal that cannot be written shows here, rather than at the first use.
        session.handle().query(|_| ()).await.map_err(Error::ended)?;
        if !keys.is_empty() {
            journal.remove_from_inbox(session.id(), keys).await?;
        }
        Ok(session)
    }
}

impl IntoFuture for ResumeBuilder {
    type Output = Result<Session, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.resume())
    }
}
