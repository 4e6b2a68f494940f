//! The tools that the kernel carries out itself.

use super::{ASK_USER, SCHEDULE_TOOLS};

/// The names of the delegation tools.
pub const DELEGATION_TOOLS: [&str; 9] = [
    "Agent",
    "SendMessage",
    "TaskStop",
    "AskParent",
    "AgentManage",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
];

/// The `subagent_type` that starts from the parent's transcript.
pub(crate) const FORK: &str = "fork";
/// The `subagent_type` that is meant when none is given.
pub(crate) const DEFAULT_DEFINITION: &str = "general-purpose";

/// A tool that is a transition of the machine, and so commits with its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DelegationTool {
    Agent,
    SendMessage,
    TaskStop,
    AskParent,
    AgentManage,
    TaskCreate,
    TaskGet,
    TaskList,
    TaskUpdate,
    AskUser,
    CronCreate,
    CronList,
    CronDelete,
}

impl DelegationTool {
    /// Each delegation tool with its name.
    pub(crate) fn all() -> impl Iterator<Item = (Self, &'static str)> {
        let tools = [
            Self::Agent,
            Self::SendMessage,
            Self::TaskStop,
            Self::AskParent,
            Self::AgentManage,
            Self::TaskCreate,
            Self::TaskGet,
            Self::TaskList,
            Self::TaskUpdate,
        ];
        tools.into_iter().zip(DELEGATION_TOOLS)
    }

    /// Those that are no delegation. A host's tool of the same name takes the place of one.
    pub(crate) fn replaceable() -> impl Iterator<Item = (Self, &'static str)> {
        let schedules =
            [Self::CronCreate, Self::CronList, Self::CronDelete].into_iter().zip(SCHEDULE_TOOLS);
        [(Self::AskUser, ASK_USER)].into_iter().chain(schedules)
    }

    pub(crate) fn is_board(self) -> bool {
        matches!(self, Self::TaskCreate | Self::TaskGet | Self::TaskList | Self::TaskUpdate)
    }
}
