//! Reading an image or a PDF from a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use deputize_actors::protocol::{Attachment, AttachmentError};

/// Reads a file as an attachment, under the last part of its path. One that is too large is not read to its end.
///
/// ```
/// # async fn show(session: deputize::Session) -> Result<(), deputize::Error> {
/// let receipt = deputize::attachment::read("receipt.png")?;
/// let turn = session.ask("What was the total?").attach(receipt).await?;
/// # Ok(())
/// # }
/// ```
pub fn read(path: impl AsRef<Path>) -> Result<Attachment, AttachmentError> {
    let path = path.as_ref();
    let refuse = |cause: &dyn std::fmt::Display| AttachmentError::new(path.display(), cause);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Attachment::new(name, bytes(path).map_err(|it| refuse(&it))?).map_err(|it| refuse(&it.cause))
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(Attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
