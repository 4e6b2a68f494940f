//! The code of the `deputize` command: arguments and printing. **It has no supported API.**
//! To embed Deputize, depend on the crate `deputize`.

mod approval;
mod command;
mod demo;
mod exit;
mod host;
mod journal;
mod output;
mod permissions;
mod progress;
mod signal;
mod turn;

use std::process::ExitCode;

use clap::Parser;

/// A coordinator agent delegates to supervised LLM agents, in one process.
#[derive(Debug, Parser)]
#[command(
    name = "deputize",
    version,
    after_help = "Start with `deputize demo`, which needs no key."
)]
struct Cli {
    #[command(subcommand)]
    command: command::Command,
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let ended = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|tokio| {
        let ended = tokio.block_on(command.run());
        // Every session is in its journal by now, and a read of the terminal would never end.
        tokio.shutdown_background();
        ended
    });
    ended.unwrap_or_else(|error| exit::report(&error)).into()
}
