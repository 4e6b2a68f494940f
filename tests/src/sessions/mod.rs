//! Sessions over time: their agents' lives, their events and their journals.

mod commands;
mod events;
mod lifetimes;
mod recipes;
mod resume;
mod sqlite;
pub(crate) mod stored;
