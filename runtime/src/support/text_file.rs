//! Reading the files that people write by hand.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A file of at most 1 MiB, as [`read_up_to`] gives it.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    read_up_to(path, 1)
}

/// A file without its byte order mark, and with `\n` for every line end.
pub(crate) fn read_up_to(path: &Path, mebibytes: usize) -> io::Result<String> {
    decode(open(path)?, mebibytes)
}

/// Opening a pipe would block, so it is refused.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub(crate) fn decode(file: impl Read, mebibytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take((mebibytes << 20) as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > mebibytes << 20 {
        return Err(io::Error::other(format!("it is larger than the limit of {mebibytes} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        (_, _, true) => Err(io::Error::other("it is not UTF-8; save it as UTF-8")),
    }
}
