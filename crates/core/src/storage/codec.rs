//! The fields of a stored value, in RDB, in a `DUMP` payload or in a digest.

use crate::base::array::{Bytes, copy_sparse};
use crate::base::error::{Error, Result, verify};
use crate::base::window::{FORMAT_VERSION, SliceClock, Window};

/// Under the lowest `proto-max-bulk-len`, and small enough to stay in cache while it is copied.
pub(super) const CHUNK_BYTES: usize = 512 << 10;

pub trait Sink {
    fn unsigned(&mut self, value: u64);
    fn double(&mut self, value: f64);
    fn bytes(&mut self, value: &[u8]);

    /// Writes an array as several strings, because the server would double the memory of one large
    /// string.
    fn pieces(&mut self, array: &[u8]) {
        array.chunks(CHUNK_BYTES).for_each(|piece| self.bytes(piece));
    }

    /// The first fields of a windowed sketch.
    fn clock(&mut self, SliceClock { window, tick, .. }: SliceClock) {
        [window.seconds.into(), window.slices.into(), tick]
            .into_iter()
            .for_each(|it| self.unsigned(it));
    }
}

pub const CUT_SHORT: Error = Error::Corrupt("the data is cut short");

pub trait Source {
    fn unsigned(&mut self) -> Result<u64>;
    fn double(&mut self) -> Result<f64>;
    fn bytes(&mut self) -> Result<Bytes>;

    /// An array whose length earlier fields have fixed.
    fn array(&mut self, len: u64) -> Result<Bytes> {
        let array = self.bytes()?;
        verify(array.len() as u64 == len, "an array has the wrong length")?;
        Ok(array)
    }

    /// Fills an array of zeroes from what [`Sink::pieces`] wrote.
    fn pieces(&mut self, array: &mut [u8]) -> Result<()> {
        for piece in array.chunks_mut(CHUNK_BYTES) {
            copy_sparse(piece, &self.array(piece.len() as u64)?);
        }
        Ok(())
    }

    /// `version` is that of the sketch's fields.
    fn clock(&mut self, version: u32) -> Result<SliceClock> {
        verify(version == FORMAT_VERSION.into(), "no release has had this version")?;
        let window = Window::new(self.unsigned()?, self.unsigned()?)?;
        Ok(SliceClock { tick: self.unsigned()?, ..SliceClock::new(window) })
    }
}

/// Narrows an untrusted field.
pub(crate) fn narrow<T: TryFrom<u64>>(field: u64) -> Result<T> {
    T::try_from(field).map_err(|_| Error::Corrupt("a field is out of range"))
}

/// Reads packed little-endian fields from the front of a slice.
pub struct Packed<'a>(pub &'a [u8]);

impl Packed<'_> {
    /// An unsigned field of `N` bytes.
    pub fn unsigned<const N: usize>(&mut self) -> Result<u64> {
        let (field, rest) = self.0.split_first_chunk::<N>().ok_or(CUT_SHORT)?;
        self.0 = rest;
        let mut word = [0; 8];
        word[..N].copy_from_slice(field);
        Ok(u64::from_le_bytes(word))
    }

    pub fn double(&mut self) -> Result<f64> {
        self.unsigned::<8>().map(f64::from_bits)
    }
}
