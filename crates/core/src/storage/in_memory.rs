//! RDB fields without a server, for fuzzing: numbers as 8 bytes, and strings after a 4-byte length.

use super::codec::{CUT_SHORT, Packed, Sink, Source};
use crate::base::array::Bytes;
use crate::base::error::Result;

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
