//! The built-in tools, on real files, and tools of the host's own.

#[cfg(target_os = "linux")]
mod background;
#[cfg(target_os = "linux")]
mod commands;
mod denials;
#[cfg(target_os = "linux")]
mod denied_in_git;
mod fetching;
#[cfg(target_os = "linux")]
pub(crate) mod machine;
#[cfg(target_os = "linux")]
mod mcp;
mod patterns;
mod permissions;
mod reading;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(unix)]
mod trust;
mod typed;
#[cfg(target_os = "linux")]
mod worktree_git;
#[cfg(target_os = "linux")]
mod worktrees;
mod writing;

use std::path::Path;

use crate::support::*;

/// The results of these calls, each made in a reply of its own, by an agent of this definition.
async fn run_as(
    builder: RuntimeBuilder,
    definition: Definition,
    calls: &[(&str, Value)],
) -> Vec<String> {
    let replies = calls.iter().map(|(tool, arguments)| Reply::call(*tool, arguments));
    let model = ScriptedModel::new().script("a", replies).script("a", [say("done")]);
    let name = definition.name.to_string();
    let session = start_with(builder.model(model).agent(definition), "").await;
    session.spawn(name, "work").name("a").await.unwrap().outcome().await.unwrap();
    session.results("a").await
}

fn worker() -> Definition {
    Definition::new("worker", "Works")
}

async fn call(workspace: impl AsRef<Path>, tool: &str, arguments: Value) -> String {
    run_as(trusting(workspace), worker(), &[(tool, arguments)]).await.remove(0)
}

/// A runtime that lets agents change a workspace and run commands.
fn trusting(workspace: impl AsRef<Path>) -> RuntimeBuilder {
    Runtime::builder().workspace(workspace.as_ref()).allow("Write").allow("Edit").allow("Bash")
}

fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// How many writes the sandbox refused. Bubblewrap and Landlock each have their own error.
#[cfg(target_os = "linux")]
fn refused_writes(output: &str) -> usize {
    output.matches("Read-only file system").count() + output.matches("Permission denied").count()
}

/// The live processes whose current directory is this one.
#[cfg(target_os = "linux")]
fn processes_in(folder: impl AsRef<Path>) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|it| it.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder.as_ref()))
        .count()
}
