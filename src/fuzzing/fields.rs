//! RDB fields without a server: numbers as 8 bytes, and strings after a 4-byte length.

use xxhash_rust::xxh3::xxh3_64;

use crate::buffer::Bytes;
use crate::codec::{CUT_SHORT, Packed, Sink, Source};
use crate::dump::native::is_header;
use crate::error::Result;

impl Sink for Vec<u8> {
    fn unsigned(&mut self, value: u64) {
        self.extend(value.to_le_bytes());
    }

    fn double(&mut self, value: f64) {
        self.extend(value.to_le_bytes());
    }

    fn bytes(&mut self, value: &[u8]) {
        self.extend((value.len() as u32).to_le_bytes());
        self.extend(value);
    }
}

pub(super) struct Fields<'a>(pub(super) Packed<'a>);

impl Source for Fields<'_> {
    fn unsigned(&mut self) -> Result<u64> {
        self.0.unsigned::<8>()
    }

    fn double(&mut self) -> Result<f64> {
        self.0.double()
    }

    fn bytes(&mut self) -> Result<Bytes> {
        let len = self.0.unsigned::<4>()? as usize;
        let mut bytes: Bytes = self.0.0.split_off(..len).ok_or(CUT_SHORT)?.into();
        if is_header(&bytes) {
            reseal(&mut bytes);
        }
        Ok(bytes)
    }
}

/// Mends the checksum at the end, as an attacker would, so that the checks behind it are reached.
pub(super) fn reseal(frame: &mut [u8]) {
    if let Some((content, checksum)) = frame.split_last_chunk_mut() {
        *checksum = xxh3_64(content).to_le_bytes();
    }
}
