//! `${VAR}` and `${VAR:-default}` in a setting.

/// Fills them in from the environment.
pub(crate) fn expand(text: &str) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, inside, after)) = next_reference(rest) {
        let value = match inside.split_once(":-") {
            Some((variable, default)) => {
                std::env::var(variable).ok().filter(|it| !it.is_empty()).unwrap_or(default.into())
            }
            None => std::env::var(inside).map_err(|_| {
                format!("{inside} is not set; set it, or write ${{{inside}:-default}}")
            })?,
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

pub(crate) fn named_in(text: &str) -> impl Iterator<Item = &str> {
    let references =
        std::iter::successors(next_reference(text), |(.., after)| next_reference(after));
    references
        .map(|(_, inside, _)| inside.split_once(":-").map_or(inside, |(variable, _)| variable))
}

fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, open) = text.split_once("${")?;
    let (inside, after) = open.split_once('}')?;
    Some((before, inside, after))
}
