//! The sandbox on Linux: bubblewrap's namespaces where they can be had, and Landlock elsewhere.
//!
//! The two do not stack, since Landlock forbids the mounts that bubblewrap makes. Under either, a
//! seccomp filter closes the kinds of socket that it does not cover.

mod bubblewrap;
mod landlock;
mod seccomp;

use std::io;
use std::sync::OnceLock;

use tokio::process::Command;

use self::bubblewrap::Bubblewrap;
use self::seccomp::Sockets;
use super::{Confinement, Group, Launcher};

/// Looks for bubblewrap when the first process is started.
#[derive(Debug, Default)]
pub(super) struct Enforcer {
    bubblewrap: OnceLock<Result<Bubblewrap, String>>,
    warning: OnceLock<()>,
}

impl Enforcer {
    pub(super) fn can_hide(&self, launcher: &Launcher, confinement: &Confinement) -> bool {
        self.bubblewrap(launcher, confinement).is_ok()
    }

    fn bubblewrap(
        &self,
        launcher: &Launcher,
        confinement: &Confinement,
    ) -> &Result<Bubblewrap, String> {
        self.bubblewrap.get_or_init(|| {
            on_own_thread(|| {
                seccomp::restrict(Sockets::Internet)?;
                Bubblewrap::try_out(launcher.find("bwrap", confinement))
            })
            .map_err(|error| error.to_string())
        })
    }

    pub(super) fn spawn(
        &self,
        launcher: &Launcher,
        confinement: &Confinement,
        command: Command,
    ) -> io::Result<Group> {
        let sandbox = &confinement.sandbox;
        let open = |sockets| if sandbox.network { Ok(()) } else { seccomp::restrict(sockets) };
        match self.bubblewrap(launcher, confinement) {
            Ok(bubblewrap) => on_own_thread(|| {
                open(if sandbox.unix_sockets { Sockets::Both } else { Sockets::Internet })?;
                Group::spawn_detached(bubblewrap.wrap(confinement, command.as_std())?)
            }),
            Err(cause) if sandbox.strict => {
                Err(unsupported(format!("{cause}, and a strict one needs it")))
            }
            Err(cause) => {
                // A command always has somewhere to write. What has not is the runtime's own look at git.
                if !sandbox.writable.is_empty() {
                    self.warning.get_or_init(|| {
                        tracing::warn!(
                            target: "deputize::sandbox",
                            "{cause}, so nothing keeps commands from denied files, the journal or git's settings"
                        );
                    });
                }
                on_own_thread(|| {
                    landlock::confine(sandbox)?;
                    open(Sockets::Unix)?;
                    Group::spawn_detached(command)
                })
            }
        }
    }
}

/// Landlock and seccomp bind a thread and all that it starts, so one is made for the purpose. That
/// needs no `unsafe` after a fork.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let tokio = tokio::runtime::Handle::current();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
            let _inside = tokio.enter();
            work()
        })?;
        thread.join().map_err(|_| io::Error::other("tokio's I/O driver is not enabled"))?
    })
}

fn unsupported(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, cause)
}
