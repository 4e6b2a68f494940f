//! A session under test, and questions to ask of its log.

use std::ops::Deref;

use deputize::model::ModelChoice;
use deputize::sim::Checker;

use super::*;

/// A session, with the runtime that must outlive it.
pub(crate) struct Bench {
    pub(crate) runtime: Runtime,
    pub(crate) session: Session,
    pub(crate) naps: Naps,
}

impl Deref for Bench {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Starts a session on a model. `settings` are limits as in `max_depth=2 mailbox=1`, or `team`.
pub(crate) async fn start(model: impl Into<ModelChoice>, settings: &str) -> Bench {
    start_with(Runtime::builder().model(model), settings).await
}

pub(crate) async fn start_with(builder: RuntimeBuilder, settings: &str) -> Bench {
    let naps = Naps::default();
    let runtime = builder.tool(naps.tool()).seed(1).build().unwrap();
    let session = settings.split_whitespace().fold(runtime.session(), |session, setting| {
        match setting.split_once('=') {
            Some((name, value)) => session.set(name, value),
            None => session.team(setting == "team"),
        }
    });
    Bench { session: session.start().await.unwrap(), runtime, naps }
}

/// A runtime whose coordinator has every tool, the tests' own included.
pub(crate) fn led_by_all_tools(model: impl Into<ModelChoice>) -> RuntimeBuilder {
    Runtime::builder().model(model).agent(Definition::new("lead", "Leads")).coordinator("lead")
}

impl Bench {
    /// Spawns a general-purpose delegate for the host.
    pub(crate) async fn hire(&self, name: &str) -> deputize::session::Run {
        self.spawn("general-purpose", format!("Task of {name}")).name(name).await.unwrap()
    }

    /// The log so far, which must break no guarantee.
    pub(crate) async fn log(&self) -> Log {
        Log::of(&self.view()).await.checked()
    }

    pub(crate) async fn state_of(&self, agent: &str) -> AgentState {
        self.view().agent(agent).await.unwrap().state
    }

    /// How each run of an agent ended, in order.
    pub(crate) async fn statuses(&self, agent: &str) -> Vec<Status> {
        let agent = self.view().agent(agent).await.unwrap().id;
        let runs = self.view().runs(..).await.unwrap().items.into_iter();
        runs.filter(|run| run.agent == agent)
            .filter_map(|run| Some(run.outcome?.status.clone()))
            .collect()
    }

    /// The text of each tool result of an agent, in order.
    pub(crate) async fn results(&self, agent: &str) -> Vec<String> {
        let thread = self.view().thread(agent, ..).await.unwrap().items;
        let results = thread.iter().flat_map(|message| match message {
            Message::ToolResults(results) => &**results,
            _ => &[],
        });
        results.map(|result| result.content.to_string()).collect()
    }

    /// All the tasks, messages and notifications that an agent has read.
    pub(crate) async fn mail(&self, agent: &str) -> String {
        let thread = self.view().thread(agent, ..).await.unwrap().items;
        let text = |message: Message| match message {
            Message::User(text) => Some(text.to_string()),
            _ => None,
        };
        thread.into_iter().filter_map(text).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) struct Log(pub(crate) Vec<Event>);

impl Log {
    pub(crate) async fn of(view: &deputize::session::View) -> Self {
        let (last, mut events) = (view.seq().await.unwrap(), view.events());
        let mut log = Vec::new();
        while (log.len() as u64) < last {
            log.push(events.next().await.unwrap().unwrap());
        }
        Self(log)
    }

    #[track_caller]
    pub(crate) fn checked(self) -> Self {
        let mut checker = Checker::new();
        self.0.iter().for_each(|event| checker.observe(event));
        assert_eq!(checker.violations(), []);
        self
    }

    /// The events of one type, as JSON.
    pub(crate) fn all(&self, kind: &str) -> Vec<Value> {
        self.0.iter().map(|event| json!(event)).filter(|event| event["type"] == kind).collect()
    }

    pub(crate) fn count(&self, kind: &str) -> usize {
        self.all(kind).len()
    }

    /// The agent of each event of one type.
    pub(crate) fn agents(&self, kind: &str) -> Vec<String> {
        self.all(kind).iter().map(|event| event["agent"].as_str().unwrap().into()).collect()
    }

    /// The most delegates that were running at once.
    pub(crate) fn peak(&self) -> usize {
        let mut running = std::collections::BTreeSet::new();
        let delegates = self.0.iter().filter(|event| event.agent != Some(AgentId::MAIN));
        let counts = delegates.map(|event| {
            match event.kind.agent_state() {
                Some(AgentState::Running) => drop(running.insert(event.agent)),
                Some(_) => drop(running.remove(&event.agent)),
                None => {}
            }
            running.len()
        });
        counts.max().unwrap_or(0)
    }
}

/// Waits for the first event of a type, and gives it as JSON.
pub(crate) async fn until(mut events: deputize::session::Events, kind: &str) -> Value {
    loop {
        let event = json!(events.next().await.unwrap().unwrap());
        if event["type"] == kind {
            return event;
        }
    }
}

/// Waits for something outside the runtime, which has no event to wait for.
pub(crate) async fn eventually(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(secs(60), waiting).await.unwrap();
}
