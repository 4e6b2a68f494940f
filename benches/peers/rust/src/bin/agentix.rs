//! agentix, whose agent loop a tool runs again for each delegate. Usage: `agentix served JOB`.
//! It takes no model but one over HTTP.
use agentix::{AgentEvent, Content, Message, Request, Tool, tool};
use futures::StreamExt;
use peers::job::{self, JOB};
use peers::{COORDINATOR, DELEGATE, Peer};
use reqwest::Client;

async fn ask(http: &Client, system: &str, tools: impl Tool + 'static, prompt: &str) -> String {
    // Its manual names this provider for any server of Chat Completions.
    let request =
        Request::openrouter("unused").base_url(&JOB.url).model("scripted").system_prompt(system);
    let history = vec![Message::User(vec![Content::text(prompt)])];
    let mut events = agentix::agent(tools, http.clone(), request, history, None);
    let mut answer = String::new();
    while let Some(event) = events.next().await {
        match event {
            AgentEvent::Token(piece) => answer.push_str(&piece),
            AgentEvent::Error(error) => panic!("{error}"),
            _ => {}
        }
    }
    answer
}

struct Files;

#[tool]
impl Tool for Files {
    /// Read a file.
    async fn read_file(&self, path: String) -> Vec<Content> {
        vec![Content::text(job::read_file(&path))]
    }
}

struct Team(Client);

#[tool]
impl Tool for Team {
    /// Delegate a task.
    async fn delegate(&self, task: String) -> Vec<Content> {
        vec![Content::text(ask(&self.0, DELEGATE, Files, &task).await)]
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (peer, http) = (Peer { name: "agentix", version: "0.31.0" }, Client::new());
    job::run(&peer, async |prompt| ask(&http, COORDINATOR, Team(http.clone()), prompt).await).await;
}
