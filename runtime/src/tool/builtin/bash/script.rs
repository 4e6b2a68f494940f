//! The commands that a script runs, by the grammar of bash.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand, ExtendedTestExpr as Test,
    IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect,
};
use brush_parser::word::{WordPiece, WordPieceWithSource};

use super::builtins::{self, Expansion, holds_code};
use super::tokens;

/// More than any command that a pattern is meant for, and few enough to judge quickly.
const MAX_WORDS: usize = 1_000;
/// Of scripts in scripts, as `$(…)` and `eval` make.
const MAX_DEPTH: usize = 8;

pub(super) struct Script {
    pub(super) commands: Vec<Command>,
    /// The commands that only give plain text: the `cat` of `"$(cat <<'EOF' … EOF)"`.
    pub(super) implied: Vec<Vec<Word>>,
    /// Whether it is only commands of known words, joined by `;`, `&`, `|` or line ends.
    pub(super) is_plain: bool,
    depth: usize,
}

#[derive(Default)]
pub(super) struct Command {
    /// What comes before its name, such as `time` and `X=1`.
    prefix: Vec<Word>,
    pub(super) words: Vec<Word>,
}

/// A word with its quotes removed.
#[derive(Clone)]
pub(super) enum Word {
    Known(String),
    /// It has an expansion, after this much text.
    Unknown {
        start: String,
    },
}

impl Command {
    pub(super) fn all_words(&self) -> Vec<Word> {
        [&self.prefix[..], &self.words].concat()
    }
}

impl Word {
    pub(super) fn known(&self) -> Option<&str> {
        matches!(self, Self::Known(_)).then(|| self.start())
    }

    pub(super) fn start(&self) -> &str {
        let (Self::Known(start) | Self::Unknown { start }) = self;
        start
    }

    fn push(&mut self, text: &str) {
        if let Self::Known(known) = self {
            known.push_str(text);
        }
    }
}

/// Each method walks one part of the grammar, and gives `None` if a command there cannot be named.
impl Script {
    pub(super) fn parse(text: &str) -> Option<Self> {
        tokens::with_room(|| {
            let mut script =
                Self { commands: Vec::new(), implied: Vec::new(), is_plain: true, depth: 0 };
            script.program(text).map(|()| script)
        })
    }

    fn program(&mut self, text: &str) -> Option<()> {
        let parsed = tokens::program(text).filter(|_| self.depth < MAX_DEPTH)?;
        self.is_plain &= !parsed.skips_text && self.depth == 0;
        self.depth += 1;
        parsed.program.complete_commands.iter().try_for_each(|list| self.list(list))?;
        self.depth -= 1;
        Some(())
    }

    fn list(&mut self, list: &ast::CompoundList) -> Option<()> {
        for (_, pipeline) in list.0.iter().flat_map(|item| item.0.iter()) {
            self.is_plain &= !pipeline.bang;
            let mut time = pipeline.timed.as_ref().map(|_| Word::Known("time".into()));
            for command in &pipeline.seq {
                self.command(command, time.take())?;
            }
        }
        Some(())
    }

    fn command(&mut self, command: &ast::Command, time: Option<Word>) -> Option<()> {
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple, time),
            ast::Command::Compound(compound, redirects) => {
                self.compound(compound).map(|()| redirects)
            }
            ast::Command::Function(it) => self.compound(&it.body.0).map(|()| &it.body.1),
            ast::Command::ExtendedTest(test, redirects) => {
                self.test(&test.expr).map(|()| redirects)
            }
        };
        self.is_plain = false;
        redirects?.iter().flat_map(|list| &list.0).try_for_each(|it| self.redirect(it))
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Option<()> {
        match compound {
            CompoundCommand::Arithmetic(it) => self.unquoted(&it.expr.value),
            CompoundCommand::ArithmeticForClause(it) => {
                let parts = [&it.initializer, &it.condition, &it.updater];
                parts.into_iter().flatten().try_for_each(|part| self.unquoted(&part.value))?;
                self.list(&it.body.list)
            }
            CompoundCommand::BraceGroup(it) => self.list(&it.list),
            CompoundCommand::Subshell(it) => self.list(&it.list),
            CompoundCommand::ForClause(it) => {
                it.values.iter().flatten().try_for_each(|word| self.value(word).map(drop))?;
                self.list(&it.body.list)
            }
            CompoundCommand::CaseClause(it) => {
                let mut words = it.cases.iter().flat_map(|case| &case.patterns).chain([&it.value]);
                words.try_for_each(|word| self.word(word).map(drop))?;
                it.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::IfClause(it) => {
                let others =
                    it.elses.iter().flatten().flat_map(|it| it.condition.iter().chain([&it.body]));
                [&it.condition, &it.then]
                    .into_iter()
                    .chain(others)
                    .try_for_each(|list| self.list(list))
            }
            CompoundCommand::WhileClause(it) | CompoundCommand::UntilClause(it) => {
                self.list(&it.0).and_then(|()| self.list(&it.1.list))
            }
            CompoundCommand::Coprocess(it) => self.command(&it.body, None),
        }
    }

    fn test(&mut self, test: &Test) -> Option<()> {
        match test {
            Test::And(a, b) | Test::Or(a, b) => self.test(a).and_then(|()| self.test(b)),
            Test::Not(inner) | Test::Parenthesized(inner) => self.test(inner),
            Test::UnaryTest(_, word) => self.value(word).map(drop),
            // In a regular expression, `(` and `|` need no quotes.
            Test::BinaryTest(ast::BinaryPredicate::StringMatchesRegex, word, pattern)
                if !holds_code(&pattern.value) =>
            {
                self.value(word).map(drop)
            }
            Test::BinaryTest(_, a, b) => self.value(a).and_then(|_| self.value(b)).map(drop),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, time: Option<Word>) -> Option<()> {
        let mut command = Command { prefix: time.into_iter().collect(), ..Command::default() };
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            command.prefix.extend(self.item(item)?);
        }
        if command.prefix.iter().any(|word| holds_code(word.start())) {
            return None;
        }
        if let Some(name) = &simple.word_or_name {
            let name = self.word(name)?;
            // `"git diff" x` is not git, and `r?` may be anything.
            name.known().filter(|name| *name == "[" || !name.contains([' ', '*', '?', '[']))?;
            self.is_plain &= name.start() != "[";
            command.words.push(name);
        }
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            command.words.extend(self.item(item)?);
        }
        match builtins::expansion(&command.words) {
            Expansion::None => {}
            Expansion::Possible => self.is_plain = false,
            Expansion::Script(text) => self.program(&text)?,
            Expansion::Hidden => return None,
        }
        (command.words.len() <= MAX_WORDS).then(|| self.commands.push(command))
    }

    /// The words that an item gives its command, of which there are none or one.
    fn item(&mut self, item: &Item) -> Option<Vec<Word>> {
        let unknown = |start: &str| vec![Word::Unknown { start: start.into() }];
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect).map(|()| Vec::new()),
            Item::AssignmentWord(
                ast::Assignment { value: ast::AssignmentValue::Array(items), .. },
                _,
            ) => {
                self.is_plain = false;
                let mut words = items.iter().flat_map(|(key, value)| key.iter().chain([value]));
                words.try_for_each(|word| self.value(word).map(drop)).map(|()| unknown(""))
            }
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(vec![self.word(word)?]),
            Item::ProcessSubstitution(_, subshell) => {
                self.is_plain = false;
                self.list(&subshell.list).map(|()| unknown("/dev/fd/"))
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Option<()> {
        self.is_plain &= is_harmless(redirect);
        match redirect {
            IoRedirect::File(_, _, Target::Fd(_)) => Some(()),
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.list(&subshell.list)
            }
            IoRedirect::File(_, _, Target::Filename(word) | Target::Duplicate(word))
            | IoRedirect::HereString(_, word)
            | IoRedirect::OutputAndError(word, _) => self.word(word).map(drop),
            IoRedirect::HereDocument(_, document) => {
                let tag = brush_parser::unquote_str(&document.here_end.value);
                let (tag, text) = (tag.trim(), &document.doc.value);
                // Bash and the grammar could disagree on where any other ends.
                let may_end_sooner = self.depth > 1 && has_line_starting(text, tag)
                    || document.requires_expansion
                        && text.replace("\\\n", "").lines().any(|it| it.trim_start() == tag);
                if !is_tag(tag) || may_end_sooner {
                    return None;
                }
                let mut expanded = text.lines().filter(|_| document.requires_expansion);
                expanded.try_for_each(|line| self.unquoted(line))
            }
        }
    }

    /// A word whose text may be evaluated later, as arithmetic or as a variable's name.
    fn value(&mut self, word: &ast::Word) -> Option<Word> {
        self.word(word).filter(|word| !holds_code(word.start()))
    }

    fn word(&mut self, word: &ast::Word) -> Option<Word> {
        let (source, document) = match quoted_document(&word.value) {
            Some((before, text)) => (before, Some(text)),
            None => (&*word.value, None),
        };
        let mut word = Word::Known(String::new());
        self.pieces(source, &tokens::pieces(source)?, false, &mut word)?;
        if let Some(text) = document {
            self.implied.push(vec![Word::Known("cat".into())]);
            word.push(text);
        }
        Some(word)
    }

    fn unquoted(&mut self, text: &str) -> Option<()> {
        self.pieces(text, &tokens::pieces_unquoted(text)?, true, &mut Word::Known(String::new()))
    }

    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        quoted: bool,
        word: &mut Word,
    ) -> Option<()> {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let (written, rest) =
                (source.get(*start_index..*end_index)?, source.get(*end_index..)?);
            match piece {
                // The grammar takes an expansion that it cannot read as text.
                WordPiece::Text(text) if text == "$" && rest.starts_with(['(', '{', '[']) => {
                    return None;
                }
                WordPiece::Text(text) if text.contains('`') => return None,
                // The tokenizer took this to be in quotes.
                WordPiece::Text(text)
                    if !quoted && text.contains(|c| " \t\n;&|<>()".contains(c)) =>
                {
                    return None;
                }
                WordPiece::Text(text) => {
                    self.is_plain &=
                        !text.contains('$') && (quoted || !text.contains(['{', '}', '#', '!']));
                    let may_be_list = source.contains(',') || source.contains("..");
                    match text.split_once('{').filter(|_| !quoted && may_be_list) {
                        Some((before, _)) => {
                            word.push(before);
                            self.expands(word);
                        }
                        None => word.push(text),
                    }
                }
                WordPiece::SingleQuotedText(text) => word.push(text),
                WordPiece::EscapeSequence(text) => word.push(text.strip_prefix('\\')?),
                WordPiece::DoubleQuotedSequence(inner) => self.pieces(source, inner, true, word)?,
                expansion => {
                    self.expands(word);
                    self.expansion(source, written, expansion)?;
                }
            }
        }
        Some(())
    }

    fn expansion(&mut self, source: &str, written: &str, piece: &WordPiece) -> Option<()> {
        match piece {
            // The tokenizer empties one that is on the line of a here-document's tag.
            WordPiece::CommandSubstitution(text) if text.trim().is_empty() => None,
            // A backslash has other rules in there.
            WordPiece::BackquotedCommandSubstitution(_) if written.contains('\\') => None,
            WordPiece::CommandSubstitution(text)
            | WordPiece::BackquotedCommandSubstitution(text) => self.program(text),
            WordPiece::ArithmeticExpression(it) => self.unquoted(&it.value),
            WordPiece::ParameterExpansion(_) => {
                let inside = written.trim_start_matches(['$', '{']);
                let runs_more =
                    inside.ends_with("@P}") || inside.contains("<(") || inside.contains(">(");
                self.unquoted(inside).filter(|()| !runs_more)
            }
            WordPiece::GettextDoubleQuotedSequence(inner) => {
                self.pieces(source, inner, true, &mut Word::Known(String::new()))
            }
            _ => Some(()),
        }
    }

    fn expands(&mut self, word: &mut Word) {
        self.is_plain = false;
        *word = Word::Unknown { start: word.start().into() };
    }
}

/// Whether a redirection reads only the script's own text, and writes to no file.
fn is_harmless(redirect: &IoRedirect) -> bool {
    match redirect {
        IoRedirect::File(None | Some(2), Kind::Write, Target::Filename(file))
        | IoRedirect::OutputAndError(file, false) => file.value == "/dev/null",
        IoRedirect::File(from, Kind::DuplicateOutput, Target::Duplicate(to)) => {
            matches!((from, &*to.value), (Some(2), "1") | (None, "2"))
        }
        IoRedirect::File(Some(2), Kind::DuplicateOutput, Target::Fd(1)) => true,
        IoRedirect::HereDocument(None, document) => !document.requires_expansion,
        _ => false,
    }
}

/// For a word that ends in `"$(cat <<'EOF' … EOF)"`, what comes before that and the document's text.
fn quoted_document(word: &str) -> Option<(&str, &str)> {
    let (before, rest) = word.split_once("\"$(cat <<")?;
    let (tag, rest) = rest.split_once('\n')?;
    let unquote = |quote| tag.trim_matches(' ').strip_prefix(quote)?.strip_suffix(quote);
    let tag = unquote('\'').or_else(|| unquote('"')).filter(|tag| is_tag(tag))?;
    let text = rest.strip_suffix(")\"")?.trim_end_matches([' ', '\t', '\n']).strip_suffix(tag)?;
    let is_bare = before.chars().all(|c| c.is_ascii_alphanumeric() || "-_=".contains(c));
    // The bash of macOS is so old that it ends the `$(` at any `)`, in the document too.
    let may_end_sooner =
        has_line_starting(text, tag) || cfg!(target_os = "macos") && text.contains(')');
    (is_bare && text.ends_with('\n') && !may_end_sooner)
        .then(|| (before, text.trim_end_matches('\n')))
}

fn is_tag(tag: &str) -> bool {
    !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Inside `$(…)`, bash also ends a here-document at a line such as `EOF)`.
fn has_line_starting(text: &str, tag: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with(tag))
}
