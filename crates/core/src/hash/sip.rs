//! SipHash-1-3 (Aumasson and Bernstein, 2012) as valkey-bloom uses it: an item's length and bytes,
//! hashed under two keys. The two hashes run side by side, since one alone leaves most of a CPU
//! idle.

use super::murmur::tail_value;

/// "somepseudorandomlygeneratedbytes"
const INITIAL: [u64; 4] =
    [0x736f_6d65_7073_6575, 0x646f_7261_6e64_6f6d, 0x6c79_6765_6e65_7261, 0x7465_6462_7974_6573];

struct State([u64; 4]);

impl State {
    #[inline(always)]
    fn new(key: [[u8; 8]; 2]) -> Self {
        Self(std::array::from_fn(|at| INITIAL[at] ^ u64::from_le_bytes(key[at % 2])))
    }

    #[inline(always)]
    fn round(&mut self) {
        let [a, b, c, d] = self.0;
        let a = a.wrapping_add(b);
        let c = c.wrapping_add(d);
        let b = b.rotate_left(13) ^ a;
        let d = d.rotate_left(16) ^ c;
        let a = a.rotate_left(32).wrapping_add(d);
        let c = c.wrapping_add(b);
        self.0 = [a, b.rotate_left(17) ^ c, c.rotate_left(32), d.rotate_left(21) ^ a];
    }

    #[inline(always)]
    fn absorb(&mut self, word: u64) {
        self.0[3] ^= word;
        self.round();
        self.0[0] ^= word;
    }

    #[inline(always)]
    fn finish(mut self) -> u64 {
        self.0[2] ^= 0xff;
        (0..3).for_each(|_| self.round());
        self.0.into_iter().fold(0, |hash, word| hash ^ word)
    }
}

#[inline(always)]
pub(crate) fn hash_pair(keys: &[u8; 32], item: &[u8]) -> (u64, u64) {
    let [mut first, mut second] = bytemuck::cast::<_, [_; 2]>(*keys).map(State::new);
    let mut absorb = |word| {
        first.absorb(word);
        second.absorb(word);
    };
    let (words, tail) = item.as_chunks();
    let len = item.len() as u64;
    absorb(len);
    for &word in words {
        absorb(u64::from_le_bytes(word));
    }
    // Where there are eight bytes to load, the tail's length costs no branch.
    let tail = match item.last_chunk() {
        Some(&last) => u64::from_le_bytes(last) >> 8 >> (56 - 8 * tail.len()),
        None => tail_value(tail),
    };
    absorb(tail | (len + 8) << 56);
    (first.finish(), second.finish())
}

#[cfg(test)]
mod tests {
    use siphasher::sip::SipHasher13;

    #[test]
    fn it_agrees_with_the_crate_that_valkey_bloom_uses() {
        let mut random = fastrand::Rng::with_seed(18);
        for len in 0..600_u64 {
            let keys: [u8; 32] = std::array::from_fn(|_| random.u8(..));
            let item: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
            let message = [&len.to_le_bytes()[..], &item].concat();
            let halves: [[u8; 16]; 2] = bytemuck::cast(keys);
            let expected = halves.map(|key| SipHasher13::new_with_key(&key).hash(&message));
            assert_eq!(super::hash_pair(&keys, &item), expected.into());
        }
    }
}
