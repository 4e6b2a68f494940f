//! The builtins of bash that run their arguments, even quoted ones.
//!
//! Wherever a builtin takes the name of a variable, `a[$(x)]` runs `x`. And a subscript is
//! arithmetic, which evaluates the text of any variable that it names, so `a[_]` can run code too.

use super::script::Word;

/// Any argument of these may be the name of a variable, or be expanded again.
const TAKE_NAMES: [&str; 14] = [
    "compgen",
    "complete",
    "declare",
    "export",
    "getopts",
    "let",
    "local",
    "mapfile",
    "read",
    "readarray",
    "readonly",
    "typeset",
    "unset",
    "wait",
];

/// What a command does with its arguments beside reading them.
pub(super) enum Expansion {
    None,
    /// It has no code in it, but might be given some by a variable or a file's name.
    Possible,
    /// It runs this text as a script.
    Script(String),
    /// It runs something that cannot be told.
    Hidden,
}

pub(super) fn expansion(words: &[Word]) -> Expansion {
    let is_prefix = |word: &&Word| {
        word.known().is_some_and(|it| matches!(it, "builtin" | "command") || it.starts_with('-'))
    };
    let mut words = words.iter().skip_while(is_prefix);
    let Some(name) = words.next().and_then(Word::known) else { return Expansion::None };
    let arguments: Vec<&Word> = words.collect();
    let texts = || arguments.iter().map(|word| word.start());
    let has_option = |option: &str| texts().any(|text| text.starts_with(option));
    let is_glob = |text: &str| text.contains(['*', '?', '[']);
    let script = |words: &[&Word]| {
        let parts = words.iter().map(|word| word.known()).collect::<Option<Vec<_>>>();
        parts.map_or(Expansion::Hidden, |parts| Expansion::Script(parts.join(" ")))
    };
    let takes_names = match name {
        "eval" => return script(&arguments),
        "trap" => {
            let action = arguments.iter().find(|word| !word.start().starts_with('-'));
            return script(action.copied().as_slice());
        }
        "alias" => return Expansion::Hidden,
        "test" | "[" => has_option("-v"),
        "printf" => texts().next().is_some_and(|first| first.starts_with("-v")),
        _ => TAKE_NAMES.contains(&name),
    };
    let may_expand = match name {
        "let" => true,
        "printf" => {
            takes_names || texts().next().is_some_and(|it| is_glob(it) && !it.contains('%'))
        }
        "test" | "[" => texts().any(is_glob),
        "mapfile" | "readarray" | "compgen" | "complete" => texts().any(|it| it.starts_with('-')),
        _ => takes_names && texts().any(|text| is_glob(text) || text.contains(['$', '('])),
    };
    if takes_names && texts().any(holds_code) {
        Expansion::Hidden
    } else if may_expand {
        Expansion::Possible
    } else {
        Expansion::None
    }
}

/// Whether text would run a command if it were expanded.
pub(super) fn holds_code(text: &str) -> bool {
    ["$(", "`", "${", "$[", "<(", ">("].iter().any(|opening| text.contains(opening))
}
