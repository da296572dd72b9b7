//! Range reduction: from a hash to an index, without a division.

/// Maps a word to `0..range` by its high bits: Lemire's multiply and shift.
#[inline(always)]
pub(crate) fn reduce(word: u64, range: u64) -> u64 {
    ((u128::from(word) * u128::from(range)) >> 64) as u64
}

/// A divisor that is fixed in advance, so that a remainder takes two multiplications.
#[derive(Clone, Copy)]
pub(crate) struct Modulus {
    divisor: u64,
    reciprocal: u64,
}

impl Modulus {
    /// `divisor` is 1 to 2^63.
    pub(crate) fn new(divisor: u64) -> Self {
        Self { divisor, reciprocal: u64::MAX / divisor }
    }

    #[inline(always)]
    pub(crate) fn of(self, word: u64) -> u64 {
        // The estimated quotient is exact or one too low.
        let rest = word - reduce(word, self.reciprocal) * self.divisor;
        rest.min(rest.wrapping_sub(self.divisor))
    }
}

/// A row's width, fixed in advance so that a remainder takes two multiplications.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    /// Both fields are 0 for a width that is above every 32-bit hash.
    pub(crate) divisor: u32,
    pub(crate) reciprocal: u32,
}

impl Width {
    pub(crate) fn new(columns: u64) -> Self {
        let divisor = u32::try_from(columns).unwrap_or(0);
        Self { divisor, reciprocal: u32::MAX.checked_div(divisor).unwrap_or(0) }
    }

    /// The estimated quotient is exact or one too low.
    #[inline(always)]
    pub(crate) fn column(self, hash: u32) -> u32 {
        let quotient = ((u64::from(hash) * u64::from(self.reciprocal)) >> 32) as u32;
        let rest = hash - quotient * self.divisor;
        rest.min(rest.wrapping_sub(self.divisor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modulus_equals_the_remainder() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let shift = random.u32(0..64);
            let divisor = if random.bool() { 1 << shift } else { random.u64(1..=1 << shift) };
            for word in [0, divisor - 1, divisor, u64::MAX, random.u64(..)] {
                assert_eq!(Modulus::new(divisor).of(word), word % divisor);
            }
        }
    }
}
