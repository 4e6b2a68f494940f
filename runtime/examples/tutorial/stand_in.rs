//! A few rules in place of a model. Like a model, they see only the request.

use deputize::model::{Model, Reply, Request};
use deputize::testing::model_fn;
use serde_json::json;

pub(crate) fn model() -> impl Model {
    model_fn(|request| async move {
        let is_clerk = request.origin().parent.is_some();
        Ok(if is_clerk { clerk(&request) } else { coordinator(&request) })
    })
}

fn coordinator(request: &Request) -> Reply {
    if !request.last_results().is_empty() {
        return Reply::text("I am waiting for the clerks.");
    }
    let mail = request.last_text().unwrap_or_default();
    let results = mail.split("<result>").filter_map(|it| Some(it.split_once("</result>")?.0));
    let mut reports: Vec<&str> = results.collect();
    reports.sort_unstable();
    if !reports.is_empty() {
        return Reply::text(reports.join("\n"));
    }
    ["kettles", "toasters", "teapots"].iter().fold(Reply::default(), |reply, item| {
        let task = json!({ "subagent_type": "clerk", "description": item, "prompt": item });
        reply.and_call("Agent", task)
    })
}

fn clerk(request: &Request) -> Reply {
    let item = &request.origin().task;
    let has = |tool: &str| request.tools().any(|it| &*it.name == tool);
    match request.last_results() {
        [] if has("count") => Reply::call("count", json!({ "item": item })),
        [] => Reply::text(format!("{item}: I have no way to count them")),
        [last, ..] if &*last.content == "0" && has("order") => {
            Reply::call("order", json!({ "item": item }))
        }
        [last, ..] => Reply::text(format!("{item}: {}", last.content)),
    }
}
