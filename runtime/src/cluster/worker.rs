//! A process's share of the cluster's work.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use temporalio_sdk::WorkerOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use tokio::sync::{oneshot, watch};

use super::Cluster;
use super::activity::{Code, SessionActivity};
use super::attempt::HEARTBEAT;
use super::journal_watch;
use super::placement::Placement;
use crate::Error;
use crate::runtime::session::{SessionBuilder, SessionTemplate};
use crate::runtime::workflow::{Flow, Workflow, WorkflowBuilder};

/// How long a session's bookkeeping waits for the worker that last did it, which may have died.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);
const BOOKKEEPING_SLOTS: usize = 100;

/// Hosts sessions for a [`Cluster`], with its runtime's models, tools and definitions.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    cluster: Cluster,
    host: SessionActivity,
    max_sessions: usize,
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker")
            .field("cluster", &self.cluster)
            .field("max_sessions", &self.max_sessions)
            .finish_non_exhaustive()
    }
}

impl Worker {
    pub(super) fn new(cluster: Cluster) -> Self {
        let host = SessionActivity {
            folds: Arc::default(),
            prompts: Arc::default(),
            runtime: cluster.runtime.clone(),
            template: SessionTemplate::default(),
            workflows: [].into(),
            is_cut_off: watch::Sender::new(false),
        };
        Self { cluster, host, max_sessions: 200 }
    }

    /// Sets up each session that it starts: its workspace, coordinator, limits and labels.
    pub fn session(
        mut self,
        describe: impl Fn(SessionBuilder) -> SessionBuilder + Send + Sync + 'static,
    ) -> Self {
        self.host.template = SessionTemplate::new(describe);
        self
    }

    /// Bounds the sessions that it hosts at once. Those that only wait do not count. The default is 200, and the least is 1.
    pub fn max_sessions(self, sessions: usize) -> Self {
        Self { max_sessions: sessions.clamp(1, 1 << 20), ..self }
    }

    /// Gives it the code of a durable workflow. Every worker of the queue needs the same.
    pub fn workflow<I, O, E, F>(
        mut self,
        name: &str,
        code: impl Fn(Flow, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: Serialize + DeserializeOwned + Send + 'static,
        O: Serialize + DeserializeOwned + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        let (code, workflow) = (Arc::new(code), name.to_owned());
        let start: Code = Arc::new(move |builder: WorkflowBuilder, input: Arc<Value>| {
            let (code, workflow) = (code.clone(), workflow.clone());
            async move {
                let misfit = |error| Error::WorkflowRefused {
                    workflow,
                    cause: format!("its input does not fit: {error}"),
                };
                let input = I::deserialize(&*input).map_err(misfit)?;
                builder
                    .start(move |flow, input| code(flow, input), input)
                    .await
                    .map(Workflow::untyped)
            }
            .boxed()
        });
        self.host.workflows.insert(name.into(), start);
        self
    }

    /// Works until `stop` resolves or this is dropped. It then suspends its sessions and hands them to
    /// other workers, which make again the calls that were in flight.
    pub async fn run(self, stop: impl Future) -> Result<(), Error> {
        let (cluster, tokio) = (self.cluster.clone(), tokio::runtime::Handle::current());
        let (working, stopped) = oneshot::channel::<()>();
        // Temporal's worker cannot move between threads, so it gets one of its own.
        let mut work = tokio::task::spawn_blocking(move || tokio.block_on(self.work(stopped)));
        let ended = tokio::select! {
            biased;
            ended = &mut work => ended,
            _ = stop => {
                drop(working);
                work.await
            }
        };
        ended
            .unwrap_or_else(|panic| Err(panic.to_string()))
            .map_err(|cause| cluster.fault(format_args!("stopped this worker: {cause}")))
    }

    /// A worker that has lost the journal takes no jobs, so that they go to those that have it.
    async fn work(self, stopped: oneshot::Receiver<()>) -> Result<(), String> {
        let stopped = stopped.map(drop).shared();
        loop {
            let cut_off = async {
                journal_watch::until_cut_off(&self.cluster).await;
                tracing::warn!(target: "deputize::cluster", "this worker cannot reach the journal, and gives up its sessions until it can");
                self.host.is_cut_off.send_replace(true);
            };
            self.take_jobs(select(stopped.clone(), Box::pin(cut_off))).await?;
            tokio::select! {
                biased;
                () = stopped.clone() => return Ok(()),
                _ = journal_watch::unread(&self.cluster) => self.host.is_cut_off.send_replace(false),
            };
        }
    }

    async fn take_jobs(&self, until: impl Future) -> Result<(), String> {
        let words = |error: &dyn std::fmt::Display| format!("{error:#}");
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.max_sessions))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(BOOKKEEPING_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(&self.cluster.temporal.queue)
            .register_workflow::<Placement>()
            .map_err(|error| words(&error))?
            .register_activities(self.host.clone())
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .graceful_shutdown_period(Duration::ZERO);
        let core = temporalio_sdk::Runtime::from_current_tokio(
            temporalio_sdk::runtime::RuntimeOptions::default(),
        )
        .map_err(|error| words(&error))?;
        let mut worker =
            temporalio_sdk::Worker::new(&core, self.cluster.client.clone(), options.build())
                .map_err(|error| words(&error))?;
        let shut_down = worker.shutdown_handle();
        let watch = async {
            until.await;
            shut_down();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = worker.run() => ended.map_err(|error| words(&error)),
            never = watch => never,
        }
    }
}
