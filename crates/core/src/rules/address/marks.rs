//! Finds the dots and slashes of an address 64 bytes at a time. A loop over its bytes would end at
//! a point that the CPU cannot predict, and a lookup would have ten such loops.

use std::ops::Range;

use crate::cpu::match_mask;

pub(super) const BLOCK_BYTES: usize = 64;

/// Appends zeros, so that a block can be read from any earlier offset.
#[inline(always)]
pub(super) fn pad(keys: &mut Vec<u8>) {
    keys.extend_from_slice(&[0; BLOCK_BYTES]);
}

#[inline(always)]
pub(super) fn block_at(padded: &[u8], at: usize) -> &[u8; BLOCK_BYTES] {
    padded[at..].first_chunk().expect("the keys are padded")
}

/// The mask of a block's first `len` bytes.
#[inline(always)]
pub(super) fn first(len: usize) -> u64 {
    if len < BLOCK_BYTES { (1 << len) - 1 } else { u64::MAX }
}

#[inline(always)]
fn mask(padded: &[u8], at: usize, end: usize, byte: u8) -> u64 {
    match_mask(block_at(padded, at), [byte]) & first(end - at)
}

/// Calls `each` with every offset in `range` that has this byte, in rising order.
#[inline(always)]
pub(super) fn each_forwards(
    padded: &[u8],
    range: Range<usize>,
    byte: u8,
    mut each: impl FnMut(usize),
) {
    let mut at = range.start;
    while at < range.end {
        let mut marks = mask(padded, at, range.end, byte);
        while marks != 0 {
            each(at + marks.trailing_zeros() as usize);
            marks &= marks - 1;
        }
        at += BLOCK_BYTES;
    }
}

/// The same in falling order.
#[inline(always)]
pub(super) fn each_backwards(
    padded: &[u8],
    range: Range<usize>,
    byte: u8,
    mut each: impl FnMut(usize),
) {
    let mut end = range.end;
    while end > range.start {
        let at = end.saturating_sub(BLOCK_BYTES).max(range.start);
        let mut marks = mask(padded, at, end, byte);
        while let Some(bit) = marks.checked_ilog2() {
            each(at + bit as usize);
            marks ^= 1 << bit;
        }
        end = at;
    }
}
