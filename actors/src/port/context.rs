//! What a tool is told of each call.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::ToolError;
use crate::profile::Profile;
use crate::prompt::attachments;
use crate::protocol::{
    AgentId, Attachment, HostValues, MAX_ATTACHMENTS, Origin, Question, Scope, SessionId, Setup,
    ToolRule, Worktree,
};

/// Who is calling a tool, and from where.
#[derive(Clone, Debug)]
pub struct ToolContext {
    pub(crate) session: SessionId,
    pub(crate) agent: AgentId,
    pub(crate) origin: Arc<Origin>,
    pub(crate) call: Arc<str>,
    pub(crate) workspace: Arc<Path>,
    pub(crate) worktree: Option<Arc<Worktree>>,
    /// A delegate's, for a tool that names one.
    pub(crate) named_worktree: Option<Arc<Worktree>>,
    pub(crate) deadline: Instant,
    pub(crate) profile: Arc<Profile>,
    pub(crate) locals: Arc<SessionLocals>,
    pub(crate) clearance: Clearance,
    /// The rules that a person has approved for the session.
    pub(crate) granted: Arc<Vec<ToolRule>>,
    pub(crate) setup: Arc<Setup>,
    pub(crate) attached: Arc<Mutex<Vec<Attachment>>>,
    /// `None` unless the call is really running.
    pub(crate) person: Option<Arc<dyn Person>>,
}

/// The way from one running call to a person.
pub(crate) trait Person: std::fmt::Debug + Send + Sync {
    /// The answer, or `None` if they decline. It closes unsent if nobody can be asked.
    fn ask(&self, question: Question) -> oneshot::Receiver<Option<String>>;
}

/// What a call has been through before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// Nothing, since no call of its tool needs a person.
    None,
    /// It was judged to need no person.
    Screened,
    /// A person approved it as it was.
    Approved,
    /// A person approved it with arguments that nothing has judged.
    Rewritten,
}

/// What lasts for as long as a session is live, and is not stored.
#[derive(Debug, Default)]
pub(crate) struct SessionLocals {
    pub(crate) host_values: HostValues,
    /// What the built-in tools keep: one value of each type.
    of_tools: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl SessionLocals {
    pub(crate) fn new(host_values: HostValues) -> Self {
        Self { host_values, of_tools: Mutex::default() }
    }

    pub(crate) fn clear(&self) {
        self.of_tools.lock().clear();
    }
}

impl ToolContext {
    /// The session.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The calling agent.
    pub fn agent(&self) -> AgentId {
        self.agent
    }

    /// How that agent was spawned: its name, its definition, its task.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The value of this type that the host gave the session as its context.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.locals.host_values.get()
    }

    /// The session's labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.setup.labels
    }

    /// Adds an image or a PDF to the call's result, which can have 20.
    pub fn attach(&self, attachment: Attachment) -> Result<(), ToolError> {
        let mut attached = self.attached.lock();
        if attached.len() >= MAX_ATTACHMENTS {
            return Err(attachments::too_many().into());
        }
        attached.push(attachment);
        Ok(())
    }

    /// Takes back all that was attached, so that a hook can keep it from the model.
    pub fn take_attachments(&self) -> Vec<Attachment> {
        std::mem::take(&mut self.attached.lock())
    }

    /// The call's id, which is the same if the call is run again after a crash.
    pub fn call_id(&self) -> &str {
        &self.call
    }

    /// The folder that the agent works in, with symbolic links resolved.
    pub fn workspace(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.workspace, |worktree| &worktree.path)
    }

    /// When the call should end if its result is to be read: at `command_timeout`, or sooner if its
    /// run would time out first.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Puts a question to a person, and gives their answer. `None` if they decline, or the call has ended.
    #[doc(hidden)]
    pub async fn ask_person(&self, question: String, options: Vec<String>) -> Option<String> {
        self.person.as_ref()?.ask(Question { question, options }).await.ok()?
    }

    /// The session's workspace, which an isolated agent's worktree is a copy of.
    #[doc(hidden)]
    pub fn main_workspace(&self) -> &Path {
        &self.workspace
    }

    #[doc(hidden)]
    pub fn worktree(&self) -> Option<&Worktree> {
        self.worktree.as_deref()
    }

    #[doc(hidden)]
    pub fn named_worktree(&self) -> Option<&Arc<Worktree>> {
        self.named_worktree.as_ref()
    }

    /// The same call by an agent that has the editing tools, as far as it is not denied them.
    #[doc(hidden)]
    #[must_use]
    pub fn as_editor(&self) -> Self {
        Self {
            profile: self.profile.as_editor.as_ref().unwrap_or(&self.profile).clone(),
            ..self.clone()
        }
    }

    #[doc(hidden)]
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    #[doc(hidden)]
    pub fn clearance(&self) -> Clearance {
        self.clearance
    }

    /// The calls of a tool that a person has approved for the session, if any.
    #[doc(hidden)]
    pub fn granted(&self, tool: &str) -> Option<Scope> {
        Scope::of(tool, Some(&self.granted), &[])
    }

    /// The same call by an agent that is denied all that a pattern marks for approval.
    #[doc(hidden)]
    #[must_use]
    pub fn denied_the_marked(&self) -> Self {
        Self {
            profile: self.profile.denied_the_marked.as_ref().unwrap_or(&self.profile).clone(),
            ..self.clone()
        }
    }

    /// The session's one value of a type, which is not stored.
    #[doc(hidden)]
    pub fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut held = self.locals.of_tools.lock();
        held.iter().find_map(|it| it.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(T::default());
            held.push(value.clone());
            value
        })
    }
}
