//! Real model calls with their tokens and their times, from a table or from sessions.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::event::{Event, EventKind, Timestamp};
use crate::model::ModelName;
use crate::runtime::session::View;
use crate::sim::models::is_same_model;
use crate::support::table::{self, Row};
use crate::support::text_file;
use crate::{AgentId, Error, Usage};

const MAX_MEBIBYTES: usize = 64;

/// What a [`Profile`](super::Profile) is fitted to.
///
/// ```
/// use deputize::sim::{Calls, Profile};
///
/// # async fn fit(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
/// let mut calls = Calls::new();
/// calls.add_session(&runtime.view("order-17").await?).await?;
/// let profile = Profile::fit(&calls)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Calls(BTreeMap<String, Vec<Call>>);

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) conversation: Arc<str>,
    pub(super) usage: Usage,
    pub(super) seconds: f64,
    /// In seconds from any moment. If it is not known, the call is taken to have been alone.
    pub(super) started: Option<f64>,
}

impl Calls {
    /// No calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a table of at most 64 MiB, with the columns `model`, `input_tokens`, `output_tokens` and `seconds`,
    /// and perhaps `session`, `cached_tokens` and `started_s`.
    ///
    /// Input includes what was cached. Without `cached_tokens`, an input that has grown since its session's last
    /// call is taken to have had that call's input in the cache.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = text_file::read_up_to(path, MAX_MEBIBYTES)
            .map_err(|error| Error::in_file(path, None, error))?;
        let (mut calls, mut last_inputs) = (Self::new(), HashMap::new());
        for row in table::rows(path, &text, &["seconds"], |_| false)? {
            let refuse = |cause| Error::in_file(path, Some(row.line), cause);
            let (model, mut call) = read(&row).map_err(refuse)?;
            let model = calls
                .0
                .keys()
                .find(|it| it.eq_ignore_ascii_case(model))
                .map_or(model, |it| it)
                .to_owned();
            let last = last_inputs
                .insert((call.conversation.clone(), model.clone()), call.usage.input_tokens);
            if row.cells.iter().all(|(name, _)| table::key(name) != "cached_tokens") {
                call.usage.cache_read_tokens =
                    last.filter(|&it| it <= call.usage.input_tokens).unwrap_or(0);
            }
            calls.push(&model, call);
        }
        Ok(calls)
    }

    /// Adds the calls that a session's models answered. Sessions that shared a server at one time should all
    /// be added, since each is part of the others' load.
    pub async fn add_session(&mut self, session: &View) -> Result<(), Error> {
        self.add_session_as(session, session.id().as_str().into()).await
    }

    /// Keeps only the calls to one model, named with or without its provider.
    #[must_use]
    pub fn only_model(mut self, model: &str) -> Self {
        self.0.retain(|name, _| is_same_model(name, model));
        self
    }

    pub(super) async fn add_session_as(
        &mut self,
        session: &View,
        conversation: Arc<str>,
    ) -> Result<(), Error> {
        let mut agents = HashMap::<AgentId, (Option<ModelName>, Timestamp)>::new();
        let see = |event: &Event| {
            if let EventKind::ModelChanged(change) = &event.kind {
                let old = agents.get(&AgentId::MAIN).and_then(|(model, _)| model.clone());
                agents
                    .values_mut()
                    .filter(|it| it.0 == old)
                    .for_each(|it| it.0 = Some(change.model.clone()));
            }
            let Some((model, since)) = event.agent.map(|id| agents.entry(id).or_default()) else {
                return;
            };
            match (&event.kind, &model) {
                (EventKind::AgentSpawned(origin), _) => model.clone_from(&origin.model),
                (EventKind::ModelRerouted { to, .. }, _) => *model = Some(to.clone()),
                (EventKind::ModelRequested { .. } | EventKind::ModelReleased { .. }, _) => {
                    *since = event.at;
                }
                (EventKind::ModelReplied(_) | EventKind::ThreadCompacted { .. }, Some(model)) => {
                    let call = Call {
                        conversation: conversation.clone(),
                        usage: event.kind.usage().unwrap_or_default(),
                        seconds: event.at.since(*since).as_secs_f64(),
                        started: Some(since.since(Timestamp::default()).as_secs_f64()),
                    };
                    self.push(model.as_str(), call);
                }
                _ => {}
            }
        };
        session.each_event(see).await
    }

    pub(super) fn by_model(&self) -> impl Iterator<Item = (&str, &[Call])> {
        self.0.iter().map(|(model, calls)| (model.as_str(), calls.as_slice()))
    }

    /// A call with no tokens or no time says nothing of a speed.
    fn push(&mut self, model: &str, call: Call) {
        if call.usage.total() > 0 && call.seconds > 0.0 {
            self.0.entry(model.into()).or_default().push(call);
        }
    }
}

fn read(row: &Row) -> Result<(&str, Call), String> {
    let needed = |column| row.get(column).ok_or_else(|| format!("this row has no {column:?}"));
    let count = |column, cell: &str| {
        whole_number(cell).ok_or_else(|| format!("{column} must be a whole number, not {cell:?}"))
    };
    let [input, output] =
        ["input_tokens", "output_tokens"].map(|column| count(column, needed(column)?));
    let cached = row.get("cached_tokens").map_or(Ok(0), |cell| count("cached_tokens", cell))?;
    let call = Call {
        conversation: row
            .get("session")
            .map_or_else(|| format!("line {}", row.line).into(), Arc::from),
        usage: Usage::new(input?, output?).cached(cached, 0),
        seconds: seconds("seconds", needed("seconds")?)?,
        started: row.get("started_s").map(|cell| seconds("started_s", cell)).transpose()?,
    };
    Ok((needed("model")?, call))
}

/// With or without marks between its thousands, or a `.0` after it.
fn whole_number(cell: &str) -> Option<u64> {
    let mut groups =
        cell.strip_suffix(".0").unwrap_or(cell).split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'']);
    let first = groups.next()?.to_owned();
    groups.try_fold(first, |digits, group| (group.len() == 3).then(|| digits + group))?.parse().ok()
}

fn seconds(column: &str, cell: &str) -> Result<f64, String> {
    if cell.split_once(',').is_some_and(|(whole, after)| after.len() == 3 && whole != "0") {
        return Err(format!(
            "the comma in {cell:?} could mark decimals or thousands; write {column} with a point"
        ));
    }
    let seconds = cell.replacen(',', ".", 1).parse().ok().filter(|it| (0.0..1e12).contains(it));
    seconds.ok_or_else(|| format!("{column} must be a number of seconds, not {cell:?}"))
}
