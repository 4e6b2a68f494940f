//! The signals that ask the process to end.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use deputize::Runtime;
use tokio::sync::oneshot;

use crate::exit::Exit;
use crate::output;

/// Time enough to kill commands, which would otherwise be orphaned.
const LAST_GRACE: Duration = Duration::from_secs(3);
/// After a signal, a write that takes this long is taken to have no reader.
const STUCK_WRITE: Duration = Duration::from_millis(250);

/// Resolves to the exit status for the first signal that comes.
pub(crate) struct Signal {
    first: oneshot::Receiver<Exit>,
    runtime: Arc<OnceLock<Runtime>>,
}

impl Signal {
    /// Names the runtime to shut down if the command cannot, since it is stuck in a write.
    pub(crate) fn guarding(self, runtime: &Runtime) -> Self {
        self.runtime.get_or_init(|| runtime.clone());
        self
    }
}

impl Future for Signal {
    type Output = Exit;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Exit> {
        Pin::new(&mut self.first).poll(context).map(|exit| exit.unwrap_or(Exit::Terminated))
    }
}

/// Starts to listen at once, in a task of its own, which no blocked write can hold up.
///
/// A second signal ends the process within seconds, as when the journal is unreachable and an orderly
/// end would wait for it. To a session that is a crash, which loses nothing that was recorded.
pub(crate) fn listen() -> io::Result<Signal> {
    let (mut signals, (tell, first)) = (Signals::new()?, oneshot::channel());
    let signal = Signal { first, runtime: Arc::default() };
    let runtime = signal.runtime.clone();
    tokio::spawn(async move {
        let exit = signals.next().await;
        let _ = tell.send(exit);
        let instead_of_the_command = async {
            until_a_write_is_stuck().await;
            if let Some(runtime) = runtime.get() {
                runtime.shutdown().await;
            }
            exit
        };
        let second = async {
            let exit = signals.next().await;
            tokio::time::sleep(LAST_GRACE).await;
            exit
        };
        let exit = tokio::select! {
            biased;
            exit = instead_of_the_command => exit,
            exit = second => exit,
        };
        std::process::exit(exit as i32)
    });
    Ok(signal)
}

async fn until_a_write_is_stuck() {
    loop {
        let before = output::writes_in_progress();
        tokio::time::sleep(STUCK_WRITE).await;
        if before
            .into_iter()
            .zip(output::writes_in_progress())
            .any(|(then, now)| then.is_some() && then == now)
        {
            return;
        }
    }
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
