//! One model call, from the machine's request to what it came to.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::job::JobActor;
use super::metrics;
use super::spans::CallSpan;
use super::tool_job::guarded;
use crate::machine::{CallTag, Outage, WorkResult, mend_calls};
use crate::port::{DelegationHook, DeltaSink};
use crate::profile::Profile;
use crate::protocol::{ModelError, ModelErrorKind, Reply, Request, ToolCall};

pub(super) struct ModelJob {
    pub(super) tag: CallTag,
    pub(super) request: Request,
    pub(super) profile: Arc<Profile>,
    pub(super) has_files: bool,
    pub(super) budgets: Vec<String>,
    pub(super) patience: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) span: CallSpan,
}

impl ModelJob {
    /// `None` if the session ended before the call was made.
    pub(super) async fn run(&mut self, actor: &JobActor) -> Option<WorkResult> {
        let (tag, shared) = (self.tag, &actor.shared);
        let provider = self.request.model().provider();
        let Some(gateway) = shared.ports.providers.get(provider) else {
            let message = format!("this runtime has no provider named {provider:?}; add it");
            let error = ModelError::new(ModelErrorKind::NotConfigured, message);
            return Some(self.ended(Err(error), Outage::default()));
        };
        let on_hold = |is_held| actor.report(WorkResult::ModelHeld(tag, is_held));
        let admission = match gateway.admit(&self.request, self.patience, on_hold).await {
            Ok(admission) => admission,
            Err(error) => {
                return Some(self.ended(Err(error), gateway.outage(self.request.model())));
            }
        };
        // Only now, since others may have spent a budget while this call waited its turn.
        let prepared = match shared.store.spent_budget(&self.budgets, &self.request).await {
            Ok(Some(budget)) => return Some(WorkResult::BudgetSpent(tag, budget)),
            Ok(None) if self.has_files => Box::pin(shared.store.fill(&mut self.request)).await,
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        if let Err(error) = prepared {
            return Some(self.ended(Err(error), Outage::default()));
        }
        if shared.has_ended() {
            return None;
        }
        let mut deltas = DeltaSink::new(tag.agent, tag.seq, shared.deltas.clone());
        if self.request.origin().is_remote() {
            let actor = actor.clone();
            deltas.on_attach(move |task| actor.report(WorkResult::RemoteAttached(tag, task)));
        }
        let began = (metrics::are_wanted() || !self.span.span.is_none()).then(|| {
            deltas.want_facts();
            deltas.facts(|it| it.max_tokens = self.request.max_output_tokens());
            Instant::now()
        });
        let mut result = gateway.call(admission, &self.request, &deltas, self.stall_timeout).await;
        if let Some((facts, began)) = deltas.take_facts().zip(began) {
            self.span.note(&facts, began);
            metrics::model_call(self.request.model(), &facts, began, &result);
        }
        for warning in deltas.take_warnings() {
            actor.report(WorkResult::ModelWarning(tag.agent, warning));
        }
        if let Some((reply, delegation_hook)) =
            result.as_mut().ok().zip(shared.ports.delegation_hook.as_deref())
        {
            Box::pin(self.judge_delegations(reply, delegation_hook)).await;
        }
        let outage =
            if result.is_ok() { Outage::default() } else { gateway.outage(self.request.model()) };
        Some(self.ended(result, outage))
    }

    fn ended(&self, result: Result<Reply, ModelError>, outage: Outage) -> WorkResult {
        self.span.replied(&result);
        WorkResult::Model(self.tag, result, outage)
    }

    /// Shows the host each call of a delegation tool as it would be carried out.
    async fn judge_delegations(&self, reply: &mut Reply, delegation_hook: &dyn DelegationHook) {
        if self.request.is_compaction() {
            return;
        }
        mend_calls(reply, self.tag.seq, &self.profile);
        for call in &mut reply.calls {
            let grant = self.profile.grant(&call.name).filter(|it| it.delegation.is_some());
            let Some(grant) = grant else { continue };
            let shown = ToolCall { name: grant.spec.name.clone(), ..call.clone() };
            let verdict =
                guarded(self.stall_timeout, delegation_hook.judge(&self.request, &shown)).await;
            call.refusal = verdict.err().map(Arc::from);
        }
    }
}
