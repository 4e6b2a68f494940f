//! The calls into the shell's grammar, behind the bounds that it lacks: it recurses and backtracks
//! as deeply as its input nests.

use brush_parser::word::{self, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, ast};

/// As much as Linux passes in one argument.
const MAX_BYTES: usize = 128 << 10;
const MAX_TOKENS: usize = 4_000;
/// Of things that can nest, in one script.
const MAX_OPENINGS: usize = 400;
/// Of those that the grammar tries in more than one way, in one script or word.
const MAX_RETRIED: usize = 10;
/// Stands for the `))` that alone ends a `$((`.
const ARITHMETIC: char = '\0';
/// Enough for those bounds in a debug build. Only what is used of it takes memory.
const STACK_BYTES: usize = 64 << 20;

pub(super) struct Parsed {
    pub(super) program: ast::Program,
    /// Whether it has a comment or a continued line.
    pub(super) skips_text: bool,
}

/// Does parsing on a stack of its own.
pub(super) fn with_room<T: Send>(work: impl FnOnce() -> Option<T> + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.ok()?.join().ok()?
    })
}

pub(super) fn program(text: &str) -> Option<Parsed> {
    if text.len() > MAX_BYTES || count(text, &["$(", "${", "$["]) > MAX_OPENINGS {
        return None;
    }
    // The tokenizer never ends if the input stops on the line of a here-document with an empty tag.
    let padded = format!("{text}\n\n");
    let tokens =
        brush_parser::uncached_tokenize_str(&padded, &options().tokenizer_options()).ok()?;
    let texts = || tokens.iter().map(Token::to_str);
    let occurrences = |words: &[&str]| texts().filter(|text| words.contains(text)).count();
    let depths = texts().scan(0_usize, |depth, text| {
        *depth = (*depth + usize::from(text == "(")).saturating_sub(usize::from(text == ")"));
        Some(*depth)
    });
    let has_huge_descriptor = tokens.array_windows().any(|[number, next]| {
        let number = number.to_str();
        number.len() > 9
            && number.bytes().all(|it| it.is_ascii_digit())
            && next.to_str().starts_with(['<', '>'])
    });
    if tokens.len() > MAX_TOKENS
        || occurrences(&["(", "{", "!", "if", "do"]) > MAX_OPENINGS
        || occurrences(&["case", "coproc"]) + depths.max().unwrap_or(0) > MAX_RETRIED
        || has_huge_descriptor
    {
        return None;
    }
    let is_skipped =
        |part| count(&padded, &[part]) != texts().map(|it| count(it, &[part])).sum::<usize>();
    Some(Parsed {
        skips_text: is_skipped("#") || is_skipped("\\\n"),
        program: brush_parser::parse_tokens(&tokens, &options()).ok()?,
    })
}

pub(super) fn pieces(word: &str) -> Option<Vec<WordPieceWithSource>> {
    is_shallow(word).then(|| word::parse(word, &options()).ok())?
}

/// The same for text in which quotes mean nothing, as in a here-document.
pub(super) fn pieces_unquoted(text: &str) -> Option<Vec<WordPieceWithSource>> {
    is_shallow(text).then(|| word::parse_heredoc(text, &options()).ok())?
}

/// Text with no expansion in it cannot nest, and neither can a bare `${name}`.
fn is_shallow(word: &str) -> bool {
    let has_braces = word.split("${").skip(1).any(|rest| !is_bare_name(rest));
    !has_braces && count(word, &["$(", "$["]) == 0 || depth(word) <= MAX_RETRIED
}

/// For what follows a `${`.
fn is_bare_name(rest: &str) -> bool {
    rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').starts_with('}')
}

/// How deeply the grammar could find a word to nest, where a `${` counts three times. A bracket is
/// taken to close only if all that is in it pairs off, since otherwise it may be quoted.
fn depth(word: &str) -> usize {
    // What would close each thing that is open, and the depth inside it.
    let mut open: Vec<(char, usize)> = Vec::new();
    let (mut floor, mut deepest) = (0, 0);
    for (at, letter) in word.char_indices() {
        let (before, rest) = word.split_at(at);
        let after = rest.get(letter.len_utf8()..).unwrap_or_default();
        let (awaited, depth) = open.last().map_or((None, floor), |it| (Some(it.0), it.1));
        let is_escaped = before.ends_with('\\');
        match letter {
            '(' if before.ends_with("$(") => open.push((ARITHMETIC, depth + 1)),
            '(' => open.push((')', depth + 1)),
            '[' => open.push((']', depth + 1)),
            '{' if before.ends_with('$') && !is_bare_name(after) => open.push(('}', depth + 3)),
            '{' => open.push(('}', depth)),
            ')' if awaited == Some(ARITHMETIC) && after.starts_with(')') => _ = open.pop(),
            _ if awaited == Some(letter) && letter != ARITHMETIC => _ = open.pop(),
            '"' | '\'' => open.push((letter, depth)),
            ')' | ']' | '}' | '`' => (open, floor) = (Vec::new(), depth),
            _ => continue,
        }
        let now = open.last().map_or(floor, |it| it.1);
        deepest = deepest.max(now);
        if is_escaped {
            (open, floor) = (Vec::new(), now.max(depth));
        }
    }
    deepest
}

fn count(text: &str, parts: &[&str]) -> usize {
    parts.iter().map(|part| text.matches(part).count()).sum()
}

/// Those of `bash -c`, with `~` left as it is written.
fn options() -> ParserOptions {
    ParserOptions {
        enable_extended_globbing: false,
        tilde_expansion_at_word_start: false,
        ..ParserOptions::default()
    }
}
