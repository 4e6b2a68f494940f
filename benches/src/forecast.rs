//! How well a profile and one recording predict a real server under other caps.

use std::path::Path;

use anyhow::{Result, ensure};
use deputize::model::{ModelOptions, Protocol, Provider};
use deputize::sim::{Profile, Simulation};
use deputize::{Definition, Failure, Runtime, Session, Status};
use futures::future::try_join_all;

use crate::figure::emit;

const TOPICS: [&str; 8] = [
    "a harbour",
    "an orchard",
    "a bridge",
    "a library",
    "a desert",
    "a market",
    "a glacier",
    "a mill",
];

/// A kind of work for eight delegates, each of whose replies is cut at `output` tokens.
struct Shape {
    name: &'static str,
    output: u32,
    /// The messages that the delegate of this number gets, one after another.
    messages: fn(usize, &str) -> Vec<String>,
}

fn story(topic: &str) -> String {
    format!("Write a story of 2000 words about {topic}.")
}

fn notes(topic: &str, lines: usize) -> String {
    let line = |day| format!("On day {day}, {} people came to see {topic}.\n", day * 37 % 101);
    (0..lines).map(line).collect::<String>() + "Write a long report on these notes."
}

const SHAPES: [Shape; 3] = [
    Shape { name: "writers", output: 64, messages: |_, topic| vec![story(topic)] },
    Shape {
        name: "readers",
        output: 8,
        messages: |number, topic| vec![notes(topic, 6 + 4 * number)],
    },
    Shape {
        name: "talkers",
        output: 16,
        messages: |number, topic| {
            [story(topic)].into_iter().chain(vec![notes(topic, 2); number % 3]).collect()
        },
    },
];

async fn run(url: &str, shape: &Shape, cap: u32) -> Result<(Runtime, Session, f64)> {
    // No run finds the last one's prompts in the server's cache.
    let prompt = format!("{} You are a writer, who never stops early.", fastrand::u32(..));
    let worker = Definition::new("worker", "Writes")
        .prompt(prompt)
        .tools([""; 0])
        .deny(["SendMessage", "AskParent"]);
    let provider = Provider::http(Protocol::OpenAiChat).base_url(url);
    let runtime = Runtime::builder()
        .provider("openai-chat", provider)
        .model("openai-chat:granite")
        // Or a run would write more or less than its recording, which no forecast could know.
        .model_options("openai-chat:granite", ModelOptions::new().extra_body("ignore_eos", true))
        .agent(worker)
        .build()?;
    let session = runtime
        .session()
        .max_concurrent(cap)
        .set("max_output_tokens", shape.output)
        .start()
        .await?;
    let work = async |(number, topic): (usize, &str)| {
        for (step, message) in (shape.messages)(number, topic).into_iter().enumerate() {
            let run = match step {
                0 => session.spawn("worker", message).name(number.to_string()).await?,
                _ => session.run(session.send(number, message).await?),
            };
            let status = run.outcome().await?.status;
            ensure!(
                !matches!(status, Status::Failed { failure: Failure::Provider, .. }),
                "a run {status}"
            );
        }
        Ok(())
    };
    let started = std::time::Instant::now();
    try_join_all(TOPICS.into_iter().enumerate().map(work)).await?;
    Ok((runtime, session, started.elapsed().as_secs_f64()))
}

/// Records each shape at a cap of 1, and sets what that predicts at 2, 4 and 8 beside real sessions.
pub async fn predict(url: &str, profile: &Path) -> Result<()> {
    for shape in &SHAPES {
        let (_runtime, session, took) = run(url, shape, 1).await?;
        emit(&format!("forecast-{}-1", shape.name), took, "s");
        let recorded =
            Simulation::of_session(&session.view()).await?.profile(Profile::load(profile)?);
        for cap in [2, 4, 8] {
            let predicted = recorded.clone().set("max_concurrent", cap)?.run()?;
            let (workload, real) =
                (format!("forecast-{}-{cap}", shape.name), run(url, shape, cap).await?.2);
            let forecast = predicted.forecast.unwrap_or_default();
            emit(&workload, predicted.makespan_s, "s predicted");
            emit(&workload, forecast.low_s, "s at least");
            emit(&workload, forecast.high_s, "s at most");
            emit(&workload, real, "s");
            emit(&workload, 100.0 * (predicted.makespan_s - real) / real, "% error");
        }
    }
    Ok(())
}
