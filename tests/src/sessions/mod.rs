//! Sessions over time: their agents' lives, their events and their journals.

mod events;
mod lifetimes;
mod resume;
mod sqlite;
mod stored;
