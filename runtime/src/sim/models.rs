//! The models of one run: those of its scenario, of its profile and of its recording.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use deputize_actors::protocol::did_you_mean;
use parking_lot::Mutex;
use toml::Spanned;

use super::Simulation;
use super::forecast::{Bound, Extent, Measured};
use super::prefix::PrefixCache;
use super::recording::simulated;
use super::scenario::{self, Scenario};
use super::server::Server;
use super::speed::{Sharing, Speed};
use crate::model::{ModelName, ModelOptions, Price};
use crate::{Error, RuntimeBuilder, Usage};

/// The provider of `[provider]`, and its model for a scenario that names none.
pub(super) const USUAL_PROVIDER: &str = "sim";
const USUAL_MODEL: &str = "sim:model";
const CACHE_LASTS: Duration = Duration::from_mins(5);

pub(super) struct Models {
    /// By the name that requests have.
    all: BTreeMap<String, SimulatedModel>,
    pub(super) providers: BTreeMap<String, scenario::Provider>,
}

pub(super) struct SimulatedModel {
    /// As the scenario, the profile or the real session has it.
    pub(super) written: String,
    price: Option<Price>,
    fallback: Vec<Spanned<String>>,
    pub(super) timing: Timing,
    pub(super) measured: Option<Measured>,
    pub(super) cache: Mutex<PrefixCache>,
    in_flight: AtomicU32,
    /// The most that it has been asked for.
    pub(super) extent: Mutex<Extent>,
}

/// Where the time of a call comes from.
pub(super) enum Timing {
    /// The scenario's latency, or the recording.
    Given,
    Tokens(Speed, Server),
    /// The recording, as if its server had divided one call's speed among all.
    Shared(Server),
}

/// Counts a call for as long as it is in flight.
pub(super) struct InFlight<'a>(&'a AtomicU32);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl SimulatedModel {
    pub(super) fn take_call(&self, usage: Usage) -> InFlight<'_> {
        self.extent.lock().add(self.in_flight.fetch_add(1, Ordering::Relaxed) + 1, usage);
        InFlight(&self.in_flight)
    }
}

impl Models {
    pub(super) fn of(simulation: &Simulation, bound: Bound) -> Result<Self, Error> {
        let (scenario, profile) = (&simulation.scenario, &simulation.profile);
        let named =
            scenario.settings.providers.iter().map(|(name, it)| (name.to_lowercase(), it.clone()));
        let usual = (USUAL_PROVIDER.into(), scenario.settings.provider.clone());
        let mut models =
            Self { all: BTreeMap::new(), providers: [usual].into_iter().chain(named).collect() };
        let plain = scenario::Model::default();
        for (written, table) in &scenario.settings.models {
            let name = models.full_name(scenario, written, table)?;
            models.add(name, written, table, profile.of(written), bound);
        }
        if let Some(recording) = &simulation.recording {
            for model in recording.extents.keys() {
                let (name, measured) = (simulated(model), profile.of(model.as_str()));
                models.add(name.clone(), model.as_str(), &plain, measured, bound);
                let given =
                    models.all.get_mut(&name).filter(|it| matches!(it.timing, Timing::Given));
                if let Some(model) = given.filter(|_| bound == Bound::Slow) {
                    model.timing = Timing::Shared(Server::new(Sharing::WHOLE));
                }
            }
            return Ok(models);
        }
        for (written, measured) in profile.models() {
            if models.find(written).is_none() {
                models.add(
                    format!("{USUAL_PROVIDER}:{written}"),
                    written,
                    &plain,
                    Some(measured),
                    bound,
                );
            }
        }
        // A scenario that names no model is about the only one that was measured.
        let only = profile.only().filter(|_| scenario.settings.models.is_empty());
        let (written, measured) = only.map_or((USUAL_MODEL, None), |(name, it)| (name, Some(it)));
        models.add(USUAL_MODEL.into(), written, &plain, measured, bound);
        Ok(models)
    }

    pub(super) fn get(&self, model: &ModelName) -> Option<&SimulatedModel> {
        self.all.get(model.as_str())
    }

    pub(super) fn called(&self) -> impl Iterator<Item = &SimulatedModel> {
        self.all.values().filter(|it| it.extent.lock().load > 0)
    }

    /// The model that a role of the scenario names.
    pub(super) fn named(
        &self,
        scenario: &Scenario,
        written: &Spanned<String>,
    ) -> Result<&str, Error> {
        self.find(written.get_ref()).ok_or_else(|| {
            let known = self.all.values().map(|it| it.written.as_str());
            let (name, hint) = (written.get_ref(), did_you_mean(written.get_ref(), known));
            let cause = format!("neither [models] nor a profile has the model {name:?}{hint}");
            scenario.source.refuse(&written.span(), cause)
        })
    }

    /// Tells a runtime of each model's name, price and fallbacks.
    pub(super) fn describe(
        &self,
        scenario: &Scenario,
        mut builder: RuntimeBuilder,
    ) -> Result<RuntimeBuilder, Error> {
        for (name, model) in &self.all {
            if !model.written.contains(':') && name != USUAL_MODEL {
                builder = builder.alias(&model.written, name);
            }
            builder =
                model.price.iter().fold(builder, |builder, price| builder.price(name, *price));
            if !model.fallback.is_empty() {
                let fallbacks = model.fallback.iter().map(|it| self.named(scenario, it));
                let options =
                    ModelOptions::new().fallback(fallbacks.collect::<Result<Vec<_>, _>>()?);
                builder = builder.model_options(name, options);
            }
        }
        let lead = scenario.settings.coordinator.model.as_ref();
        Ok(builder.model(lead.map_or(Ok(USUAL_MODEL), |it| self.named(scenario, it))?))
    }

    fn find(&self, written: &str) -> Option<&str> {
        let is_exact = |it: &SimulatedModel| it.written.eq_ignore_ascii_case(written.trim());
        let exact = self.all.iter().find(|(_, it)| is_exact(it));
        let alike = || self.all.iter().find(|(_, it)| is_same_model(&it.written, written));
        exact.or_else(alike).map(|(name, _)| name.as_str())
    }

    /// `PROVIDER:NAME` has a provider of its own, which needs no table.
    fn full_name(
        &mut self,
        scenario: &Scenario,
        written: &str,
        table: &scenario::Model,
    ) -> Result<String, Error> {
        let Some(provider) = &table.provider else {
            let name = ModelName::parse(written);
            if let Some(name) = &name {
                self.providers.entry(name.provider().into()).or_default();
            }
            return Ok(name.map_or_else(
                || format!("{USUAL_PROVIDER}:{}", written.trim()),
                |it| it.to_string(),
            ));
        };
        let name = provider.get_ref().trim().to_lowercase();
        if !self.providers.contains_key(&name) {
            let hint = did_you_mean(&name, self.providers.keys().map(String::as_str));
            return Err(scenario
                .source
                .refuse(&provider.span(), format!("[providers] has no {name:?}{hint}")));
        }
        Ok(format!("{name}:{}", written.trim()))
    }

    fn add(
        &mut self,
        name: String,
        written: &str,
        table: &scenario::Model,
        measured: Option<&Measured>,
        bound: Bound,
    ) {
        let provider = name.split_once(':').and_then(|(provider, _)| self.providers.get(provider));
        let speed = measured
            .map(|it| it.speed_at(bound))
            .or(table.speed)
            .or(provider.and_then(|it| it.speed));
        let price = table.price.as_ref().or(provider.and_then(|it| it.price.as_ref()));
        let cache = table.cache.or(provider.and_then(|it| it.cache));
        let model = SimulatedModel {
            written: written.into(),
            price: price.map(|it| *it.get_ref()),
            fallback: table.fallback.clone(),
            timing: speed.map_or(Timing::Given, |it| Timing::Tokens(it, Server::new(it.sharing))),
            measured: measured.cloned(),
            cache: Mutex::new(PrefixCache::new(cache.map_or(CACHE_LASTS, |it| it.0))),
            in_flight: AtomicU32::new(0),
            extent: Mutex::default(),
        };
        self.all.insert(name, model);
    }
}

/// Whether two names are the same, or one is the other with its provider before it.
pub(super) fn is_same_model(one: &str, other: &str) -> bool {
    let (one, other) = (one.trim(), other.trim());
    let has = |full: &str, name: &str| {
        full.split_once(':').is_some_and(|(_, it)| it.eq_ignore_ascii_case(name))
    };
    one.eq_ignore_ascii_case(other) || has(one, other) || has(other, one)
}
