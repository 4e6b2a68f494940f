//! Why a roster was refused.

pub(crate) const MAX_ENTRIES: usize = 20;

/// Why a roster was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum RosterError {
    #[error("a roster must be a list, such as [\"researcher\", \"tester@2\", \"self\"]")]
    Malformed,
    #[error("a roster has 1 to {MAX_ENTRIES} entries, not {entries}")]
    Size { entries: usize },
    #[error("a roster may have \"self\" only once")]
    SecondSelf,
    #[error("the roster entry {entry} is not NAME, NAME@VERSION or self")]
    MalformedEntry { entry: String },
    #[error("the version in {entry:?} is not a whole number above 0")]
    InvalidVersion { entry: String },
    #[error("the agent {name:?} {}", if *archived { "is archived; publish it to restore it" } else { "does not exist; define or publish it first" })]
    UnknownAgent { name: String, archived: bool },
    #[error("the agent {name:?} has no version {version}; its latest is {latest}")]
    UnknownVersion { name: String, version: u32, latest: u32 },
    #[error(
        "{name:?} is itself a coordinator, so it cannot be in a roster; write self for a copy that cannot delegate"
    )]
    NestedCoordinator { name: String },
    #[error("{name:?} is in the roster twice")]
    Duplicate { name: String },
}
