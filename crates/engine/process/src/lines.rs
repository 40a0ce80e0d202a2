//! Reads a command's output line by line, in bounded memory.

use std::fs::File;
use std::io::{self, Read};

const READ_BYTES: u64 = 64 * 1024;
/// A longer line is split, so that memory stays bounded whatever a command prints.
const MAX_LINE_BYTES: usize = 64 * 1024;
/// A higher limit for JSON lines, which cannot be parsed once they are split.
const MAX_JSON_BYTES: usize = 512 * 1024;

/// Reads lines from a file that may still be growing.
pub struct Lines {
    file: File,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(file: File) -> Self {
        Self { file, unfinished: Vec::new() }
    }

    /// Reads one more chunk and calls `on_line` for its lines. Returns false if nothing was new.
    pub fn read_some(&mut self, on_line: &mut impl FnMut(&str)) -> io::Result<bool> {
        let scanned = self.unfinished.len();
        let read = (&mut self.file).take(READ_BYTES).read_to_end(&mut self.unfinished)?;
        if let Some(last) = self.unfinished[scanned..].iter().rposition(|&byte| byte == b'\n') {
            let end = scanned + last;
            self.unfinished[..end]
                .split(|&byte| byte == b'\n')
                .for_each(|line| emit(line, on_line));
            self.unfinished.drain(..=end);
        } else if self.unfinished.len() >= self.longest_line() {
            // The last UTF-8 character may be incomplete.
            let last = self.unfinished.iter().rev().take(4).position(|byte| byte & 0xc0 == 0xc0);
            let end = self.unfinished.len() - last.map_or(0, |back| back + 1);
            emit(self.unfinished.drain(..end).as_slice(), on_line);
        }
        Ok(read > 0)
    }

    fn longest_line(&self) -> usize {
        if self.unfinished.starts_with(b"{") { MAX_JSON_BYTES } else { MAX_LINE_BYTES }
    }

    /// Calls `on_line` for the remaining lines, including a last line with no line break.
    pub async fn finish(mut self, on_line: &mut impl FnMut(&str)) -> io::Result<()> {
        // A process that outlives the command could keep the file growing for ever.
        let pieces = self.file.metadata()?.len().div_ceil(READ_BYTES);
        for _ in 0..pieces {
            if !self.read_some(on_line)? {
                break;
            }
            tokio::task::yield_now().await;
        }
        if !self.unfinished.is_empty() {
            emit(&self.unfinished, on_line);
        }
        Ok(())
    }
}

fn emit(line: &[u8], on_line: &mut impl FnMut(&str)) {
    on_line(&String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)));
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn line_written_in_two_parts_is_read_as_one() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let (mut lines, mut seen) = (Lines::new(file.reopen().unwrap()), Vec::new());
        let mut collect = |line: &str| seen.push(line.to_owned());
        file.write_all(b"one\r\n\ncaf\xc3").unwrap();
        lines.read_some(&mut collect).unwrap();
        file.write_all(b"\xa9\nno break \xff").unwrap();
        lines.finish(&mut collect).await.unwrap();
        assert_eq!(seen, ["one", "", "café", "no break \u{fffd}"]);
    }

    #[tokio::test]
    async fn long_line_is_cut_between_characters() {
        let (mut file, line) =
            (tempfile::NamedTempFile::new().unwrap(), "€".repeat(MAX_LINE_BYTES));
        file.write_all(line.as_bytes()).unwrap();
        let mut whole = String::new();
        Lines::new(file.reopen().unwrap()).finish(&mut |piece| whole += piece).await.unwrap();
        assert!(whole == line);
    }

    #[tokio::test]
    async fn endless_line_comes_whole_in_bounded_pieces() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&vec![b'x'; 2 * MAX_LINE_BYTES + 5]).unwrap();
        let mut sizes = Vec::new();
        Lines::new(file.reopen().unwrap())
            .finish(&mut |line| sizes.push(line.len()))
            .await
            .unwrap();
        assert_eq!(sizes, [MAX_LINE_BYTES, MAX_LINE_BYTES, 5]);
    }
}
