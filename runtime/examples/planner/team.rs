//! The planner's agents. The forecast and the preferences are samples.

use std::convert::Infallible;

use deputize::workflow::Memory;
use deputize::{Definition, Runtime, RuntimeBuilder, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

pub(crate) fn builder() -> RuntimeBuilder {
    let agent =
        |name: &str, prompt: &str| Definition::new(name, prompt).tools([""; 0]).max_turns(4);
    let selector =
        "Choose the specialists that a request needs, from weather, activity and budget.";
    let forecast =
        Tool::from_fn("forecast", "Tomorrow's weather in a city", |Place { city }| async move {
            Ok(format!("Sample forecast for {city}: sunny until a shower at four, 21 °C"))
        });
    Runtime::builder()
        .agent(agent("selector", selector).memory(Memory::none()))
        .agent(
            agent(
                "weather",
                "Get the forecast, and say in one sentence what it means for the day.",
            )
            .tools(["forecast"]),
        )
        .agent(agent(
            "activity",
            "Suggest two things to do that suit the traveller, in two sentences.",
        ))
        .agent(agent("budget", "Estimate the day's cost in one sentence."))
        .agent(agent("summariser", "Combine the conversation's replies into a short brief."))
        .tool(forecast.read_only())
        .agent_context("activity", |_request| async {
            Ok::<_, Infallible>("The traveller likes walking and museums.".into())
        })
}
