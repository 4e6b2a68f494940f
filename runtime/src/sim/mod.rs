//! Checking a session's log against the guarantees.

mod checker;

pub use checker::{Checker, Guarantee, Violation};
