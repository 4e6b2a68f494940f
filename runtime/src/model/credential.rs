//! Keys that do not last: those that a callback or a command gives.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

/// Where a short-lived key comes from.
#[derive(Clone)]
#[cfg_attr(not(feature = "providers"), expect(dead_code, reason = "only the HTTP client calls it"))]
pub(super) enum KeyFetcher {
    Callback(Arc<dyn Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync>),
    Command(String),
}

/// A command line can hold a secret.
impl fmt::Debug for KeyFetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyFetcher")
    }
}

impl KeyFetcher {
    /// The command runs outside the sandbox, again and again, so it must not be an agent's to rewrite.
    pub(super) fn check(&self, workspace: &Path) -> Result<(), String> {
        let Self::Command(command) = self else { return Ok(()) };
        let words = command.split(|c: char| c.is_whitespace() || "'\";|&<>()=".contains(c));
        let home = std::env::home_dir().unwrap_or_default();
        let is_agents = |word: &&str| {
            let path = home.join(word.strip_prefix("~/").unwrap_or(word));
            path.canonicalize().is_ok_and(|real| real.is_file() && real.starts_with(workspace))
        };
        words.into_iter().find(is_agents).map_or(Ok(()), |file| {
            Err(format!("its api_key_command uses {file}, which agents could change; move it out of the workspace"))
        })
    }
}

#[cfg(feature = "providers")]
pub(super) use fetching::FetchedKey;

#[cfg(feature = "providers")]
mod fetching {
    use std::process::Stdio;
    use std::time::Duration;

    use tokio::io::AsyncReadExt;
    use tokio::time::{Instant, timeout};

    use super::KeyFetcher;
    use crate::support::access::Key;

    const KEPT_FOR: Duration = Duration::from_mins(5);
    const LONGEST_FETCH: Duration = Duration::from_secs(30);
    const MAX_KEY_BYTES: u64 = 64 << 10;

    /// The latest key. Calls that need a new one at the same moment share one fetch.
    #[derive(Debug, Default)]
    pub(in crate::model) struct FetchedKey(tokio::sync::Mutex<Option<(Key, Instant)>>);

    impl FetchedKey {
        /// A key that is fresh, and is not the one that the provider has just `refused`.
        pub(in crate::model) async fn get(
            &self,
            fetcher: &KeyFetcher,
            refused: Option<&Key>,
        ) -> Result<Key, String> {
            let mut kept = self.0.lock().await;
            if let Some((key, _)) =
                kept.as_ref().filter(|(key, at)| at.elapsed() < KEPT_FOR && Some(key) != refused)
            {
                return Ok(key.clone());
            }
            let fetch = match fetcher {
                KeyFetcher::Callback(callback) => callback(),
                KeyFetcher::Command(command) => Box::pin(output_of(command.clone())),
            };
            let text = timeout(LONGEST_FETCH, fetch).await.map_err(|_| "none came in 30s")??;
            match text.trim() {
                "" => Err("it was empty".into()),
                key if key.contains(char::is_control) => Err("it must be one line".into()),
                key => Ok(kept.insert((Key(key.into()), Instant::now())).0.clone()),
            }
        }
    }

    async fn output_of(command: String) -> Result<String, String> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut shell = tokio::process::Command::new(shell);
        // Not in the workspace, from which a program may load code. Its errors go where ours do.
        shell
            .args([flag, &command])
            .current_dir(std::env::home_dir().filter(|it| it.is_dir()).unwrap_or("/".into()));
        let failed = |error: std::io::Error| format!("api_key_command failed: {error}");
        let mut child = shell
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        let mut text = String::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_KEY_BYTES).read_to_string(&mut text).await.map_err(failed)?;
        }
        let status = child.wait().await.map_err(failed)?;
        if status.success() {
            Ok(text)
        } else {
            Err(format!("api_key_command ended with {status}"))
        }
    }
}
