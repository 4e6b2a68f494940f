//! Who is in a population: the rows of a table, or agents drawn from its groups.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::file::{Choices, Group, PopulationFile};
use crate::Error;
use crate::sim::Dice;
use crate::support::{table, text_file};

pub(super) const MAX_MEBIBYTES: usize = 64;
const COLUMNS: [&str; 5] = ["name", "state", "persona", "committed", "model"];

/// What does not change about one agent, and the state that it starts in.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Person {
    pub(super) name: Arc<str>,
    pub(super) state: Arc<str>,
    pub(super) persona: Arc<str>,
    pub(super) is_committed: bool,
    pub(super) model: Option<Arc<str>>,
    /// The other columns of its row.
    pub(super) traits: BTreeMap<String, String>,
}

pub(super) fn read_table(path: &Path) -> Result<Arc<[Arc<Person>]>, Error> {
    let text = text_file::read_up_to(path, MAX_MEBIBYTES)
        .map_err(|error| Error::in_file(path, None, error))?;
    let mut names = HashSet::new();
    let person = |(number, row): (u32, table::Row)| {
        let refuse = |cause: String| Error::in_file(path, Some(row.line), cause);
        let name = row.get("name").map_or_else(|| number.to_string(), String::from);
        if !names.insert(name.to_lowercase()) {
            return Err(refuse(format!("two agents are named {name:?}")));
        }
        let is_committed = match row.get("committed").unwrap_or("no").to_lowercase().as_str() {
            "true" | "yes" | "1" => true,
            "false" | "no" | "0" => false,
            other => return Err(refuse(format!("committed must be true or false, not {other:?}"))),
        };
        let cells =
            row.cells.iter().map(|(column, cell)| (table::key(column), cell.trim().to_owned()));
        Ok(Arc::new(Person {
            name: name.into(),
            state: row.get("state").unwrap_or_default().into(),
            persona: row.get("persona").unwrap_or_default().into(),
            is_committed,
            model: row.get("model").map(Arc::from),
            traits: cells.filter(|(column, _)| !COLUMNS.contains(&column.as_str())).collect(),
        }))
    };
    (1..).zip(table::rows(path, &text, &COLUMNS, |_| false)?).map(person).collect()
}

/// Everyone, in the order of the network's nodes. Groups have their exact sizes, and are scattered at random.
pub(super) fn everyone(file: &PopulationFile, seed: u64) -> Arc<[Arc<Person>]> {
    if let Some(listed) = &file.listed {
        return listed.clone();
    }
    let (plain, mut dice) = (Group::default(), Dice::new(seed, "census"));
    let groups = || file.settings.groups.values().map(toml::Spanned::get_ref);
    let given: f64 = groups().filter_map(|it| it.share).map(|it| it.0).sum();
    let rest = (1.0 - given) / groups().filter(|it| it.share.is_none()).count() as f64;
    // Those with a share come first, so that rounding falls on the others.
    let in_order =
        groups().filter(|it| it.share.is_some()).chain(groups().filter(|it| it.share.is_none()));
    let (mut places, mut covered) = (Vec::new(), 0.0);
    for group in in_order {
        covered += group.share.map_or(rest, |it| it.0);
        while places.len() as f64 + 0.5 < covered * f64::from(file.agents) {
            places.push(group);
        }
    }
    places.resize(file.agents as usize, places.last().copied().unwrap_or(&plain));
    dice.shuffle(&mut places);

    let mut draw = |Choices(all): &Choices| {
        all.get(dice.below(all.len().try_into().unwrap_or(u32::MAX)) as usize)
            .cloned()
            .unwrap_or_default()
    };
    let person = |(index, group): (usize, &Group)| {
        let listed = file.edges.as_ref().and_then(|it| it.names.get(index).cloned());
        Arc::new(Person {
            name: listed.unwrap_or_else(|| (index + 1).to_string().into()),
            state: draw(&group.state),
            persona: draw(&group.persona),
            is_committed: group.committed,
            model: group.model.as_deref().map(Arc::from),
            traits: BTreeMap::new(),
        })
    };
    places.into_iter().enumerate().map(person).collect()
}
