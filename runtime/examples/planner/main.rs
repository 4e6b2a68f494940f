//! Plans a trip with a durable workflow: a selector picks specialists, they work side by side, and a
//! summariser writes the brief.
//!
//! With `--journal` and `--id`, kill it at any point and run it again: it goes on where it was.

mod script;
mod team;

use std::path::PathBuf;

use clap::Parser;
use deputize::journal::SqliteJournal;
use deputize::workflow::{Flow, Memory, WorkflowError};
use futures::future::try_join_all;

const SPECIALISTS: [&str; 3] = ["weather", "activity", "budget"];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Selection {
    specialists: Vec<String>,
    reason: String,
}

async fn plan(flow: Flow, destination: String) -> Result<String, WorkflowError> {
    let request = format!("Plan a day in {destination}.");

    let selection: Selection = flow.ask("select", "selector", &request).typed().retries(1).await?;
    let is_chosen =
        |name: &&str| selection.specialists.iter().any(|it| it.eq_ignore_ascii_case(name));
    let mut chosen: Vec<&str> = SPECIALISTS.into_iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        chosen.push("activity");
    }
    flow.set_state(&(&chosen, &selection.reason))?;

    try_join_all(chosen.iter().map(|&name| flow.ask(name, name, &request).retries(1))).await?;

    let contributions = Memory::shared().by(chosen);
    flow.ask("brief", "summariser", format!("Write the brief for {destination}."))
        .memory(contributions)
        .await
}

#[derive(Parser)]
struct Arguments {
    destination: String,
    /// A model as PROVIDER:NAME [default: a script]
    #[arg(long)]
    model: Option<String>,
    #[arg(long, requires = "model")]
    base_url: Option<String>,
    /// A SQLite file to keep the workflow in
    #[arg(long)]
    journal: Option<PathBuf>,
    /// The workflow to start or resume [default: a new one]
    #[arg(long)]
    id: Option<String>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { destination, model, base_url, journal, id } = Arguments::parse();
    let mut builder = if let Some(model) = model {
        team::builder().model(model)
    } else {
        eprintln!("No model is named, so a script plays the agents.");
        team::builder().model(script::model())
    };
    if let Some(url) = base_url {
        builder = builder.base_url(url);
    }
    if let Some(path) = journal {
        builder = builder.journal(SqliteJournal::open(path)?);
    }
    let runtime = builder.build()?;

    let workflow =
        id.into_iter().fold(runtime.workflow("planner"), deputize::workflow::WorkflowBuilder::id);
    println!("{}", workflow.start(plan, destination).await?.result().await?);
    Ok(())
}
