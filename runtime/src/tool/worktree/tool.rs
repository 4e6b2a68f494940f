//! The `Worktree` tool. The kernel has already seen that the delegate is the caller's, and is idle.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::port::{Clearance, Screening, ToolOutput};
use deputize_actors::profile::EDITING_TOOLS;
use deputize_actors::prompt::worktrees::list;
use deputize_actors::prompt::{calls, tools};
use deputize_actors::protocol::{WORKTREE_TOOL, Worktree};
use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::GitWorktrees;
use super::make::top_of;
use super::merge::{Merge, prefix_of};
use super::record::{Record, Stage};
use crate::Tool;
use crate::tool::builtin::DeniedPaths;
use crate::tool::{ToolContext, ToolError};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The delegate's name or id
    id: String,
    action: Action,
    /// For diff: only this file or folder
    path: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Diff,
    Merge,
    Discard,
}

#[derive(Clone)]
struct Handler {
    worktrees: GitWorktrees,
    /// The editing tools, behind the runtime's permissions.
    editors: Arc<[Tool]>,
}

pub(in crate::tool) fn tool<'a>(
    worktrees: GitWorktrees,
    others: impl Iterator<Item = &'a Tool>,
) -> Tool {
    let editors = others.filter(|it| EDITING_TOOLS.contains(&&*it.spec().name)).cloned().collect();
    let caller = Handler { worktrees, editors };
    let screener = caller.clone();
    let call = move |arguments, context| {
        caller.clone().call(arguments, context).map(|it| it.map(ToolOutput::Text)).boxed()
    };
    Tool::detachable(WORKTREE_TOOL.into(), tools::WORKTREE.into(), call)
        .idempotent()
        .with_traits(|it| (it.names_worktree, it.ordered, it.asks) = (true, true, true))
        .with_screen(move |context, arguments| screener.clone().screen(arguments, context).boxed())
}

impl Handler {
    async fn screen(
        self,
        arguments: Arc<str>,
        context: ToolContext,
    ) -> Result<Screening, ToolError> {
        let Arguments { action, .. } = calls::arguments(&arguments)?;
        let _turn = self.worktrees.turn.lock().await;
        match self.record(&context).await? {
            Some(record) if action != Action::Diff => {
                let paths = match action {
                    Action::Merge => self
                        .worktrees
                        .work_of(&record)
                        .await
                        .map_err(not_done)?
                        .paths()
                        .into_iter()
                        .map(String::from)
                        .collect(),
                    _ => self.worktrees.changed_paths(&record.worktree).await.map_err(not_done)?,
                };
                self.judge(&context, &record.worktree, paths.iter().map(String::as_str)).await
            }
            _ => Ok(Screening::Clear),
        }
    }

    async fn call(self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let (id, turn) = (&arguments.id, self.worktrees.turn.clone().lock_owned().await);
        let Some(mut record) = self.record(&context).await? else {
            return Ok(format!("The worktree of {id} is gone: it has been merged or discarded."));
        };
        match arguments.action {
            Action::Diff => self.diff(&context, &record, arguments.path.as_deref()).await,
            Action::Discard => {
                let paths =
                    self.worktrees.changed_paths(&record.worktree).await.map_err(not_done)?;
                self.permit(&context, &record.worktree, paths.iter().map(String::as_str)).await?;
                self.worktrees.discard(&mut record).await.map_err(not_done)?;
                Ok(format!("Discarded the work of {id}."))
            }
            Action::Merge => {
                let (work, worktree) = (
                    self.worktrees.work_of(&record).await.map_err(not_done)?,
                    record.worktree.clone(),
                );
                self.permit(&context, &worktree, work.paths().into_iter()).await?;
                let side_branches = self.worktrees.side_branches(&worktree).await;
                let merge = self
                    .worktrees
                    .merge(turn, record, work, context.workspace())
                    .await
                    .map_err(not_done)?;
                report(id, &merge, &side_branches)
            }
        }
    }

    /// `None` if it is gone, as it is when a call is made again after a crash.
    async fn record(&self, context: &ToolContext) -> Result<Option<Record>, ToolError> {
        let worktree = context
            .named_worktree()
            .ok_or("Not done: that agent is at work again, or has no worktree.")?;
        if Record::read(&worktree.root)?.is_none() && worktree.root.is_dir() {
            Record::adopted(context, worktree).save_as(Stage::Idle)?;
        }
        match self.worktrees.idle(&worktree.root, false).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(not_done),
        }
    }

    async fn diff(
        &self,
        context: &ToolContext,
        record: &Record,
        only: Option<&str>,
    ) -> Result<String, ToolError> {
        let (work, top) = (
            self.worktrees.work_of(record).await.map_err(not_done)?,
            top(context, &record.worktree)?,
        );
        // A path that needs a person to be read is left out, as it is of a search.
        let denied = DeniedPaths::of(&context.denied_the_marked(), &["Read"])?;
        let wanted = context.workspace().join(only.unwrap_or_default());
        let mut paths = work.paths();
        paths.retain(|path| top.join(path).starts_with(&wanted));
        let (all, total) = (work.paths(), paths.len());
        let closed: Vec<_> =
            all.iter().filter(|path| denied.covers(&top.join(path), false)).collect();
        // To git, a file that took a folder's place also names all that was in the folder.
        paths.retain(|path| !closed.iter().any(|it| Path::new(it).starts_with(path)));
        let hidden = total - paths.len();
        let patch = self.worktrees.patch(record, &work, &paths).await.map_err(not_done)?;
        Ok(match hidden {
            0 if patch.is_empty() => "No file differs.".into(),
            0 => patch,
            hidden => format!("[{hidden} more changed that you may not read.]\n{patch}"),
        })
    }

    /// The paths may have changed since the call was screened.
    async fn permit(
        &self,
        context: &ToolContext,
        worktree: &Worktree,
        paths: impl Iterator<Item = &str>,
    ) -> Result<(), ToolError> {
        let is_approved = matches!(context.clearance(), Clearance::Approved | Clearance::Rewritten)
            || context.granted(WORKTREE_TOOL).is_some();
        match self.judge(context, worktree, paths).await? {
            Screening::Ask(_) if !is_approved => {
                Err("Not done: it now needs approval. Call it again.".into())
            }
            _ => Ok(()),
        }
    }

    /// Judges an edit of each path, by the same rules and hooks as a call of `Edit` or `Write`.
    async fn judge(
        &self,
        context: &ToolContext,
        worktree: &Worktree,
        paths: impl Iterator<Item = &str>,
    ) -> Result<Screening, ToolError> {
        let (editor, top) = (context.as_editor(), top(context, worktree)?);
        let (mut screening, mut refused) = (Screening::Clear, Vec::new());
        for path in paths {
            let (full, mut verdict) = (top.join(path), None);
            let arguments: Arc<str> =
                json!({ "file_path": full.strip_prefix(context.workspace()).unwrap_or(&full) })
                    .to_string()
                    .into();
            for tool in
                self.editors.iter().filter(|it| editor.profile().scope(&it.spec().name).is_some())
            {
                if verdict != Some(Screening::Clear)
                    && crate::tool::builtin::may_change(&editor, &full)
                {
                    verdict = tool.screen(editor.clone(), arguments.clone()).await.ok().or(verdict);
                }
            }
            match verdict {
                Some(Screening::Clear) => {}
                Some(Screening::Ask(_)) => screening = Screening::Ask(WORKTREE_TOOL.into()),
                None => refused.push(path.to_owned()),
            }
        }
        if refused.is_empty() {
            return Ok(screening);
        }
        let names = list(&refused, refused.len());
        Err(format!("Not done: that needs leave to edit {names}. Tell the user, who can run `deputize worktrees`.").into())
    }
}

fn report(id: &str, merge: &Merge, side_branches: &[String]) -> Result<String, ToolError> {
    let names = |names: &[String]| list(names, names.len());
    match merge {
        Merge::Merged { files } => {
            let mut text = if files.is_empty() {
                format!("The work of {id} was already in your workspace, and its worktree is removed.")
            } else {
                format!("Merged the work of {id} into your workspace, uncommitted: {}.", names(files))
            };
            text.extend((!side_branches.is_empty()).then(|| format!(" Its other branches are not merged, and stay: {}.", names(side_branches))));
            Ok(text)
        }
        Merge::Conflict { files } => Err(format!(
            "Not merged, and nothing was changed: your workspace conflicts in {}. Send {id} a message to resolve \
             that. It will be given your latest work. Then merge again.",
            names(files)
        )
        .into()),
    }
}

/// The top of the checkout that holds the caller's workspace.
fn top(context: &ToolContext, worktree: &Worktree) -> io::Result<PathBuf> {
    top_of(context.workspace(), prefix_of(worktree))
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn not_done(error: io::Error) -> ToolError {
    format!("Not done: {error}.").into()
}
