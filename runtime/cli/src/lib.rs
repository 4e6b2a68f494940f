//! The code of the `deputize` command: arguments and printing. **It has no supported API.**
//! To embed Deputize, depend on the crate `deputize`.

mod approval;
mod chat;
mod cluster;
mod command;
mod demo;
mod exit;
mod flags;
mod help;
mod journal;
mod notices;
mod output;
mod output_file;
mod permissions;
mod progress;
mod prompt;
mod request;
mod result;
mod signal;
mod team;
mod telemetry;
mod trust;
mod turn;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tracing_subscriber::layer::SubscriberExt;

/// A large swarm fragments the system's heap, and then spends much of its time in it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A coordinator agent delegates to supervised LLM agents, in one process.
#[derive(Debug, Parser)]
#[command(
    name = "deputize",
    version,
    after_help = "Start with `deputize demo`, which needs no key. `deputize COMMAND --help` explains a command."
)]
struct Cli {
    #[command(subcommand)]
    command: command::Subcommand,
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let given = help::grouped(Cli::command()).get_matches();
    let Cli { command } = Cli::from_arg_matches(&given).unwrap_or_else(|error| error.exit());
    run(command).unwrap_or_else(|error| exit::report(&error)).into()
}

fn run(command: command::Subcommand) -> anyhow::Result<exit::Exit> {
    let telemetry = command.is_real_work().then(telemetry::Telemetry::start).transpose()?;
    let layers: Vec<_> =
        telemetry.iter().flat_map(telemetry::Telemetry::layers).chain([notices::layer()]).collect();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers))?;
    let tokio = tokio::runtime::Runtime::new()?;
    let ended = tokio.block_on(command.run());
    // Every session is in its journal by now, and a read of the terminal would never end.
    tokio.shutdown_background();
    ended
}
