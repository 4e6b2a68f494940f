//! Short ways to write what a model does, and tools that show what was done to them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn say(text: impl Into<Arc<str>>) -> Reply {
    Reply::text(text)
}

pub(crate) fn after(seconds: u64, step: impl Into<Step>) -> Step {
    Step::after(secs(seconds), step)
}

/// The arguments of an `Agent` call for a named delegate in the background.
pub(crate) fn background(name: &str) -> Value {
    json!({ "name": name, "description": format!("{name}'s work"), "prompt": format!("Task of {name}") })
}

pub(crate) fn foreground(name: &str) -> Value {
    with(background(name), &json!({ "run_in_background": false }))
}

/// A JSON object with more fields.
pub(crate) fn with(mut object: Value, more: &Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub(crate) fn spawn(name: &str) -> Reply {
    Reply::call("Agent", background(name))
}

pub(crate) fn spawn_and_wait(name: &str) -> Reply {
    Reply::call("Agent", foreground(name))
}

/// One reply that starts `count` delegates named `w0`, `w1` and so on, all described as `worker`.
pub(crate) fn spawn_workers(count: usize) -> Reply {
    (0..count).fold(Reply::default(), |reply, index| {
        let arguments = with(background(&format!("w{index}")), &json!({ "description": "worker" }));
        reply.and_call("Agent", arguments)
    })
}

pub(crate) fn send(to: &str, message: &str) -> Reply {
    Reply::call("SendMessage", json!({ "to": to, "message": message }))
}

pub(crate) fn ask_parent(question: &str) -> Reply {
    Reply::call("AskParent", json!({ "question": question }))
}

pub(crate) fn nap(seconds: u64) -> Reply {
    Reply::call("nap", json!({ "seconds": seconds }))
}

pub(crate) fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Unavailable, "overloaded")
}

pub(crate) fn rejection() -> ModelError {
    ModelError::new(ModelErrorKind::Rejected, "bad request")
}

/// Counts the calls of the `nap` tool, which sleeps.
#[derive(Clone, Default)]
pub(crate) struct Naps {
    started: Arc<AtomicUsize>,
    finished: Arc<AtomicUsize>,
    /// Each call in flight holds a clone.
    live: Arc<()>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nap {
    seconds: u64,
}

impl Naps {
    pub(crate) fn tool(&self) -> Tool {
        let (started, finished) = (self.started.clone(), self.finished.clone());
        let live = Arc::downgrade(&self.live);
        Tool::from_fn("nap", "Sleeps", move |Nap { seconds }| {
            started.fetch_add(1, Ordering::SeqCst);
            let (live, finished) = (live.upgrade(), finished.clone());
            async move {
                sleep(secs(seconds)).await;
                finished.fetch_add(1, Ordering::SeqCst);
                drop(live);
                Ok("rested")
            }
        })
    }

    pub(crate) fn started(&self) -> usize {
        self.started.load(Ordering::SeqCst)
    }

    pub(crate) fn finished(&self) -> usize {
        self.finished.load(Ordering::SeqCst)
    }

    pub(crate) fn in_flight(&self) -> usize {
        Arc::strong_count(&self.live) - 1
    }
}

/// The text of every user message of a request.
pub(crate) fn user_text(request: &Request) -> String {
    let text = |message: &Message| match message {
        Message::User(text) => Some(text.to_string()),
        _ => None,
    };
    request.messages().iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

pub(crate) fn tool_names(request: &Request) -> Vec<&str> {
    request.tools().map(|tool| &*tool.name).collect()
}

/// How many replies an agent has given.
pub(crate) fn replies(request: &Request) -> usize {
    request.messages().iter().filter(|it| matches!(it, Message::Assistant(_))).count()
}
