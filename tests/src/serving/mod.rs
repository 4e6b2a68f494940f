//! Agents across programs. These tests use real sockets, and so real time.

mod a2a;
mod guards;
mod mcp;
mod remotes;

use deputize::model::Model;
use deputize::serve::{Listening, Server};

use crate::support::*;

/// Naps for an hour on "nap", asks back on "vague", fails on "fail", and otherwise repeats its mail.
fn obliging() -> impl Model {
    model_fn(|request| async move {
        match request.last_text().unwrap_or_default() {
            last if last.ends_with("nap") => Ok(nap(3600)),
            last if last.ends_with("vague") => Ok(ask_parent("Which one?")),
            last if last.ends_with("fail") => Err(rejection()),
            _ => Ok(say(format!("{} heard: {}", request.origin().definition, user_text(&request)))),
        }
    })
}

fn team(naps: &Naps) -> RuntimeBuilder {
    led_by_all_tools(obliging()).tool(naps.tool()).agent(Definition::new("poet", "Writes verse"))
}

async fn listen(server: Server) -> Listening {
    server.listen(([127, 0, 0, 1], 0)).await.unwrap()
}

fn post(url: &str) -> reqwest::RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client
        .post(url)
        .header("a2a-version", "1.0")
        .header("accept", "application/json, text/event-stream")
}

fn rpc(id: u32, method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn initialize() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    rpc(
        0,
        "initialize",
        &json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
    )
}
