//! The signals that ask the process to end.

use std::io;

use crate::exit::Exit;

/// Starts to listen at once, and resolves to the exit status for the first signal that comes.
#[cfg(unix)]
pub(crate) fn listen() -> io::Result<impl Future<Output = Exit>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = interrupt.recv() => Exit::Interrupted,
            _ = terminate.recv() => Exit::Terminated,
        }
    })
}

/// Starts to listen at once, and resolves to the exit status for the first signal that comes.
#[cfg(windows)]
pub(crate) fn listen() -> io::Result<impl Future<Output = Exit>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    let mut close = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = interrupt.recv() => Exit::Interrupted,
            _ = close.recv() => Exit::Terminated,
        }
    })
}
