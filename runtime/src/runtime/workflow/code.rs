//! Steps that run the host's code.

use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use deputize_actors::actor::panic_text;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::attempts::{Attempts, Done, Options, step_options};
use super::{Flow, StepKind, WorkflowError, decode, encode};

type Code<'a> = Box<dyn FnMut() -> BoxFuture<'a, Result<Arc<Value>, String>> + Send + 'a>;

/// A step that runs code, from [`Flow::step`]. A panic in the code is a failed attempt.
#[must_use = "nothing is run until this is awaited"]
pub struct Step<'a, T> {
    options: Options,
    unstarted: Option<(Flow, Code<'a>)>,
    running: BoxFuture<'a, Result<T, WorkflowError>>,
}

impl<'a, T> Step<'a, T> {
    pub(super) fn new<E: Display, F>(
        flow: Flow,
        options: Options,
        mut code: impl FnMut() -> F + Send + 'a,
    ) -> Self
    where
        T: Serialize + 'a,
        F: Future<Output = Result<T, E>> + Send + 'a,
    {
        let stored = |result: Result<T, E>| {
            encode(&result.map_err(|error| format!("{error:#}"))?)
                .map_err(|cause| format!("its result cannot be stored: {cause}"))
        };
        let code: Code<'a> = Box::new(move || {
            let running = code();
            Box::pin(async move { stored(running.await) })
        });
        Self {
            options,
            unstarted: Some((flow, code)),
            running: Box::pin(async { std::future::pending().await }),
        }
    }

    step_options!();
}

impl<'a, T: DeserializeOwned + 'a> Future for Step<'a, T> {
    type Output = Result<T, WorkflowError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some((flow, code)) = self.unstarted.take() {
            self.running = Box::pin(run(flow, self.options.clone(), code));
        }
        self.running.poll_unpin(context)
    }
}

impl<T> fmt::Debug for Step<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Step").field(&self.options).finish()
    }
}

async fn run<T: DeserializeOwned>(
    flow: Flow,
    options: Options,
    mut code: Code<'_>,
) -> Result<T, WorkflowError> {
    let key = options.key.clone();
    let mut attempts = Attempts::new(&flow, options, StepKind::Code)?;
    while let Some(attempt) = attempts.next().await {
        let running = async {
            attempt.start(None).await;
            let ran = AssertUnwindSafe(async { code().await }).catch_unwind().await;
            let output = ran.map_err(|panic| format!("it panicked: {}", panic_text(&*panic)))??;
            Ok(Done { output, memory: None })
        };
        attempts.make(running).await;
    }
    decode(&key, &*attempts.result()?)
}
