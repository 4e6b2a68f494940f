//! Child processes: what they may reach, and making sure that they end.

#[cfg(feature = "commands")]
mod capture;
#[cfg(feature = "commands")]
mod group;
#[cfg(all(feature = "commands", target_os = "linux"))]
mod landlock;
mod sandbox;
#[cfg(feature = "commands")]
mod shell;

#[cfg(feature = "commands")]
pub(crate) use self::group::{Group, Launcher};
pub use self::sandbox::Sandbox;
#[cfg(feature = "commands")]
pub(crate) use self::shell::Shell;
