//! The kernel of Deputize. **This crate is internal**: any release may change it. Depend on
//! `deputize`, which re-exports the parts that are supported.
//!
//! The kernel does no I/O of its own. Imports point one way, `actor → state → protocol`:
//!
//! - [`protocol`] is plain data.
//! - [`state`] folds events into state and decides what happens next, with no tokio and no clock.
//! - [`actor`] feeds the state machine and carries out its effects, through the traits of [`port`].

pub mod actor;
pub mod port;
pub mod protocol;
pub mod state;
