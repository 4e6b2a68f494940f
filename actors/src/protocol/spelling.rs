//! Help with misspelt names.

/// The words `; did you mean "…"?` with the valid name nearest to `typed`.
pub fn did_you_mean<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let closeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    let nearest = valid.into_iter().max_by(|a, b| closeness(a).total_cmp(&closeness(b)));
    nearest.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}
