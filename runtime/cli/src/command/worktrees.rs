//! `deputize worktrees`.

use anyhow::Result;
use deputize::session::{KeptWorktree, Merge};

use crate::exit::{Exit, Usage};
use crate::journal::JournalFlag;
use crate::output::{self, count};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize worktrees
  deputize worktrees diff parser
  deputize worktrees merge 3f9a2c41d07b agent:2")]
pub(crate) struct Worktrees {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Act on one that is in use too; this is for one whose process has ended for good
    #[arg(long, global = true)]
    force: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List them, as with no command
    List,
    /// Print one's work as a patch
    Diff(Which),
    /// Bring one's work into its workspace as uncommitted changes, and remove it
    Merge(Which),
    /// Remove one, with all its work
    Discard(Which),
    /// Remove those that hold no work
    Prune,
}

#[derive(Debug, clap::Args)]
struct Which {
    /// Enough to tell it from the others: its session, its agent's name or id, its branch or its path
    #[arg(required = true, num_args = 1..=2)]
    names: Vec<String>,
}

impl Worktrees {
    pub(super) async fn run(self) -> Result<Exit> {
        let runtime = self.journal.reader().await?;
        let all = runtime
            .worktrees()
            .await?
            .into_iter()
            .map(|it| if self.force { it.force() } else { it })
            .collect();
        let exit = self.act(all).await;
        runtime.shutdown().await;
        exit
    }

    async fn act(&self, all: Vec<KeptWorktree>) -> Result<Exit> {
        match &self.action {
            None | Some(Action::List) if self.json => output::json(&all)?,
            None | Some(Action::List) if all.is_empty() => output::note("There are no worktrees."),
            None | Some(Action::List) => output::table(
                ["SESSION", "AGENT", "NAME", "HOLDS", "WORKSPACE"],
                all.iter().map(row),
            )?,
            Some(Action::Diff(which)) if self.json => {
                output::json(&which.among(all)?.diff().await?)?;
            }
            Some(Action::Diff(which)) => {
                let patch = which.among(all)?.diff().await?;
                patch.strip_suffix('\n').map_or(Ok(()), output::answer)?;
            }
            Some(Action::Merge(which)) => {
                return self.report(&self.unused(which.among(all)?)?.merge().await?);
            }
            Some(Action::Discard(which)) => {
                let kept = self.unused(which.among(all)?)?;
                kept.discard().await?;
                output::note(format_args!("Discarded {}.", kept.worktree.branch));
            }
            Some(Action::Prune) => {
                let mut pruned = Vec::new();
                for kept in all.iter().filter(|it| self.force || !it.in_use) {
                    match kept.prune().await {
                        Ok(is_gone) => pruned.extend(is_gone.then_some(kept)),
                        Err(error) => output::warning(error),
                    }
                }
                output::note(format_args!(
                    "Removed {}, and kept {}.",
                    count(pruned.len(), "worktree"),
                    all.len() - pruned.len()
                ));
                self.json.then(|| output::json(&pruned)).transpose()?;
            }
        }
        Ok(Exit::Success)
    }

    fn unused(&self, kept: KeptWorktree) -> Result<KeptWorktree, Usage> {
        if kept.in_use && !self.force {
            let resume = self.journal.command("resume", &kept.session);
            return Err(Usage(format!(
                "{} is at work there. If its process has ended, run `{resume}` or give --force",
                kept.label
            )));
        }
        Ok(kept)
    }

    fn report(&self, merge: &Merge) -> Result<Exit> {
        self.json.then(|| output::json(merge)).transpose()?;
        let (words, files, exit) = match merge {
            Merge::Merged { files, .. } => {
                ("Merged, as uncommitted changes to", files, Exit::Success)
            }
            Merge::Conflict { files, .. } => {
                ("Nothing was changed, since the workspace conflicts in", files, Exit::Failure)
            }
            _ => return Ok(Exit::Failure),
        };
        output::note(format_args!("{words} {}: {}", count(files.len(), "file"), files.join(", ")));
        Ok(exit)
    }
}

impl Which {
    fn among(&self, mut all: Vec<KeptWorktree>) -> Result<KeptWorktree, Usage> {
        all.retain(|it| {
            let own = [
                it.session.to_string(),
                it.agent.to_string(),
                it.label.clone(),
                it.worktree.branch.clone(),
            ];
            self.names.iter().all(|name| {
                own.contains(name) || std::path::Path::new(name).starts_with(&it.worktree.root)
            })
        });
        let (names, fitting) = (self.names.join(" "), all.len());
        all.pop().filter(|_| fitting == 1).ok_or_else(|| match fitting {
            0 => Usage(format!("no worktree fits {names:?}; `deputize worktrees` lists them")),
            _ => Usage(format!(
                "{fitting} worktrees fit {names:?}; give SESSION AGENT, as `deputize worktrees` lists them"
            )),
        })
    }
}

fn row(kept: &KeptWorktree) -> [String; 5] {
    let holds = match &kept.worktree.changes {
        _ if kept.in_use => "in use".into(),
        Some(changes) => format!(
            "{}, {}",
            count(changes.total_files, "file"),
            count(changes.commits.len(), "commit")
        ),
        None => "unknown".into(),
    };
    [
        kept.session.to_string(),
        kept.agent.to_string(),
        output::brief(&kept.label, 30),
        holds,
        kept.workspace.display().to_string(),
    ]
}
