//! The option that limits the memory of an exact job.

use clap::Args;

use crate::amounts;

const MIN: u64 = 16_000_000;
/// The memory that is set aside for the program itself and its input buffers.
const RESERVED: u64 = 12_000_000;

#[derive(Args, Clone, Copy)]
pub struct Memory {
    /// The most memory to take, from 16MB
    #[arg(long = "memory", value_name = "SIZE", default_value = "1GB", value_parser = bytes)]
    bytes: u64,
}

impl Memory {
    pub const DEFAULT: Self = Self { bytes: 1_000_000_000 };

    /// Each thread has its own buffers.
    pub fn threads_max(self) -> usize {
        (self.bytes / MIN) as usize
    }

    pub(super) fn bytes_for_hashes(self) -> usize {
        usize::try_from(self.bytes - RESERVED).unwrap_or(usize::MAX)
    }
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    Some(amounts::bytes(text)?).filter(|&bytes| bytes >= MIN).ok_or("expected at least 16MB")
}
