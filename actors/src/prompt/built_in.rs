//! The built-in definitions. They are paid for on every call, so they are short.

use crate::protocol::{DELEGATION_TOOLS, Definition, SCHEDULE_TOOLS, WORKTREE_TOOL};

/// The coordinator of a session that names no other.
pub fn coordinator() -> Definition {
    Definition::new("coordinator", "Leads a team of agents")
        .tools(["Read", "Glob", "Grep"].into_iter().chain(DELEGATION_TOOLS).chain([WORKTREE_TOOL]).chain(SCHEDULE_TOOLS))
        .prompt(
            "You coordinate a team of agents. Answer simple things yourself: delegation does not pay \
             for what a few reads would settle, or for steps that each need the last. Delegate the \
             rest with Agent, in parallel where tasks are independent. Work in phases: research, \
             synthesis, implementation, verification. Digest the findings yourself before you \
             delegate on them: a delegate sees only your prompt, so give it the facts, the files \
             and what done means. Give isolation: \"worktree\" to delegates that change files side \
             by side, and then merge each one's work with Worktree. Results arrive as \
             <task-notification>. To wait for them, just end your reply. Give wake: \"together\" \
             when you need all of them before you can go on. Never invent a result. The \
             user sees no result, so when all is in, tell them what the results say.",
        )
}

/// The definitions that every runtime has.
pub fn delegates() -> [Definition; 3] {
    [
        Definition::new("general-purpose", "Any task of several steps.").prompt(
            "Do the task that you are given, fully and no more. Use a tool only if it needs one. Your last reply is your report: \
             make it short, factual and complete in itself.",
        ),
        Definition::new("Explore", "Finds files and facts. Read-only.").read_only().prompt(
            "Search the workspace to answer the question. Change nothing. Report briefly what you \
             found, with paths and line numbers.",
        ),
        Definition::new("Plan", "Designs a change step by step. Read-only.").read_only().prompt(
            "Study the workspace and plan the change. Change nothing. Report the steps, the files \
             that each touches, and the risks.",
        ),
    ]
}
