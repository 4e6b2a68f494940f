//! Starting processes: with no provider's key, and in the sandbox.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

#[cfg(target_os = "linux")]
use super::linux::Enforcer;
use super::{Confinement, Group, Sandbox, strict};

/// Makes the commands of one runtime.
#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    /// The variables that hold keys.
    secrets: Arc<[String]>,
    /// The folders that the runtime's agents can usually write to, as real paths.
    writable: Arc<[PathBuf]>,
    enforcer: Arc<Enforcer>,
}

impl Launcher {
    pub(crate) fn new(secrets: Vec<String>, workspace: &Path, sandbox: &Sandbox) -> Self {
        let others = sandbox.writable.iter().filter_map(|folder| folder.canonicalize().ok());
        let writable = others.chain([workspace.into()]).collect();
        Self { secrets: secrets.into(), writable, enforcer: Arc::default() }
    }

    /// A command with no input, whose output is captured.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.prepare(Command::new(program))
    }

    /// Searches the `PATH`, but not where an agent may have put a program, as in a project's
    /// `.venv/bin`.
    pub(crate) fn find(&self, name: &str, confinement: &Confinement) -> Option<PathBuf> {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join(name).with_extension(std::env::consts::EXE_EXTENSION))
            .find(|path| path.is_file() && self.is_safe(path, confinement))
    }

    /// The `PATH` without such folders.
    pub(super) fn safe_path(&self, confinement: &Confinement) -> io::Result<OsString> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let safe = std::env::split_paths(&path).filter(|it| self.is_safe(it, confinement));
        std::env::join_paths(safe).map_err(io::Error::other)
    }

    /// Whether a path is out of the reach of agents.
    pub(super) fn is_safe(&self, path: &Path, confinement: &Confinement) -> bool {
        let writable = || self.writable.iter().chain(&confinement.sandbox.writable);
        let mut parts = path.ancestors().filter_map(|part| part.canonicalize().ok());
        path.is_absolute()
            && parts.all(|real| !writable().any(|it| it.parent().is_some() && real.starts_with(it)))
    }

    /// Whether the hidden paths would in fact be hidden.
    pub(super) fn can_hide(&self, confinement: &Confinement) -> bool {
        !confinement.sandbox.off && self.enforcer.can_hide(self, confinement)
    }

    pub(super) fn prepare(&self, mut command: Command) -> Command {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in self.secrets.iter() {
            command.env_remove(variable);
        }
        command
    }

    /// Fails as `Unsupported` if the sandbox is on and cannot be enforced.
    pub(crate) fn spawn_in(
        &self,
        confinement: Confinement,
        mut command: Command,
    ) -> io::Result<Group> {
        if confinement.sandbox.off {
            return Group::spawn_detached(command);
        }
        if confinement.sandbox.strict {
            for variable in strict::credential_variables() {
                command.env_remove(variable);
            }
        }
        self.enforcer.spawn(self, &confinement.resolved(), command)
    }
}

#[cfg(not(target_os = "linux"))]
#[derive(Debug, Default)]
struct Enforcer;

#[cfg(not(target_os = "linux"))]
#[expect(clippy::unused_self, reason = "it stands in for the one of Linux")]
impl Enforcer {
    fn can_hide(&self, _: &Launcher, _: &Confinement) -> bool {
        false
    }

    fn spawn(&self, _: &Launcher, _: &Confinement, _: Command) -> io::Result<Group> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux"))
    }
}
