//! Stands in for a model. Each reply is made from what the agent was sent.

use deputize::model::{Model, Reply, Request};
use deputize::testing::model_fn;
use serde_json::json;

pub(crate) fn model() -> impl Model {
    model_fn(|request| std::future::ready(Ok(reply(&request))))
}

fn reply(request: &Request) -> Reply {
    let task = &request.origin().task;
    let city =
        task.rsplit_once("Plan a day in ").map_or("", |(_, rest)| rest.trim_end_matches('.'));
    match (&*request.origin().definition, request.last_results()) {
        ("selector", _) => {
            let selection = json!({ "specialists": ["weather", "activity", "astrology"], "reason": "No budget was asked for." });
            Reply::text(format!("```json\n{selection}\n```"))
        }
        ("weather", []) => Reply::call("forecast", json!({ "city": city })),
        ("weather", [forecast, ..]) => {
            Reply::text(format!("{}. Be indoors by then.", forecast.content))
        }
        ("activity", _) => Reply::text(format!(
            "{} So walk old {city}, then see a museum.",
            tagged(task, "context").concat()
        )),
        ("budget", _) => Reply::text("Allow for two meals and a ticket."),
        _ => Reply::text(format!("Your brief:\n- {}", tagged(task, "reply").join("\n- "))),
    }
}

fn tagged<'a>(text: &'a str, tag: &str) -> Vec<&'a str> {
    text.split(&format!("<{tag}>")).skip(1).filter_map(|rest| rest.split('<').next()).collect()
}
