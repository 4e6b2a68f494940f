//! The benchmark harness.

mod checks;
mod command;
mod iterating;
mod rivals;
mod statistics;
mod task_files;
mod templates;
mod trials;

use deputize::harness::{Configuration, Results, Verdict};

use crate::support::*;

/// A configuration whose model answers each call after a second, with 100 tokens.
fn answering(
    name: &str,
    answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Configuration {
    let answer = Arc::new(answer);
    Configuration::new(name, move |builder| {
        let answer = answer.clone();
        builder.model(model_fn(move |request| {
            let reply = answer(&request).usage(Usage::new(90, 10));
            async move {
                sleep(secs(1)).await;
                Ok(reply)
            }
        }))
    })
}

/// Gives its prompt back at once.
fn parrot() -> Configuration {
    Configuration::new("parrot", |builder| {
        builder.model(model_fn(|request| async move { Ok(say(user_text(&request))) }))
    })
}

fn verdicts(results: &Results) -> Vec<Verdict> {
    results.trials.iter().map(|trial| trial.verdict).collect()
}
