//! One run: the production runtime on a paused clock, with only its ports swapped.

use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::{Clock, panic_text};
use deputize_actors::port::DynJournal;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::faults::FaultInjector;
use super::forecast::Bound;
use super::host::{self, Arrival, HostCode};
use super::journal::{CheckedJournal, Keep, session_id};
use super::models::Models;
use super::pattern::WORK;
use super::provider::SimulatedProvider;
use super::tally::Tally;
use super::{Dice, Guarantee, Simulation, Summary, Violation};
use crate::event::Timestamp;
use crate::journal::JournalError;
use crate::model::Provider;
use crate::{Definition, Error, Runtime, SessionId, Tool};

/// The first moment of the year 2000.
pub(super) const ORIGIN: Duration = Duration::from_hours(262_968);
/// A swarm that records nothing for this long never will.
pub(super) const PATIENCE: Duration = Duration::from_hours(24 * 365);

/// Lets time pass. Unlike `sleep`, no time takes no turn of the clock.
pub(super) async fn pause(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

/// Runs some work on a thread of its own, so that the caller may be inside another tokio runtime.
pub(super) fn apart<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("simulation".into()).spawn_scoped(scope, work);
        thread
            .map_err(internal)?
            .join()
            .map_err(|panic| Error::Internal(panic_text(&*panic).into()))?
    })
}

/// For a real journal or a real model, which need real time and perhaps a network.
pub(super) fn in_real_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(internal)?
        .block_on(work)
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn internal(error: std::io::Error) -> Error {
    Error::Internal(error.to_string().into())
}

/// What a run came to, and what its models were asked for.
pub(super) fn run(simulation: &Simulation, bound: Bound) -> Result<(Summary, Arc<Models>), Error> {
    apart(|| {
        let tokio =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let (mut summary, journal, models) =
            tokio.map_err(internal)?.block_on(simulate(simulation, bound))?;
        if let Some(lasting) = &simulation.journal {
            summary.kept = in_real_time(copy(&journal, &**lasting))?;
        }
        Ok((summary, models))
    })
}

async fn simulate(
    simulation: &Simulation,
    bound: Bound,
) -> Result<(Summary, CheckedJournal, Arc<Models>), Error> {
    let (settings, origin) = (&simulation.scenario.settings, Timestamp::default() + ORIGIN);
    let mut tally = Tally::new(origin);
    let expected = u64::from(settings.sessions()) * u64::from(settings.agents());
    tally.progress = simulation.progress.clone().map(|progress| (progress, expected));
    let keep = match (&simulation.journal, &simulation.host) {
        (Some(_), _) => Keep::Always,
        (None, None) if settings.faults.crash.0 == 0.0 => Keep::Never,
        (None, _) => Keep::WhileLive,
    };
    let (journal, started) =
        (CheckedJournal::new(tally, keep, settings.journal.latency.0), Instant::now());
    let models = Arc::new(Models::of(simulation, bound)?);
    let runtime = runtime(simulation, &models, &journal, origin)?;
    let makespan =
        wait_for_hosts(arrive(simulation, &runtime, &journal).await?, &journal).await - started;
    journal.retire_all();

    let (mut summary, received) =
        journal.tally(|tally| (tally.take_summary(), tally.calls_received));
    if received > summary.model_calls {
        let message =
            format!("the provider got {received} calls, and {} were recorded", summary.model_calls);
        summary.violations.push(Violation {
            guarantee: Guarantee::G9,
            session: session_id(1)?,
            seq: 0,
            message,
        });
    }
    (summary.seed, summary.makespan_s) = (simulation.seed, makespan.as_secs_f64());
    if let Some(recording) = &simulation.recording {
        summary.recorded_makespan_s = Some(recording.makespan.as_secs_f64());
        // No event shows a refusal of the host's.
        let missing = (recording.delegates() * summary.sessions).saturating_sub(summary.agents);
        summary.failures = summary.failures.max(missing);
    }
    summary.detail.first_log =
        journal.read(&session_id(1)?, 1..u64::MAX).await.unwrap_or_default().into();
    Ok((summary, journal, models))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    ms: u32,
}

fn runtime(
    simulation: &Simulation,
    models: &Arc<Models>,
    journal: &CheckedJournal,
    origin: Timestamp,
) -> Result<Runtime, Error> {
    let (settings, seed, recording) =
        (&simulation.scenario.settings, simulation.seed, &simulation.recording);
    let base = recording
        .as_ref()
        .map_or_else(|| settings.pattern.limits(settings), |it| it.limits.clone());
    let limits = simulation.scenario.limits(base)?;
    let injector = FaultInjector::new(settings.faults.clone(), seed, journal.clone());
    let mut builder = Runtime::builder();
    for (name, own) in &models.providers {
        let provider = Provider::custom(SimulatedProvider {
            settings: settings.clone(),
            own: own.clone(),
            models: models.clone(),
            behaviour: simulation.behaviour.clone(),
            seed,
            injector: injector.clone(),
            journal: journal.clone(),
            started: Instant::now(),
            stall_timeout: limits.stall_timeout,
            minute: Mutex::default(),
        });
        let [requests, tokens] = [own.requests_per_minute, own.tokens_per_minute]
            .map(|rate| rate.filter(|_| own.paced).map_or(0, |rate| rate.0.into()));
        builder = builder
            .provider(name, provider.requests_per_minute(requests).tokens_per_minute(tokens));
    }
    let mut delegate = Definition::new("general-purpose", "Works.");
    if let Some(model) = &settings.delegate.model {
        delegate = delegate.model(models.named(&simulation.scenario, model)?);
    }
    let work = Tool::from_fn(WORK, "Takes time.", |Work { ms }| async move {
        pause(Duration::from_millis(ms.into())).await;
        Ok(())
    });
    builder = models
        .describe(&simulation.scenario, builder)?
        .agent(Definition::new("coordinator", "Leads."))
        .agent(delegate)
        .coordinator("coordinator")
        .tool(work)
        .limits(limits)
        .team(recording.is_some() || settings.pattern.is_team())
        .seed(seed);
    if injector.affects_tools() {
        builder = builder.hook(injector.clone());
    }
    builder = simulation.configure.iter().fold(builder, |builder, configure| configure(builder));
    builder.clock = Some(Clock::showing(origin));
    builder.journal(journal.clone()).build().inspect(|runtime| injector.attach(&runtime.inner.live))
}

/// Starts each session's host at its time.
async fn arrive(
    simulation: &Simulation,
    runtime: &Runtime,
    journal: &CheckedJournal,
) -> Result<JoinSet<()>, Error> {
    let settings = &simulation.scenario.settings;
    let usual = || -> Arc<HostCode> { Arc::new(|arrival| Box::pin(host::ask_once(arrival))) };
    let host = simulation.host.clone().unwrap_or_else(usual);
    let (mut hosts, mut dice, mut next) =
        (JoinSet::new(), Dice::new(simulation.seed, "arrivals"), Instant::now());
    for number in 1..=settings.sessions() {
        let arrival = Arrival {
            runtime: runtime.clone(),
            id: session_id(number.into())?,
            after_crash: false,
            folds: Arc::default(),
        };
        if let Some(rate) = settings.sessions_per_minute.filter(|_| number > 1) {
            next += rate.gap(&mut dice);
            sleep_until(next).await;
        }
        hosts.spawn(host::supervise(
            arrival,
            host.clone(),
            journal.clone(),
            settings.faults.downtime(),
        ));
    }
    Ok(hosts)
}

/// Waits for every host, unless all are stuck, and says when the last one returned.
async fn wait_for_hosts(mut hosts: JoinSet<()>, journal: &CheckedJournal) -> Instant {
    let (mut last, mut events) = (Instant::now(), 0);
    let fail = |cause: String, count| {
        journal.tally(|it| *it.summary.host_errors.entry(cause).or_default() += count);
    };
    loop {
        match timeout(PATIENCE, hosts.join_next()).await {
            Ok(None) => return last,
            Ok(Some(ended)) => {
                last = Instant::now();
                ended.unwrap_or_else(|_| fail("it panicked".into(), 1));
            }
            Err(_)
                if journal.tally(|it| {
                    std::mem::replace(&mut events, it.summary.events) < it.summary.events
                }) => {}
            Err(_) => {
                fail("it never returned".into(), hosts.len() as u64);
                return last;
            }
        }
    }
}

/// Copies each session to a lasting journal, under the first ids that are free there.
async fn copy(
    simulated: &CheckedJournal,
    journal: &dyn DynJournal,
) -> Result<Vec<SessionId>, Error> {
    let (mut kept, mut number) = (Vec::new(), 0);
    for (session, _) in simulated.sessions(0..usize::MAX).await?.into_iter().rev() {
        let id = loop {
            number += 1;
            match journal.read(&session_id(number)?, 1..1).await {
                Err(JournalError::UnknownSession(id)) => break id,
                taken => taken?,
            };
        };
        let mut events = simulated.read(&session, 1..u64::MAX).await?;
        for event in &mut events {
            event.session = id.clone();
        }
        // In pieces, since a journal reads a whole commit to find one event of it.
        let mut pieces = events.chunks(1024).map(<[_]>::to_vec);
        let epoch = journal.create(&id, pieces.next().unwrap_or_default()).await?;
        for piece in pieces {
            journal.append(&id, epoch, piece).await?;
        }
        kept.push(id);
    }
    journal.tidy().await?;
    Ok(kept)
}
