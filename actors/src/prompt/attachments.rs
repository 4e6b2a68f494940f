//! What a model is told of an image or a PDF, beside it or in its place.

use super::markup::body;
use crate::protocol::{Attachment, MAX_ATTACHMENTS};

/// Goes before the file itself. `may_pass_on` is whether the agent can spawn others.
pub fn label(attachment: &Attachment, may_pass_on: bool) -> String {
    let name = body(attachment.name());
    if may_pass_on {
        format!(
            "[Attached: {name}. To show it to an agent, write {} in your prompt.]",
            attachment.handle()
        )
    } else {
        format!("[Attached: {name}]")
    }
}

/// Stands in for a file that the model cannot take. Another agent's model may.
pub fn not_shown(attachment: &Attachment, may_pass_on: bool) -> String {
    let why = if attachment.bytes().is_some() {
        "your model cannot take it"
    } else {
        "it is no longer stored"
    };
    format!(
        "{} [This {} is not shown, since {why}. Do not guess what it holds.]",
        label(attachment, may_pass_on && attachment.bytes().is_some()),
        attachment.media_type(),
    )
}

/// Stands in for a file that is too large for what is left of the window.
pub(crate) fn no_room(attachment: &Attachment) -> String {
    format!(
        "{} [It is not shown, since it does not fit your context. Do not guess what it holds.]",
        label(attachment, false)
    )
}

/// A tool's text for a file that it gives as such.
pub fn given(attachment: &Attachment) -> String {
    format!("[{}: {}, {} bytes]", attachment.name(), attachment.media_type(), attachment.size())
}

pub(crate) fn too_many() -> String {
    format!("One result can have at most {MAX_ATTACHMENTS} attachments.")
}
