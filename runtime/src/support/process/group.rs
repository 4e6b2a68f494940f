//! A process in a group of its own, which ends with it.

use std::io;
use std::process::ExitStatus;

#[cfg(windows)]
use process_wrap::tokio::JobObject;
use process_wrap::tokio::{ChildWrapper, CommandWrap, CommandWrapper};
#[cfg(unix)]
use process_wrap::tokio::{ProcessGroup, ProcessSession};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// A process and all that it starts. Dropping it kills them all.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) child: Box<dyn ChildWrapper>,
    killed: bool,
}

impl Group {
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_as(command, cfg_select! { unix => ProcessGroup::leader(), _ => JobObject })
    }

    /// The same in a session of its own, so that it cannot reach the user's terminal.
    pub(super) fn spawn_detached(command: Command) -> io::Result<Self> {
        Self::spawn_as(command, cfg_select! { unix => ProcessSession, _ => JobObject })
    }

    fn spawn_as(command: Command, kind: impl CommandWrapper + 'static) -> io::Result<Self> {
        Ok(Self { child: CommandWrap::from(command).wrap(kind).spawn()?, killed: false })
    }

    /// Waits for the first process, and kills whatever it left behind.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.inner_mut().wait().await;
        self.kill();
        status
    }

    /// Waits for a program that says little, and gives its output or else its complaint.
    pub(crate) async fn output(self) -> io::Result<String> {
        let (status, out, err) = self.ending().await?;
        if status.success() { Ok(out) } else { Err(io::Error::other(err.trim())) }
    }

    /// Waits for such a program, and gives its status with both.
    pub(crate) async fn ending(mut self) -> io::Result<(ExitStatus, String, String)> {
        let (out, err) = (self.child.stdout().take(), self.child.stderr().take());
        tokio::try_join!(self.wait(), read_all(out), read_all(err))
    }

    /// Sends SIGTERM to all of it, where there is such a thing. Unlike [`wait`](Self::wait), this leaves
    /// the others their time when the first process ends.
    #[cfg(feature = "mcp")]
    pub(crate) fn ask_to_end(&self) {
        #[cfg(unix)]
        if !self.killed {
            const SIGTERM: i32 = 15;
            let _ = self.child.signal(SIGTERM);
        }
    }

    /// Lets it end in its own time.
    pub(super) fn spare(&mut self) {
        self.killed = true;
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
