//! The tutorial's code is that of two programs, which are run here as the tutorial runs them.

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::cli::{Cli, Ran};
use crate::support::*;

const PAGE: &str = include_str!("../../docs/tutorial.md");
const SOURCES: [&str; 3] = [
    include_str!("../../runtime/examples/tutorial/first.rs"),
    include_str!("../../runtime/examples/tutorial/main.rs"),
    include_str!("../../runtime/examples/tutorial/stand_in.rs"),
];

#[test]
fn each_block_of_rust_is_a_piece_of_the_examples() {
    let blocks: Vec<_> =
        PAGE.split("```rust\n").skip(1).map(|it| it.split("```").next().unwrap()).collect();
    assert!(blocks.len() > 5);
    for block in blocks {
        assert!(SOURCES.iter().any(|source| source.contains(block)), "no example has:\n{block}");
    }
}

#[tokio::test]
async fn the_first_team_prints_what_the_page_says() {
    let cli = Cli::new(&[]);
    let child = cli.command(env!("CARGO_BIN_EXE_tutorial-first"), "").spawn().unwrap();

    let printed = Ran::of(child).await.ok();

    assert_eq!(printed.lines().count(), 3);
    printed.lines().for_each(|line| assert_has!(PAGE, line));
}

#[tokio::test]
async fn the_last_program_is_killed_resumed_and_approved_from_outside() {
    let cli = Cli::new(&[]);
    let start = |id: &str| cli.command(env!("CARGO_BIN_EXE_tutorial-last"), id).spawn().unwrap();
    let mut first = start("");
    let mut lines = BufReader::new(first.stdout.take().unwrap()).lines();
    let id = lines.next_line().await.unwrap().unwrap().replace("Session ", "");
    let mut followed = cli.spawn(&format!("show {id} --follow --json --journal shop.db"));
    let mut events = BufReader::new(followed.stdout.take().unwrap()).lines();
    let mut until = async |kind: &str| {
        while !events.next_line().await.unwrap().unwrap().contains(&format!(r#""type":"{kind}""#)) {
        }
    };
    until("run.finished").await;
    until("run.finished").await;
    first.kill().await.unwrap();

    let second = start(&id);
    until("approval.requested").await;
    cli.run(&format!("approve {id} 1 --journal shop.db")).await.ok();

    let printed = Ran::of(second).await.ok();
    assert_eq!(printed.matches("Counting").count(), 1);
    assert_has!(
        printed,
        "Counting teapots",
        "kettles: 12",
        "teapots: none were left, so more are ordered"
    );
}
