//! Every command and flag. Scripts rely on them, so a line that leaves the snapshot is a break.

use std::fmt::Write;

use crate::support::cli::Cli;
use crate::support::*;

#[tokio::test]
async fn commands_keep_their_flags() {
    let (cli, mut pending, mut surface) = (Cli::new(&[]), vec![String::new()], String::new());
    while let Some(command) = pending.pop() {
        let (help, mut section) = (cli.run(&format!("{command} --help")).await.ok(), String::new());
        let (mut flags, mut subcommands) = (Vec::new(), Vec::new());
        for line in help.lines() {
            let (indent, text) = (line.len() - line.trim_start().len(), line.trim_start());
            let first = text.split("  ").next().unwrap();
            match indent {
                0 if !text.is_empty() => section = text.into(),
                2 if first != "help"
                    && (section == "Commands:" || command.is_empty() && section != "Options:") =>
                {
                    subcommands.push(format!("{command} {first}"));
                }
                2 | 6 if text.starts_with(['-', '<', '[']) && !first.ends_with("--help") => {
                    flags.push(first);
                }
                _ => {}
            }
        }
        for flag in flags {
            writeln!(surface, "deputize{command} {flag}").unwrap();
        }
        pending.extend(subcommands.into_iter().rev());
    }
    insta::assert_snapshot!(surface);
}

#[tokio::test]
async fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has!(
            Cli::new(&[]).run(&format!("completions {shell}")).await.ok(),
            "max-concurrent",
            "submit"
        );
    }
}

#[tokio::test]
async fn help_groups_every_command_and_the_flags_of_long_ones_by_job() {
    let cli = Cli::new(&[]);
    let (help, fish) = (cli.run("--help").await.ok(), cli.run("completions fish").await.ok());

    let offers = fish.lines().filter(|it| it.contains("needs_command\" -f"));
    let all: Vec<_> = offers.filter_map(|it| it.split("-a \"").nth(1)?.split('"').next()).collect();
    assert!(all.len() > 20);
    for command in all.iter().filter(|it| **it != "help") {
        assert_has!(help, format!("\n  {command} "));
    }
    assert_has!(help, "Run a team:\n  run ");
    assert_has!(cli.run("run -h").await.ok(), "Model:\n      --model", "Limits:", "Permissions:");
}
