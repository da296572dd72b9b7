//! HeavyKeeper's exponential decay: each unit of another item lowers a count by 1 with probability
//! `decay^count`.
//!
//! The random generator's state is stored in the value, so every replica makes the same draws. That
//! makes every generator and constant here part of the format.

use std::sync::Arc;

use crate::base::math::{ln, ln_1p, power};
use crate::base::shared::{Record, SharedRecords};
use crate::cpu::{LANES, Lanes};
use crate::hash::mix;

/// A single trial compares a draw of this many bits with a threshold.
const DRAW_BITS: u32 = 31;
const THRESHOLDS_MAX: usize = 512;

/// Below this chance it is quicker to draw how many trials fail than to make them.
const SKIP_BELOW: f64 = 1.0 / 16.0;

/// One unit takes over a cell with a chance of at most 1 in this many. So one comparison rules a
/// takeover out for most adds.
const TAKEOVER_ODDS_MIN: u32 = 32;

/// SplitMix64 (Steele, Lea and Flood, 2014). Any state is as good as another. That matters because
/// RedisBloom's data has a memory address in the field where we store the state.
#[derive(Clone, Copy)]
pub(super) struct Generator(pub(super) u64);

impl Generator {
    #[inline(always)]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    /// A draw for each of several rows, from one word. Lanes are a golden-ratio step apart, and are
    /// mixed with the multipliers of Chris Wellons's `lowbias32` hash.
    #[inline(always)]
    pub(super) fn lanes(&mut self) -> Lanes {
        let word = self.next();
        let mut draws = [0; LANES];
        for (lane, draw) in (0_u32..).zip(&mut draws) {
            let spread = (word as u32).wrapping_add(lane.wrapping_mul(0x9e37_79b9));
            let mixed = (spread ^ (word >> 32) as u32).wrapping_mul(0x7feb_352d);
            *draw = (mixed ^ (mixed >> 15)).wrapping_mul(0x846c_a68b) >> (32 - DRAW_BITS);
        }
        draws
    }

    /// True with the chance `units / odds`. It does not advance the state, so a takeover that does
    /// not happen changes no later draw. The square of a Weyl sequence is even enough for this, also
    /// for an item that comes at a fixed period.
    #[inline(always)]
    fn wins(self, units: u32, odds: u32) -> bool {
        (self.0.wrapping_mul(self.0) >> 32) * u64::from(odds) < u64::from(units) << 32
    }

    /// False if [`Decay::yields`] is false for every count.
    #[inline(always)]
    pub(super) fn allows_takeover(self, units: u32) -> bool {
        self.wins(units, TAKEOVER_ODDS_MIN)
    }

    /// Above 0, and at most 1.
    fn fraction(&mut self) -> f64 {
        ((self.next() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}

/// Cheap further draws from one word of the generator: a linear congruential generator with a
/// multiplier from Steele and Vigna (2021).
struct Draws(u64);

impl Draws {
    #[inline(always)]
    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(0xd134_2543_de82_ef95).wrapping_add(1);
        (self.0 >> (64 - DRAW_BITS)) as u32
    }
}

#[derive(Clone)]
pub(super) struct Decay {
    pub(super) base: f64,
    /// `decay^count * 2^31` for each count, up to the first that is 0 or to [`THRESHOLDS_MAX`].
    /// Sketches with the same decay share the table.
    thresholds: Arc<[u32]>,
    /// The count from which the threshold is 0, or `u32::MAX` if the table does not reach it.
    zero_from: u32,
}

/// What is left of another item's count after many trials.
#[derive(Debug, PartialEq)]
pub(super) enum Decayed {
    DownTo(u32),
    /// The cell was emptied. The number is the units that are left, including the one that emptied
    /// it.
    Emptied(u32),
}

fn threshold(chance: f64) -> u32 {
    (chance * f64::from(1u32 << DRAW_BITS)) as u32
}

impl Record for Decay {
    fn is_in_use(&self) -> bool {
        self.thresholds.is_in_use()
    }
}

impl Decay {
    pub(super) fn new(base: f64) -> Self {
        static DECAYS: SharedRecords<1, Decay> = SharedRecords::new();
        DECAYS.get_or_make([base.to_bits()], || Self::with_own_table(base))
    }

    fn with_own_table(base: f64) -> Self {
        let chances = std::iter::successors(Some(1.0), |&chance| {
            (threshold(chance) > 0).then_some(chance * base)
        });
        let thresholds: Arc<[u32]> = chances.take(THRESHOLDS_MAX).map(threshold).collect();
        let zero_from = thresholds.iter().position(|&it| it == 0).map_or(u32::MAX, |at| at as u32);
        Self { base, thresholds, zero_from }
    }

    pub(super) fn bytes(&self) -> u64 {
        size_of_val(&*self.thresholds) as u64
    }

    /// False where every trial succeeds, or none does.
    pub(super) fn is_random(&self) -> bool {
        self.base < 1.0 && self.zero_from > 1
    }

    /// A trial succeeds if its draw is below this.
    #[inline(always)]
    pub(super) fn threshold_at(&self, count: u32) -> u32 {
        let listed = self.thresholds.get(count.min(self.zero_from) as usize).copied();
        listed.unwrap_or_else(|| self.far_threshold(count))
    }

    #[cold]
    fn far_threshold(&self, count: u32) -> u32 {
        threshold(power(self.base, count.into()))
    }

    /// Does a cell with this count go to an item that has just added `units` and owns no cell? The
    /// chance is `units / count`, but only where decay is even less likely: from 34 on at 0.9.
    pub(super) fn yields(&self, count: u32, units: u32, generator: Generator) -> bool {
        let odds = count.max(TAKEOVER_ODDS_MIN);
        self.is_random()
            && generator.wins(units, odds)
            && u64::from(self.threshold_at(count)) * u64::from(odds) < 1 << DRAW_BITS
    }

    /// The outcome of `units` trials on a count above 0, distributed as if made one by one.
    pub(super) fn apply(
        &self,
        mut count: u32,
        mut units: u32,
        generator: &mut Generator,
    ) -> Decayed {
        if self.base == 1.0 {
            return if units < count {
                Decayed::DownTo(count - units)
            } else {
                Decayed::Emptied(units - count + 1)
            };
        }
        let mut chance = power(self.base, count.into());
        let rise = 1.0 / self.base;
        // The failures before a success are geometric.
        while chance < SKIP_BELOW {
            let failures = ln(generator.fraction()) / ln_1p(-chance);
            if chance == 0.0 || failures.is_nan() || failures >= f64::from(units) {
                return Decayed::DownTo(count);
            }
            (count, units, chance) = (count - 1, units - failures as u32 - 1, chance * rise);
            if count == 0 {
                return Decayed::Emptied(units + 1);
            }
        }
        let mut draws = Draws(generator.next());
        for left in (1..=units).rev() {
            let decays = draws.next() < threshold(chance);
            count -= u32::from(decays);
            chance *= [1.0, rise][usize::from(decays)];
            if count == 0 {
                return Decayed::Emptied(left);
            }
        }
        Decayed::DownTo(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One number for an outcome, which rises with the decay that it shows.
    fn score(decayed: Decayed) -> f64 {
        match decayed {
            Decayed::DownTo(count) => -f64::from(count),
            Decayed::Emptied(left) => f64::from(left),
        }
    }

    #[test]
    fn a_large_increment_decays_a_count_as_unit_steps_do() {
        const RUNS: usize = 4000;
        let cases = [
            (0.9, 40, 700),
            (0.9, 60, 3000),
            (0.5, 8, 400),
            (0.999, 2900, 2000),
            (0.01, 1, 90),
            (1.0, 9, 9),
        ];
        for (base, start, units) in cases {
            let decay = Decay::new(base);
            let mut generator = Generator(0);
            let mut stepwise = || {
                let mut count = start;
                let emptied = (1..=units).rev().find(|_| {
                    count -= u32::from(generator.lanes()[0] < decay.threshold_at(count));
                    count == 0
                });
                score(emptied.map_or(Decayed::DownTo(count), Decayed::Emptied))
            };
            let slow: Vec<f64> = (0..RUNS).map(|_| stepwise()).collect();
            let fast: Vec<f64> =
                (0..RUNS).map(|_| score(decay.apply(start, units, &mut generator))).collect();
            // Kolmogorov and Smirnov's test, at a level of 1 in 10,000.
            let share =
                |runs: &[f64], x| runs.iter().filter(|&&it| it <= x).count() as f64 / RUNS as f64;
            let gap = slow.iter().step_by(20).map(|&x| (share(&slow, x) - share(&fast, x)).abs());
            assert!(gap.fold(0.0, f64::max) < 0.05, "decay {base} from {start}");
        }
    }
}
