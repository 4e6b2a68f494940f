//! Starting a process in a group of its own, with no provider's key.

use std::ffi::OsStr;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::Sandbox;

/// Makes the commands of one runtime.
#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    /// The variables that hold keys.
    secrets: Arc<[String]>,
}

impl Launcher {
    pub(crate) fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self { secrets: secrets.into_iter().collect() }
    }

    /// A command with no input, whose output is captured.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in self.secrets.iter() {
            command.env_remove(variable);
        }
        command
    }
}

/// A process and all that it starts. Dropping it kills them all.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) child: Box<dyn ChildWrapper>,
    killed: bool,
}

impl Group {
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Ok(Self { child: command.spawn()?, killed: false })
    }

    /// Fails as `Unsupported` if the sandbox is on and cannot be enforced.
    pub(crate) fn spawn_in(sandbox: &Sandbox, command: Command) -> io::Result<Self> {
        if sandbox.off { Self::spawn(command) } else { Self::spawn_confined(sandbox, command) }
    }

    /// Landlock binds a thread, so one is made for the purpose. That needs no `unsafe` after a fork.
    #[cfg(target_os = "linux")]
    fn spawn_confined(sandbox: &Sandbox, command: Command) -> io::Result<Self> {
        let tokio = tokio::runtime::Handle::current();
        let spawn = move || {
            let _inside = tokio.enter();
            super::landlock::confine(sandbox)?;
            Self::spawn(command)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, spawn)?;
            thread.join().map_err(|_| io::Error::other("tokio's I/O driver is not enabled"))?
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn spawn_confined(_: &Sandbox, _: Command) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux"))
    }

    /// Waits for the first process, and kills whatever it left behind.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.inner_mut().wait().await;
        self.kill();
        status
    }

    /// Waits for a program that says little, and gives its output or else its complaint.
    pub(crate) async fn output(mut self) -> io::Result<String> {
        let (out, err) = (self.child.stdout().take(), self.child.stderr().take());
        let (out, err, status) = tokio::try_join!(read_all(out), read_all(err), self.wait())?;
        if status.success() { Ok(out) } else { Err(io::Error::other(err.trim())) }
    }

    /// Only once, since the group's id may be given out again afterwards.
    pub(crate) fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            let _ = self.child.start_kill(); // It fails if all have ended.
        }
    }
}

async fn read_all(pipe: Option<impl AsyncReadExt + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
