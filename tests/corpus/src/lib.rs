//! Recordings of other projects. They are not ours to ship, so tests read them where they lie.

use std::path::{Path, PathBuf};

/// The directory `name` of the corpus. The test fails if there is none.
pub fn dir(name: &str) -> PathBuf {
    let dir = Path::new(env!("CORPUS_DIR")).join(name);
    assert!(dir.is_dir(), "the corpus has no {}; TFLEET_CORPUS says where it is", dir.display());
    dir
}

/// `corpus_test!(name)` makes a test of `fn name()`, which is ignored where there is no corpus.
#[cfg(has_corpus)]
#[macro_export]
macro_rules! corpus_test {
    ($name:ident) => {
        $crate::test_with_attributes!($name);
    };
}

/// `corpus_test!(name)` makes a test of `fn name()`, which is ignored where there is no corpus.
#[cfg(not(has_corpus))]
#[macro_export]
macro_rules! corpus_test {
    ($name:ident) => {
        $crate::test_with_attributes!($name, ignore = "there is no corpus; see TFLEET_CORPUS");
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! test_with_attributes {
    ($name:ident $(, $attribute:meta)*) => {
        mod $name {
            #[test]
            $(#[$attribute])*
            fn corpus() {
                super::$name();
            }
        }
    };
}
