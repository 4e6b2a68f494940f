//! Reading the small files that people write by hand.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use deputize_actors::protocol::MAX_MESSAGE_BYTES;

/// A file of at most 1 MiB, without its byte order mark, and with `\n` for every line end.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        (_, _, true) => Err(io::Error::other("it is not UTF-8; save it as UTF-8")),
    }
}
