//! With the feature `libfuzzer`, fuzzes the target that `TENDER_FUZZ_TARGET` names. Without it, replays files.

#![cfg_attr(feature = "libfuzzer", no_main)]
#![allow(clippy::expect_used, clippy::unwrap_used, reason = "a panic is how a target reports a fault")]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("TENDER_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(known, _)| *known == name).expect("TENDER_FUZZ_TARGET names a target").1
});

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = CHOSEN(bytes);
});

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    for file in std::env::args().skip(1) {
        let accepted = CHOSEN(&std::fs::read(&file).expect("read the input")).is_some();
        println!("{file}: {}", if accepted { "accepted" } else { "refused" });
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    /// A target that refused all its seeds would leave the fuzzer at the parser's first line.
    #[test]
    fn every_target_accepts_a_seed_and_survives_each_cut_short() {
        for (name, target) in TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            let files = fs::read_dir(folder).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
            let seeds: Vec<_> = files.collect();
            assert!(seeds.iter().filter(|seed| target(seed).is_some()).count() > 0, "{name}");
            for seed in seeds {
                (0..seed.len()).step_by(seed.len() / 20 + 1).for_each(|length| _ = target(&seed[..length]));
            }
        }
    }
}
