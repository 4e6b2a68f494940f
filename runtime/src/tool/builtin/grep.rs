//! The `Grep` tool, on ripgrep's libraries.

use std::io;
use std::path::Path;

use deputize_actors::prompt::tools;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::glob::file_matcher;
use super::listing::Listing;
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

const DEFAULT_LINES: usize = 250;
const MAX_CONTEXT: usize = 100;
/// The most that one line, or one file of a multiline search, may take in memory.
const MAX_BUFFER: usize = 32 << 20;

pub(super) fn tool() -> Tool {
    Tool::new("Grep", tools::GREP, Handler).read_only().with_traits(|it| it.scoped = true)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    /// File or folder to search
    path: Option<String>,
    /// Only files such as *.rs
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: Option<Mode>,
    /// Ignore case
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Lines of context
    #[serde(rename = "-C", alias = "context")]
    context: Option<usize>,
    multiline: Option<bool>,
    head_limit: Option<usize>,
    offset: Option<usize>,
    // Taken but not shown, since every parameter is paid for on every call.
    #[serde(rename = "-A")]
    #[schemars(skip)]
    after: Option<usize>,
    #[serde(rename = "-B")]
    #[schemars(skip)]
    before: Option<usize>,
    #[serde(rename = "-n")]
    #[schemars(skip)]
    line_numbers: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        Workspace::of(&context, "Grep")?.run(move |workspace| search(workspace, &arguments)).await
    }
}

fn search(workspace: &Workspace, arguments: &Arguments) -> Result<String, ToolError> {
    let start = workspace.resolve(arguments.path.as_deref().unwrap_or_default())?;
    let (mode, multiline) =
        (arguments.output_mode.unwrap_or_default(), arguments.multiline == Some(true));
    let mut regex = RegexMatcherBuilder::new();
    regex.case_insensitive(arguments.ignore_case == Some(true)).multi_line(true).crlf(true);
    regex.dot_matches_new_line(multiline).line_terminator((!multiline).then_some(b'\n'));
    let regex = regex.build(&arguments.pattern)?;

    let context = |own: Option<usize>| own.or(arguments.context).unwrap_or(0).min(MAX_CONTEXT);
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_BUFFER))
        .multi_line(multiline)
        .line_number(arguments.line_numbers != Some(false))
        .before_context(context(arguments.before))
        .after_context(context(arguments.after))
        .build();
    let mut types = TypesBuilder::new();
    if let Some(kind) = given(arguments.file_type.as_deref()) {
        types.add_defaults().select(kind);
    }
    let types = types.build()?;
    let has_type = |file: &Path| file == start || !types.matched(file, false).is_ignore();
    let glob = given(arguments.glob.as_deref()).unwrap_or("*");
    let (glob, wanted) = glob.strip_prefix('!').map_or((glob, true), |glob| (glob, false));
    let matches_glob = file_matcher(workspace, &start, glob)?;

    let limit = arguments.head_limit.filter(|&lines| lines > 0).unwrap_or(DEFAULT_LINES);
    let mut page = Listing::new(arguments.offset.unwrap_or(0), limit);
    let (mut lines, mut unsearched) = (0, 0);
    for file in
        workspace.files(&start).filter(|file| has_type(file) && matches_glob(file) == wanted)
    {
        let path = workspace.show(&file);
        let mut found = Found { workspace, path: &path, mode, page: &mut page, lines: 0 };
        unsearched += usize::from(searcher.search_path(&regex, &file, &mut found).is_err());
        lines += found.lines;
        match (mode, found.lines) {
            (Mode::Content, _) | (_, 0) => {}
            (Mode::FilesWithMatches, _) => page.push(path),
            (Mode::Count, count) => page.push(format_args!("{path}:{count}")),
        }
        // Only a count needs to see everything.
        if mode != Mode::Count && page.next().is_some() {
            break;
        }
    }

    let notes = [
        (lines == 0).then(|| "No matches found.".into()),
        (lines > 0 && mode == Mode::Count)
            .then(|| format!("[{lines} matching lines in {} files.]", page.total())),
        page.next().map(|next| format!("[There is more. Go on with offset {next}.]")),
        (unsearched > 0).then(|| format!("[{unsearched} files could not be searched.]")),
    ];
    Ok(page
        .finish(notes.into_iter().flatten().reduce(|all: String, note| format!("{all}\n{note}"))))
}

fn given(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

/// Takes the matches of one file.
struct Found<'a> {
    workspace: &'a Workspace,
    path: &'a str,
    mode: Mode,
    page: &'a mut Listing,
    lines: usize,
}

impl Found<'_> {
    /// Shows lines as grep does, and says whether to go on.
    fn show(&mut self, mark: char, first: Option<u64>, bytes: &[u8]) -> bool {
        if self.mode == Mode::Content {
            for (index, line) in (0..).zip(String::from_utf8_lossy(bytes).lines()) {
                let number =
                    first.map(|first| format!("{}{mark}", first + index)).unwrap_or_default();
                self.page.push(format_args!("{}{mark}{number}{line}", self.path));
            }
        }
        !self.workspace.is_abandoned() && (self.mode == Mode::Count || self.page.next().is_none())
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.lines += 1;
        Ok(self.show(':', found.line_number(), found.bytes())
            && self.mode != Mode::FilesWithMatches)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.show('-', context.line_number(), context.bytes()))
    }
}
