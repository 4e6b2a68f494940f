//! What the tests share.

pub(crate) mod cli;
mod files;
pub(crate) mod journal;
pub(crate) mod mock;
mod pictures;
mod script;
mod session;

pub(crate) use std::sync::Arc;
pub(crate) use std::time::Duration;

pub(crate) use deputize::event::{Event, EventKind};
pub(crate) use deputize::model::{Message, ModelError, ModelErrorKind, Reply, Request};
pub(crate) use deputize::testing::{ScriptedModel, Step, model_fn};
pub(crate) use deputize::{
    AgentId, AgentState, Budget, Definition, Error, Failure, Refusal, Runtime, RuntimeBuilder,
    Session, Status, Tool, Usage,
};
pub(crate) use parking_lot::Mutex;
pub(crate) use serde_json::{Value, json};
pub(crate) use tokio::time::{Instant, sleep};

pub(crate) use self::files::*;
pub(crate) use self::pictures::*;
pub(crate) use self::script::*;
pub(crate) use self::session::*;

/// Asserts that a text has a part, and shows the text if not.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "{:?} is not in:\n{text}", $part);)+
    }};
}

/// Asserts that a value fits a pattern, and shows the value if not.
macro_rules! assert_fits {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern)),
        }
    };
}

/// A script from steps of mixed types.
macro_rules! steps {
    ($($step:expr),* $(,)?) => { vec![$(deputize::testing::Step::from($step)),*] };
}

pub(crate) use {assert_fits, assert_has, steps};
