//! Confining a process in namespaces, by the `bwrap` program.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::process::{Confinement, Sandbox, strict};

/// Each mount takes longer than the last, and `bwrap` takes at most 9,000 arguments.
const MAX_MOUNTS: usize = 1_000;
/// What root keeps, so that it can work in a workspace that another user owns.
const ROOTS_POWERS: [&str; 3] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"];

/// A `bwrap` that has been seen to work here.
#[derive(Debug)]
pub(super) struct Bubblewrap(PathBuf);

impl Bubblewrap {
    /// Being installed is not enough: a container or a security policy may forbid namespaces.
    pub(super) fn try_out(program: Option<PathBuf>) -> io::Result<Self> {
        let found = Self(program.ok_or_else(|| io::Error::other("bubblewrap is not installed"))?);
        let mut trial = Command::new("/bin/sh");
        trial.args(["-c", ""]).current_dir("/");
        let ran = found.wrap(&Confinement::new(Sandbox::new()), &trial)?.as_std_mut().output()?;
        if ran.status.success() {
            return Ok(found);
        }
        let said = String::from_utf8_lossy(&ran.stderr);
        Err(io::Error::other(format!("bubblewrap does not work here ({})", said.trim())))
    }

    /// The same command in new namespaces. The first process there stays in the group of `bwrap`,
    /// and when it is killed the kernel kills all the others.
    pub(super) fn wrap(
        &self,
        confinement: &Confinement,
        inner: &Command,
    ) -> io::Result<tokio::process::Command> {
        let mut bwrap = Command::new(&self.0);
        bwrap.args(["--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]);
        if rustix::process::geteuid().is_root() {
            bwrap.args(ROOTS_POWERS.iter().flat_map(|power| ["--cap-add", power]));
        }
        if !confinement.sandbox.network {
            bwrap.arg("--unshare-net");
        }
        mount(confinement, &mut bwrap)?;
        if let Some(folder) = inner.get_current_dir() {
            bwrap.arg("--chdir").arg(folder);
        }
        bwrap.arg("--").arg(inner.get_program()).args(inner.get_args());
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => bwrap.env(name, value),
                None => bwrap.env_remove(name),
            };
        }
        bwrap.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(bwrap.into())
    }
}

/// Each mount covers those before it.
fn mount(confinement: &Confinement, bwrap: &mut Command) -> io::Result<()> {
    let Confinement { sandbox, read_only, hidden } = confinement;
    // A mount cannot be renamed. Without these, moving a folder would leave what is protected in it
    // under a name that the next command's rules do not match.
    let pinned: BTreeSet<&Path> = (read_only.iter().chain(hidden))
        .flat_map(|path| path.ancestors().skip(1))
        .filter(|folder| folder.parent().is_some_and(|parent| confinement.may_write(parent)))
        .collect();
    if pinned.len() + read_only.len() + hidden.len() > MAX_MOUNTS {
        return Err(io::Error::other(format!(
            "the denials cover more than {MAX_MOUNTS} paths; deny their folders instead"
        )));
    }

    bwrap.args([
        if confinement.may_write(Path::new("/")) { "--bind" } else { "--ro-bind" },
        "/",
        "/",
    ]);
    bwrap.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);
    if sandbox.strict {
        bwrap.args(["--size", &strict::MEMORY_BYTES.to_string()]);
    }
    bwrap.args(["--tmpfs", "/dev/shm"]);
    let writable = sandbox.writable.iter().map(PathBuf::as_path).filter(|it| it.parent().is_some());
    for path in writable.chain(pinned) {
        let how = if path.starts_with("/dev") { "--dev-bind-try" } else { "--bind-try" };
        bwrap.arg(how).args([path, path]);
    }
    for path in read_only {
        bwrap.arg("--ro-bind-try").args([path, path]);
    }
    for path in hidden {
        if path.is_dir() {
            bwrap.args(["--perms", "0000", "--tmpfs"]).arg(path).arg("--remount-ro").arg(path);
        } else {
            // No device can be opened through such a mount, even by root.
            bwrap.args(["--ro-bind", "/dev/null"]).arg(path);
        }
    }
    bwrap.args(["--remount-ro", "/dev"]);
    Ok(())
}
