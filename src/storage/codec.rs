//! The fields of a stored value, whichever way they travel.

use crate::base::array::Bytes;
use crate::base::error::{Error, Result, verify};

pub(crate) trait Sink {
    fn unsigned(&mut self, value: u64);
    fn double(&mut self, value: f64);
    fn bytes(&mut self, value: &[u8]);
}

pub(crate) const CUT_SHORT: Error = Error::Corrupt("the data is cut short");

pub(crate) trait Source {
    fn unsigned(&mut self) -> Result<u64>;
    fn double(&mut self) -> Result<f64>;
    fn bytes(&mut self) -> Result<Bytes>;

    /// An array whose length earlier fields have fixed.
    fn array(&mut self, len: u64) -> Result<Bytes> {
        let array = self.bytes()?;
        verify(array.len() as u64 == len, "an array has the wrong length")?;
        Ok(array)
    }
}

/// Narrows an untrusted field.
pub(crate) fn narrow<T: TryFrom<u64>>(field: u64) -> Result<T> {
    T::try_from(field).map_err(|_| Error::Corrupt("a field is out of range"))
}

/// Reads packed little-endian fields from the front of a slice.
pub(crate) struct Packed<'a>(pub(crate) &'a [u8]);

impl Packed<'_> {
    /// An unsigned field of `N` bytes.
    pub(crate) fn unsigned<const N: usize>(&mut self) -> Result<u64> {
        let (field, rest) = self.0.split_first_chunk::<N>().ok_or(CUT_SHORT)?;
        self.0 = rest;
        let mut word = [0; 8];
        word[..N].copy_from_slice(field);
        Ok(u64::from_le_bytes(word))
    }

    pub(crate) fn double(&mut self) -> Result<f64> {
        self.unsigned::<8>().map(f64::from_bits)
    }
}
