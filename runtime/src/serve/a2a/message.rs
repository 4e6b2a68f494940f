//! A client's message, as the text and the files that a collaborator is given.

use a2a::{A2AError, Message, PartContent};
use deputize_actors::protocol::{MAX_ATTACHMENTS, Refusal, check_text};

use super::protocol_error;
use crate::attachment::MediaType;
use crate::serve::contexts::digest;
use crate::{Attachment, Error};

pub(super) struct Incoming {
    pub(super) text: String,
    pub(super) files: Vec<Attachment>,
    /// The same for a message that is sent again, with the same id and parts.
    pub(super) digest: String,
}

impl Incoming {
    /// All is checked here, so that a message that will be refused begins no session.
    pub(super) fn of(message: &Message) -> Result<Self, A2AError> {
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in &message.parts {
            let name = part.filename.as_deref().unwrap_or("unnamed");
            let is_text = part
                .media_type
                .as_ref()
                .is_some_and(|it| it.starts_with("text/") || it.contains("json"));
            texts.push(match &part.content {
                PartContent::Text(text) => text.clone(),
                PartContent::Data(data) => data.to_string(),
                // Whether to fetch it is for the agent and its permissions.
                PartContent::Url(url) => format!("[A file at {url}]"),
                PartContent::Raw(bytes) if MediaType::of(bytes).is_some() => {
                    let file = Attachment::new(name, bytes.clone());
                    files.push(file.map_err(|error| A2AError::invalid_params(error.to_string()))?);
                    format!("[The file {name}]")
                }
                PartContent::Raw(bytes) if is_text => {
                    format!("[The file {name}]\n{}", String::from_utf8_lossy(bytes))
                }
                PartContent::Raw(_) => return Err(A2AError::content_type_not_supported()),
            });
        }
        let (text, refused) =
            (texts.join("\n"), |refusal: Refusal| protocol_error(Error::from(refusal)));
        check_text("the message", &text).map_err(refused)?;
        if files.len() > MAX_ATTACHMENTS {
            return Err(A2AError::invalid_params(format!(
                "a message can have {MAX_ATTACHMENTS} images and PDFs"
            )));
        }
        if message.message_id.is_empty() {
            return Err(A2AError::invalid_params("the message has no messageId"));
        }
        let parts =
            [&*message.message_id, &text].into_iter().chain(files.iter().map(Attachment::sha256));
        Ok(Self { digest: digest(&parts.collect::<Vec<_>>()), text, files })
    }
}
