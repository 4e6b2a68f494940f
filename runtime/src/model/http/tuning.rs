//! Fitting what was asked for to what a model takes.

use rig_core::completion::{self as rig, Reasoning};

use crate::Attachment;
use crate::attachment::MediaType;
use crate::model::{Effort, OptionFields, Protocol, Request};

/// Each effort, rig's name for it, and the tokens to think for on a model that takes a budget.
const LEVELS: [(Effort, rig::Effort, u32); 5] = [
    (Effort::Low, rig::Effort::Low, 2_048),
    (Effort::Medium, rig::Effort::Medium, 8_192),
    (Effort::High, rig::Effort::High, 16_384),
    (Effort::XHigh, rig::Effort::XHigh, 24_576),
    (Effort::Max, rig::Effort::Max, 32_768),
];

/// The settings that one request is sent with.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Tuning {
    pub(super) reasoning: Option<Reasoning>,
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) max_tokens: Option<u64>,
    pub(super) turn_after_tool_results: bool,
    /// The kinds of file that the request has and the model does not take.
    pub(super) unseen: Vec<MediaType>,
}

impl Tuning {
    pub(super) fn new(request: &Request, protocol: Protocol, options: &OptionFields) -> Self {
        let asked = request
            .max_output_tokens()
            .into_iter()
            .chain(options.max_output_tokens.map(u64::from))
            .min();
        let max_tokens = match (asked, options.output_ceiling) {
            (Some(asked), ceiling) => Some(asked.min(ceiling.unwrap_or(u64::MAX))),
            (None, ceiling) => {
                ceiling.or(options.usual_output_tokens).filter(|_| protocol == Protocol::Anthropic)
            }
        };
        let reasoning =
            if options.tools_without_reasoning == Some(true) && request.tools().len() > 0 {
                Some(Reasoning::Off)
            } else {
                request.effort().and_then(|effort| nearest(effort, options, max_tokens))
            };
        // These two take no sampling from a model that reasons.
        let is_strict = matches!(protocol, Protocol::Anthropic | Protocol::OpenAi);
        let samples = !(options.refuses_sampling
            || is_strict && reasoning.is_some_and(|it| it != Reasoning::Off));
        let temperature = options.temperature.filter(|_| samples);
        let takes_both = protocol != Protocol::Anthropic || temperature.is_none();
        let takes = |kind: &MediaType| match kind {
            MediaType::Pdf => options.pdfs.unwrap_or(protocol != Protocol::Ollama),
            _ => options.images.unwrap_or(true),
        };
        Self {
            unseen: request
                .attachments()
                .map(Attachment::media_type)
                .filter(|it| !takes(it))
                .collect(),
            reasoning,
            temperature,
            top_p: options.top_p.filter(|_| samples && takes_both),
            max_tokens,
            turn_after_tool_results: options.turn_after_tool_results == Some(true),
        }
    }

    pub(super) fn reasons(&self) -> bool {
        self.reasoning.is_some_and(|it| it != Reasoning::Off)
    }

    /// What was asked for and is not sent.
    pub(super) fn left_out(&self, request: &Request, options: &OptionFields) -> Vec<String> {
        let effort = request.effort().filter(|_| !self.reasons()).map(|effort| match self.reasoning {
            Some(_) => format!("takes tools only without reasoning, so the effort {effort} is left out; the provider openai takes both"),
            None => format!("takes no effort, so the effort {effort} is left out"),
        });
        let sampling = [
            ("temperature", options.temperature, self.temperature),
            ("top_p", options.top_p, self.top_p),
        ];
        let sampling =
            sampling.into_iter().filter(|(_, set, sent)| set.is_some() && sent.is_none());
        effort
            .into_iter()
            .chain(
                sampling.map(|(name, ..)| format!("does not take {name} here, so it is left out")),
            )
            .collect()
    }
}

fn nearest(effort: Effort, options: &OptionFields, max_tokens: Option<u64>) -> Option<Reasoning> {
    let (rank, &(_, _, budget)) = LEVELS.iter().enumerate().find(|(_, level)| level.0 == effort)?;
    let taken = LEVELS
        .iter()
        .enumerate()
        .filter(|(_, level)| options.efforts.as_ref().is_none_or(|it| it.contains(&level.0)));
    // Of two that are as near, the first is the cheaper.
    if let Some((_, level)) = taken.min_by_key(|(other, _)| other.abs_diff(rank)) {
        return Some(Reasoning::Effort(level.1));
    }
    let range = options.thinking_budget.as_ref()?;
    let room = max_tokens.and_then(|it| u32::try_from(it / 2).ok()).unwrap_or(u32::MAX);
    let tokens = budget.min(*range.end()).min(room);
    (tokens >= *range.start()).then_some(Reasoning::Budget { tokens })
}
