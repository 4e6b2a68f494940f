//! What makers publish about their models: prices, windows and efforts.
//!
//! The data is the copy of models.dev (MIT licence) that rig ships and keeps.

use super::Protocol;
use super::options::OptionFields;

/// The date of the built-in prices and windows.
pub const CATALOGUE_DATE: &str = "2026-10-07";

/// The short names of Claude Code's agent files, and the latest model that the catalogue has for each.
pub(super) const CLAUDE_FAMILIES: [(&str, &str); 3] =
    [("haiku", "claude-haiku-4-5"), ("sonnet", "claude-sonnet-5-5"), ("opus", "claude-opus-5-5")];

/// Whose price list a provider's models are looked up in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vendor {
    Anthropic,
    OpenAi,
    Gemini,
    OpenRouter,
}

impl Vendor {
    /// A gateway is taken to pass on its protocol's maker's models under their own names.
    pub(super) fn of(protocol: Protocol, base_url: Option<&url::Url>) -> Option<Self> {
        match protocol {
            _ if base_url.and_then(url::Url::host_str) == Some("openrouter.ai") => {
                Some(Self::OpenRouter)
            }
            Protocol::Anthropic => Some(Self::Anthropic),
            Protocol::OpenAi | Protocol::OpenAiChat => Some(Self::OpenAi),
            Protocol::Gemini => Some(Self::Gemini),
            Protocol::Ollama => None, // A window depends on how the server was started.
        }
    }
}

#[cfg(feature = "providers")]
mod from_rig {
    use std::num::NonZeroU64;

    use rig_core::catalog::{Catalog, ModelSpec, Sampling};
    use rig_core::providers::registry::ProviderId;

    use super::{OptionFields, Vendor};
    use crate::model::options::PartialPrice;

    impl Vendor {
        pub(in crate::model) fn published(self, model: &str) -> Option<OptionFields> {
            let model = model.strip_prefix("models/").unwrap_or(model);
            Catalog::builtin().find(ProviderId::catalog(self.key())?, model).map(fields)
        }

        /// The models that it makes and still sells.
        pub(in crate::model) fn own_models(self) -> Vec<&'static str> {
            let is_own = |spec: &&ModelSpec| {
                self != Self::OpenRouter && spec.provider.vendor() == self.key()
            };
            let current =
                Catalog::builtin().iter().filter(is_own).filter(|it| it.tools && !it.deprecated);
            current.map(|spec| spec.id.as_str()).collect()
        }

        fn key(self) -> &'static str {
            match self {
                Self::Anthropic => "anthropic",
                Self::OpenAi => "openai",
                Self::Gemini => "gcp.gemini",
                Self::OpenRouter => "openrouter",
            }
        }
    }

    fn fields(spec: &ModelSpec) -> OptionFields {
        let rates =
            spec.pricing.map(|it| [Some(it.input), Some(it.output), it.cache_read, it.cache_write]);
        let reasoning = &spec.reasoning;
        let is_listed =
            !reasoning.supported || !reasoning.levels.is_empty() || reasoning.budget.is_some();
        let efforts = reasoning
            .levels
            .iter()
            .filter_map(|it| serde_json::from_value(it.as_str().into()).ok());
        OptionFields {
            price: rates.map(PartialPrice::from_rates).unwrap_or_default(),
            context_window: spec.context_window.and_then(|it| NonZeroU64::new(it.into())),
            output_ceiling: spec.max_output_tokens.map(u64::from).filter(|&it| it > 0),
            efforts: is_listed.then(|| efforts.collect()),
            thinking_budget: reasoning.budget.clone(),
            images: Some(spec.input.image),
            // Not every entry says so, but the makers give a model that sees its PDFs as pictures.
            pdfs: Some(spec.input.pdf || spec.input.image),
            thinks_silently: Some(reasoning.supported),
            refuses_sampling: match spec.sampling {
                Some(Sampling::Never) => true,
                Some(Sampling::ReasoningOff) => reasoning.default.is_some(),
                _ => false,
            },
            ..OptionFields::default()
        }
    }
}

#[cfg(not(feature = "providers"))]
#[expect(clippy::unused_self, reason = "the catalogue comes with the HTTP client")]
impl Vendor {
    pub(super) fn published(self, _: &str) -> Option<OptionFields> {
        None
    }

    pub(super) fn own_models(self) -> Vec<&'static str> {
        Vec::new()
    }
}
