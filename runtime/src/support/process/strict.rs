//! What the strict sandbox adds.

use std::ffi::OsString;
use std::path::PathBuf;

/// The most that one process may allocate. Address space that is only reserved does not count.
pub(super) const MEMORY_BYTES: u64 = 4 << 30;
/// The most processes and threads of one command. Linux does not hold root to it.
pub(super) const PROCESSES: u32 = 2_048;

/// Where programs keep credentials, from the home folder.
const FILES: [&str; 24] = [
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".docker",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
];

/// The last word of a variable's name that marks it, as in `NPM_TOKEN` or `PGPASSWORD`.
const NAME_ENDINGS: [&str; 6] = ["KEY", "TOKEN", "_PASS", "_PAT", "_AUTH", "_DSN"];
const NAME_PARTS: [&str; 7] =
    ["SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "ACCESS_KEY", "_TOKEN_", "AUTH_SOCK"];

pub(super) fn credential_files() -> Vec<PathBuf> {
    std::env::home_dir().iter().flat_map(|home| FILES.map(|file| home.join(file))).collect()
}

/// The variables that are named like a credential, or that hold a URL with a password.
pub(super) fn credential_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os().filter_map(|(name, value)| {
        let upper = name.to_string_lossy().to_uppercase();
        let url = value.to_str().and_then(|value| url::Url::parse(value).ok());
        (NAME_ENDINGS.iter().any(|ending| upper.ends_with(ending))
            || NAME_PARTS.iter().any(|part| upper.contains(part))
            || url.is_some_and(|url| url.password().is_some()))
        .then_some(name)
    })
}
