//! Where a project's files are, and where a user's own.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

/// The folders from the top of a workspace's repository down to itself. Outside a repository, only itself.
pub(crate) fn project_folders(workspace: &Path) -> Vec<&Path> {
    let above = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: Vec<&Path> = workspace.ancestors().take(above + 1).collect();
    folders.reverse();
    folders
}

pub(crate) fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}

/// The folder of the user's `config.toml`, agents and skills.
pub(crate) fn config_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("deputize"))
}

pub(crate) fn data_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.data_dir().join("deputize"))
}

/// Where the tokens of MCP servers are kept.
pub(crate) fn logins_folder() -> Option<PathBuf> {
    Some(data_folder()?.join("mcp-logins"))
}
