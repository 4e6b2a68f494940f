//! Reading `quirks.toml`.

use std::sync::LazyLock;

use globset::Glob;
use serde::Deserialize;

use crate::model::{Effort, OptionFields, Protocol};

/// The file is part of the program, and every test of an error's kind shows that it parses.
pub(super) static QUIRKS: LazyLock<Quirks> =
    LazyLock::new(|| toml::from_str(include_str!("quirks.toml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Quirks {
    models: Vec<Row>,
    pub(super) errors: ErrorWords,
    lessons: Vec<LessonRow>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    protocol: String,
    name: String,
    output_tokens: Option<u64>,
    #[serde(default)]
    options: OptionFields,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ErrorWords {
    pub(super) window_full: Vec<String>,
    pub(super) over_allowance: Vec<String>,
    pub(super) account_spent: Vec<String>,
    pub(super) rate_limited: Vec<String>,
    pub(super) unavailable: Vec<String>,
    pub(super) accidents: Vec<String>,
    pub(super) bad_attachment: Vec<String>,
    pub(super) bad_reply_schema: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LessonRow {
    says: Vec<String>,
    learn: Lesson,
}

/// What a refusal can teach. None undoes another, so learning comes to an end.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Lesson {
    TurnAfterToolResults,
    ToolsWithoutReasoning,
    NoEffortAboveHigh,
    NoEffort,
    NoSampling,
    NoImages,
    NoPdfs,
}

impl Quirks {
    pub(super) fn of_model(&self, protocol: Protocol, model: &str) -> OptionFields {
        let fits = |row: &&Row| {
            row.protocol == protocol.name()
                && Glob::new(&row.name).is_ok_and(|it| it.compile_matcher().is_match(model))
        };
        let fields = |row: &Row| OptionFields {
            usual_output_tokens: row.output_tokens,
            ..row.options.clone()
        };
        self.models.iter().filter(fits).map(fields).fold(OptionFields::default(), OptionFields::or)
    }

    pub(super) fn lessons_in<'a>(&'a self, said: &'a str) -> impl Iterator<Item = Lesson> + 'a {
        self.lessons.iter().filter(|row| has_any(said, &row.says)).map(|row| row.learn)
    }
}

impl Lesson {
    pub(super) fn apply(self, mut options: OptionFields) -> OptionFields {
        match self {
            Self::TurnAfterToolResults => options.turn_after_tool_results = Some(true),
            Self::ToolsWithoutReasoning => options.tools_without_reasoning = Some(true),
            Self::NoEffortAboveHigh => {
                let usual = [Effort::Low, Effort::Medium, Effort::High];
                options.efforts.get_or_insert(usual.into()).retain(|it| usual.contains(it));
            }
            Self::NoEffort => (options.efforts, options.thinking_budget) = (Some(Vec::new()), None),
            Self::NoSampling => options.refuses_sampling = true,
            Self::NoImages => options.images = Some(false),
            Self::NoPdfs => options.pdfs = Some(false),
        }
        options
    }
}

/// `text` is in lower case.
pub(super) fn has_any(text: &str, words: &[String]) -> bool {
    words.iter().any(|words| text.contains(&words.to_lowercase()))
}
