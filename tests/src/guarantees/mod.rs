//! The guarantees, each on the real actors. Every log is also read by the checker.

mod chaos;
mod commands;
mod g01_outcomes;
mod g02_messages;
mod g03_cap;
mod g04_deadlock;
mod g05_budgets;
mod g06_quiet;
mod g07_stop;
mod g08_transcripts;
mod g09_crash;
mod g10_isolation;
mod g11_authority;
mod g12_accounts;
mod g13_approvals;
