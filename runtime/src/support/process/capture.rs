//! The two ends of a command's output, however long it is.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Together under the default `max_result_chars`. The end is where errors are, so it gets more.
const HEAD: usize = 10_000;
const TAIL: usize = 20_000;

#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    /// Reads to the end. Dropping the future loses nothing.
    pub(super) async fn read(&mut self, pipe: &mut (impl AsyncRead + Unpin)) {
        let mut chunk = Vec::with_capacity(1 << 16);
        while let Ok(1..) = pipe.read_buf(&mut chunk).await {
            let (head, tail) = chunk.split_at(chunk.len().min(HEAD - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            self.dropped += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len();
            chunk.clear();
        }
    }

    pub(super) fn finish(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out.]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).trim_end().into()
    }
}
