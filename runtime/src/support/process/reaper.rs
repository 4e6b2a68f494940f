//! Ending a command when nothing in this process can: once it has left its group, or once this
//! process has been killed.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use tokio::process::Command;

use super::Group;

/// Reads the id of the command's group, and waits for one more line. If the pipe closes without
/// it, the runtime has died and left the group alive. Either way, whatever has the command's mark
/// in its environment is killed, again and again since it may be forking.
const SCRIPT: &str = r#"
read -r group && [ -n "$group" ] && { read -r _ || kill -s KILL -- "-$group"; }
for round in 1 2 3 4 5 6 7 8 9 10; do
    marked=$(grep -lszxF "$0=1" /proc/[0-9]*/environ)
    [ -n "$marked" ] || break
    for file in $marked; do file=${file#/proc/}; kill -s KILL "${file%/environ}"; done
done"#;

/// A small process outside the sandbox that waits on a pipe from this one. The kernel closes the
/// pipe however this process ends. Dropping it sets it to work.
///
/// Windows needs none: a job object holds every descendant.
pub(super) struct Reaper {
    pipe: PipeWriter,
    process: Option<tokio::process::Child>,
}

impl Reaper {
    /// Marks `command`, which is yet to be started.
    pub(super) fn start(id: &str, command: &mut Command) -> io::Result<Self> {
        // In the name, so that a runtime inside a command adds its marks to the outer one's.
        let mark = format!("DEPUTIZE_COMMAND_{id}");
        command.env(&mark, "1");
        let (input, pipe) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, &mark]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        // Out of reach of a Ctrl-C, or of any other signal to the runtime's group.
        let process = cfg_select! { unix => Some(shell.process_group(0).spawn()?), _ => None };
        Ok(Self { pipe, process })
    }

    pub(super) fn watch(&mut self, group: &Group) {
        if let Some(id) = group.child.id() {
            let _ = writeln!(self.pipe, "{id}");
        }
    }

    /// Sets it to work, and waits until it is done.
    pub(super) async fn finish(mut self) {
        let process = self.process.take();
        drop(self);
        if let Some(mut process) = process {
            let _ = process.wait().await;
        }
    }
}

impl Drop for Reaper {
    /// The group kills itself, and its id may then be given out again.
    fn drop(&mut self) {
        let _ = writeln!(self.pipe);
    }
}
