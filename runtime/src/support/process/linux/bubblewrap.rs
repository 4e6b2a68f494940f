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
        if confinement.is_helper {
            // Nobody may be left to kill what it starts, so all of that must end with it.
            bwrap.arg("--as-pid-1");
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
        if hides_git_config(confinement) {
            bwrap.env("GIT_CONFIG_GLOBAL", "/dev/null");
        }
        let input = if confinement.is_helper { Stdio::piped() } else { Stdio::null() };
        bwrap.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(bwrap.into())
    }
}

/// Git does nothing at all if the user's config is there and cannot be opened.
fn hides_git_config(confinement: &Confinement) -> bool {
    let config = std::env::home_dir().and_then(|home| home.join(".gitconfig").canonicalize().ok());
    config.is_some_and(|config| confinement.hidden.contains(&config))
}

/// Each mount covers those before it.
fn mount(confinement: &Confinement, bwrap: &mut Command) -> io::Result<()> {
    let Confinement { sandbox, read_only, hidden, needed, stand_in, .. } = confinement;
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
    mount_part(confinement, &pinned, |path| !confinement.is_needed(path), bwrap);
    for folder in needed {
        bwrap.arg("--ro-bind").args([folder, folder]);
    }
    mount_part(confinement, &pinned, |path| confinement.is_needed(path), bwrap);
    if let Some((file, path)) = stand_in {
        bwrap.arg("--ro-bind").args([file, path]);
    }
    // Only now, since the way to each needed folder had to be made in them.
    for folder in hidden.iter().filter(|path| path.is_dir()) {
        bwrap.arg("--remount-ro").arg(folder);
    }
    bwrap.args(["--remount-ro", "/dev"]);
    Ok(())
}

/// The mounts outside the needed folders, or else those inside them.
fn mount_part(
    confinement: &Confinement,
    pinned: &BTreeSet<&Path>,
    is_in_part: impl Fn(&Path) -> bool,
    bwrap: &mut Command,
) {
    let Confinement { sandbox, read_only, hidden, needed, .. } = confinement;
    let writable = sandbox.writable.iter().map(PathBuf::as_path).filter(|it| it.parent().is_some());
    for path in writable.chain(pinned.iter().copied()).filter(|it| is_in_part(it)) {
        let how = if path.starts_with("/dev") { "--dev-bind-try" } else { "--bind-try" };
        bwrap.arg(how).args([path, path]);
    }
    for path in read_only.iter().filter(|it| is_in_part(it)) {
        bwrap.arg("--ro-bind-try").args([path, path]);
    }
    for path in hidden.iter().filter(|it| is_in_part(it)) {
        if path.is_dir() {
            let is_on_the_way = needed.iter().any(|folder| folder.starts_with(path));
            bwrap
                .args(["--perms", if is_on_the_way { "0111" } else { "0000" }, "--tmpfs"])
                .arg(path);
        } else {
            // No device can be opened through such a mount, even by root.
            bwrap.args(["--ro-bind", "/dev/null"]).arg(path);
        }
    }
}
