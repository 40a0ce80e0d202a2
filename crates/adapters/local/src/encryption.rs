//! Encrypts a backup with age, so that `age --decrypt` opens it too.

use std::io::{self, BufRead, BufReader, Read, Write};

use tfleet_types::Problem;

/// The public keys that a backup is encrypted to. With none, it is not encrypted.
#[derive(Default)]
pub struct Recipients(Vec<Box<dyn age::Recipient + Send + Sync>>);

impl Recipients {
    pub fn parse(keys: &[String]) -> Result<Self, Problem> {
        keys.iter().map(|key| recipient(key.trim())).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn encrypting(
        &self,
        mut sink: impl Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.0.is_empty() {
            return write(&mut sink);
        }
        let encryptor = age::Encryptor::with_recipients(self.0.iter().map(|it| &**it as _))
            .map_err(io::Error::other)?;
        let mut stream = encryptor.wrap_output(sink)?;
        write(&mut stream)?;
        stream.finish().map(drop)
    }
}

#[expect(deprecated, reason = "X25519 keys are what `age-keygen` makes by default")]
fn recipient(key: &str) -> Result<Box<dyn age::Recipient + Send + Sync>, Problem> {
    match (key.parse::<age::pq::Recipient>(), key.parse::<age::x25519::Recipient>()) {
        (Ok(key), _) => Ok(Box::new(key)),
        (_, Ok(key)) => Ok(Box::new(key)),
        // The text is not quoted, since it may be the private key.
        _ => Err(Problem::invalid("a recipient is not an age public key")
            .hint("`age-keygen -y FILE` prints one; it starts with age1")),
    }
}

/// `identities` is the text of an age key file.
pub(crate) fn decrypting(
    file: std::fs::File,
    identities: Option<&str>,
) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(file);
    if !file.fill_buf()?.starts_with(b"age-encryption.org/") {
        return Ok(Box::new(file));
    }
    let text = identities.ok_or_else(|| {
        io::Error::other("it is encrypted; name its age key file with --identity")
    })?;
    let keys = age::IdentityFile::from_buffer(text.as_bytes())?
        .into_identities()
        .map_err(io::Error::other)?;
    let opened = age::Decryptor::new_buffered(file)
        .and_then(|it| it.decrypt(keys.iter().map(|it| &**it as _)));
    Ok(Box::new(opened.map_err(io::Error::other)?))
}
