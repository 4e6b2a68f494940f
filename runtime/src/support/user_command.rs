//! Shell commands that the user has set, such as one that prints a key. They run outside the sandbox.

use std::path::{Path, PathBuf};

/// Such a command runs again and again, so it must not be an agent's to rewrite.
pub(crate) fn check(command: &str, workspace: &Path) -> Result<(), String> {
    let mut words = command.split(|c: char| c.is_whitespace() || "'\";|&<>()=".contains(c));
    let is_agents = |word: &&str| {
        let path = folder().join(word.strip_prefix("~/").unwrap_or(word));
        path.canonicalize().is_ok_and(|real| real.is_file() && real.starts_with(workspace))
    };
    words.find(is_agents).map_or(Ok(()), |file| {
        Err(format!("uses {file}, which agents could change; move it out of the workspace"))
    })
}

/// Not the workspace, from which a program may load code.
fn folder() -> PathBuf {
    std::env::home_dir().filter(|it| it.is_dir()).unwrap_or("/".into())
}

/// Gives the command `input`, and the start of what it prints. Its errors go where ours do.
#[cfg(any(feature = "commands", feature = "providers"))]
pub(crate) async fn run(command: String, input: String) -> Result<String, String> {
    use std::process::Stdio;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    const MAX_OUTPUT_BYTES: u64 = 64 << 10;
    let failed = |error: std::io::Error| format!("failed: {error}");
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut shell = tokio::process::Command::new(shell);
    shell.args([flag, &command]).current_dir(folder()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = shell.kill_on_drop(true).spawn().map_err(failed)?;
    let (stdin, stdout, mut output) = (child.stdin.take(), child.stdout.take(), Vec::new());
    let (mut stdin, stdout) = stdin.zip(stdout).ok_or("has no pipes")?;
    // It need not read its input.
    let write = async move { drop(stdin.write_all(input.as_bytes()).await) };
    let ((), read) =
        tokio::join!(write, async { stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await });
    let status = read.and(child.wait().await).map_err(failed)?;
    if status.success() {
        Ok(String::from_utf8_lossy(&output).into())
    } else {
        Err(format!("ended with {status}"))
    }
}

#[cfg(not(any(feature = "commands", feature = "providers")))]
pub(crate) fn run(_: String, _: String) -> impl Future<Output = Result<String, String>> {
    std::future::ready(Err("needs deputize's `commands` feature".into()))
}
