//! The commands, one to a file.

mod agents;
mod approvals;
mod bench;
mod branch;
mod budget;
mod calibrate;
mod chat;
mod check;
mod completions;
mod console;
mod demo;
mod init;
mod mcp;
mod replay;
mod report;
mod resume;
mod run;
mod serve;
mod sessions;
mod show;
mod sim;
mod steer;
mod submit;
mod trust;
mod worker;
mod worktrees;

use std::ops::Range;

use crate::exit::Exit;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Survey a folder with a team of agents; needs no key and no server
    Demo(demo::Demo),
    /// Write a small team and its config
    Init(init::Init),
    /// Run one turn, and print the coordinator's last reply
    Run(run::Run),
    /// Finish an interrupted turn, or start the next
    Resume(resume::Resume),
    /// Talk to a team on the terminal
    Chat(chat::Chat),
    /// List the calls and questions that wait for a person
    Approvals(approvals::Approvals),
    /// Let a call that waits run, once
    Approve(steer::Approve),
    /// Refuse a call or a question that waits
    Deny(steer::Deny),
    /// Answer the coordinator's question
    Answer(steer::Answer),
    /// Message an agent of a session, whichever process hosts it
    Send(steer::Send),
    /// Interrupt an agent or a whole turn, whichever process hosts it; a message resumes it
    Stop(steer::Stop),
    /// Make a new session from a stored one's past, and print its id
    Branch(branch::Branch),
    /// List, diff, merge or remove the worktrees that agents have left
    Worktrees(worktrees::Worktrees),
    /// Show the servers, allowances and providers that a project asks for, and trust them
    Trust(trust::Trust),
    /// List the MCP servers and their tools, or log in to one
    Mcp(mcp::Mcp),
    /// List the journal's sessions, or delete some
    Sessions(sessions::Sessions),
    /// Set or show a budget that sessions share
    Budget(budget::Budget),
    /// Show a session's agents and runs, or one agent's thread
    Show(show::Show),
    /// Write one HTML page on a session: its timeline, its costs and its threads
    Report(report::Report),
    /// Run a session again with its recorded replies, and say where it first differs
    Replay(replay::Replay),
    /// Validate agent files, skills and config, and say what this machine lacks
    Check(check::Check),
    /// Publish, list, show and archive versioned definitions
    Agents(agents::Agents),
    /// Simulate a swarm or a population, or predict a real session under other limits
    Sim(sim::Sim),
    /// Measure a model's speed for `sim`, on its server or from calls that were made
    Calibrate(calibrate::Calibrate),
    /// Compare teams on a suite of tasks
    Bench(bench::Bench),
    /// Watch, steer and start sessions in a browser
    Console(console::Console),
    /// Serve a team to other programs, over MCP, A2A and an HTTP API
    Serve(serve::Serve),
    /// Host a cluster's sessions, and take over those of a worker that dies
    Worker(worker::Worker),
    /// Have a cluster run one turn, and print the coordinator's last reply
    Submit(submit::Submit),
    /// Print a shell's completions
    Completions(completions::Completions),
}

impl Subcommand {
    /// Whether its spans are worth exporting, as those of a simulation are not.
    pub(crate) fn is_real_work(&self) -> bool {
        matches!(
            self,
            Self::Demo(_)
                | Self::Run(_)
                | Self::Resume(_)
                | Self::Chat(_)
                | Self::Bench(_)
                | Self::Console(_)
                | Self::Serve(_)
                | Self::Worker(_)
        )
    }

    pub(crate) async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Demo(command) => Box::pin(command.run()).await,
            Self::Init(command) => command.run(),
            Self::Run(command) => command.run().await,
            Self::Resume(command) => command.run().await,
            Self::Chat(command) => command.run().await,
            Self::Approvals(command) => command.run().await,
            Self::Approve(command) => command.run().await,
            Self::Deny(command) => command.run().await,
            Self::Answer(command) => command.run().await,
            Self::Send(command) => command.run().await,
            Self::Stop(command) => command.run().await,
            Self::Branch(command) => command.run().await,
            Self::Worktrees(command) => Box::pin(command.run()).await,
            Self::Trust(command) => command.run(),
            Self::Mcp(command) => Box::pin(command.run()).await,
            Self::Sessions(command) => command.run().await,
            Self::Budget(command) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Sim(command) => Box::pin(command.run()).await,
            Self::Calibrate(command) => Box::pin(command.run()).await,
            Self::Bench(command) => Box::pin(command.run()).await,
            Self::Console(command) => Box::pin(command.run()).await,
            Self::Serve(command) => Box::pin(command.run()).await,
            #[cfg(feature = "temporal")]
            Self::Worker(command) => Box::pin(command.run()).await,
            #[cfg(feature = "temporal")]
            Self::Submit(command) => Box::pin(command.run()).await,
            #[cfg(not(feature = "temporal"))]
            Self::Worker(_) | Self::Submit(_) => Err(crate::cluster::not_built()),
            Self::Completions(command) => command.run(),
            Self::Report(command) => command.run().await,
            Self::Replay(command) => command.run().await,
            Self::Check(command) => Box::pin(command.run()).await,
            Self::Agents(command) => command.run().await,
        }
    }
}

#[derive(Clone, Copy, Debug, clap::Args)]
struct Paging {
    /// Skip this many items of each list
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,

    /// Print at most this many items of each list [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Paging {
    fn range(self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.limit.unwrap_or(usize::MAX))
    }
}
