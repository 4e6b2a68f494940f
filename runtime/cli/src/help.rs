//! `--help`, with the commands and the flags grouped by job.

use std::fmt::Write;

use clap::{Arg, Command};

type Groups = &'static [(&'static str, &'static str)];

const COMMANDS: Groups = &[
    ("Start", "demo init check trust"),
    ("Run a team", "run resume chat console"),
    ("Decide and steer", "approvals approve deny answer send stop"),
    ("Look back", "sessions show report replay branch worktrees"),
    ("Measure and plan", "bench sim calibrate"),
    ("Serve", "serve worker submit"),
    ("Set up", "agents budget mcp completions"),
];

const FLAGS: Groups = &[
    ("Model", "model base-url config"),
    ("Team", "agent agents team remote bare"),
    ("Limits", "max-concurrent set"),
    ("Session", "journal session label last retry"),
    ("Prompt", "file schema"),
    ("Output", "json csv report result strict"),
    ("Experiment", "seed seeds sweep goal limit sample"),
];

/// A command with no more flags than this is easier to read as one list.
const FEW_FLAGS: usize = 10;

pub(crate) fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (header, literal, mut list) = (*styles.get_header(), *styles.get_literal(), String::new());
    for (job, names) in COMMANDS {
        let _ = writeln!(list, "{header}{job}:{header:#}");
        for name in names.split(' ') {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:<11}{literal:#}  {about}");
        }
        list.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).mut_subcommands(|command| {
        if command.get_arguments().count() > FEW_FLAGS {
            command.mut_args(under_its_job)
        } else {
            command
        }
    })
}

fn under_its_job(flag: Arg) -> Arg {
    let has_it =
        |(_, names): &&(&str, &str)| names.split(' ').any(|it| flag.get_long() == Some(it));
    match FLAGS.iter().find(has_it) {
        Some(&(job, _)) => flag.help_heading(job),
        None => flag,
    }
}
