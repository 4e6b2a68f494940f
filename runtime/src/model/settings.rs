//! Checking what the host said about models, and connecting the providers.

use std::collections::BTreeMap;
use std::sync::Arc;

use deputize_actors::actor::{Gateway, Ports, Rates};
use deputize_actors::port::DynModel;
use deputize_actors::protocol::{Models, RemoteTask};

use super::remote::Remote;
use super::{
    DeltaSink, Model, ModelError, ModelErrorKind, ModelName, Price, Protocol, Provider, Reply,
    Request,
};
use crate::{Definition, Error};

/// What the host said, as it was written.
#[derive(Debug, Default)]
pub(crate) struct ModelSettings {
    pub(crate) default: Option<String>,
    pub(crate) default_yields: bool,
    pub(crate) base_url: Option<String>,
    pub(crate) providers: BTreeMap<String, Provider>,
    pub(crate) remotes: BTreeMap<String, Remote>,
    pub(crate) aliases: BTreeMap<String, String>,
    pub(crate) choices: Option<Vec<String>>,
    pub(crate) prices: Vec<(String, Price)>,
    pub(crate) windows: Vec<(String, u64)>,
}

impl ModelSettings {
    /// Checks every name, and fills in what is built in.
    pub(crate) fn resolve(&mut self, definitions: &[Definition]) -> Result<Models, Error> {
        for protocol in Protocol::ALL {
            self.providers
                .entry(protocol.name().into())
                .or_insert_with(|| Provider::http(protocol));
        }
        let mut models = self.models()?;
        if let Some(url) = self.base_url.take() {
            let name =
                models.default.as_ref().map(ModelName::provider).ok_or(crate::Refusal::NoModel)?;
            let provider =
                self.providers.remove(name).map(|provider| (name.into(), provider.redirected(url)));
            self.providers.extend(provider);
        }

        let of_definitions =
            definitions.iter().filter_map(|it| models.resolve(it.model.as_deref()?));
        let named = models
            .default
            .iter()
            .chain(models.aliases.values())
            .chain(models.choices.iter().flatten());
        for model in named.cloned().chain(of_definitions).collect::<Vec<_>>() {
            let window =
                self.providers.get(model.provider()).and_then(|it| published_window(it, &model));
            if let Some(window) = window {
                models.info.entry(model).or_default().context_window.get_or_insert(window);
            }
        }
        Ok(models)
    }

    /// The variables that hold keys, whether or not this runtime uses them.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let usual = [
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
            "OPENAI_API_KEY",
            "DEPUTIZE_TOKEN",
            "PGPASSWORD",
            "TEMPORAL_API_KEY",
        ];
        self.providers
            .values()
            .flat_map(Provider::key_variables)
            .chain(self.remotes.values().filter_map(Remote::token_variable))
            .chain(usual)
            .map(String::from)
            .collect()
    }

    /// Only the default model's provider must work now. Any other fails the runs that use it.
    pub(crate) fn connect(
        self,
        models: &Models,
        wrap: impl Fn(Arc<dyn DynModel>) -> Arc<dyn DynModel>,
    ) -> Result<Ports, Error> {
        let (mut gateways, remotes) =
            (BTreeMap::new(), crate::model::remote::connect(&self.remotes)?);
        if let Some((model, _)) = &remotes {
            gateways.insert(
                RemoteTask::PROVIDER.into(),
                Gateway::new(wrap(model.clone()), Rates::default()),
            );
        }
        for (name, provider) in self.providers {
            let refuse = |cause| Error::Provider { provider: name.clone(), cause };
            if name == RemoteTask::PROVIDER {
                return Err(refuse("its name is kept for remotes; choose another".into()));
            }
            provider.checked_url().map_err(refuse)?;
            let model = match provider.connect(&name) {
                Ok(model) => model,
                Err(cause) if models.default.as_ref().is_some_and(|it| it.provider() == name) => {
                    return Err(refuse(cause));
                }
                Err(cause) => Arc::new(Unusable(refuse(cause).to_string())),
            };
            gateways.insert(name, Gateway::new(wrap(model), provider.rates));
        }
        Ok(Ports {
            providers: Arc::new(gateways),
            remotes: remotes.map(|(_, port)| port),
            ..Ports::default()
        })
    }

    fn models(&self) -> Result<Models, Error> {
        let mut models = Models {
            providers: self.providers.keys().cloned().collect(),
            default_yields: self.default_yields,
            ..Models::default()
        };
        let aliases =
            self.aliases.iter().map(|(alias, model)| Ok((alias.clone(), named(&models, model)?)));
        models.aliases = aliases.collect::<Result<_, Error>>()?;
        models.default = self.default.as_ref().map(|model| named(&models, model)).transpose()?;
        let choices = self
            .choices
            .as_ref()
            .map(|all| all.iter().map(|model| named(&models, model)).collect());
        models.choices = choices.transpose()?;
        models.remotes = self.remotes.keys().cloned().collect();
        for (name, remote) in &self.remotes {
            remote.checked_url(name)?;
            // What a remote spends is on its own accounts.
            models.info.entry(models.remote(Some(name))?).or_default().price =
                Some(Price::per_million(0.0, 0.0));
        }
        for (model, price) in &self.prices {
            if !price.is_valid() {
                return Err(Error::Model {
                    model: model.clone(),
                    cause: "its price must be zero or more".into(),
                });
            }
            models.info.entry(named(&models, model)?).or_default().price = Some(*price);
        }
        for (model, tokens) in &self.windows {
            models.info.entry(named(&models, model)?).or_default().context_window = Some(*tokens);
        }
        Ok(models)
    }
}

fn named(models: &Models, text: &str) -> Result<ModelName, Error> {
    models.resolve(text).ok_or_else(|| {
        let cause = format!(
            "write it as PROVIDER:NAME, where PROVIDER is one of {}",
            models.providers.join(", ")
        );
        Error::Model { model: text.into(), cause }
    })
}

/// The window that a model's maker publishes, if requests go to that maker.
fn published_window(provider: &Provider, model: &ModelName) -> Option<u64> {
    #[cfg(feature = "providers")]
    if provider.is_built_in(model.provider()) {
        return super::http::context_window(provider.protocol()?, model.name());
    }
    let _ = (provider, model);
    None
}

/// Stands in for a provider that is not set up.
struct Unusable(String);

impl Model for Unusable {
    async fn reply(&self, _: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::NotConfigured, self.0.as_str()))
    }
}
