//! The tools that the kernel carries out itself.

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
    /// It is no delegation, and a host may have a tool of its name, so it is not among [`all`](Self::all).
    AskUser,
}

impl DelegationTool {
    /// Each tool with its name.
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

    pub(crate) fn is_board(self) -> bool {
        matches!(self, Self::TaskCreate | Self::TaskGet | Self::TaskList | Self::TaskUpdate)
    }
}
