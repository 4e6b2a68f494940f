//! Agents together: what each sees, the task board, and threads that grow long.

mod board;
mod context;
mod long_threads;
mod wakes;
