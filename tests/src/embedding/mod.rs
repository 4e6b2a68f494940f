//! What a service that embeds the library needs.

mod attachments;
mod budgets;
mod context;
mod file_bodies;
mod opening;
mod streams;
mod typed;
