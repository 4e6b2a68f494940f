//! A user's lasting trust in what a project's files would let it do.
//!
//! It is a digest of that content in the user's data folder. So it lapses when the content changes, and no
//! project can bring its own.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Recipe;
use crate::definition::{CLAUDE_SETTINGS, ClaudeSettings, fault_of_rule, mcp_server};
use crate::runtime::session::workspace;
use crate::support::{places, text_file};
use crate::tool::ToolSettings;
use crate::{Config, Error};

/// What a workspace's files ask for that needs the user's trust: servers to start, calls to allow, and
/// places to send requests and keys.
///
/// ```no_run
/// use deputize::recipe::{ProjectTrust, Recipe};
///
/// let (trust, mut recipe) = (ProjectTrust::read(".")?, Recipe::new("."));
/// if trust.is_granted() {
///     trust.apply(&mut recipe);
/// } else {
///     for file in trust.files() {
///         println!("{} is not used until you trust it", file.path.display());
///     }
/// }
/// let builder = recipe.builder()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ProjectTrust {
    workspace: PathBuf,
    asks: Vec<FileToTrust>,
    digest: String,
}

/// One file's part in a [`ProjectTrust`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileToTrust {
    /// The file.
    pub path: PathBuf,
    /// What to show the user: its text, or of a settings file, each allowance on a line.
    pub text: String,
    #[serde(skip)]
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Config,
    /// With their names.
    Servers(Vec<String>),
    Allowances(Vec<String>),
}

impl ProjectTrust {
    /// Reads the workspace's `deputize.toml`, and the `.mcp.json` and Claude Code settings of each folder from
    /// the top of its repository down to it.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let (workspace, mut digest) = (workspace(folder.as_ref())?.to_path_buf(), Sha256::new());
        let config = Config::discover(&workspace)?.filter(Config::needs_trust);
        let config = config.map(|it| FileToTrust {
            path: workspace.join(Config::FILE_NAME),
            text: it.text().into(),
            kind: Kind::Config,
        });
        let mut asks: Vec<FileToTrust> = config.into_iter().collect();
        for folder in places::project_folders(&workspace) {
            let path = folder.join(".mcp.json");
            // One that cannot be read is reported only if it comes to be used.
            if let Ok(text) = text_file::read(&path) {
                let servers = mcp_server::read_servers(&path, &mut Vec::new()).unwrap_or_default();
                let programs =
                    servers.iter().flat_map(|(_, it)| it.programs()).map(|it| workspace.join(it));
                for program in programs.filter(|it| {
                    it.is_file()
                        && places::project_folders(&workspace).iter().any(|top| it.starts_with(top))
                }) {
                    let length = fs::File::open(&program)
                        .and_then(|mut file| io::copy(&mut file, &mut digest));
                    digest.update(
                        length
                            .map_err(|error| Error::in_file(&program, None, error))?
                            .to_le_bytes(),
                    );
                }
                asks.push(FileToTrust {
                    path,
                    text,
                    kind: Kind::Servers(servers.into_iter().map(|(name, _)| name).collect()),
                });
            }
            for path in
                CLAUDE_SETTINGS.map(|it| folder.join(it)).into_iter().filter(|it| it.exists())
            {
                let allow = ClaudeSettings::read(&path)?.allow;
                asks.extend((!allow.is_empty()).then(|| FileToTrust {
                    path,
                    text: allow.join("\n"),
                    kind: Kind::Allowances(allow),
                }));
            }
        }
        for FileToTrust { path, text, .. } in &asks {
            digest.update(format!("{:?}{text:?}", path.to_string_lossy()));
        }
        Ok(Self { workspace, asks, digest: format!("{:x}", digest.finalize()) })
    }

    /// The files that ask for trust. With none, there is nothing to trust.
    pub fn files(&self) -> &[FileToTrust] {
        &self.asks
    }

    /// Whether the user has agreed to just this content.
    pub fn is_granted(&self) -> bool {
        self.file().is_ok_and(|file| fs::read_to_string(file).is_ok_and(|it| it == self.digest))
    }

    /// Whether the user agreed to something else, which has since changed.
    pub fn has_lapsed(&self) -> bool {
        self.file().is_ok_and(|file| file.exists()) && !self.is_granted()
    }

    /// Records that the user agrees.
    pub fn grant(&self) -> Result<(), Error> {
        let file = self.file()?;
        let written = file
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&file, &self.digest));
        written.map_err(|error| Error::in_file(&file, None, error))
    }

    /// Takes that back.
    pub fn revoke(&self) -> Result<(), Error> {
        let file = self.file()?;
        if file.exists() {
            fs::remove_file(&file).map_err(|error| Error::in_file(&file, None, error))
        } else {
            Ok(())
        }
    }

    /// Adds what it asks for to a recipe, as if flags had named it, so a session goes on as it began whatever
    /// becomes of the trust. An allowance of a tool that there is not is left out.
    pub fn apply(&self, recipe: &mut Recipe) {
        let mut tools = ToolSettings::default().names();
        let (mut servers, mut allowances) = (Vec::new(), Vec::new());
        for FileToTrust { path, kind, .. } in &self.asks {
            match kind {
                Kind::Config => {
                    recipe.access.config = recipe.access.config.take().or(Some(path.clone()));
                }
                Kind::Servers(names) => {
                    tools.extend(
                        names.iter().map(|name| mcp_server::prefix(&mcp_server::plain(name)) + "*"),
                    );
                    servers.push(path.clone());
                }
                Kind::Allowances(rules) => allowances.extend(rules),
            }
        }
        // First, so that a server which a flag names wins.
        recipe.permissions.mcp_config.splice(..0, servers);
        let usable =
            allowances.into_iter().filter(|rule| fault_of_rule("allow", rule, &tools).is_none());
        recipe.permissions.allow.extend(usable.cloned());
    }

    fn file(&self) -> Result<PathBuf, Error> {
        let name = format!("{:x}", Sha256::digest(self.workspace.as_os_str().as_encoded_bytes()));
        let folder = places::data_folder()
            .ok_or_else(|| Error::setting("trust", "there is no home directory to keep it in"))?;
        Ok(folder.join("trusted").join(name))
    }
}
