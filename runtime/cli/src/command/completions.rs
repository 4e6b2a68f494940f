//! `deputize completions`.

use anyhow::Result;
use clap::CommandFactory;

use crate::exit::Exit;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize completions bash > ~/.local/share/bash-completion/completions/deputize
  deputize completions fish > ~/.config/fish/completions/deputize.fish")]
pub(crate) struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn run(&self) -> Result<Exit> {
        // Into memory, since the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "deputize", &mut script);
        output::answer(String::from_utf8(script)?.trim_end())?;
        Ok(Exit::Success)
    }
}
