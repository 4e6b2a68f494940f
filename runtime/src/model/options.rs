//! All that can differ from one model or server to the next.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Effort, Price};

/// One model's settings, as a `[models."PROVIDER:NAME"]` table has them. What is not set comes from
/// the built-in catalogue. A model of your own gets only its price, window and fallbacks from here.
///
/// ```
/// # use deputize::{Runtime, model::ModelOptions};
/// let options = ModelOptions::new().temperature(0.25).fallback(["openai:gpt-5.4"]);
/// let builder = Runtime::builder().model_options("anthropic:claude-sonnet-4-6", options);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions(pub(crate) OptionFields);

impl ModelOptions {
    /// Options that set nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the models to go on with, in order, when this one is down or its account is spent.
    pub fn fallback(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.fallback = Some(models.into_iter().map(Into::into).collect());
        self
    }

    /// Sets the sampling temperature, from 0 to 2.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.0.temperature = Some(temperature);
        self
    }

    /// Sets nucleus sampling, from 0 to 1.
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.0.top_p = Some(top_p);
        self
    }

    /// Bounds each reply. If the session's limit of that name is lower, that wins.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.0.max_output_tokens = NonZeroU64::new(tokens);
        self
    }

    /// Sets a field of every request's body. An object is merged into ours, and `null` removes ours.
    pub fn extra_body(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.extra_body.get_or_insert_default().insert(field.into(), value.into());
        self
    }

    /// Lists the efforts that the model takes. Any other becomes the nearest of these.
    pub fn efforts(mut self, efforts: impl IntoIterator<Item = Effort>) -> Self {
        self.0.efforts = Some(efforts.into_iter().collect());
        self
    }

    /// Says whether keep-alives mean that the model is thinking, rather than stalled.
    pub fn thinks_silently(mut self, thinks: bool) -> Self {
        self.0.thinks_silently = Some(thinks);
        self
    }

    /// Says whether the server takes tools only with reasoning turned off.
    pub fn tools_without_reasoning(mut self, needed: bool) -> Self {
        self.0.tools_without_reasoning = Some(needed);
        self
    }

    /// Says whether the server needs an assistant turn between tool results and a user message.
    pub fn turn_after_tool_results(mut self, needed: bool) -> Self {
        self.0.turn_after_tool_results = Some(needed);
        self
    }

    /// Says whether the model takes images. One that does not gets a note in their place.
    pub fn images(mut self, takes: bool) -> Self {
        self.0.images = Some(takes);
        self
    }

    /// Says the same of PDFs.
    pub fn pdfs(mut self, takes: bool) -> Self {
        self.0.pdfs = Some(takes);
        self
    }

    /// Adds words by which the server says that the window is full.
    pub fn window_full(mut self, words: impl Into<String>) -> Self {
        self.0.window_full.push(words.into());
        self
    }
}

/// The fields of a `[models]` table, which the built-in table shares.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "providers"), allow(dead_code, reason = "the HTTP client reads most"))]
pub(crate) struct OptionFields {
    pub(crate) price: PartialPrice,
    pub(crate) context_window: Option<NonZeroU64>,
    pub(crate) fallback: Option<Vec<String>>,
    pub(crate) extra_body: Option<Map<String, Value>>,
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) max_output_tokens: Option<NonZeroU64>,
    pub(super) efforts: Option<Vec<Effort>>,
    pub(super) thinks_silently: Option<bool>,
    pub(super) tools_without_reasoning: Option<bool>,
    pub(super) turn_after_tool_results: Option<bool>,
    pub(super) images: Option<bool>,
    pub(super) pdfs: Option<bool>,
    pub(super) window_full: Vec<String>,
    /// The most that the model can write.
    #[serde(skip)]
    pub(super) output_ceiling: Option<u64>,
    /// The limit to send where the protocol demands one and nobody has set it.
    #[serde(skip)]
    pub(super) usual_output_tokens: Option<u64>,
    /// The tokens that it can be told to think for, if it takes no effort.
    #[serde(skip)]
    pub(super) thinking_budget: Option<RangeInclusive<u32>>,
    #[serde(skip)]
    pub(super) refuses_sampling: bool,
}

impl OptionFields {
    /// These, and where they are silent, `others`.
    pub(super) fn or(self, others: Self) -> Self {
        Self {
            price: self.price.or(others.price),
            context_window: self.context_window.or(others.context_window),
            fallback: self.fallback.or(others.fallback),
            extra_body: match (self.extra_body, others.extra_body) {
                (Some(own), Some(others)) => Some(others.into_iter().chain(own).collect()),
                (own, others) => own.or(others),
            },
            temperature: self.temperature.or(others.temperature),
            top_p: self.top_p.or(others.top_p),
            max_output_tokens: self.max_output_tokens.or(others.max_output_tokens),
            efforts: self.efforts.or(others.efforts),
            thinks_silently: self.thinks_silently.or(others.thinks_silently),
            tools_without_reasoning: self
                .tools_without_reasoning
                .or(others.tools_without_reasoning),
            turn_after_tool_results: self
                .turn_after_tool_results
                .or(others.turn_after_tool_results),
            images: self.images.or(others.images),
            pdfs: self.pdfs.or(others.pdfs),
            window_full: [self.window_full, others.window_full].concat(),
            output_ceiling: self.output_ceiling.or(others.output_ceiling),
            usual_output_tokens: self.usual_output_tokens.or(others.usual_output_tokens),
            thinking_budget: self.thinking_budget.or(others.thinking_budget),
            refuses_sampling: self.refuses_sampling || others.refuses_sampling,
        }
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_within =
            |value: Option<f64>, most| value.is_none_or(|it| (0.0..=most).contains(&it));
        if !self.price.rates().into_iter().all(|rate| is_within(rate, f64::MAX)) {
            Err("its price must be zero or more")
        } else if !is_within(self.temperature, 2.0) {
            Err("its temperature must be from 0 to 2")
        } else if !is_within(self.top_p, 1.0) {
            Err("its top_p must be from 0 to 1")
        } else if self.window_full.iter().any(|words| words.trim().is_empty()) {
            Err("its window_full has an empty entry, which every error would match")
        } else {
            Ok(())
        }
    }
}

/// A price of which the catalogue may supply any part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PartialPrice {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

impl PartialPrice {
    pub(super) fn from_rates([input, output, cache_read, cache_write]: [Option<f64>; 4]) -> Self {
        Self { input, output, cache_read, cache_write }
    }

    pub(super) fn whole(self) -> Option<Price> {
        Price::from_rates(self.rates())
    }

    /// With no rate below the published one.
    pub(super) fn at_least(self, published: Self) -> Self {
        let input = published.input;
        let floor = Self { cache_read: input, cache_write: input, ..published };
        self.zip(published.or(floor), |own, floor| Some(own?.max(floor.unwrap_or(0.0))))
    }

    fn or(self, others: Self) -> Self {
        self.zip(others, Option::or)
    }

    fn rates(self) -> [Option<f64>; 4] {
        [self.input, self.output, self.cache_read, self.cache_write]
    }

    fn zip(self, other: Self, pick: impl Fn(Option<f64>, Option<f64>) -> Option<f64>) -> Self {
        let mut others = other.rates().into_iter();
        Self::from_rates(self.rates().map(|own| pick(own, others.next().flatten())))
    }
}

impl From<Price> for PartialPrice {
    fn from(price: Price) -> Self {
        Self::from_rates(price.rates())
    }
}

/// What the host has set for one provider's models, by name. `*` stands for them all.
#[derive(Clone, Debug, Default)]
pub(super) struct ProviderOptions(pub(super) std::collections::BTreeMap<String, OptionFields>);

impl ProviderOptions {
    pub(super) const EVERY_MODEL: &str = "*";

    pub(super) fn of(&self, model: &str) -> OptionFields {
        let [own, common] =
            [model, Self::EVERY_MODEL].map(|it| self.0.get(it).cloned().unwrap_or_default());
        own.or(common)
    }
}
