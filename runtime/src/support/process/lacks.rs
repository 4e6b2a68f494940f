//! Trying out the programs that commands and worktrees need.

use std::io;
use std::time::Duration;

use tokio::time::Instant;

use super::Shell;
use crate::Status;

/// The first version that can merge without a checkout.
const GIT_THAT_MERGES: [u32; 2] = [2, 38];

impl Shell {
    /// A sentence on each that is missing.
    pub(crate) async fn lacks(&self) -> Vec<String> {
        self.sandbox_lack().await.into_iter().chain(self.git_lack().await).collect()
    }

    async fn sandbox_lack(&self) -> Option<String> {
        let tried = async {
            let (folder, deadline) =
                (tempfile::tempdir()?, Instant::now() + Duration::from_secs(10));
            match self.clone().run("true", folder.path(), folder.path(), deadline).await? {
                (Status::Completed, _) => Ok(()),
                (status, output) => Err(io::Error::other(format!("a trial {status} {output}"))),
            }
        };
        match tried.await {
            Err(cause) => Some(format!("a sandbox or bash, so agents can run no command: {cause}")),
            Ok(()) if self.launcher.can_hide(&self.confinement) => None,
            Ok(()) => Some(
                "a working bubblewrap (bwrap), so the sandbox cannot hide files from commands"
                    .into(),
            ),
        }
    }

    async fn git_lack(&self) -> Option<String> {
        let Some(git) = self.launcher.find("git", &self.confinement) else {
            return Some("git, so agents cannot have worktrees".into());
        };
        let said = self.launcher.command(git).arg("--version").output().await.ok()?.stdout;
        let said = String::from_utf8_lossy(&said);
        let version: Vec<u32> = said.split([' ', '.']).filter_map(|it| it.parse().ok()).collect();
        (*version < *GIT_THAT_MERGES.as_slice()).then(|| {
            format!("git 2.38 or later, so worktrees cannot be merged: it has {}", said.trim())
        })
    }
}
