//! The `Read` tool.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use deputize_actors::prompt::tools;
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, SeenFiles};
use super::listing::{Listing, MAX_LINE_CHARS};
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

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
        let work = move |workspace: &Workspace| {
            // Before the page is read, so that a change in between counts as unseen.
            let path = workspace.resolve(&arguments.file_path)?;
            if let Some(seen_files) = seen_files
                && let Ok(contents) = change::contents(&path)
            {
                seen_files.saw(&path, &contents);
            }
            read(workspace, &arguments)
        };
        Workspace::of(&context, "Read")?.run(work).await
    }
}

pub(super) fn read(workspace: &Workspace, arguments: &Arguments) -> Result<String, ToolError> {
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
    Ok(page.finish(note))
}

fn list(workspace: &Workspace, folder: &Path, page: &mut Listing) {
    for entry in
        Workspace::walker(folder).max_depth(Some(1)).build().flatten().filter(|it| it.depth() > 0)
    {
        let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
        if workspace.may_see(entry.path(), is_dir) {
            page.push(format_args!(
                "{}{}",
                workspace.show(entry.path()),
                if is_dir { "/" } else { "" }
            ));
        }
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
            reader.skip_until(b'\n')?;
        }
        let (number, text) = (page.total() + 1, String::from_utf8_lossy(&line));
        page.push(format_args!("{number:6}\t{}", text.trim_end_matches(['\r', '\n'])));
    }
    Ok(())
}
