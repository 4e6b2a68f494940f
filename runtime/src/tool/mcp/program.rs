//! A server that is a program, spoken to on its standard input and output.

use std::pin::pin;
use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::Cause;
use super::channel::Channel;
use super::client::Client;
use super::wire::MAX_MESSAGE_BYTES;
use crate::support::process::Group;

/// How long a program has to leave once its input is closed, and again once it has had SIGTERM.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// What a program wrote before it died is still read.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Dropping it kills it.
pub(super) struct Program {
    group: Arc<Mutex<Group>>,
    /// Gives its last line, once every process that could write one has ended.
    log: JoinHandle<String>,
}

impl Program {
    pub(super) fn start(
        client: &Client,
        name: &str,
        arguments: &[String],
    ) -> Result<(Self, Channel), Cause> {
        let mut command = client.surroundings.launcher.command(name);
        command.args(arguments).envs(&client.server.settings);
        command.current_dir(&client.surroundings.folder).stdin(Stdio::piped());
        let mut group = Group::spawn(command).map_err(|error| format!("{name}: {error}"))?;
        let child = &mut group.child;
        let (Some(input), Some(output), Some(log)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err("it has no pipes".into());
        };
        let program =
            Self { group: Arc::new(Mutex::new(group)), log: tokio::spawn(last_line(log)) };

        let codec =
            AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_MESSAGE_BYTES);
        // A child of its own may hold the pipe open after it has died.
        let lines = FramedRead::new(output, codec)
            .scan((), |(), line| std::future::ready(line.ok()))
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .take_until(exit_of(Arc::downgrade(&program.group)).then(|()| sleep(LAST_OUTPUT)));
        let input = Arc::new(tokio::sync::Mutex::new(input));
        let channel = Channel::new(lines, client.notices.clone(), move |line| {
            let input = input.clone();
            async move { input.lock().await.write_all((line + "\n").as_bytes()).await }
        });
        Ok((program, channel))
    }

    /// Kills one that failed to start, and gives its complaint.
    pub(super) async fn last_words(self) -> Option<String> {
        self.group.lock().kill();
        timeout(GRACE, self.log).await.ok()?.ok().filter(|line| !line.is_empty())
    }

    /// Ends one whose input has been closed, as gently as it allows.
    pub(super) async fn end(self) {
        let Some(mut group) = Arc::into_inner(self.group).map(Mutex::into_inner) else { return };
        let _ = timeout(GRACE, group.child.inner_mut().wait()).await;
        group.ask_to_end();
        let _ =
            timeout(GRACE, async { tokio::join!(self.log, group.child.inner_mut().wait()) }).await;
        group.kill();
        let _ = group.wait().await;
    }
}

/// The group is only borrowed for each poll, so that dropping its owner still kills it at once.
fn exit_of(group: Weak<Mutex<Group>>) -> impl Future<Output = ()> {
    std::future::poll_fn(move |context| {
        group.upgrade().map_or(Poll::Ready(()), |it| pin!(it.lock().wait()).poll(context).map(drop))
    })
}

/// Drains a server's log, which would block it if left unread.
async fn last_line(mut log: impl AsyncRead + Unpin) -> String {
    let mut tail = Vec::new();
    while let Ok(1..) = log.read_buf(&mut tail).await {
        tail.drain(..tail.len().saturating_sub(2_000));
    }
    String::from_utf8_lossy(&tail).trim().lines().last().unwrap_or_default().into()
}
