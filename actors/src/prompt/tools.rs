//! The descriptions of the built-in tools. They are paid for on every call, so they are short.

#![expect(missing_docs, reason = "each is named after its tool")]

pub const READ: &str =
    "Read a text file with line numbers, view an image or PDF, or list a folder.";
pub const GLOB: &str = "Find files by a pattern such as src/**/*.rs.";
pub const GREP: &str = "Search the text of files with a regular expression.";
pub const SKILL: &str = "Load one of your skills, or a file that it refers to.";
pub const WRITE: &str = "Create a file, or replace one that you have read.";
pub const EDIT: &str =
    "Replace exact text in a file. It must occur once, unless replace_all is true.";
pub const BASH: &str = "Run a shell command in the workspace. Each call is a new shell, and \
        all that it starts ends with it.";
pub const WEB_FETCH: &str = "Get a web page as text.";
pub const WEB_SEARCH: &str = "Search the web. Gives titles, URLs and snippets.";
pub const WORKTREE: &str = "See, merge or discard the work that a delegate left in its worktree. A merge \
        brings it into your workspace as uncommitted changes.";
