//! A permission rule, and on the next line a command or a path that is held against it. Nothing is run.
#![no_main]

use deputize::hook::{Hook, ToolUse};
use deputize::tool::{Sandbox, ToolError};
use deputize::{Definition, Runtime};
use serde_json::json;

struct DryRun;

impl Hook for DryRun {
    async fn before_tool(&self, _: &ToolUse) -> Result<(), ToolError> {
        Err("passed".into())
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((rule, subject)) = text.split_once('\n') else { return };
    let folder = tempfile::tempdir().expect("a folder");
    let builder = Runtime::builder()
        .workspace(folder.path())
        .sandbox(Sandbox::off())
        .hook(DryRun)
        .allow("Bash");
    let worker = Definition::new("worker", "Works.");
    let (builder, worker) = match subject.len() % 4 {
        0 => (builder.allow(rule), worker),
        1 => (builder.deny(rule), worker),
        2 => (builder.ask(rule), worker),
        _ => (builder, worker.tools([rule])),
    };
    let (tool, arguments) = if rule.starts_with("Bash") {
        ("Bash", json!({ "command": subject }))
    } else {
        ("Read", json!({ "file_path": subject }))
    };
    deputize_fuzz::call(builder, worker, tool, &arguments.to_string());
});
