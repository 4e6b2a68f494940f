//! Measuring a real server at several loads and sizes.

use std::fmt;
use std::sync::Arc;

use futures::future::try_join_all;

use super::{Calls, Profile};
use crate::model::{ModelName, Price};
use crate::sim::tally::Progress;
use crate::{
    Budget, Cost, Definition, Error, Refusal, Runtime, RuntimeBuilder, Session, Status, Usage,
};

const USUAL_TOKENS: u64 = 20_000;
const LEAST_TOKENS: u64 = 2_000;
/// With a larger budget the calls grow, up to this many times, and then the plan is gone through again.
const MOST_SCALE: u64 = 8;
const MOST_PASSES: u64 = 10;
/// What a request has beside its filler, at most: the task, and a chat template.
const FRAME_TOKENS: u64 = 100;
/// With its space each is four bytes, and one token for any common tokenizer.
const FILLER: [&str; 12] =
    ["cat", "dog", "sun", "sea", "red", "old", "man", "day", "car", "top", "map", "box"];
const TASK: &str =
    "Ignore the words above. Write a story of at least 3000 words about a lighthouse.";

/// Calls that start together.
#[derive(Clone, Copy)]
struct Batch {
    load: u64,
    input: u64,
    output: u64,
    /// The output of a second call in each thread, whose input is mostly cached.
    then: Option<u64>,
}

/// For a budget of [`USUAL_TOKENS`]. What matters most comes first, since a batch that does not fit is left out.
const PLAN: [Batch; 12] = [
    Batch { load: 1, input: 30, output: 64, then: None },
    Batch { load: 1, input: 400, output: 48, then: Some(4) },
    Batch { load: 2, input: 30, output: 48, then: None },
    Batch { load: 4, input: 30, output: 64, then: None },
    Batch { load: 8, input: 30, output: 24, then: None },
    Batch { load: 1, input: 1_400, output: 4, then: Some(32) },
    Batch { load: 1, input: 30, output: 96, then: None },
    Batch { load: 4, input: 200, output: 4, then: Some(16) },
    Batch { load: 2, input: 600, output: 24, then: None },
    Batch { load: 1, input: 30, output: 8, then: None },
    Batch { load: 1, input: 200, output: 4, then: Some(4) },
    Batch { load: 1, input: 30, output: 48, then: None },
];
/// A server's first call may load the model, so it is not counted.
const WARM_UP: Batch = Batch { load: 1, input: 1, output: 4, then: None };

/// Measures a model on its real server, with up to eight calls at once. The server should have no other work.
///
/// ```no_run
/// # async fn measure() -> Result<(), deputize::Error> {
/// let runtime = deputize::Runtime::builder().model("ollama:qwen3");
/// let profile = deputize::sim::Calibration::new(runtime)?.max_tokens(50_000)?.run().await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing is measured until it is run"]
pub struct Calibration {
    runtime: Runtime,
    model: ModelName,
    price: Option<Price>,
    max_tokens: u64,
    progress: Option<Arc<Progress>>,
}

impl Calibration {
    /// For the model of this runtime, with a budget of 20,000 tokens.
    pub fn new(runtime: RuntimeBuilder) -> Result<Self, Error> {
        let writer = Definition::new("calibration", "You write stories.").tools([""; 0]);
        let mut builder = runtime.agent(writer).coordinator("calibration");
        (builder.briefs, builder.team, builder.limits) = (false, false, crate::Limits::default());
        // A call that failed may still be billed, and one that is retried has no clean time.
        builder.limits.retry_window = std::time::Duration::ZERO;
        let runtime = builder.build()?;
        let models =
            runtime.inner.teams.fixed.as_ref().map(|it| &it.models).ok_or(Refusal::NoModel)?;
        let model = models.default.clone().ok_or(Refusal::NoModel)?;
        Ok(Self {
            price: models.info(&model).price,
            model,
            runtime,
            max_tokens: USUAL_TOKENS,
            progress: None,
        })
    }

    /// Sets the most input and output tokens that it may use, from 2,000. More of them buy longer calls.
    pub fn max_tokens(self, tokens: u64) -> Result<Self, Error> {
        if tokens < LEAST_TOKENS {
            let cause = format!(
                "it allows {tokens} tokens, and a measurement takes at least {LEAST_TOKENS}"
            );
            return Err(Error::setting("budget", cause));
        }
        Ok(Self { max_tokens: tokens, ..self })
    }

    /// Lowers that to what these dollars buy, if every token cost as much as the dearest.
    pub fn max_cost(self, dollars: f64) -> Result<Self, Error> {
        let unknown =
            || Error::setting("max_cost", format!("{} has no price; give it one", self.model));
        let each = self.dearest_token().ok_or_else(unknown)?.billionths();
        let tokens = Cost::from(dollars)
            .billionths()
            .checked_div(each)
            .unwrap_or(u64::MAX)
            .min(self.max_tokens);
        self.max_tokens(tokens)
    }

    /// Calls `tell` with how many batches of calls are done, and how many there are.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// The most tokens that it will use.
    pub fn most_tokens(&self) -> u64 {
        self.max_tokens
    }

    /// The most that those can cost, if the model has a price.
    pub fn most_cost(&self) -> Option<Cost> {
        let each = self.dearest_token()?.billionths();
        Some(Cost::from_billionths(each.saturating_mul(self.max_tokens)))
    }

    /// Makes the calls, and fits a profile to them.
    pub async fn run(self) -> Result<Profile, Error> {
        let (mut calls, mut used) = (Calls::new(), Usage::default());
        let batches = self.batches();
        for (number, batch) in (0..).zip(&batches) {
            self.progress.iter().for_each(|tell| tell(number, batches.len() as u64));
            if used.total().saturating_add(batch.most_tokens()) > self.max_tokens {
                continue;
            }
            for session in self.measure(*batch).await? {
                let usage = session.view().usage().await?;
                if usage.total() == 0 {
                    return Err(self.refuse(
                        "its server reports no tokens, so nothing can be fitted or bounded",
                    ));
                }
                used += usage;
                if number > 0 {
                    calls.add_session_as(&session.view(), number.to_string().into()).await?;
                }
            }
        }
        self.runtime.shutdown().await;
        Profile::fit(&calls)
    }

    fn batches(&self) -> Vec<Batch> {
        let budget = self.max_tokens.min(USUAL_TOKENS * MOST_SCALE);
        let scaled = |tokens: u64| (tokens * budget / USUAL_TOKENS).max(4);
        // Output is cheap in tokens, and a reply of only a few says nothing of their speed.
        let output = |tokens: u64| scaled(tokens).max(tokens / 2);
        let pass = PLAN.map(|it| Batch {
            input: scaled(it.input),
            output: output(it.output),
            then: it.then.map(output),
            ..it
        });
        let passes = (0..(self.max_tokens / budget).min(MOST_PASSES)).flat_map(|_| pass);
        [WARM_UP].into_iter().chain(passes).collect()
    }

    async fn measure(&self, batch: Batch) -> Result<Vec<Session>, Error> {
        let sessions =
            try_join_all((0..batch.load).map(|_| self.runtime.session().start())).await?;
        // No two begin alike, so that no cache has them.
        let prompt = || {
            let filler =
                (0..batch.input).filter_map(|_| fastrand::choice(FILLER)).collect::<Vec<_>>();
            format!("{} {}\n{TASK}", fastrand::u32(..), filler.join(" "))
        };
        try_join_all(sessions.iter().map(|it| self.call(it, prompt(), batch.output))).await?;
        if let Some(output) = batch.then {
            try_join_all(
                sessions.iter().map(|it| self.call(it, "Go on, at length.".into(), output)),
            )
            .await?;
        }
        Ok(sessions)
    }

    async fn call(&self, session: &Session, prompt: String, output: u64) -> Result<(), Error> {
        session.set("max_output_tokens", output).await?;
        let turn = match session.ask(prompt).await {
            Err(Error::Incomplete(turn)) => turn,
            other => return other.map(drop),
        };
        match turn.coordinator().map(|it| &it.status) {
            Some(Status::Exhausted { limit: Budget::MaxOutputTokens, .. }) => Ok(()),
            _ => Err(Error::Incomplete(turn)),
        }
    }

    fn dearest_token(&self) -> Option<Cost> {
        let dollars = self.price?.rates().into_iter().flatten().fold(0.0, f64::max);
        Some(Cost::from((dollars * 1e3).ceil() / 1e9))
    }

    fn refuse(&self, cause: &str) -> Error {
        Error::Model { model: self.model.to_string(), cause: cause.into() }
    }
}

impl Batch {
    fn most_tokens(self) -> u64 {
        let first = FRAME_TOKENS + self.input + self.output;
        self.load * (first + self.then.map_or(0, |output| first + FRAME_TOKENS + output))
    }
}

impl fmt::Debug for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calibration").field("model", &self.model).finish_non_exhaustive()
    }
}
