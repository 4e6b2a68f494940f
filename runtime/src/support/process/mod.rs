//! Child processes: what they may reach, and making sure that they end.
//!
//! A [`Sandbox`] is what the host asked for, and a `Confinement` is what that comes to for one
//! process. `linux` is the only code that enforces one.

#[cfg(feature = "commands")]
mod capture;
#[cfg(feature = "commands")]
mod confinement;
#[cfg(feature = "commands")]
mod group;
#[cfg(feature = "commands")]
mod index_marks;
#[cfg(all(feature = "harness", feature = "mcp"))]
mod lacks;
#[cfg(feature = "commands")]
mod launcher;
#[cfg(all(feature = "commands", target_os = "linux"))]
mod linux;
#[cfg(feature = "commands")]
mod reaper;
#[cfg(feature = "commands")]
mod runner;
mod sandbox;
#[cfg(feature = "commands")]
mod shell;
#[cfg(feature = "commands")]
mod strict;

#[cfg(feature = "commands")]
pub use self::runner::{CommandRunner, Script};
pub use self::sandbox::Sandbox;
#[cfg(feature = "commands")]
pub(crate) use self::{confinement::Confinement, group::Group, launcher::Launcher, shell::Shell};
