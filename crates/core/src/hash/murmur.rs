//! Austin Appleby's MurmurHash2 and MurmurHash64A, which RedisBloom's formats are built on. The
//! multipliers and shifts are those of the algorithms.
//!
//! Both scramble each word of the item before the seed comes in, so one pass serves many seeds.

pub(crate) const M32: u32 = 0x5bd1_e995;
pub(crate) const M64: u64 = 0xc6a4_a793_5bd1_e995;

#[inline(always)]
fn scramble32(word: [u8; 4]) -> u32 {
    let product = u32::from_le_bytes(word).wrapping_mul(M32);
    (product ^ (product >> 24)).wrapping_mul(M32)
}

/// Gives `each` the item's whole words, scrambled, and returns the bytes after them. Eight at a
/// time, which the compiler turns into vector instructions.
#[inline(always)]
pub(crate) fn each_scrambled(item: &[u8], mut each: impl FnMut(u32)) -> &[u8] {
    let (words, tail) = item.as_chunks::<4>();
    let (runs, rest) = words.as_chunks::<8>();
    for run in runs {
        let mut scrambled = [0; 8];
        for (to, &word) in scrambled.iter_mut().zip(run) {
            *to = scramble32(word);
        }
        // The words pass through memory, or the compiler would go back to one word at a time.
        for &word in std::hint::black_box(&scrambled) {
            each(word);
        }
    }
    for &word in rest {
        each(scramble32(word));
    }
    tail
}

/// The bytes after the last whole word, as a little-endian number.
#[inline(always)]
pub(crate) fn tail_value(tail: &[u8]) -> u64 {
    tail.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[inline(always)]
pub(crate) fn hash32(item: &[u8], seed: u32) -> u32 {
    let mut hash = seed ^ item.len() as u32;
    let tail = each_scrambled(
        item,
        #[inline(always)]
        |word| hash = hash.wrapping_mul(M32) ^ word,
    );
    finish32(hash, tail)
}

#[inline(always)]
pub(crate) fn finish32(mut hash: u32, tail: &[u8]) -> u32 {
    if !tail.is_empty() {
        hash = (hash ^ tail_value(tail) as u32).wrapping_mul(M32);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M32);
    hash ^ (hash >> 15)
}

#[inline(always)]
pub(crate) fn hash64(item: &[u8], seed: u64) -> u64 {
    let (words, tail) = item.as_chunks::<8>();
    let mut hash = seed ^ (item.len() as u64).wrapping_mul(M64);
    for &word in words {
        let product = u64::from_le_bytes(word).wrapping_mul(M64);
        hash = (hash ^ (product ^ (product >> 47)).wrapping_mul(M64)).wrapping_mul(M64);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail_value(tail)).wrapping_mul(M64);
    }
    hash = (hash ^ (hash >> 47)).wrapping_mul(M64);
    hash ^ (hash >> 47)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_answers() {
        let cases: [(&[u8], u32, u32, u64); 5] = [
            (b"", 0x5bd1_5e36, 0x4a85_66e0, 0),
            (b"foo", 0x0bcc_2e5a, 0x4064_c400, 0xcdde_3835_8fd2_5b01),
            (b"rustbloom", 0xe4a9_c001, 0xa345_ebb5, 0x3a62_6cf0_0bfe_7185),
            (b"0123456789abcdef", 0xd0a5_2236, 0x44f2_fb3e, 0x93a9_2d1a_91a2_4bc7),
            (b"\xff\x00\x80\xfe\x7f\x01\xc3", 0xfd95_fc9c, 0x1a3b_82d2, 0xdcab_11c9_a4ce_baa5),
        ];
        for (item, seed_1, seed_1919, wide) in cases {
            assert_eq!(hash32(item, 1), seed_1);
            assert_eq!(hash32(item, 1919), seed_1919);
            assert_eq!(hash64(item, 0), wide);
        }
    }
}
