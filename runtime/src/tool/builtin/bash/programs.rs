//! What is known of how common programs read their arguments, for judging denials.

use super::script::Word;

/// Commands that run the command which their arguments name, and their options that take a value.
const WRAPPERS: [(&str, &str); 14] = [
    ("builtin", ""),
    ("command", ""),
    ("doas", "-C -u"),
    ("env", "-a -C -u --argv0 --chdir --unset"),
    ("exec", "-a"),
    ("ionice", "-c -n --class --classdata"),
    ("nice", "-n --adjustment"),
    ("nohup", ""),
    ("setsid", ""),
    ("stdbuf", "-e -i -o --error --input --output"),
    ("sudo", "-C -D -g -h -p -R -r -T -t -U -u --chdir --group --host --prompt --user"),
    ("time", "-f -o --format --output"),
    ("timeout", "-k -s --kill-after --signal"),
    ("xargs", "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs"),
];
/// The same for the options that come before a subcommand of git's.
const GIT_OPTIONS: &str = "-C -c --attr-source --config-env --git-dir --namespace --work-tree";
/// Programs that never run a command. Any other might, as `find -exec` and `uv run` can.
const INERT: &str = "[ apt-cache basename cat cd cp cut diff dirname du echo egrep fgrep file grep \
    head jq ls man mkdir mv pgrep printf readlink realpath rg stat tail test touch tr type wc \
    whereis which";
/// The same for subcommands.
const INERT_SUBCOMMANDS: [(&str, &str); 5] = [
    ("apt apt-get brew", "info install list search show"),
    ("cargo", "add info remove search tree"),
    ("git", "add blame branch checkout commit diff grep log ls-files mv rm show status switch"),
    ("npm pnpm yarn", "add info install list ls uninstall view why"),
    ("pip pip3", "download install list show uninstall"),
];
const SHELLS: &str = "bash dash sh zsh";
const SHELL_OPTIONS: &str = "-O -o +O +o --init-file --rcfile";

/// Where a shell, or `source`, gets its script.
pub(super) enum ShellInput<'a> {
    Text(&'a Word),
    /// Its input or a pipe, so that the script cannot be named.
    Stream,
}

pub(super) fn is_inert(words: &[Word]) -> bool {
    let Some(name) = words.first().and_then(Word::known) else { return false };
    let plain = without_options(words);
    let subcommand = plain.as_deref().unwrap_or(words).get(1).and_then(Word::known);
    let has_filter = name == "rg" && words.iter().any(|it| it.start().starts_with("--pre"));
    lists(INERT, name) && !has_filter
        || INERT_SUBCOMMANDS.iter().any(|(names, subcommands)| {
            lists(names, name) && subcommand.is_some_and(|it| lists(subcommands, it))
        })
}

/// As in `env -u X $PROGRAM` and `echo x | sh`.
pub(super) fn runs_unnamed(mut words: &[Word]) -> bool {
    while let Some((name, valued)) = WRAPPERS.iter().find(|it| program(words) == Some(it.0)) {
        let (options, rest) = split_options(words, valued);
        if *name == "command" && options.iter().any(|it| has_flag(it, 'v')) {
            return false;
        }
        // This one splits its value into a command by rules of its own.
        let splits = |it: &Word| it.start().starts_with("--s") || has_flag(it, 'S');
        if *name == "env" && options.iter().any(splits) {
            return true;
        }
        let is_setting = |it: &&Word| {
            it.start().contains('=') || it.start().starts_with(|c: char| c.is_ascii_digit())
        };
        words = rest.get(rest.iter().take_while(is_setting).count()..).unwrap_or_default();
    }
    matches!(words.first(), Some(Word::Unknown { .. }))
        || matches!(shell_input(words), Some(ShellInput::Stream))
}

/// There is none for another program, or for a script in a file.
pub(super) fn shell_input(words: &[Word]) -> Option<ShellInput<'_>> {
    let name = program(words).filter(|name| lists(SHELLS, name) || lists("source .", name))?;
    let (options, operands) = split_options(words, SHELL_OPTIONS);
    let has = |flag| lists(SHELLS, name) && options.iter().any(|option| has_flag(option, flag));
    let is_stream = |file: &Word| {
        ["dev/stdin", "dev/fd/"].iter().any(|it| file.start().contains(it))
            || file.start().starts_with("/proc/")
    };
    match operands.first() {
        Some(text) if has('c') => Some(ShellInput::Text(text)),
        Some(file) => (has('s') || is_stream(file)).then_some(ShellInput::Stream),
        None => options.iter().all(|it| it.start() != "--version").then_some(ShellInput::Stream),
    }
}

/// `git push` for `git -C . push`, if there are such options.
pub(super) fn without_options(words: &[Word]) -> Option<Vec<Word>> {
    let valued = if program(words)? == "git" { GIT_OPTIONS } else { "" };
    let (options, rest) = split_options(words, valued);
    let is_shorter = !options.is_empty() && !rest.is_empty();
    is_shorter.then(|| words.iter().take(1).chain(rest).cloned().collect())
}

/// The options that follow a command's name, with their values, and then the rest.
fn split_options<'a>(words: &'a [Word], valued: &str) -> (&'a [Word], &'a [Word]) {
    let arguments = words.get(1..).unwrap_or_default();
    let mut end = 0;
    while let Some(option) = arguments.get(end).filter(|it| it.start().starts_with(['-', '+'])) {
        end += 1 + usize::from(option.known().is_some_and(|it| takes_next_word(it, valued)));
    }
    arguments.split_at(end.min(arguments.len()))
}

/// In a cluster such as `-iu`, the first letter that takes a value takes all that follows it.
fn takes_next_word(option: &str, valued: &str) -> bool {
    let Some(letters) = option.strip_prefix('-').filter(|it| !it.starts_with('-')) else {
        return lists(valued, option);
    };
    letters.chars().skip_while(|letter| !lists(valued, &format!("-{letter}"))).count() == 1
}

fn has_flag(option: &Word, flag: char) -> bool {
    option.start().strip_prefix('-').is_some_and(|it| !it.starts_with('-') && it.contains(flag))
}

/// A command's name, without its folder.
fn program(words: &[Word]) -> Option<&str> {
    words.first()?.known()?.rsplit('/').next()
}

fn lists(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|it| it == name)
}
