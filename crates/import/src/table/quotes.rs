//! Tells which cells of a row stood in quotes, which the CSV parser does not say.

use std::io::Read;

/// A stream that keeps what the parser has taken from it, until that is no longer wanted.
pub struct Tape<R> {
    stream: R,
    kept: Vec<u8>,
    /// Where `kept` starts in the stream.
    start: u64,
}

impl<R> Tape<R> {
    pub fn new(stream: R) -> Self {
        Tape { stream, kept: Vec::new(), start: 0 }
    }

    /// The bytes from this position on. No later call may ask for earlier ones.
    pub fn since(&mut self, position: u64) -> &[u8] {
        let unwanted = (position - self.start) as usize;
        // Waiting for half of them moves each byte once at most.
        if 2 * unwanted > self.kept.len() {
            self.kept.drain(..unwanted);
            self.start = position;
        }
        &self.kept[(position - self.start) as usize..]
    }
}

impl<R: Read> Read for Tape<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.kept.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}

/// For each field that the parser made of these bytes, whether it began with a quote.
pub fn are_quoted<'a>(
    bytes: &'a [u8],
    line_end: u8,
    fields: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = bool> {
    let blank_lines = bytes.iter().take_while(|&&byte| byte == line_end).count();
    fields.scan(blank_lines, |start, field| {
        let is_quoted = bytes.get(*start) == Some(&b'"');
        // The parser took away two quotes, and one of each pair between them.
        let quotes = || 2 + field.iter().filter(|&&byte| byte == b'"').count();
        *start += field.len() + 1 + if is_quoted { quotes() } else { 0 };
        // It leaves in the quotes that follow a space.
        Some(is_quoted || field.trim_ascii_start().starts_with(b"\""))
    })
}
