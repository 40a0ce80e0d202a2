//! The file system that a sandbox sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

pub(super) enum Mount {
    ReadOnly(PathBuf),
    /// A directory that is the sandbox's own.
    Private(PathBuf),
    Link(PathBuf),
    Proc,
    Devices,
}

/// Mounts sorted by their path in the sandbox, so that a parent is mounted before its children.
pub(super) struct Mounts(BTreeMap<PathBuf, Mount>);

/// Resolves `path`, which must exist. Adds each symlink on the way to `links`, with its target.
fn follow(path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
            return real;
        }
        let next = real.join(part);
        let Ok(target) = next.read_link() else { return next };
        let real = follow(&real.join(target), links);
        links.push((next, real.clone()));
        real
    })
}

impl Mounts {
    /// `own` are the sandbox's own mounts, which hide the host's files at those paths. Each path in
    /// `shown` that exists is mounted read-only at the same path as on the host.
    pub(super) fn new<'a>(
        own: impl IntoIterator<Item = (PathBuf, Mount)>,
        shown: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        let mut mounts = Self(own.into_iter().collect());
        let mut links = Vec::new();
        let shown = shown.into_iter().filter(|path| path.exists());
        let reals: BTreeSet<_> = shown.map(|path| follow(path, &mut links)).collect();
        for real in reals {
            mounts.add(&real.clone(), Mount::ReadOnly(real));
        }
        for (link, real) in links {
            mounts.add(&link, Mount::Link(real));
        }
        mounts
    }

    fn add(&mut self, at: &Path, mount: Mount) {
        let around = at.ancestors().find_map(|dir| self.0.get(dir));
        if matches!(around, None | Some(Mount::Private(_))) {
            self.0.entry(at.to_owned()).or_insert(mount);
        }
    }

    /// The mounts as arguments for bubblewrap.
    pub(super) fn into_args(self) -> Vec<OsString> {
        let words = |(at, mount): (PathBuf, Mount)| -> Vec<OsString> {
            match mount {
                Mount::ReadOnly(from) => vec!["--ro-bind".into(), from.into(), at.into()],
                Mount::Private(from) => vec!["--bind".into(), from.into(), at.into()],
                Mount::Link(to) => vec!["--symlink".into(), to.into(), at.into()],
                // Read-only, or a job under a server running as root could change kernel settings.
                Mount::Proc => {
                    vec!["--proc".into(), (&at).into(), "--remount-ro".into(), at.into()]
                }
                Mount::Devices => vec!["--dev".into(), at.into()],
            }
        };
        self.0.into_iter().flat_map(words).chain(["--remount-ro".into(), "/".into()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn private_directory_stays_hidden_whatever_is_shown_and_links_are_followed() {
        let temporary = tempfile::tempdir().unwrap();
        let base = temporary.path().canonicalize().unwrap();
        let at = |name: &str| base.join(name);
        for dir in ["tools/home/mirror", "tools/bin", "bin", "opt/1.9", "dev/null"] {
            fs::create_dir_all(at(dir)).unwrap();
        }
        for (link, to) in [("bin/a", "../tools/bin"), ("tools/b", "../opt/now"), ("opt/now", "1.9")]
        {
            std::os::unix::fs::symlink(to, at(link)).unwrap();
        }
        let shown = "bin/a tools/b tools/home tools/home/mirror missing tools dev/null";
        let shown: Vec<_> = shown.split(' ').map(at).collect();
        let own = [(at("tools/home"), Mount::Private("disk".into())), (at("dev"), Mount::Devices)];

        let args = Mounts::new(own, shown.iter().map(PathBuf::as_path)).into_args();
        let line = args.join(" ".as_ref()).into_string().unwrap();
        assert_eq!(
            line.replace(base.to_str().unwrap(), ""),
            "--symlink /tools/bin /bin/a --dev /dev --ro-bind /opt/1.9 /opt/1.9 \
             --symlink /opt/1.9 /opt/now --ro-bind /tools /tools --bind disk /tools/home \
             --ro-bind /tools/home/mirror /tools/home/mirror --remount-ro /"
        );
    }
}
