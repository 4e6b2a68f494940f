//! Noticing that an agent has changed a file which the user named.
//!
//! Such a file starts programs outside the sandbox, or says where keys go. The user trusted what it
//! held when they named it, so a recipe stores a digest of each that lies where agents can write.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Recipe;
use crate::Error;
use crate::definition::mcp_server::{self, McpServer};
use crate::definition::{AgentFolder, Files};

/// For each path that the user named, a digest of the files that it stands for.
pub(super) type Digests = BTreeMap<PathBuf, String>;

/// A path that the user named, and the files that naming it trusts.
struct Named<'a> {
    flag: &'static str,
    path: &'a Path,
    files: Vec<PathBuf>,
}

impl Recipe {
    /// Trusts a config file, `.mcp.json` or folder of agents as it is now, though it may have
    /// changed since the session began.
    pub fn trust(&mut self, path: &Path) {
        let real = path.canonicalize().ok();
        self.digests.retain(|named, _| real.is_none() || named.canonicalize().ok() != real);
    }

    /// The digests as they are now, unless one that was stored no longer holds.
    pub(super) fn checked_digests(&self) -> Result<Digests, Error> {
        let folders = self.permissions.allow_write.iter().chain([&self.workspace]);
        let writable: Vec<PathBuf> = folders.filter_map(|it| it.canonicalize().ok()).collect();
        let mut digests = Digests::new();
        for Named { flag, path, files } in self.named() {
            let refuse = |cause: String| Error::in_file(path, None, cause);
            let mut digest = Sha256::new();
            for file in files.iter().filter(|file| file.is_file() && is_within(file, &writable)) {
                let length = File::open(file).and_then(|mut file| io::copy(&mut file, &mut digest));
                digest.update(length.map_err(|error| refuse(error.to_string()))?.to_le_bytes());
            }
            let digest = format!("{:x}", digest.finalize());
            if self.digests.get(path).is_some_and(|stored| *stored != digest) {
                return Err(refuse(format!(
                    "it, or a program that it starts, has changed since the session began, and an agent \
                     could have changed it; look it over, and name it again with {flag} to trust it"
                )));
            }
            digests.insert(path.into(), digest);
        }
        Ok(digests)
    }

    fn named(&self) -> impl Iterator<Item = Named<'_>> {
        let programs = |server: &McpServer| {
            server.programs().map(|it| self.workspace.join(it)).collect::<Vec<_>>()
        };
        let config = self.access.config.iter().map(|path| Named {
            flag: "--config",
            path,
            files: vec![path.clone()],
        });
        let servers = self.permissions.mcp_config.iter().map(move |path| {
            let servers = mcp_server::read_servers(path, &mut Vec::new()).unwrap_or_default();
            let files =
                servers.iter().flat_map(|(_, server)| programs(server)).chain([path.clone()]);
            Named { flag: "--mcp-config", path, files: files.collect() }
        });
        // Of a folder of agents, only the files that describe a server can start anything.
        let agents = self.agents.iter().map(move |path| {
            let mut loaded = Files::default();
            loaded.load(&[AgentFolder::Named(path.clone())]);
            let files = loaded.agents().iter().flat_map(|file| {
                file.described_servers()
                    .flat_map(|server| programs(server).into_iter().chain([file.path.clone()]))
            });
            Named { flag: "--agents", path, files: files.collect() }
        });
        config.chain(servers).chain(agents)
    }
}

/// Whether the file, or any link or folder on the way to it, is in one of these folders.
fn is_within(file: &Path, folders: &[PathBuf]) -> bool {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let on_the_way = file
        .ancestors()
        .take_while(|part| part.components().next_back() != Some(Component::ParentDir));
    on_the_way
        .filter_map(|part| part.canonicalize().ok())
        .any(|real| folders.iter().any(|it| real.starts_with(it)))
}
