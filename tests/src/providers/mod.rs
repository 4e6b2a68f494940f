//! The HTTP providers on loopback, and what the runtime does when any provider falters.

mod captures;
mod errors;
mod outages;
mod protocols;
