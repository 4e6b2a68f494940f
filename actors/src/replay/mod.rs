//! Stored logs: folding one into state, and going through one again.

mod branch;
mod foresee;
mod load;
mod rerun;

pub use branch::branch;
pub use foresee::Foresight;
pub use load::Loader;
pub use rerun::{Replayer, Rerun};
