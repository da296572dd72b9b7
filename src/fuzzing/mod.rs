//! What the fuzz targets and the quick seeded tests run: any bytes go in, and whatever loads or
//! parses is then used. A panic is a finding.

mod arguments;
mod exercise;
mod fields;
mod lists;
mod loaders;
mod samples;
mod table;

pub use arguments::arguments;
pub use lists::lists;
pub use loaders::{blob, chunks, file, payload, rdb};
pub use samples::samples;
pub use table::table;

use crate::base::budget::Budget;
use crate::base::error::{Error, Result};

/// Stands for `max-key-bytes`.
struct Small;

impl Budget for Small {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        let wanted = held.saturating_add(more);
        let limit = 1 << 18;
        if wanted <= limit { Ok(()) } else { Err(Error::over_limit(wanted, limit, "the limit")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn altered(sample: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = sample.to_vec();
        for _ in 0..random.usize(1..4) {
            // Mostly near the start, where the sizes are.
            let reach = if random.bool() { bytes.len().min(160) } else { bytes.len() };
            let at = random.usize(..reach);
            match random.u8(..12) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, random.u8(..)),
                2 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                3 | 4 => bytes[at] ^= 1 << random.u8(..8),
                5 | 6 => bytes[at] = random.u8(..),
                7 | 8 => bytes[at] = bytes[at].wrapping_sub(1),
                _ => bytes[at] = [0, 1, b'0', b'9', 0x7f, 0x80][random.usize(..6)],
            }
        }
        bytes
    }

    fn survives_altered_samples(target: &str, run: fn(&[u8]) -> bool) {
        let mut random = fastrand::Rng::with_seed(8);
        let mut accepted = [0, 0];
        for (index, sample) in samples(target).iter().enumerate() {
            assert!(run(sample), "sample {index} is refused as it is");
            for _ in 0..1500 {
                accepted[usize::from(run(&altered(sample, &mut random)))] += 1;
            }
        }
        assert!(accepted[0] > 0 && accepted[1] > 0, "refused and accepted: {accepted:?}");
    }

    #[test]
    fn rdb_fields() {
        survives_altered_samples("rdb", rdb);
    }

    #[test]
    fn dump_chunks() {
        survives_altered_samples("chunks", chunks);
    }

    #[test]
    fn quotient_table_records() {
        survives_altered_samples("table", table);
    }

    #[test]
    fn filter_files() {
        survives_altered_samples("file", file);
    }

    #[test]
    fn valkey_blobs() {
        survives_altered_samples("blob", blob);
    }

    #[test]
    fn sketch_payloads() {
        survives_altered_samples("payload", payload);
    }

    #[test]
    fn addresses_and_blocklists() {
        survives_altered_samples("lists", lists);
    }

    #[test]
    fn command_arguments() {
        survives_altered_samples("arguments", arguments);
    }
}
