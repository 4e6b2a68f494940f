//! The `Read` tool.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use deputize_actors::prompt::{attachments, tools};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change;
use super::listing::{Listing, MAX_LINE_CHARS};
use super::seen::{SeenFiles, Shown};
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;
use crate::attachment::MediaType;
use crate::support::attachment_file;

const DEFAULT_LINES: usize = 2_000;
/// More than the longest line that is shown can take, at four bytes a character.
const MAX_LINE_BYTES: u64 = 4 * MAX_LINE_CHARS as u64 + 4;

pub(super) fn tool() -> Tool {
    Tool::new("Read", tools::READ, Handler).read_only().with_traits(|it| it.scoped = true)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    pub(super) file_path: String,
    /// First line, from 1
    pub(super) offset: Option<usize>,
    /// Number of lines
    pub(super) limit: Option<usize>,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let seen_files = context.profile().scope("Write").map(|_| SeenFiles::of(&context));
        let caller = context.clone();
        let work = move |workspace: &Workspace| {
            let path = workspace.resolve(&arguments.file_path)?;
            // Before the page is read, so that a change in between counts as unseen.
            let contents = seen_files.as_ref().and_then(|_| change::contents(&path).ok());
            if is_image_or_pdf(&path) {
                if let Some((seen_files, contents)) = seen_files.zip(contents) {
                    seen_files.read(&path, &contents, None);
                }
                let file = attachment_file::read(&path).map_err(|it| {
                    format!("{} cannot be shown: {}.", arguments.file_path, it.cause)
                })?;
                let text = attachments::given(&file);
                return caller.attach(file).map(|()| text);
            }
            let page = read(workspace, &arguments);
            if let Some((seen_files, contents)) = seen_files.zip(contents) {
                seen_files.read(&path, &contents, page.as_ref().ok().map(|page| &page.shown));
            }
            Ok(page?.text)
        };
        Workspace::of(&context, "Read")?.run(work).await
    }
}

fn is_image_or_pdf(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(16).read_to_end(&mut start)).is_ok()
        && MediaType::of(&start).is_some()
}

pub(super) struct Page {
    pub(super) text: String,
    shown: Shown,
}

pub(super) fn read(workspace: &Workspace, arguments: &Arguments) -> Result<Page, ToolError> {
    let path = workspace.resolve(&arguments.file_path)?;
    let skip = arguments.offset.unwrap_or(1).saturating_sub(1);
    let mut page =
        Listing::new(skip, arguments.limit.filter(|&lines| lines > 0).unwrap_or(DEFAULT_LINES));
    if path.is_dir() {
        list(workspace, &path, &mut page);
    } else if path.is_file() {
        number_lines(workspace, &path, &mut page)?;
    } else {
        // Opening a pipe or a device could block for ever.
        return Err(format!("{} is not a regular file.", arguments.file_path).into());
    }
    let note = match (page.next(), page.total()) {
        (Some(next), _) => Some(format!("[There is more. Read on with offset {}.]", next + 1)),
        (None, 0) => Some("[It is empty.]".into()),
        (None, total) => (total <= skip).then(|| format!("[It has only {total} lines.]")),
    };
    let shown = Shown {
        lines: page.shown(),
        total: page.next().is_none().then(|| page.total()),
        has_cut_line: page.has_cut_line(),
    };
    Ok(Page { text: page.finish(note), shown })
}

fn list(workspace: &Workspace, folder: &Path, page: &mut Listing) {
    for entry in workspace.entries(folder, 1).filter(|entry| entry.depth() > 0) {
        let slash = if entry.file_type().is_dir() { "/" } else { "" };
        page.push(format_args!("{}{slash}", workspace.show(entry.path())));
    }
}

/// Reads only as far as the page goes, and holds only one bounded line at a time.
fn number_lines(workspace: &Workspace, path: &Path, page: &mut Listing) -> Result<(), ToolError> {
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?);
    let (mut reader, mut line) = (BufReader::new(decoder), Vec::new());
    while page.next().is_none() && !workspace.is_abandoned() {
        line.clear();
        if reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.contains(&0) {
            return Err(format!("{} is not a text file.", workspace.show(path)).into());
        }
        if !line.ends_with(b"\n") {
            skip_line(workspace, &mut reader)?;
        }
        let (number, text) = (page.total() + 1, String::from_utf8_lossy(&line));
        page.push(format_args!("{number:6}\t{}", text.trim_end_matches(['\r', '\n'])));
    }
    Ok(())
}

/// A line can be as long as a disk is large, so this looks out for a stop.
fn skip_line(workspace: &Workspace, reader: &mut impl BufRead) -> std::io::Result<()> {
    let mut part = Vec::new();
    while !part.ends_with(b"\n") && !workspace.is_abandoned() {
        part.clear();
        if reader.take(1 << 20).read_until(b'\n', &mut part)? == 0 {
            break;
        }
    }
    Ok(())
}
