//! The host's settings for the sandbox.

use std::path::PathBuf;

/// What the commands of `Bash` may reach.
///
/// By default they can read whatever this process can, write only to the workspace and a temporary
/// folder, and use no TCP. That takes Linux 6.7 or later with Landlock; anywhere else commands are
/// refused until the sandbox is turned [`off`](Self::off).
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(not(all(feature = "commands", target_os = "linux")), allow(dead_code))]
pub struct Sandbox {
    pub(crate) off: bool,
    pub(crate) network: bool,
    pub(crate) writable: Vec<PathBuf>,
}

impl Sandbox {
    /// The default sandbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// No sandbox: commands can do all that this process can. Read-only agents then run none.
    pub fn off() -> Self {
        Self { off: true, ..Self::default() }
    }

    /// Opens the network.
    pub fn network(self) -> Self {
        Self { network: true, ..self }
    }

    /// Lets commands write under one more folder, such as a build cache.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }
}
