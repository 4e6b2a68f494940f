//! The program around a seed's session. It does its acts, takes the session up again after each fault, and when
//! the faults stop, sees that it comes to rest.

use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::{Ended, SessionHandle};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::acts::{Act, Drawer, decider_of};
use super::checks::Fault;
use super::feature::Feature;
use super::ledger::{Answer, Process, World};
use super::script::{While, brief};
use super::workflow::{self, SIGNAL};
use crate::command::{HostCommand, HostReply, Spawn};
use crate::hook::Decision;
use crate::journal::{Journal, JournalError};
use crate::sim::Guarantee;
use crate::workflow::{Workflow, WorkflowError};
use crate::{Error, Limits, Runtime, Session, SessionId, Status};

/// With no more faults, every wait that a seed can begin is shorter than this.
const PATIENCE: Duration = Duration::from_hours(24);
const MOST_RESUMES: usize = 100;

pub(super) struct Host {
    world: Arc<World>,
    limits: Limits,
    pub(super) id: SessionId,
    process: Process,
    pub(super) runtime: Runtime,
    /// Those of earlier processes, which may not yet know that they are fenced.
    earlier: Vec<Runtime>,
    pub(super) session: Option<Session>,
    workflow: Option<Workflow<()>>,
    keyed: Vec<(String, HostCommand)>,
    waits: JoinSet<()>,
}

fn halts(command: &HostCommand) -> bool {
    use HostCommand::{Close, Interrupt, InterruptAll, Stop};
    matches!(command, Interrupt { .. } | InterruptAll { .. } | Stop { .. } | Close { .. })
}

fn words(command: &HostCommand) -> String {
    brief(&serde_json::to_string(command).unwrap_or_default())
}

impl Host {
    pub(super) fn new(world: Arc<World>, limits: Limits) -> Result<Self, Error> {
        let process = Process::new(world.clone());
        let (runtime, id) = (process.runtime(limits.clone())?, "hunt".parse()?);
        let (earlier, session, workflow, keyed, waits) = Default::default();
        Ok(Self { world, limits, id, process, runtime, earlier, session, workflow, keyed, waits })
    }

    fn is_workflow(&self) -> bool {
        self.world.hunt.workflow.is_some() || self.world.script.has(Feature::Workflow)
    }

    fn handle(&self) -> Option<SessionHandle> {
        self.session.as_ref().map(|it| it.handle().clone())
    }

    pub(super) async fn misbehave(&mut self) -> Result<(), Error> {
        let world = self.world.clone();
        self.take_up().await?;
        for number in 0..world.script.dice("acts").pick(&[2, 6, 12, 30]) {
            let Some(mut choice) = world.script.choice(format!("a{number}")) else { continue };
            let time = While::draw(&mut choice.dice);
            self.watch(time.pass()).await?;
            let counts = world.ledger.lock().counts;
            let mut drawer = Drawer { script: &world.script, counts, dice: &mut choice.dice };
            let act = if number == 0 && !self.is_workflow() {
                Act::Command(drawer.ask())
            } else {
                drawer.act(self.is_workflow())
            };
            let downtime = While::draw(&mut choice.dice);
            self.act(act, number, downtime, |what| {
                choice.tell(format_args!("after {}s, the host {what}", time.seconds));
            })
            .await?;
        }
        self.watch(sleep(Duration::from_secs(world.script.dice("tail").pick(&[0, 5, 200])))).await
    }

    async fn act(
        &mut self,
        act: Act,
        number: usize,
        downtime: While,
        tell: impl Fn(&str),
    ) -> Result<(), Error> {
        match act {
            Act::Command(command) => {
                tell(&format!("gives {}", words(&command)));
                let key = (self.world.script.has(Feature::Keys) || number % 2 == 1)
                    .then(|| format!("key {number}"));
                self.keyed.extend(key.clone().map(|key| (key, command.clone())));
                self.give(command, key);
            }
            Act::Repeat => {
                tell("repeats a command under its key");
                if let Some((key, command)) =
                    self.keyed.get(number % self.keyed.len().max(1)).cloned()
                {
                    self.give(command, Some(key));
                }
            }
            Act::Restart { crashes, posted } => {
                let posts: String =
                    posted.iter().flat_map(|it| [", posts ".into(), words(it)]).collect();
                tell(&format!(
                    "{}{posts}, and resumes {}s later",
                    if crashes { "crashes" } else { "suspends" },
                    downtime.seconds
                ));
                if crashes {
                    self.process.kill();
                }
                self.let_go().await;
                self.start_process()?;
                for (index, command) in posted.into_iter().enumerate() {
                    let key = format!("post {number}.{index}");
                    self.keyed.push((key.clone(), command.clone()));
                    // It may well be refused.
                    let _ = self.runtime.post(&self.id, command).key(key).await;
                }
                downtime.pass().await;
                self.take_up().await?;
            }
            Act::Fence => {
                tell("resumes the session in a second process");
                self.start_process()?;
                let first = self.session.take();
                self.waits.spawn(async move {
                    sleep(Duration::from_secs(5)).await;
                    drop(first);
                });
                self.take_up().await?;
            }
            Act::Branch { back } => {
                tell(&format!("moves to a branch from {back} events back"));
                self.let_go().await;
                self.start_process()?;
                let at = self
                    .runtime
                    .view(&self.id)
                    .await?
                    .seq()
                    .await?
                    .saturating_sub(back.into())
                    .max(2);
                self.id =
                    self.runtime.branch(&self.id).at(at).id(format!("branch-{number}")).await?.id;
                self.keyed.clear();
                self.take_up().await?;
            }
            Act::Signal | Act::Cancel => {
                let cancels = matches!(act, Act::Cancel);
                tell(if cancels { "cancels the workflow" } else { "signals the workflow" });
                if let Some(workflow) = self.workflow.clone() {
                    self.waits.spawn(async move {
                        drop(if cancels {
                            workflow.cancel().await
                        } else {
                            workflow.signal(SIGNAL, 1).await
                        });
                    });
                }
            }
        }
        Ok(())
    }

    /// It does not wait for the answer, which goes into the ledger when it comes.
    fn give(&mut self, command: HostCommand, key: Option<String>) {
        let Some(handle) = self.handle() else { return };
        let (process, session) = (self.process.clone(), self.id.clone());
        self.world.ledger.lock().keyed.extend(key.clone().map(|key| (key, command.clone())));
        self.world
            .ledger
            .lock()
            .halts
            .extend(halts(&command).then(|| self.world.script.clock.now()));
        let (before, answer) = (
            *handle.committed().borrow(),
            handle.command(command.clone(), key.as_deref().map(Into::into)),
        );
        self.waits.spawn(async move {
            if let Ok(reply) = answer.await {
                let committed = process.committed(&session);
                let (between, world) = ((before, committed.max(before)), &process.world);
                let is_prompt = matches!(command, HostCommand::Ask(_));
                world.ledger.lock().answers.push(Answer {
                    session: session.clone(),
                    command,
                    key,
                    reply: reply.ok(),
                    between,
                });
                if is_prompt && handle.quiet().await.is_ok() {
                    world.ledger.lock().waits.push((session, between.1, world.script.clock.now()));
                }
            }
        });
    }

    fn start_process(&mut self) -> Result<(), Error> {
        self.world.ledger.lock().was_interrupted = true;
        self.process = Process::new(self.world.clone());
        self.earlier
            .push(std::mem::replace(&mut self.runtime, self.process.runtime(self.limits.clone())?));
        Ok(())
    }

    async fn let_go(&mut self) {
        self.world.ledger.lock().suspensions.insert(self.world.script.clock.now());
        if let Some(session) = self.session.take() {
            session.suspend().await;
        }
    }

    /// Starts or resumes the session, as often as faults make it take.
    async fn take_up(&mut self) -> Result<(), Error> {
        for _ in 0..MOST_RESUMES {
            if !self.world.ledger.lock().faults.is_empty() {
                return Ok(());
            }
            if self.process.is_dead() {
                self.start_process()?;
            }
            if !self.world.store.inbox(&self.id).await.unwrap_or_default().is_empty() {
                self.world.ledger.lock().halts.insert(self.world.script.clock.now());
            }
            match self.open().await {
                Err(Error::Suspended | Error::Journal(JournalError::Storage(_))) => {}
                opened => return opened,
            }
        }
        Err(Error::Internal("the session could not be resumed".into()))
    }

    async fn open(&mut self) -> Result<(), Error> {
        if self.is_workflow() {
            let process = self.process.clone();
            let builder = self.runtime.workflow("hunt").id(self.id.as_str()).timeout(PATIENCE * 30);
            let workflow = builder.start(move |flow, ()| workflow::run(flow, process), ()).await?;
            self.session = self.runtime.inner.live.session(&self.id);
            // It has ended already, perhaps by a fault.
            if self.session.is_none()
                && let Err(fault @ (Error::Suspended | Error::Journal(_))) = workflow.result().await
            {
                return Err(fault);
            }
            self.workflow = Some(workflow);
            return Ok(());
        }
        self.session = Some(match self.runtime.resume(&self.id).await {
            Err(Error::Journal(JournalError::UnknownSession(_))) => {
                self.runtime.session().id(self.id.as_str()).start().await?
            }
            resumed => resumed?,
        });
        Ok(())
    }

    /// Waits for something, and meanwhile takes the session up again whenever it stops.
    async fn watch(&mut self, until: impl Future<Output = ()>) -> Result<(), Error> {
        let mut until = std::pin::pin!(until);
        while let Some(handle) = self.handle() {
            tokio::select! {
                biased;
                () = handle.stopped() => self.recover(&handle).await?,
                () = &mut until => return Ok(()),
            }
        }
        until.await;
        Ok(())
    }

    async fn recover(&mut self, stopped: &SessionHandle) -> Result<(), Error> {
        self.session = None;
        if let Ended::Broken(cause) = stopped.cause() {
            return Err(Error::Internal(cause));
        }
        if let Some(workflow) = self.workflow.take() {
            match workflow.result().await {
                Err(
                    fault @ Error::Workflow(
                        WorkflowError::DuplicateKey { .. }
                        | WorkflowError::Misfit { .. }
                        | WorkflowError::Panicked { .. },
                    ),
                ) => return Err(fault),
                Ok(()) | Err(Error::Workflow(_)) => return Ok(()),
                Err(_) => {}
            }
        }
        self.take_up().await
    }

    /// Stops the faults, answers all that waits for a person, and waits for quiet.
    pub(super) async fn settle(&mut self) -> Result<(), Error> {
        self.world.script.calm_down();
        // A commit that is under way may still fail.
        self.watch(sleep(Duration::from_secs(10))).await?;
        let Some(session) = self.session.clone() else { return Ok(()) };
        let settled = match self.workflow.clone() {
            Some(workflow) => timeout(PATIENCE, workflow.cancel()).await,
            None => timeout(PATIENCE, self.quieten(&session)).await,
        };
        if let Ok(settled) = settled {
            settled?;
        } else {
            self.world.report(Fault::new(
                Guarantee::G4,
                "quiet",
                0,
                "the session never became quiet",
            ));
            return Ok(());
        }
        if self.workflow.is_none()
            && !matches!(timeout(PATIENCE, self.still_works(&session)).await, Ok(Ok(true)))
        {
            self.world.report(Fault::new(
                Guarantee::G3,
                "quiet",
                0,
                "after the faults, the session could not run a full team",
            ));
        }
        Ok(())
    }

    /// Under generous limits, a full cap of new delegates must all complete.
    async fn still_works(&self, session: &Session) -> Result<bool, Error> {
        let limits = "max_concurrent=3 when_full=reject max_depth=9 max_agents=9999 max_spawns=9 max_model_calls=99 max_tokens=none max_cost=none budgets=none agent_max_tokens=none agent_max_cost=none run_timeout=1h retry_window=180s";
        session
            .command(HostCommand::set_limits(limits.split(' ').filter_map(|it| it.split_once('='))))
            .await?;
        // Longer than any provider's cooldown.
        sleep(Duration::from_mins(10)).await;
        let spawns = [(); 3].map(|()| {
            session
                .handle()
                .command(HostCommand::Spawn(Spawn::new("general-purpose", "work")), None)
        });
        for spawn in spawns {
            let HostReply::Spawned { run, .. } = spawn.await.map_err(Error::ended)?? else {
                return Ok(false);
            };
            if session.handle().outcome(run).await.map_err(Error::ended)?.status
                != Status::Completed
            {
                return Ok(false);
            }
        }
        self.quieten(session).await.map(|()| true)
    }

    /// Ends every process but the last, and says whether each command had its answer.
    pub(super) async fn end_the_rest(&mut self) -> bool {
        for runtime in self.earlier.drain(..) {
            runtime.shutdown().await;
        }
        timeout(PATIENCE, async { while self.waits.join_next().await.is_some() {} }).await.is_ok()
    }

    async fn quieten(&self, session: &Session) -> Result<(), Error> {
        loop {
            let view = session.view();
            let (requests, schedules) = (view.approvals().await?, view.schedules().await?);
            if requests.is_empty() && schedules.is_empty() && view.is_quiet().await? {
                return Ok(());
            }
            // Any of these may have just ended by itself.
            for request in requests {
                let decision = match request.rule {
                    Some(rule) if self.world.script.dice("trust").chance(0.3) => {
                        Decision::approve_for_session(&*rule)
                    }
                    Some(_) => Decision::approve(),
                    None => Decision::answer("yes"),
                };
                let by = decider_of(request.id.get());
                let _ = session.command(HostCommand::decide(request.id, decision, by)).await;
            }
            for schedule in schedules {
                let _ = session.unschedule(schedule.id).await;
            }
            // A tool's own question does not pause the turn.
            if let Ok(quiet) = timeout(Duration::from_mins(10), session.quiet()).await {
                quiet?;
            }
            sleep(Duration::from_mins(2)).await;
        }
    }
}
