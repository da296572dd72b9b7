//! RDB fields without a server: numbers as 8 bytes, and strings after a 4-byte length.

use xxhash_rust::xxh3::xxh3_64;

use crate::base::array::Bytes;
use crate::base::error::Result;
use crate::storage::{CUT_SHORT, Packed, Sink, Source, is_native_header};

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

impl Source for Packed<'_> {
    fn unsigned(&mut self) -> Result<u64> {
        Packed::unsigned::<8>(self)
    }

    fn double(&mut self) -> Result<f64> {
        Packed::double(self)
    }

    fn bytes(&mut self) -> Result<Bytes> {
        let len = Packed::unsigned::<4>(self)? as usize;
        Ok(self.0.split_off(..len).ok_or(CUT_SHORT)?.into())
    }
}

/// The fields, with the checksum mended if the first is a native header.
pub(super) fn with_sound_header(fields: &[u8]) -> Vec<u8> {
    let mut fields = fields.to_vec();
    if let Some((len, rest)) = fields.split_first_chunk_mut()
        && let Some(header) =
            rest.get_mut(..u32::from_le_bytes(*len) as usize).filter(|it| is_native_header(it))
    {
        reseal(header);
    }
    fields
}

/// Mends the checksum at the end, as an attacker would, so that the checks behind it are reached.
pub(super) fn reseal(frame: &mut [u8]) {
    if let Some((content, checksum)) = frame.split_last_chunk_mut() {
        *checksum = xxh3_64(content).to_le_bytes();
    }
}
