//! `deputize budget`.

use anyhow::Result;
use deputize::{Allowance, Cost, Error, Limits};

use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize budget january --max-cost 50
  deputize run --set budgets=january 'Triage the new issues'
  deputize budget january")]
pub(crate) struct Budget {
    /// The budget's name
    name: String,
    /// Set how many input and output tokens it allows, or none
    #[arg(long, value_name = "N")]
    max_tokens: Option<String>,
    /// Set how many dollars it allows, or none
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<String>,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Budget {
    pub(super) async fn run(self) -> Result<Exit> {
        let runtime = self.journal.open().await?.keep(deputize::Runtime::builder()).build()?;
        if self.max_tokens.is_some() || self.max_cost.is_some() {
            let before = match runtime.budget(&self.name).await {
                Err(Error::UnknownBudget(_)) => Allowance::default(),
                balance => balance?.allowance,
            };
            runtime.set_budget(&self.name, self.applied_to(before)?).await?;
        }
        let balance = runtime.budget(&self.name).await;
        runtime.shutdown().await;
        let balance = balance?;
        if self.json {
            output::json(&balance)?;
            return Ok(Exit::Success);
        }
        let tokens =
            [Some(balance.spent.tokens), balance.allowance.max_tokens, balance.tokens_left()];
        let cost: [Option<Cost>; 3] =
            [Some(balance.spent.cost), balance.allowance.max_cost, balance.cost_left()];
        output::table(
            ["", "SPENT", "ALLOWED", "LEFT"],
            [row("tokens", tokens), row("cost", cost)],
        )?;
        Ok(Exit::Success)
    }

    /// The flags are written as a session's limits of the same names are.
    fn applied_to(&self, before: Allowance) -> Result<Allowance, Error> {
        let mut limits = Limits::default();
        (limits.max_tokens, limits.max_cost) = (before.max_tokens, before.max_cost);
        // Unlike a session, a budget may allow nothing, which stops all that draw on it.
        match self.max_tokens.as_deref() {
            Some("0") => limits.max_tokens = Some(0),
            given => given.iter().try_for_each(|it| limits.set("max_tokens", it))?,
        }
        match self.max_cost.as_deref() {
            Some("0") => limits.max_cost = Some(Cost::default()),
            given => given.iter().try_for_each(|it| limits.set("max_cost", it))?,
        }
        Ok(Allowance::new(limits.max_tokens, limits.max_cost))
    }
}

fn row(name: &str, figures: [Option<impl ToString>; 3]) -> [String; 4] {
    let [spent, allowed, left] =
        figures.map(|it| it.map_or_else(|| "-".into(), |it| it.to_string()));
    [name.into(), spent, allowed, left]
}
