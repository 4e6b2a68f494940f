//! Keys that do not last: those that a callback or a command gives.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::support::user_command;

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
    pub(super) fn check(&self, workspace: &Path) -> Result<(), String> {
        let Self::Command(command) = self else { return Ok(()) };
        user_command::check(command, workspace)
            .map_err(|cause| format!("its api_key_command {cause}"))
    }
}

#[cfg(feature = "providers")]
pub(super) use fetching::FetchedKey;

#[cfg(feature = "providers")]
mod fetching {
    use std::time::Duration;

    use futures::{FutureExt, TryFutureExt};
    use tokio::time::{Instant, timeout};

    use super::{KeyFetcher, user_command};
    use crate::support::access::Key;

    const KEPT_FOR: Duration = Duration::from_mins(5);
    const LONGEST_FETCH: Duration = Duration::from_secs(30);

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
                KeyFetcher::Command(command) => user_command::run(command.clone(), String::new())
                    .map_err(|cause| format!("api_key_command {cause}"))
                    .boxed(),
            };
            let text = timeout(LONGEST_FETCH, fetch).await.map_err(|_| "none came in 30s")??;
            match text.trim() {
                "" => Err("it was empty".into()),
                key if key.contains(char::is_control) => Err("it must be one line".into()),
                key => Ok(kept.insert((Key(key.into()), Instant::now())).0.clone()),
            }
        }
    }
}
