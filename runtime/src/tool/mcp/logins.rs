//! The tokens of the servers that a person has logged in to: a file for each URL, which only they can read.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fs, fs::File};

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::Cause;
use crate::support::places;

#[derive(Serialize, Deserialize)]
struct Stored {
    credentials: StoredCredentials,
    /// rmcp does not keep it, and a server that gave one wants it at each renewal.
    client_secret: Option<String>,
}

#[derive(Clone)]
pub(super) struct LoginFile {
    path: PathBuf,
    pub(super) client_secret: Option<String>,
}

/// The login to a server, if there is one that its authorisation server still stands behind.
pub(super) async fn restore(url: &Url) -> Result<Option<AuthorizationManager>, Cause> {
    let Ok(mut file) = LoginFile::of(url) else { return Ok(None) };
    let Some(Stored { credentials, client_secret }) = file.read()? else { return Ok(None) };
    file.client_secret.clone_from(&client_secret);
    let mut manager = AuthorizationManager::new(url.clone()).await?;
    manager.set_credential_store(file);
    if !manager.initialize_from_store().await? {
        return Ok(None);
    }
    if let Some(secret) = client_secret {
        manager.configure_client(
            OAuthClientConfig::new(credentials.client_id, url.as_str()).with_client_secret(secret),
        )?;
    }
    Ok(Some(manager))
}

impl LoginFile {
    pub(super) fn of(url: &Url) -> io::Result<Self> {
        let folder = places::logins_folder()
            .ok_or(io::Error::other("there is no home folder to keep it in"))?;
        Ok(Self {
            path: folder.join(format!("{:.32x}.json", Sha256::digest(url.as_str()))),
            client_secret: None,
        })
    }

    pub(super) fn granted_scopes(&self) -> Vec<String> {
        self.read().ok().flatten().map(|it| it.credentials.granted_scopes).unwrap_or_default()
    }

    /// Whether there was one.
    pub(super) fn remove(&self) -> io::Result<bool> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    /// One that cannot be parsed is as none, which a new login mends.
    fn read(&self) -> io::Result<Option<Stored>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(serde_json::from_slice(&bytes?).ok()),
        }
    }

    fn write(&self, credentials: StoredCredentials) -> io::Result<()> {
        let folder = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(folder)?;
        // A temporary file is made for its owner alone.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&Stored {
            credentials,
            client_secret: self.client_secret.clone(),
        })?)?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}

#[async_trait::async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(failed)?.map(|it| it.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(credentials).map_err(failed)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove().map(drop).map_err(failed)
    }

    /// A refresh token may be good only once, so two processes must not both use it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.path.with_extension("lock");
        let lock = move || File::create(path).and_then(|file| file.lock().map(|()| file));
        let locked = tokio::task::spawn_blocking(lock).await.map_err(failed)?;
        Ok(Some(CredentialRefreshGuard::new(locked.map_err(failed)?)))
    }
}

fn failed(cause: impl std::fmt::Display) -> AuthError {
    AuthError::InternalError(format!("the stored login: {cause}"))
}
