//! No answer is lost, and nothing that failed is called a success.

mod delivery;
mod late_mail;
mod limits_near;
mod markup;
mod no_answer;
mod repeats;
mod retry;
mod sloppy_calls;
mod waiting;
