//! The signals that ask the process to end.

use std::io;
use std::time::Duration;

use crate::exit::Exit;

/// Time enough to kill commands, which would otherwise be orphaned.
const LAST_GRACE: Duration = Duration::from_secs(3);

/// Starts to listen at once, and resolves to the exit status for the first signal that comes.
///
/// A second signal ends the process within seconds, as when the journal is unreachable and an orderly
/// end would wait for it. To a session that is a crash, which loses nothing that was recorded.
pub(crate) fn listen() -> io::Result<impl Future<Output = Exit>> {
    let mut signals = Signals::new()?;
    Ok(async move {
        let exit = signals.next().await;
        tokio::spawn(async move {
            let exit = signals.next().await;
            tokio::time::sleep(LAST_GRACE).await;
            std::process::exit(exit as i32)
        });
        exit
    })
}

#[cfg(unix)]
struct Signals {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
}

#[cfg(windows)]
struct Signals {
    interrupt: tokio::signal::windows::CtrlC,
    terminate: tokio::signal::windows::CtrlClose,
}

impl Signals {
    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    #[cfg(windows)]
    fn new() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_c, ctrl_close};
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_close()? })
    }

    async fn next(&mut self) -> Exit {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
        }
    }
}
