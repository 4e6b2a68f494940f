//! Which of a request's images and PDFs are sent, and in what form.

use std::collections::{BTreeSet, VecDeque};

use deputize_actors::prompt::attachments::{label, not_shown};
use parking_lot::Mutex;
use rig_core::message::{
    Document, DocumentMediaType, DocumentSourceKind, Image, ImageMediaType, MimeType, UserContent,
};

use super::call::Call;
use crate::model::{Message, Request};
use crate::{Attachment, SessionId};

/// Forgetting one costs only one more refused request.
const MAX_REMEMBERED: usize = 1_024;
/// As many as one message can have.
const MAX_SINGLE_GUESSES: usize = 20;

/// The files that the server has refused, by hash. Each stays in its thread, and would fail every later call.
#[derive(Default)]
pub(super) struct RefusedFiles(Mutex<VecDeque<(SessionId, String)>>);

impl RefusedFiles {
    pub(super) fn of(&self, session: &SessionId) -> BTreeSet<String> {
        self.0.lock().iter().filter(|(id, _)| id == session).map(|(_, hash)| hash.clone()).collect()
    }

    pub(super) fn remember(&self, session: &SessionId, hashes: &BTreeSet<String>) {
        let (known, mut all) = (self.of(session), self.0.lock());
        all.extend(hashes.difference(&known).map(|hash| (session.clone(), hash.clone())));
        let excess = all.len().saturating_sub(MAX_REMEMBERED);
        all.drain(..excess);
    }
}

impl Call<'_> {
    pub(super) fn sends(&self, file: &Attachment) -> bool {
        file.bytes().is_some()
            && !self.tuning.unseen.contains(&file.media_type())
            && !self.refused_files.contains(file.sha256())
    }

    /// A file after its label, or else a note in its place.
    pub(super) fn parts_of(&self, file: &Attachment) -> Vec<UserContent> {
        let may_pass_on = self.request.tools().any(|tool| &*tool.name == "Agent");
        let Some(data) =
            self.sends(file).then(|| file.base64()).flatten().map(DocumentSourceKind::Base64)
        else {
            return vec![UserContent::text(not_shown(file, may_pass_on))];
        };
        let content = match ImageMediaType::from_mime_type(&file.media_type().to_string()) {
            Some(kind) => {
                UserContent::Image(Image { data, media_type: Some(kind), ..Image::default() })
            }
            None => UserContent::Document(Document {
                data,
                media_type: Some(DocumentMediaType::PDF),
                additional_params: None,
            }),
        };
        vec![UserContent::text(label(file, may_pass_on)), content]
    }

    /// What to leave out, in turn, if the server refuses a file and does not say which: one of the new
    /// ones, all those, the older ones, and then all. Each guess includes what it has refused before.
    pub(super) fn guesses_at_refused_files(&self) -> Vec<BTreeSet<String>> {
        let sent = |files: &mut dyn Iterator<Item = &Attachment>| -> BTreeSet<String> {
            files.filter(|it| self.sends(it)).map(|it| it.sha256().to_owned()).collect()
        };
        let (new, all) =
            (sent(&mut new_files(self.request)), sent(&mut self.request.attachments()));
        let singly = new.iter().take(MAX_SINGLE_GUESSES).map(|it| BTreeSet::from([it.clone()]));
        let mut guesses: Vec<_> = singly.chain([new.clone(), &all - &new, all]).collect();
        guesses.retain(|it| !it.is_empty());
        guesses.dedup();
        guesses.iter().map(|it| it | &self.refused_files).collect()
    }

    /// Tells the user of each file that the model has not seen. `refusal` is what its server said of them.
    pub(super) fn warn_of_unseen_files(&self, refusal: Option<&str>) {
        for file in new_files(self.request).filter(|it| !self.sends(it)) {
            let (model, kind) = (self.model, file.media_type());
            let why = match refusal {
                _ if file.bytes().is_none() => "the journal no longer has it".into(),
                _ if self.tuning.unseen.contains(&kind) => format!("it does not take {kind}"),
                Some(refusal) => refusal.into(),
                None => "its server has refused it before".into(),
            };
            self.deltas.warn(format!("{model} gets a note in place of {:?}: {why}", file.name()));
        }
    }
}

/// Those that came after the model's last reply.
fn new_files(request: &Request) -> impl Iterator<Item = &Attachment> {
    let unanswered =
        request.messages().iter().rev().take_while(|it| !matches!(it, Message::Assistant(_)));
    unanswered.flat_map(Message::attachments)
}
