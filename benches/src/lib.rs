//! The workloads that Deputize is measured on. Each goes through the public API, and checks its
//! own call counts and answers.

pub mod fanout;
pub mod figure;
pub mod forecast;
pub mod growth;
pub mod keyed;
pub mod load;
pub mod memory;
pub mod messages;
pub mod provider;
pub mod resume;
pub mod served;
pub mod sizes;
pub mod startup;
pub mod streams;
pub mod swarm;
mod team;
pub mod what_if;
