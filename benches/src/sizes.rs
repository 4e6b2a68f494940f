//! Each size that a user can raise, at one and at ten times. Nothing should cost much more than ten times as much.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use cpu_time::ProcessTime;
use deputize::hook::Decision;
use deputize::journal::MemoryJournal;
use deputize::model::{DeltaSink, Model, ModelError, Reply, Request};
use deputize::session::{TaskChange, Timing};
use deputize::sim::{Percentiles, Simulation};
use deputize::workflow::{Flow, WorkflowError};
use deputize::{Definition, Runtime, RuntimeBuilder, Session, Tool};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::figure::{emit, peak_kib};

/// A thing of which there can be many.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Size {
    /// Calls of a tool in one reply
    Calls,
    /// The same, of a tool whose calls run one after another
    OrderedCalls,
    /// The same, of a tool that needs approval, which are approved one by one
    Approvals,
    /// Delegates that one reply starts in the background
    Background,
    /// Delegates that one reply waits for
    Foreground,
    /// Delegates, each started by the last
    Depth,
    /// Model calls in one run
    Steps,
    /// Turns in one session
    Turns,
    /// Unread messages for one agent
    Mailbox,
    /// Tasks on a board
    Tasks,
    /// Schedules in one session
    Schedules,
    /// Steps of one workflow
    WorkflowSteps,
    /// Sessions at once
    Sessions,
    /// Tools that an agent has
    Tools,
    /// Agent definitions
    Definitions,
    /// Crashes in one simulated session
    Crashes,
}

impl Size {
    /// A tenth of the most that is tried.
    fn base(self) -> u32 {
        match self {
            Self::Schedules | Self::Tools => 100,
            Self::Definitions | Self::Crashes => 500,
            _ => 3_000,
        }
    }

    fn name(self) -> String {
        self.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
    }
}

/// Runs each size in fresh processes, and prints how many times the median time and memory grew.
pub fn compare() -> Result<()> {
    for &size in Size::value_variants() {
        let (one, ten) = (medians(size, size.base())?, medians(size, size.base() * 10)?);
        let workload = format!("{}-{}", size.name(), size.base() * 10);
        emit(&workload, ten[0], "cpu_s");
        emit(&workload, ten[0] / one[0], "times the time");
        emit(&workload, ten[1] / one[1], "times the memory");
    }
    Ok(())
}

fn medians(size: Size, count: u32) -> Result<[f64; 2]> {
    let mut figures = [Vec::new(), Vec::new()];
    for _ in 0..5 {
        let mut command = Command::new(std::env::current_exe()?);
        let ran = command.args(["size", &size.name(), &count.to_string()]).output()?;
        ensure!(ran.status.success(), "{size:?}: {}", String::from_utf8_lossy(&ran.stderr));
        for (all, row) in figures.iter_mut().zip(String::from_utf8(ran.stdout)?.lines()) {
            let row: Value = serde_json::from_str(row)?;
            all.push(row.get("value").and_then(Value::as_f64).context("a row has no value")?);
        }
    }
    Ok(figures.map(|all| Percentiles::of(all).p50))
}

/// The CPU time of one size, and the process's peak of memory.
pub async fn measure(size: Size, count: u32) -> Result<()> {
    let began = ProcessTime::try_now()?;
    Box::pin(run(size, count)).await?;
    emit(&size.name(), began.try_elapsed()?.as_secs_f64(), "cpu_s");
    let peak = peak_kib(std::process::id()).context("only Linux reports the peak of memory")?;
    emit(&size.name(), peak, "KiB");
    Ok(())
}

/// With tokio's budget, a join of many futures polls each of them again and again, which is its own square.
async fn at_once<T, E>(
    all: impl Iterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    tokio::task::unconstrained(try_join_all(all)).await
}

fn tool(name: &str) -> Tool {
    Tool::from_fn(name, "Answers.", |()| async { Ok(".".repeat(2_000)) })
}

/// Unlike the models of `testing`, it does not check the whole transcript at each call.
struct Rule<F>(F);

impl<F: Fn(&Request) -> Reply + Send + Sync + 'static> Model for Rule<F> {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        Ok(self.0(request))
    }
}

/// A coordinator that has every tool, and a model that replies as `reply` says.
fn team(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> RuntimeBuilder {
    Runtime::builder()
        .model(Rule(reply))
        .agent(Definition::new("lead", "Leads."))
        .coordinator("lead")
}

/// A team whose coordinator begins with one reply of so many calls.
fn calling(name: &str, arguments: &Value, count: u32) -> RuntimeBuilder {
    let calls = (0..count).fold(Reply::default(), |reply, _| reply.and_call(name, arguments));
    team(move |request| match (request.origin().parent, request.messages()) {
        (None, [_]) => calls.clone(),
        _ => Reply::text("done"),
    })
}

async fn start(runtime: &Runtime) -> Result<Session> {
    let session = crate::memory::roomy(runtime).await?;
    for name in ["max_depth", "mailbox"] {
        session.set(name, u32::MAX).await?;
    }
    session.set("max_schedules", 1_000).await?;
    session.set("wake", "together").await?;
    Ok(session)
}

/// One turn, which must make so many calls of tools or start so many delegates.
async fn turn(builder: RuntimeBuilder, count: u32) -> Result<()> {
    let turn = start(&builder.build()?).await?.ask("go").await?;
    let is_whole = turn.coordinator().is_some_and(|it| it.tool_uses == count);
    ensure!(is_whole && turn.text() == "done" && turn.unfinished().is_empty(), "it was {turn:?}");
    Ok(())
}

async fn run(size: Size, count: u32) -> Result<()> {
    let (quiet, none) = (|| team(|_| Reply::text("done")), json!({}));
    let plain = quiet().build()?;
    let task = |background: bool| json!({ "prompt": "Go", "run_in_background": background });
    match size {
        Size::Calls => turn(calling("echo", &none, count).tool(tool("echo")), count).await?,
        Size::OrderedCalls => {
            let ordered = tool("echo").with_traits(|it| it.ordered = true);
            turn(calling("echo", &none, count).tool(ordered), count).await?;
        }
        Size::Approvals => {
            let runtime = calling("echo", &none, count).tool(tool("echo")).ask("echo").build()?;
            let session = start(&runtime).await?;
            session.send("main", "go").await?;
            session.quiet().await?;
            for id in 1..=count {
                session.decide(id, Decision::approve(), "me").await?;
            }
            ensure!(session.finished().await?.is_some_and(|it| it.text() == "done"));
        }
        Size::Background => turn(calling("Agent", &task(true), count), count).await?,
        Size::Foreground => turn(calling("Agent", &task(false), count), count).await?,
        Size::Depth => {
            let nest = team(move |request| match request.messages() {
                [_] if request.agent().index() < count as usize => {
                    Reply::call("Agent", task(false))
                }
                _ => Reply::text("done"),
            });
            turn(nest, 1).await?;
        }
        Size::Steps => {
            let step = team(move |request| match request.messages().len() {
                length if length <= 2 * count as usize => Reply::call("echo", "{}"),
                _ => Reply::text("done"),
            });
            turn(step.tool(tool("echo")), count).await?;
        }
        Size::Turns => {
            let session = start(&plain).await?;
            for number in 1..=count {
                ensure!(session.ask("go").await?.number() == number);
            }
        }
        Size::Mailbox => {
            let session = start(&plain).await?;
            let all = (0..count).map(|_| session.send("main", "A note").into_future());
            ensure!(at_once(all).await?.len() == count as usize);
            session.quiet().await?;
        }
        Size::Tasks => {
            let session = plain.session().team(true).await?;
            for _ in 0..count {
                session.create_task("Work", TaskChange::default()).await?;
            }
        }
        Size::Schedules => {
            let session = start(&plain).await?;
            for _ in 0..count {
                session.schedule("main", "Later", Timing::After(Duration::from_hours(1))).await?;
            }
        }
        Size::WorkflowSteps => {
            let runtime = quiet().journal(MemoryJournal::new()).build()?;
            ensure!(runtime.workflow("steps").start(steps, count).await?.result().await? == count);
        }
        Size::Sessions => {
            let ask = async |_| anyhow::Ok(plain.session().await?.ask("go").await?);
            ensure!(at_once((0..count).map(ask)).await?.iter().all(|it| it.text() == "done"));
        }
        Size::Tools => {
            let builder = calling(&format!("tool{count}"), &none, 100);
            turn((1..=count).fold(builder, |it, n| it.tool(tool(&format!("tool{n}")))), 100)
                .await?;
        }
        Size::Definitions => {
            let define =
                |it: RuntimeBuilder, n| it.agent(Definition::new(format!("a{n}"), "Works."));
            turn((1..=count).fold(calling("Agent", &task(true), 100), define), 100).await?;
        }
        Size::Crashes => crashes(count)?,
    }
    Ok(())
}

async fn steps(flow: Flow, count: u32) -> Result<u32, WorkflowError> {
    let mut done = 0;
    for key in 0..count {
        done += flow.step(key.to_string(), || async { Ok::<_, WorkflowError>(1) }).await?;
    }
    Ok(done)
}

/// One delegate whose 500 model calls are cut short by about so many crashes.
fn crashes(count: u32) -> Result<()> {
    let chance = f64::from(count) / f64::from(count + 500);
    let scenario = format!(
        "pattern = 'fanout'\nagents = 1\nfaults.crash = {chance}\n\
         limits = {{ max_turns = 1000000, max_repeats = 1000000, max_model_calls = 1000000, run_timeout = '4h' }}\n\
         delegate = {{ model_calls = 500, latency = '10ms', tool_latency = '10ms' }}"
    );
    let summary = Simulation::new(scenario.parse()?).run()?;
    ensure!(summary.violations.is_empty() && summary.failures == 0, "it was {summary:?}");
    Ok(())
}
