//! Stored logs: folding one into state, and going through one again.

mod load;
mod rerun;

pub use load::Loader;
pub use rerun::{Replayer, Rerun};
