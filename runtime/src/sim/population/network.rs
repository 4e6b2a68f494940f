//! Who is whose neighbour. Every edge goes both ways.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use petgraph::Undirected;
use petgraph::csr::Csr;
use petgraph::graphmap::UnGraphMap;
use petgraph_gen::rand::SeedableRng;
use petgraph_gen::rand::rngs::StdRng;
use serde::Deserialize;

use super::census::{MAX_MEBIBYTES, Person};
use super::file::PopulationFile;
use crate::Error;
use crate::sim::Dice;
use crate::sim::values::{Chance, Count};
use crate::support::{table, text_file};

/// Agents times degree.
const MAX_ENDS: u64 = 20_000_000;

/// A `[network]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shape {
    kind: Option<Kind>,
    degree: Option<Count<2, 10_000>>,
    rewire: Option<Chance>,
    width: Option<Count<1, 1_000_000>>,
    pub(super) file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
enum Kind {
    Complete,
    Ring,
    Grid,
    SmallWorld,
    ScaleFree,
    Edges,
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match table::key(&name).as_str() {
            "complete" => Self::Complete,
            "ring" => Self::Ring,
            "grid" => Self::Grid,
            "small_world" => Self::SmallWorld,
            "scale_free" => Self::ScaleFree,
            "edges" => Self::Edges,
            _ => Err(format!(
                "the kind must be complete, ring, grid, small_world, scale_free or edges, not {name:?}"
            ))?,
        })
    }
}

impl Shape {
    fn kind(&self) -> Kind {
        self.kind.unwrap_or(if self.file.is_some() { Kind::Edges } else { Kind::Complete })
    }

    fn degree(&self) -> u32 {
        self.degree.map_or(if self.kind() == Kind::Ring { 2 } else { 4 }, |it| it.0)
    }

    fn width(&self, agents: u32) -> u32 {
        self.width.map_or(agents.isqrt(), |it| it.0)
    }

    pub(super) fn check(&self, agents: u32) -> Result<(), String> {
        let (degree, width) = (self.degree(), self.width(agents));
        match self.kind() {
            Kind::Ring | Kind::SmallWorld | Kind::ScaleFree
                if degree % 2 == 1 || degree >= agents =>
            {
                Err(format!(
                    "the degree must be even and less than the {agents} agents, not {degree}"
                ))
            }
            Kind::Ring | Kind::SmallWorld | Kind::ScaleFree
                if u64::from(agents) * u64::from(degree) > MAX_ENDS =>
            {
                Err(format!("agents times degree is past the limit of {MAX_ENDS}"))
            }
            Kind::Grid if !agents.is_multiple_of(width) => Err(format!(
                "{agents} agents do not fill rows of {width}; give a width that divides them"
            )),
            Kind::Edges if self.file.is_none() => Err("give the file that lists the edges".into()),
            _ => Ok(()),
        }
    }
}

/// A file with two names on each line.
#[derive(Debug)]
pub(super) struct EdgeList {
    /// Those of the table if there is one, and otherwise those of the file in the order in which they first come.
    pub(super) names: Vec<Arc<str>>,
    pub(super) pairs: Vec<(u32, u32)>,
}

impl EdgeList {
    pub(super) fn read(path: &Path, listed: Option<&[Arc<Person>]>) -> Result<Self, Error> {
        let text = text_file::read_up_to(path, MAX_MEBIBYTES)
            .map_err(|error| Error::in_file(path, None, error))?;
        let lines = |separator| {
            let cells = |row: csv::StringRecord| -> Vec<String> {
                row.iter().map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect()
            };
            let lines = table::records(&text, separator)
                .filter(|(_, row)| !row.as_slice().starts_with(['#', '%']));
            lines.map(move |(line, row)| (line, cells(row)))
        };
        let has_two =
            |separator: &u8| lines(*separator).next().is_some_and(|(_, cells)| cells.len() > 1);
        let separator = b",;\t| ".iter().copied().find(has_two).unwrap_or(b',');

        let mut names: Vec<Arc<str>> =
            listed.into_iter().flatten().map(|it| it.name.clone()).collect();
        let mut nodes: HashMap<String, u32> =
            names.iter().map(|it| it.to_lowercase()).zip(0..).collect();
        let mut pairs = Vec::new();
        for (line, cells) in lines(separator) {
            let refuse = |cause: String| Error::in_file(path, Some(line), cause);
            let [from, to, ..] = cells.as_slice() else {
                return Err(refuse("an edge needs two names".into()));
            };
            if pairs.is_empty()
                && matches!(
                    (&*table::key(from), &*table::key(to)),
                    ("from", "to") | ("source", "target")
                )
            {
                continue;
            }
            let mut node = |name: &str| match nodes.get(&name.to_lowercase()) {
                Some(&node) => Ok(node),
                None if listed.is_some() => {
                    Err(refuse(format!("the table has no agent named {name:?}")))
                }
                None => {
                    let node = names.len().try_into().unwrap_or(u32::MAX);
                    names.push(name.into());
                    Ok(*nodes.entry(name.to_lowercase()).or_insert(node))
                }
            };
            pairs.push((node(from)?, node(to)?));
        }
        Ok(Self { names, pairs })
    }
}

pub(super) enum Network {
    /// Of this many agents. Its edges are too many to store.
    Complete(u32),
    Sparse(Csr),
}

impl Network {
    pub(super) fn of(file: &PopulationFile, seed: u64) -> Self {
        let shape =
            file.settings.network.as_ref().map(|it| it.get_ref().clone()).unwrap_or_default();
        let (agents, reach) = (file.agents, shape.degree() / 2);
        let ring = || {
            (1..=reach).flat_map(|step| (0..agents).map(move |node| (node, (node + step) % agents)))
        };
        let edges: Vec<(u32, u32)> = match shape.kind() {
            Kind::Complete => return Self::Complete(agents),
            Kind::Ring => ring().collect(),
            Kind::Grid => {
                let width = shape.width(agents);
                let right = |node: u32| node - node % width + (node + 1) % width;
                (0..agents)
                    .flat_map(|node| [(node, right(node)), (node, (node + width) % agents)])
                    .collect()
            }
            Kind::SmallWorld => {
                rewired(ring().collect(), agents, shape.rewire.map_or(0.1, |it| it.0), seed)
            }
            Kind::ScaleFree => {
                let mut random = StdRng::seed_from_u64(seed);
                let graph = petgraph_gen::barabasi_albert_graph::<_, Undirected, u32, _>(
                    &mut random,
                    agents as usize,
                    reach as usize,
                    None,
                );
                let node = |it: petgraph::graph::NodeIndex| u32::try_from(it.index()).unwrap_or(0);
                graph.raw_edges().iter().map(|it| (node(it.source()), node(it.target()))).collect()
            }
            Kind::Edges => file.edges.iter().flat_map(|it| it.pairs.clone()).collect(),
        };
        let mut both: Vec<_> =
            edges.into_iter().filter(|(a, b)| a != b).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
        both.sort_unstable();
        both.dedup();
        Self::Sparse(Csr::from_sorted_edges(&both).unwrap_or_default())
    }

    pub(super) fn degree(&self, node: u32) -> u32 {
        match self {
            Self::Complete(agents) => agents - 1,
            Self::Sparse(graph) => neighbours(graph, node).len().try_into().unwrap_or(u32::MAX),
        }
    }

    pub(super) fn neighbour(&self, node: u32, index: u32) -> Option<u32> {
        match self {
            Self::Complete(agents) => {
                Some(index + u32::from(index >= node)).filter(|it| it < agents)
            }
            Self::Sparse(graph) => neighbours(graph, node).get(index as usize).copied(),
        }
    }
}

/// The graph ends at the last node that has an edge.
fn neighbours(graph: &Csr, node: u32) -> &[u32] {
    if (node as usize) < graph.node_count() { graph.neighbors_slice(node) } else { &[] }
}

/// As Watts and Strogatz do: by this chance, the far end of each edge moves to a node that is not yet a neighbour.
fn rewired(ring: Vec<(u32, u32)>, agents: u32, chance: f64, seed: u64) -> Vec<(u32, u32)> {
    /// A node that is joined to nearly all others keeps its edge.
    const TRIES: usize = 100;
    let (mut graph, mut dice) =
        (UnGraphMap::<u32, ()>::from_edges(&ring), Dice::new(seed, "network"));
    for (node, far) in ring {
        let tries = if dice.chance(chance) { TRIES } else { 0 };
        if let Some(other) = (0..tries)
            .map(|_| dice.below(agents))
            .find(|&it| it != node && !graph.contains_edge(node, it))
        {
            graph.remove_edge(node, far);
            graph.add_edge(node, other, ());
        }
    }
    graph.all_edges().map(|(a, b, ())| (a, b)).collect()
}
