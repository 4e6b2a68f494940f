//! The host's own way to run commands.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

/// Runs the scripts of `Bash` in place of the built-in sandbox: in a container, say. Keeping each
/// script within its limits is then up to the runner. Deputize still judges the call, starts the
/// process without the providers' keys, collects its output, and kills it when its time is up.
///
/// ```
/// use std::process::Command;
///
/// use deputize::tool::{CommandRunner, Script};
///
/// struct Docker;
///
/// impl CommandRunner for Docker {
///     fn command(&self, script: &Script) -> std::io::Result<Command> {
///         let mut docker = Command::new("docker");
///         docker.args(["run", "--rm", "--network=none", "--name", &script.id]);
///         for folder in &script.writable {
///             docker.arg(format!("--volume={0}:{0}", folder.display()));
///         }
///         docker.arg("--workdir").arg(&script.folder).args(["rust", "bash", "-c", &script.text]);
///         Ok(docker)
///     }
///
///     fn ended(&self, script: &Script) {
///         let mut remove = Command::new("docker");
///         remove.args(["rm", "--force", &script.id]);
///         std::thread::spawn(move || remove.output());
///     }
/// }
///
/// let builder = deputize::Runtime::builder().allow("Bash").command_runner(Docker);
/// ```
pub trait CommandRunner: Send + Sync + 'static {
    /// The process that runs a script. An error fails the call.
    fn command(&self, script: &Script) -> io::Result<Command>;

    /// Called once that process is dead, whether it exited or was stopped, to end what lives on
    /// elsewhere. It must not block.
    fn ended(&self, script: &Script) {
        let _ = script;
    }
}

impl fmt::Debug for dyn CommandRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CommandRunner")
    }
}

/// A script that an agent may run, and the limits that the built-in sandbox would give it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Script {
    /// Letters and digits that no other script has, to name a container by.
    pub id: String,
    /// The text to give to `bash -c`.
    pub text: String,
    /// The folder that it starts in.
    pub folder: PathBuf,
    /// The folder for its `$TMPDIR`.
    pub temporary: PathBuf,
    /// The folders that it may write under. A read-only agent has only `temporary`.
    pub writable: Vec<PathBuf>,
    /// The paths among those that it must not change, such as git's config.
    pub read_only: Vec<PathBuf>,
    /// The paths that it must not read or change, such as those denied to `Read`.
    pub hidden: Vec<PathBuf>,
    /// Whether it may use the network.
    pub network: bool,
}

impl Script {
    pub(super) fn new(
        text: &str,
        folder: &Path,
        temporary: &Path,
        confinement: super::Confinement,
    ) -> Self {
        let super::Confinement { sandbox, read_only, hidden, .. } = confinement.resolved();
        Self {
            id: format!("{:016x}", fastrand::u64(..)),
            text: text.into(),
            folder: folder.into(),
            temporary: temporary.into(),
            writable: sandbox.writable,
            read_only,
            hidden,
            network: sandbox.network || sandbox.off,
        }
    }
}
