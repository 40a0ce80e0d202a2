//! Converts a resource's source to the form that the tfleet API takes.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use tar::{Builder, EntryType, Header};
use tfleet_api_types::UploadKind;
use tfleet_client::{Client, Payload};
use tfleet_types::{Problem, RelativePath, Source};

use crate::Result;
use crate::kinds::{Files, GitSource};
use crate::managed::parsed;

pub(super) async fn source(
    fleet: &Client,
    git: Option<&GitSource>,
    inline: Option<&Files>,
) -> Result<Source> {
    match (git, inline) {
        (Some(GitSource { url, reference, commit, dir }), None) => {
            Ok(Source::Git(tfleet_types::GitSource {
                url: parsed(url)?,
                reference: reference.as_deref().map(parsed).transpose()?,
                commit: commit.as_deref().map(parsed).transpose()?,
                dir: parsed(dir.as_deref().unwrap_or_default())?,
                base: None,
            }))
        }
        (None, Some(files)) => {
            let bundle =
                fleet.put(UploadKind::Bundle, &Payload::Bytes(pack(files)?.into())).await?;
            Ok(Source::Upload { bundle, dir: RelativePath::default(), location: parsed("inline")? })
        }
        _ => Err(Problem::invalid("`spec.forProvider.source` is missing")),
    }
}

/// Packs reproducibly, so that unchanged files do not create a new version.
fn pack(files: &Files) -> Result<Vec<u8>> {
    let unfit = |name: &str, cause: &str| Problem::invalid(format!("inline file {name:?} {cause}"));
    let (mut archive, mut dirs) = (Builder::new(Vec::new()), BTreeSet::new());
    for (name, text) in files {
        if name.parse::<RelativePath>().ok().is_none_or(|path| path.to_string() != *name)
            || name == "."
        {
            return Err(unfit(name, "needs a plain relative path, such as modules/a/main.tf"));
        }
        let above: Vec<_> = Path::new(name).ancestors().skip(1).filter(|dir| *dir != "").collect();
        let new_dirs = above.into_iter().rev().filter(|dir| dirs.insert(*dir));
        let entries =
            new_dirs.map(|dir| (dir, None)).chain([(Path::new(name), Some(text.as_str()))]);
        for (path, text) in entries {
            append(&mut archive, path, text)
                .map_err(|error| unfit(name, &format!("cannot be packed: {error}")))?;
        }
    }
    let packed = archive.into_inner().and_then(|tar| zstd::bulk::compress(&tar, 1));
    packed.map_err(|error| Problem::failed(format!("the inline files cannot be packed: {error}")))
}

/// A directory has no `text`.
fn append(archive: &mut Builder<Vec<u8>>, path: &Path, text: Option<&str>) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_entry_type(if text.is_some() { EntryType::Regular } else { EntryType::Directory });
    header.set_mode(if text.is_none_or(|text| text.starts_with("#!")) { 0o755 } else { 0o644 });
    header.set_size(text.map_or(0, str::len) as u64);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, path, text.unwrap_or_default().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_that_is_not_plain_is_refused() {
        for name in ["../a.tf", "/a.tf", "a//b.tf", "./a.tf", "a/", "", "."] {
            let refusal = pack(&Files::from([(name.into(), String::new())])).unwrap_err();
            assert!(refusal.message.contains("plain relative path"), "{name}: {refusal}");
        }
    }
}
