//! Checking what the host said about models, and connecting the providers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::{Gateway, Ports, Rates};
use deputize_actors::port::DynModel;
use deputize_actors::protocol::{Models, RemoteTask};

use super::directory::{Directory, Listing, named};
use super::options::{OptionFields, PartialPrice, ProviderOptions};
use super::remote::Remote;
use super::{
    DeltaSink, Model, ModelError, ModelErrorKind, ModelName, Price, Protocol, Provider, Reply,
    Request, Variables,
};
use crate::support::diagnostic::Diagnostic;
use crate::{Definition, Error};

/// What the host said, as it was written.
#[derive(Debug, Default)]
pub(crate) struct ModelSettings {
    pub(crate) default: Option<String>,
    pub(crate) default_yields: bool,
    /// For a runtime that is only looked at.
    pub(crate) default_may_be_unusable: bool,
    pub(crate) base_url: Option<String>,
    /// By provider: the base URLs that a stored session had before it moved to another model.
    pub(crate) earlier_urls: BTreeMap<String, String>,
    pub(crate) variables: Variables,
    pub(crate) providers: BTreeMap<String, Provider>,
    pub(crate) remotes: BTreeMap<String, Remote>,
    pub(crate) aliases: BTreeMap<String, String>,
    pub(crate) choices: Option<Vec<String>>,
    /// The later wins, field by field.
    pub(crate) options: Vec<GivenOptions>,
    pub(crate) warnings: Vec<Diagnostic>,
}

#[derive(Debug)]
pub(crate) struct GivenOptions {
    pub(crate) model: String,
    pub(crate) fields: OptionFields,
    /// The file and line, if it comes from a file that anyone may have written.
    pub(crate) untrusted: Option<(PathBuf, usize)>,
}

impl ModelSettings {
    /// Checks every name, and fills in what is built in.
    pub(crate) fn resolve(&mut self, definitions: &[Definition]) -> Result<Directory, Error> {
        for protocol in Protocol::ALL {
            self.providers
                .entry(protocol.name().into())
                .or_insert_with(|| Provider::http(protocol));
        }
        let mut models = self.models()?;
        self.settle_urls(&models)?;

        let listing = |provider: &Provider| Listing {
            vendor: provider.vendor(),
            largest_request: provider.protocol().and(provider.rates.tokens).map(u64::from),
            ..Listing::default()
        };
        let providers =
            self.providers.iter().map(|(name, it)| (name.clone(), listing(it))).collect();
        let mut directory = Directory { models: models.clone(), providers, ..Directory::default() };
        let mut asked_for = self.enter_options(&mut directory)?;

        let chosen = models
            .default
            .iter()
            .chain(models.aliases.values())
            .chain(models.choices.iter().flatten());
        asked_for.extend(chosen.cloned());
        asked_for.extend(definitions.iter().filter_map(|it| models.resolve(it.model.as_deref()?)));
        directory.describe(&mut models, &asked_for)?;
        Ok(Directory { models, ..directory })
    }

    /// The variables that hold keys, whether or not this runtime uses them.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let usual = [
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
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
            .chain(Variables::SECRET)
            .map(String::from)
            .collect()
    }

    /// Only the default model's provider must work now. Any other fails the runs that use it.
    pub(crate) fn connect(
        self,
        mut directory: Directory,
        workspace: &Path,
        stand_in: Option<super::remote::RemotePorts>,
        wrap: impl Fn(Arc<dyn DynModel>) -> Arc<dyn DynModel>,
    ) -> Result<Ports, Error> {
        let remotes =
            if stand_in.is_some() { stand_in } else { super::remote::connect(&self.remotes)? };
        let mut gateways = BTreeMap::new();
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
            // A variable's fault matters only to a runtime that uses its provider.
            if provider.variables_used.is_empty() {
                provider.checked_url().map_err(refuse)?;
            }
            provider.fetcher.iter().try_for_each(|it| it.check(workspace)).map_err(refuse)?;
            let is_default =
                directory.models.default.as_ref().is_some_and(|it| it.provider() == name);
            let listing = directory.providers.entry(name.clone()).or_default();
            let model = match provider.connect(&name, listing.options.clone(), None) {
                Ok(model) => model,
                Err(cause) if is_default && !self.default_may_be_unusable => {
                    return Err(refuse(cause));
                }
                Err(cause) => {
                    listing.why_unusable = Some(cause.clone());
                    Arc::new(Unusable(refuse(cause).to_string()))
                }
            };
            gateways.insert(name, Gateway::new(wrap(model), provider.rates));
        }
        Ok(Ports {
            providers: Arc::new(gateways),
            directory: Some(Arc::new(directory)),
            remotes: remotes.map(|(_, port)| port),
            ..Ports::default()
        })
    }

    /// `base_url` wins over a stored session's URL, that over a provider's own, and that over a variable.
    fn settle_urls(&mut self, models: &Models) -> Result<(), Error> {
        let mut urls = std::mem::take(&mut self.earlier_urls);
        if let Some(url) = self.base_url.take() {
            urls.insert(
                models.default.as_ref().ok_or(crate::Refusal::NoModel)?.provider().into(),
                url,
            );
        }
        for (name, provider) in &mut self.providers {
            if let Some(url) = urls.remove(name) {
                provider.redirect(url);
            }
            if let Some(protocol) =
                provider.protocol().filter(|&it| Protocol::named(name) == Some(it))
            {
                self.variables.apply(protocol, provider);
            }
        }
        Ok(())
    }

    /// Files each model's options under its provider, and gives the models that they name.
    fn enter_options(&mut self, directory: &mut Directory) -> Result<Vec<ModelName>, Error> {
        let mut models = Vec::new();
        for GivenOptions { model: text, mut fields, untrusted } in std::mem::take(&mut self.options)
        {
            let refuse = |cause: &str| Error::Model { model: text.clone(), cause: cause.into() };
            fields.check().map_err(refuse)?;
            let model = named(&directory.models, &text)?;
            fields
                .fallback
                .iter()
                .flatten()
                .try_for_each(|it| named(&directory.models, it).map(drop))?;
            let listing = directory.providers.entry(model.provider().into()).or_default();
            let is_for_all = model.name() == ProviderOptions::EVERY_MODEL;
            let published = listing.published(model.name()).unwrap_or_default();
            if let Some((path, line)) = untrusted {
                let allowed = if is_for_all && listing.vendor.is_some() {
                    PartialPrice::default()
                } else {
                    fields.price.at_least(published.price)
                };
                if std::mem::replace(&mut fields.price, allowed) != allowed {
                    let why = "a config file that was only found cannot lower a built-in price; name it with --config to trust it";
                    self.warnings.push(Diagnostic::warning(&path, Some(line), why));
                }
            }
            let entry = listing.options.0.entry(model.name().into()).or_default();
            *entry = fields.or(entry.clone());
            if !is_for_all {
                let price = listing.options.of(model.name()).or(published).price;
                if price != PartialPrice::default() && price.whole().is_none() {
                    return Err(refuse(
                        "no price is built in for it, so its price needs both input and output",
                    ));
                }
                models.push(model);
            }
        }
        Ok(models)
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
        Ok(models)
    }
}

/// Stands in for a provider that is not set up.
struct Unusable(String);

impl Model for Unusable {
    async fn reply(&self, _: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::NotConfigured, self.0.as_str()))
    }
}
