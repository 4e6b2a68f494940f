//! Images and PDFs. A command carries their bytes, and an event only refers to them.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// The most attachments that one prompt, task, message or tool result may have.
pub const MAX_ATTACHMENTS: usize = 20;
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_NAME_CHARS: usize = 200;
/// Providers charge about a token for this many pixels, and scale a larger image down.
const PIXELS_PER_TOKEN: u64 = 750;
const IMAGE_TOKENS: std::ops::RangeInclusive<u64> = 85..=1_600;
/// A page is read both as text and as a picture.
const PAGE_TOKENS: u64 = 2_000;
/// For a PDF whose list of pages is compressed.
const USUAL_PAGE_BYTES: usize = 50_000;

/// An image or a PDF, for a model to look at. Clones share the bytes.
///
/// In a command's JSON it is `{"name", "data"}`, where `data` is base64. In an event or a thread it has
/// no bytes, since the journal keeps those apart.
///
/// ```
/// # use deputize_actors::protocol::{Attachment, AttachmentError};
/// # fn upload(bytes: Vec<u8>) -> Result<(), AttachmentError> {
/// let receipt = Attachment::new("receipt.png", bytes)?; // the bytes say what type it is
/// println!("{} has {} bytes", receipt.name(), receipt.size());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Attachment {
    facts: Arc<Facts>,
    bytes: Option<Arc<[u8]>>,
}

/// An image or a PDF. Its bytes are kept apart, under its `sha256`.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Facts {
    name: String,
    media_type: MediaType,
    size: u64,
    sha256: String,
    tokens: u64,
}

/// The kinds of file that every provider takes. Each displays as its MIME type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum MediaType {
    #[serde(rename = "image/png")]
    Png,
    #[serde(rename = "image/jpeg")]
    Jpeg,
    #[serde(rename = "image/gif")]
    Gif,
    #[serde(rename = "image/webp")]
    Webp,
    #[serde(rename = "application/pdf")]
    Pdf,
}

/// Why a file cannot be attached.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} cannot be attached: {cause}")]
#[non_exhaustive]
pub struct AttachmentError {
    /// The file's name or path.
    pub name: String,
    /// What is wrong with it.
    pub cause: String,
}

impl AttachmentError {
    #[doc(hidden)]
    pub fn new(name: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { name: name.to_string(), cause: cause.to_string() }
    }
}

impl MediaType {
    /// The type of the file that begins with these bytes, if it can be attached. Sixteen are enough.
    pub fn of(start: &[u8]) -> Option<Self> {
        // The crate looks at fewer bytes, and so would take a text that begins with "GIF8" for an image.
        let is_gif = start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a");
        match imagesize::image_type(start) {
            Ok(ImageType::Png) => Some(Self::Png),
            Ok(ImageType::Jpeg) => Some(Self::Jpeg),
            Ok(ImageType::Gif) if is_gif => Some(Self::Gif),
            Ok(ImageType::Webp) => Some(Self::Webp),
            _ => start.starts_with(b"%PDF-").then_some(Self::Pdf),
        }
    }

    /// Whether it is an image.
    pub fn is_image(self) -> bool {
        self != Self::Pdf
    }
}

impl fmt::Display for MediaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Attachment {
    /// The size of the largest PDF, which is 20 MiB. An image may have 5 MiB.
    pub const MAX_BYTES: usize = 20 << 20;

    /// A PNG, JPEG, GIF, WebP or PDF. Its type comes from its bytes, and its name is only for the model.
    pub fn new(
        name: impl AsRef<str>,
        bytes: impl Into<Arc<[u8]>>,
    ) -> Result<Self, AttachmentError> {
        let printable = name.as_ref().trim().chars().filter(|c| !c.is_control());
        let mut name: String = printable.take(MAX_NAME_CHARS).collect();
        if name.is_empty() {
            name.push_str("unnamed");
        }
        let (bytes, refuse) = (bytes.into(), |cause: &str| AttachmentError::new(&name, cause));
        let media_type = MediaType::of(&bytes)
            .ok_or_else(|| refuse("it is not a PNG, JPEG, GIF, WebP or PDF"))?;
        let tokens = match media_type {
            MediaType::Pdf if bytes.len() > Self::MAX_BYTES => {
                return Err(refuse("it is past the limit of 20 MiB for a PDF; split it"));
            }
            MediaType::Pdf => pages(&bytes) as u64 * PAGE_TOKENS,
            _ if bytes.len() > MAX_IMAGE_BYTES => {
                return Err(refuse("it is past the limit of 5 MiB for an image; scale it down"));
            }
            _ => image_tokens(&bytes).ok_or_else(|| refuse("the image is damaged"))?,
        };
        let (size, sha256) = (bytes.len() as u64, sha256(&bytes));
        let facts = Arc::new(Facts { name, media_type, size, sha256, tokens });
        Ok(Self { facts, bytes: Some(bytes) })
    }

    /// The same from base64.
    pub fn from_base64(name: impl AsRef<str>, data: &str) -> Result<Self, AttachmentError> {
        let name = Some(name.as_ref()).filter(|it| !it.trim().is_empty()).unwrap_or("unnamed");
        // As the `base64` command and mail wrap it.
        let data: Vec<u8> = data.bytes().filter(|it| !it.is_ascii_whitespace()).collect();
        let refuse = |error| AttachmentError::new(name, format!("its data is not base64: {error}"));
        Self::new(name, BASE64_STANDARD.decode(data).map_err(refuse)?)
    }

    /// What the model is told that it is called.
    pub fn name(&self) -> &str {
        &self.facts.name
    }

    /// What kind of file it is.
    pub fn media_type(&self) -> MediaType {
        self.facts.media_type
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.facts.size
    }

    /// The hash of its bytes in hexadecimal, which the journal keeps them under.
    pub fn sha256(&self) -> &str {
        &self.facts.sha256
    }

    /// Its bytes. A model's request has them, unless the journal has lost them. An event has none.
    pub fn bytes(&self) -> Option<&Arc<[u8]>> {
        self.bytes.as_ref()
    }

    /// Its bytes as base64, if it has them.
    pub fn base64(&self) -> Option<String> {
        self.bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes))
    }

    /// The words by which one agent passes it on to another.
    #[doc(hidden)]
    pub fn handle(&self) -> String {
        format!("attachment:{:.8}", self.facts.sha256)
    }

    /// The same with the bytes that were stored for it, unless they are not its own.
    #[doc(hidden)]
    #[must_use]
    pub fn with_bytes(&self, stored: Option<Arc<[u8]>>) -> Self {
        let bytes = stored.filter(|bytes| sha256(bytes) == self.facts.sha256);
        Self { facts: self.facts.clone(), bytes }
    }

    pub(crate) fn without_bytes(&self) -> Self {
        self.with_bytes(None)
    }

    /// About how much of a model's window it takes.
    pub(crate) fn tokens(&self) -> u64 {
        self.facts.tokens
    }
}

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn image_tokens(image: &[u8]) -> Option<u64> {
    let size = imagesize::blob_size(image).ok()?;
    let pixels = (size.width as u64).saturating_mul(size.height as u64);
    (pixels > 0)
        .then(|| (pixels / PIXELS_PER_TOKEN).clamp(*IMAGE_TOKENS.start(), *IMAGE_TOKENS.end()))
}

/// An estimate, which the provider's own count replaces after one call.
fn pages(pdf: &[u8]) -> usize {
    let count = |mark: &str| memchr::memmem::find_iter(pdf, mark).count();
    let listed =
        count("/Type /Page") + count("/Type/Page") - count("/Type /Pages") - count("/Type/Pages");
    if listed > 0 { listed } else { pdf.len().div_ceil(USUAL_PAGE_BYTES) }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        self.facts == other.facts
    }
}

impl Eq for Attachment {}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attachment").field(&self.facts).finish()
    }
}

/// Of the form that events and threads have.
impl JsonSchema for Attachment {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Attachment".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Facts::json_schema(generator)
    }
}

#[derive(Serialize)]
struct Upload<'a> {
    name: &'a str,
    data: String,
}

impl Serialize for Attachment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.base64() {
            Some(data) => Upload { name: self.name(), data }.serialize(serializer),
            None => self.facts.serialize(serializer),
        }
    }
}

/// Either form.
#[derive(Deserialize)]
struct Written {
    #[serde(default)]
    name: String,
    data: Option<String>,
    media_type: Option<MediaType>,
    size: Option<u64>,
    sha256: Option<String>,
    tokens: Option<u64>,
}

impl<'de> Deserialize<'de> for Attachment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Written::deserialize(deserializer)? {
            Written { name, data: Some(data), .. } => {
                Self::from_base64(name, &data).map_err(D::Error::custom)
            }
            Written {
                name,
                media_type: Some(media_type),
                size: Some(size),
                sha256: Some(sha256),
                tokens: Some(tokens),
                data: None,
            } => {
                let facts = Arc::new(Facts { name, media_type, size, sha256, tokens });
                Ok(Self { facts, bytes: None })
            }
            _ => Err(D::Error::missing_field("data")),
        }
    }
}
