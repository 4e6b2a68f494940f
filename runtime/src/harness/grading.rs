//! From an answer to its grades and its verdict.

use super::check::Kind;
use super::plan::Plan;
use super::{Answer, Check, Grade, Trial, Verdict, judge, workspace};
use crate::Usage;

impl Plan<'_> {
    pub(super) fn checks(&self) -> impl Iterator<Item = &Check> {
        self.task.checks.iter().chain(&self.suite.checks).chain(&self.configuration.checks)
    }

    /// Gives a trial its grades, score and verdict. A check for which `known` has a result is not made.
    pub(super) async fn grade(
        &self,
        answer: &Answer<'_>,
        trial: &mut Trial,
        known: impl Fn(&Check) -> Option<Result<Grade, String>>,
    ) {
        let mut error = workspace::write(answer.workspace, &self.task.hidden_files).err();
        (trial.grades, trial.judge_usage) = (Vec::new(), Usage::default());
        for check in self.checks() {
            if error.is_some() {
                break;
            }
            let grade = match known(check) {
                Some(grade) => grade,
                None => self.make(check, answer, &mut trial.judge_usage).await,
            };
            match grade {
                Ok(grade) => trial.grades.push(grade),
                Err(cause) => error = Some(cause),
            }
        }
        self.suite_run.charge_judge(trial.judge_usage);
        let (total, count) =
            (trial.grades.iter().map(|it| it.score).sum::<f64>(), self.checks().count());
        trial.score = total / count.max(1) as f64;
        // A check that did not hold shows a wrong answer, whatever a later one would have said.
        (trial.verdict, trial.cause) = match (trial.grades.iter().find(|it| !it.holds), error) {
            (Some(fault), _) if fault.model_labelled => {
                (Verdict::Failed, format!("the judge found: {}", fault.reason))
            }
            (Some(fault), _) => (Verdict::Failed, fault.reason.clone()),
            (None, Some(cause)) => (Verdict::Error, cause),
            (None, None) => (Verdict::Passed, String::new()),
        };
    }

    async fn make(
        &self,
        check: &Check,
        answer: &Answer<'_>,
        judge_usage: &mut Usage,
    ) -> Result<Grade, String> {
        let (Kind::Judge(rubric), Some(judge)) = (&check.0, &self.suite_run.judge) else {
            return check.grade(answer, &self.runtime.inner.toolbox.shell).await;
        };
        let (score, reason) =
            judge::grade(judge, [&self.task.prompt, answer.turn.text(), rubric], judge_usage)
                .await?;
        Ok(Grade {
            holds: score >= 1.0,
            reason,
            model_labelled: true,
            ..check.graded(Some(score), None)?
        })
    }
}
