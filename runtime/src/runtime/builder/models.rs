//! What the host says about models, providers and remotes.

use super::RuntimeBuilder;
use crate::Remote;
use crate::model::{GivenOptions, ModelChoice, ModelOptions, Price, Provider};

impl RuntimeBuilder {
    /// Sets the coordinator's model, which delegates inherit: `"PROVIDER:NAME"`, an alias, or your
    /// own [`Model`](crate::model::Model). It wins over one that the coordinator's
    /// definition names. None is ever picked for you.
    pub fn model(mut self, model: impl Into<ModelChoice>) -> Self {
        let ModelChoice { name, own, .. } = model.into();
        if let Some(own) = own {
            self = self.provider("custom", Provider::erased(own));
        }
        (self.models.default, self.models.default_yields) = (Some(name), false);
        self
    }

    /// Adds a provider, or replaces a built-in one. Its models are then written `name:MODEL`.
    pub fn provider(mut self, name: impl AsRef<str>, provider: Provider) -> Self {
        self.models.providers.insert(name.as_ref().trim().to_lowercase(), provider);
        self
    }

    /// Sends the requests of the [`model`](Self::model)'s provider to another server.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.models.base_url = Some(url.into());
        self
    }

    /// Adds an A2A agent for the definitions that [name it](crate::Definition::remote()). A spawn with
    /// `isolation: "remote"` goes to the only remote, or else to the one named `default`.
    pub fn remote(mut self, name: impl AsRef<str>, remote: Remote) -> Self {
        self.models.remotes.insert(name.as_ref().trim().to_lowercase(), remote);
        self
    }

    /// Gives a model a short name, such as `sonnet` or `fast`, for definitions and `Agent` calls.
    pub fn alias(mut self, alias: impl AsRef<str>, model: impl Into<String>) -> Self {
        self.models.aliases.insert(alias.as_ref().trim().to_lowercase(), model.into());
        self
    }

    /// Limits the models that a delegate can be given, beside its parent's.
    pub fn model_choices(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.models.choices = Some(models.into_iter().map(Into::into).collect());
        self
    }

    /// Says what a model charges. Without this, its cost is the [published](crate::model::CATALOGUE_DATE)
    /// one, or else unknown.
    pub fn price(self, model: impl Into<String>, price: Price) -> Self {
        let mut options = ModelOptions::new();
        options.0.price = price.into();
        self.model_options(model, options)
    }

    /// Says how many tokens a model can read, so that threads are compacted before they overflow.
    pub fn context_window(self, model: impl Into<String>, tokens: u64) -> Self {
        let mut options = ModelOptions::new();
        options.0.context_window = tokens.max(1).try_into().ok();
        self.model_options(model, options)
    }

    /// Sets a model's fallbacks, sampling and the like. `PROVIDER:*` stands for all of a provider's.
    pub fn model_options(mut self, model: impl Into<String>, options: ModelOptions) -> Self {
        self.models.options.push(GivenOptions {
            model: model.into(),
            fields: options.0,
            untrusted: None,
        });
        self
    }

    /// Honours the variables of the makers' SDKs, such as `ANTHROPIC_BASE_URL`, for what is not set
    /// in another way. By default only those for keys are read.
    pub fn provider_variables(mut self, honour: bool) -> Self {
        self.models.variables.reads_environment = honour;
        self
    }
}
