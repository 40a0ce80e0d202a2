//! A blob's format on disk: a header with its size and hash, and then its content in zstd.
//!
//! The header is a skippable frame, so `zstd -dc` prints the content. Files of format 1 have no
//! header, and hold the content as it is.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, Write};
use std::path::Path;

use serde::de::IgnoredAny;
use tfleet_api_types::Content;
use tfleet_types::{Digest, Hasher};

/// The magic number of a skippable frame, and the length of what follows: the size and the hash.
const MAGIC: [u8; 8] = [0x5d, 0x2a, 0x4d, 0x18, 8 + 64, 0, 0, 0];
const HEADER_BYTES: u64 = 8 + 8 + 64;

/// Writes the header to `out`. The content goes to the encoder.
pub(super) fn encoder<W: Write>(
    mut out: W,
    Content { digest, size }: &Content,
) -> io::Result<zstd::Encoder<'static, W>> {
    out.write_all(&[&MAGIC, &size.to_le_bytes(), digest.as_str().as_bytes()].concat())?;
    let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(*size))?;
    Ok(encoder)
}

pub(super) fn is_damage(error: &io::Error) -> bool {
    error.kind() == ErrorKind::InvalidData
}

/// A blob's file that has been read to its end and verified.
pub(super) struct BlobFile {
    file: File,
    pub(super) content: Content,
}

impl BlobFile {
    /// [`is_damage`] tells a damaged file from one that cannot be opened.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let name = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        let content = check(&file, name.as_ref()).ok().flatten();
        Ok(Self { file, content: content.ok_or(ErrorKind::InvalidData)? })
    }

    pub(super) fn into_reader(self) -> io::Result<Box<dyn Read + Send>> {
        Ok(decode(self.file)?.1)
    }
}

/// The header, if there is one, and the content.
fn decode(mut file: File) -> io::Result<(Option<Content>, Box<dyn Read + Send>)> {
    let mut start = Vec::new();
    file.rewind()?;
    (&file).take(HEADER_BYTES).read_to_end(&mut start)?;
    let header = start.strip_prefix(&MAGIC).and_then(|fields| {
        let (size, digest) = fields.split_first_chunk()?;
        let digest = str::from_utf8(digest).ok()?.parse().ok()?;
        Some(Content { digest, size: u64::from_le_bytes(*size) })
    });
    if header.is_none() {
        file.rewind()?;
        return Ok((None, Box::new(file)));
    }
    Ok((header, Box::new(zstd::Decoder::new(file)?)))
}

/// Returns the content's hash and size, or `None` if the file is damaged. `name` is the file's
/// name, if that is a hash.
fn check(mut file: &File, name: Option<&Digest>) -> io::Result<Option<Content>> {
    let (header, mut reader) = decode(file.try_clone()?)?;
    if let (Some(name), Some(header)) = (name, &header) {
        // zstd's own checksum covers the content, and is many times faster than SHA-256.
        let size = io::copy(&mut reader, &mut io::sink())?;
        return Ok(Some(Content { digest: name.clone(), size }).filter(|found| found == header));
    }
    let mut hasher = Hasher::default();
    let size = io::copy(&mut reader, &mut hasher)?;
    let found = Content { digest: hasher.finish(), size };
    let is_intact = match (name, header) {
        (Some(name), _) => *name == found.digest,
        (None, Some(header)) => header == found,
        // Format 1 kept no hash of logs and inputs, but both are JSON.
        (None, None) => {
            file.rewind()?;
            let values = serde_json::Deserializer::from_reader(BufReader::new(file));
            size > 0 && values.into_iter::<IgnoredAny>().all(|value| value.is_ok())
        }
    };
    Ok(is_intact.then_some(found))
}
