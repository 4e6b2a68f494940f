//! A suite's `[matrix]`: a configuration for each model, pattern and cap.

use serde::Deserialize;

use super::Pattern;
use super::file::Entry;
use super::suite::MAX_CONFIGURATIONS;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Matrix {
    models: Vec<String>,
    patterns: Vec<String>,
    caps: Vec<u32>,
    /// What they all have, in the keys of a configuration.
    common: Entry,
}

/// Each of some values, or if there are none, once with no value.
fn each<T: Clone>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.iter().cloned().map(Some).collect() }
}

impl Matrix {
    /// Each is named after what varies. A lone agent has no use for a cap, so it comes once.
    pub(super) fn entries(&self) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        for (model, pattern) in each(&self.models)
            .iter()
            .flat_map(|model| each(&self.patterns).into_iter().map(move |it| (model, it)))
        {
            let is_solo = pattern.as_ref().is_some_and(|it| it.parse() == Ok(Pattern::Solo));
            for cap in each(if is_solo { &[] } else { &self.caps }) {
                let parts = [
                    Some(self.common.name.clone()),
                    model.clone().filter(|_| self.models.len() > 1 || pattern.is_none()),
                    pattern.clone(),
                    cap.map(|cap| format!("cap {cap}")),
                ];
                let mut entry = self.common.clone();
                entry.name = parts
                    .into_iter()
                    .flatten()
                    .filter(|it| !it.is_empty())
                    .collect::<Vec<_>>()
                    .join(" ");
                (entry.model, entry.pattern, entry.cap) =
                    (model.clone().or(entry.model), pattern.clone().or(entry.pattern), cap);
                entries.push(entry);
                if entries.len() > MAX_CONFIGURATIONS {
                    return Err(format!(
                        "this makes more than the limit of {MAX_CONFIGURATIONS} configurations"
                    ));
                }
            }
        }
        if entries.iter().any(|it| it.name.is_empty()) {
            Err("a matrix needs models, patterns or caps".into())
        } else {
            Ok(entries)
        }
    }
}
