//! Where definitions come from: files, the config and the registry.

mod config;
mod files;
mod front_matter;
mod registry;
mod skills;

use deputize::definition::Files;

use crate::support::*;

/// Loads a folder that has these files.
fn load(files: &[(&str, &str)]) -> Files {
    Runtime::builder().agents_from(folder(files).path()).check()
}

/// Each diagnostic as `Level name:line: message`.
fn faults(files: &Files) -> String {
    let lines = files.diagnostics().iter().map(|it| {
        format!(
            "{:?} {}:{}: {}\n",
            it.level,
            it.path.file_name().unwrap().display(),
            it.line.unwrap_or(0),
            it.message
        )
    });
    lines.collect()
}

/// The first request of a delegate made from a definition of this runtime.
async fn first_request(builder: RuntimeBuilder, definition: &str) -> Request {
    let model = ScriptedModel::new().script("a", [say("ok")]);
    let session = start_with(builder.model(model.clone()), "").await;
    session.spawn(definition, "work").name("a").await.unwrap().outcome().await.unwrap();
    model.requests().remove(0)
}
