//! Scoring stored answers again, with no call to their agents.

use std::collections::HashMap;

use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::json;

use super::check::Kind;
use super::plan::{Plan, TIMED_OUT};
use super::suite_run::SuiteRun;
use super::{Answer, Check, Results, Suite, Trial, Verdict};
use crate::model::ModelSettings;
use crate::{Error, Turn};

impl Suite {
    /// Puts the answers of earlier results through this suite's checks. Trials of a task or a configuration that it
    /// does not have are left out, and those that gave no answer stay as they were.
    ///
    /// A trial's delegates and files are gone. So `ran` and `not_ran` keep the grades that they gave, and so do commands
    /// and checks of your own where the agents may have changed files. Such a check that is new is the trial's error.
    pub async fn rescore(&self, stored: &Results) -> Result<Results, Error> {
        // Only their sandboxes are needed, so no key is.
        let suite_run = SuiteRun::new(self, |_, mut builder| {
            builder.models = ModelSettings::default();
            builder.build()
        })?;
        let tasks: HashMap<_, _> = self.tasks.iter().map(|it| (&it.id, it)).collect();
        let mut waiting = Vec::new();
        for trial in &stored.trials {
            let team = self
                .configurations
                .iter()
                .zip(&suite_run.runtimes)
                .find(|(it, _)| it.name == trial.configuration);
            if let Some((task, (configuration, runtime))) = tasks.get(&trial.task).zip(team) {
                let plan = Plan {
                    suite: self,
                    suite_run: &suite_run,
                    task,
                    configuration,
                    runtime,
                    repeat: trial.repeat,
                };
                waiting.push(async move { Box::pin(plan.rescore(trial)).await });
            }
        }
        if waiting.is_empty() {
            return Err(Error::setting(
                "rescore",
                "the results have no trial of this suite's tasks and configurations",
            ));
        }
        let (total, mut done) = (waiting.len() as u64, 0);
        let trials = stream::iter(waiting).buffered(self.parallel as usize).inspect(|_| {
            done += 1;
            self.progress.iter().for_each(|tell| tell(done, total));
        });
        let trials: Result<Vec<Trial>, Error> = trials.try_collect().await;
        suite_run.shut_down().await;
        let results = suite_run.results(trials?);
        Ok(Results { usage: results.trials.iter().map(|it| it.usage).sum(), ..results })
    }
}

impl Plan<'_> {
    async fn rescore(self, stored: &Trial) -> Result<Trial, Error> {
        let mut trial = Trial { group: self.task.group.clone(), ..stored.clone() };
        let is_unanswered =
            [TIMED_OUT, "the coordinator "].iter().any(|it| stored.cause.starts_with(it));
        let has_answer = match stored.verdict {
            Verdict::Passed | Verdict::Failed | Verdict::Error => {
                stored.session.is_some() && !is_unanswered
            }
            Verdict::ProviderError | Verdict::Skipped => false,
        };
        if !has_answer {
            return Ok(trial);
        }
        let folder = match self.prepare().await? {
            Ok(folder) => folder,
            Err(cause) => return Ok(Trial { verdict: Verdict::Error, cause, ..trial }),
        };
        let known = |check: &Check| {
            let is_lost = match check.0 {
                Kind::Ran(..) => true,
                Kind::Command(_) => !stored.only_read,
                Kind::Code(..) => !stored.only_read || stored.delegations > 0,
                _ => false,
            };
            let name = check.graded(None, None).ok().filter(|_| is_lost)?.check;
            let grade = stored.grades.iter().find(|it| it.check == name).cloned();
            Some(grade.ok_or_else(|| {
                format!(
                    "the check of {name} needs more than the stored answer, so run the trial again"
                )
            }))
        };
        self.grade(
            &Answer { turn: &turn_of(stored)?, delegates: &[], workspace: folder.path() },
            &mut trial,
            known,
        )
        .await;
        Ok(trial)
    }
}

/// All that a trial has kept of its turn.
fn turn_of(Trial { answer, usage, makespan_s, .. }: &Trial) -> Result<Turn, Error> {
    let millis =
        std::time::Duration::try_from_secs_f64(*makespan_s).unwrap_or_default().as_millis();
    let millis = u64::try_from(millis).unwrap_or(u64::MAX);
    let coordinator = json!({ "status": "completed", "text": answer, "usage": usage, "tool_uses": 0, "duration_ms": millis });
    let turn = json!({
        "turn": 1, "coordinator": coordinator, "usage": usage, "duration_ms": millis,
        "unfinished": [], "questions": [], "returned": [],
    });
    serde_json::from_value(turn).map_err(|error| Error::Internal(error.to_string().into()))
}
