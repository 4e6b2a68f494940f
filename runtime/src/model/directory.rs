//! What a runtime knows of each model, from the host and from the catalogue.

use std::collections::{BTreeMap, BTreeSet};

use deputize_actors::port::ModelDirectory;
use deputize_actors::protocol::{ModelChange, ModelInfo, Models};

use super::ModelName;
use super::catalogue::{CLAUDE_FAMILIES, Vendor};
use super::options::{OptionFields, ProviderOptions};
use crate::Error;

#[derive(Debug, Default)]
pub(crate) struct Directory {
    /// What a new session is told.
    pub(crate) models: Models,
    pub(super) providers: BTreeMap<String, Listing>,
    /// The labels that say how this runtime was made, which a session that moves to it takes.
    pub(crate) labels: BTreeMap<String, String>,
}

/// One provider's part of the directory.
#[derive(Debug, Default)]
pub(super) struct Listing {
    pub(super) vendor: Option<Vendor>,
    pub(super) options: ProviderOptions,
    /// No request can be larger than a minute's allowance.
    pub(super) largest_request: Option<u64>,
    pub(super) why_unusable: Option<String>,
}

impl Listing {
    pub(super) fn published(&self, model: &str) -> Option<OptionFields> {
        self.vendor?.published(model)
    }

    fn info(&self, model: &str) -> ModelInfo {
        let fields = self.options.of(model).or(self.published(model).unwrap_or_default());
        let windows = fields.context_window.map(u64::from).into_iter().chain(self.largest_request);
        ModelInfo { price: fields.price.whole(), context_window: windows.min() }
    }
}

impl Directory {
    /// Adds to `models` all that a session needs to know to use these, and those that they lead to.
    pub(super) fn describe(
        &self,
        models: &mut Models,
        asked_for: &[ModelName],
    ) -> Result<(), Error> {
        let (mut pending, mut done, mut listed) =
            (asked_for.to_vec(), BTreeSet::new(), BTreeSet::new());
        while let Some(model) = pending.pop() {
            let Some(listing) =
                self.providers.get(model.provider()).filter(|_| done.insert(model.clone()))
            else {
                continue;
            };
            let sibling = |name: &str| ModelName::parse(&format!("{}:{name}", model.provider()));
            let info = listing.info(model.name());
            if info != ModelInfo::default() {
                models.info.insert(model.clone(), info);
            }
            let fallbacks = self.fallbacks(&model)?;
            if !fallbacks.is_empty() {
                pending.extend_from_slice(&fallbacks);
                models.fallbacks.insert(model.clone(), fallbacks);
            }
            let is_claude =
                listing.vendor == Some(Vendor::Anthropic) && model.name().starts_with("claude-");
            if is_claude && asked_for.contains(&model) {
                let family = CLAUDE_FAMILIES
                    .iter()
                    .filter_map(|(short, name)| Some(((*short).to_owned(), sibling(name)?)));
                let family: BTreeMap<_, _> = family.collect();
                pending.extend(family.values().cloned());
                models.families.insert(model.clone(), family);
            }
            // A spawn can name any of its maker's other models, and a cost limit needs their prices.
            if let Some(vendor) = listing.vendor
                && listing.published(model.name()).is_some()
                && listed.insert(model.provider().to_owned())
            {
                pending.extend(vendor.own_models().into_iter().filter_map(sibling));
            }
        }
        Ok(())
    }

    /// A model's fallbacks, and then theirs.
    fn fallbacks(&self, model: &ModelName) -> Result<Vec<ModelName>, Error> {
        let (mut chain, mut next) = (vec![model.clone()], 0);
        while let Some(current) = chain.get(next) {
            let own = self
                .providers
                .get(current.provider())
                .and_then(|it| it.options.of(current.name()).fallback);
            for fallback in own.unwrap_or_default() {
                let fallback = named(&self.models, &fallback)?;
                if !chain.contains(&fallback) {
                    chain.push(fallback);
                }
            }
            next += 1;
        }
        Ok(chain.split_off(1))
    }
}

impl ModelDirectory for Directory {
    fn change_to(&self, text: &str) -> Result<ModelChange, String> {
        let model = self.models.resolve(text).ok_or_else(|| how_to_name(&self.models))?;
        if let Some(why) =
            self.providers.get(model.provider()).and_then(|it| it.why_unusable.clone())
        {
            return Err(why);
        }
        let mut models = self.models.clone();
        self.describe(&mut models, std::slice::from_ref(&model))
            .map_err(|error| error.to_string())?;
        Ok(ModelChange::new(model, models, self.labels.clone()))
    }
}

pub(super) fn named(models: &Models, text: &str) -> Result<ModelName, Error> {
    models
        .resolve(text)
        .ok_or_else(|| Error::Model { model: text.into(), cause: how_to_name(models) })
}

fn how_to_name(models: &Models) -> String {
    format!("write it as PROVIDER:NAME, where PROVIDER is one of {}", models.providers.join(", "))
}
