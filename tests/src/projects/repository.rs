//! A real repository, and a team whose every step a test gives as text.

use deputize::journal::MemoryJournal;
use deputize::model::Model;
use tempfile::TempDir;

use crate::support::*;
use crate::tools::machine::{NEW_REPOSITORY, sh};

pub(super) const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

pub(super) struct Repository {
    pub(super) main: TempDir,
    pub(super) trees: TempDir,
}

impl Repository {
    pub(super) fn new(files: &[(&str, &str)]) -> Self {
        let main = folder(files);
        sh(&main, NEW_REPOSITORY);
        Self { main, trees: folder(&[]) }
    }

    pub(super) fn sh(&self, script: &str) -> String {
        sh(&self.main, script)
    }

    /// Delegates can run commands, and nothing else is allowed.
    pub(super) fn builder(&self) -> RuntimeBuilder {
        let builder = Runtime::builder().workspace(self.main.path()).worktrees(self.trees.path());
        builder.model(obedient()).journal(MemoryJournal::new()).allow("Bash")
    }

    pub(super) async fn session(&self) -> Bench {
        start_with(self.builder().allow("Edit"), "").await
    }

    /// How many folders, git worktrees and branches there are beside the main checkout's.
    pub(super) fn leftovers(&self) -> [usize; 3] {
        let lines = |script| self.sh(script).lines().count() - 1;
        [
            std::fs::read_dir(&self.trees).unwrap().count(),
            lines("git worktree list"),
            lines("git branch"),
        ]
    }
}

/// The coordinator makes the call that it is sent as JSON, and a delegate runs what it is sent as a
/// command. Each replies with the result.
fn obedient() -> impl Model {
    model_fn(|request| async move {
        if let [result, ..] = request.last_results() {
            return Ok(say(format!("Got: {}", result.content)));
        }
        let is_order = |text: &&str| !text.starts_with("<reminder>");
        let texts = request
            .messages()
            .iter()
            .filter_map(|it| if let Message::User(text) = it { Some(&**text) } else { None });
        let order = texts.rev().find(is_order).unwrap();
        Ok(if request.agent() == AgentId::MAIN {
            let call: Value = serde_json::from_str(order).unwrap();
            Reply::call(call[0].as_str().unwrap(), &call[1])
        } else {
            let command =
                order.trim_start_matches("<message from=\"main\">").trim_end_matches("</message>");
            Reply::call("Bash", json!({ "command": command }))
        })
    })
}

pub(super) async fn call(session: &Session, tool: &str, arguments: Value) -> String {
    session.ask(json!([tool, arguments]).to_string()).await.unwrap().text().into()
}

/// What the coordinator reads of an isolated delegate that has run a script.
pub(super) async fn isolate(session: &Session, name: &str, script: &str) -> String {
    call(
        session,
        "Agent",
        with(foreground(name), &json!({ "prompt": script, "isolation": "worktree" })),
    )
    .await
}

pub(super) async fn resume(session: &Session, name: &str, script: &str) -> String {
    call(session, "AgentManage", json!({ "id": name, "message": script })).await
}

pub(super) async fn worktree(session: &Session, action: &str, name: &str) -> String {
    call(session, "Worktree", json!({ "id": name, "action": action })).await
}
