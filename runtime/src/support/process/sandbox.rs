//! The host's settings for the sandbox.

use std::path::PathBuf;

/// What the commands of `Bash` may reach.
///
/// By default they can read whatever this process can, write only to the workspace and a temporary
/// folder, and use no network. That takes Linux with bubblewrap, or else Linux 6.7 with Landlock,
/// which stops less: `docs/tools.md` has the table. Anywhere else commands are refused until the
/// sandbox is turned [`off`](Self::off).
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(not(all(feature = "commands", target_os = "linux")), allow(dead_code))]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub struct Sandbox {
    pub(crate) off: bool,
    pub(crate) strict: bool,
    pub(crate) network: bool,
    pub(crate) unix_sockets: bool,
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

    /// The default sandbox, which also hides the usual credential folders and variables, and bounds
    /// memory and processes. Commands are refused where there is no bubblewrap to enforce that.
    pub fn strict() -> Self {
        Self { strict: true, ..Self::default() }
    }

    /// Opens the network.
    pub fn network(self) -> Self {
        Self { network: true, ..self }
    }

    /// Lets commands use Unix sockets while the network stays closed. That includes the sockets of
    /// this machine's services, such as Docker's, which may act for them outside the sandbox.
    pub fn unix_sockets(self) -> Self {
        Self { unix_sockets: true, ..self }
    }

    /// Lets commands write under one more folder, such as a build cache.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }
}
