//! Batch lookups in many layers whose bits are scattered, as those of the other modules are.
//!
//! One such lookup is a long chain of cache misses, each of which decides whether the next is
//! needed. So a batch goes in rounds. Each round fetches one probe's byte for every item that is
//! still undecided, and then drops the items whose bit is not set. No branch depends on a single
//! bit.

use arrayvec::ArrayVec;

use super::{Layer, Scalable, Scheme};
use crate::base::region::Region;
use crate::cpu::{Portable, prefetch};

const BATCH_ITEMS: usize = 128;

/// With fewer items, rounds overlap fewer misses than one item's probes do.
const ROUNDS_FROM_ITEMS: usize = 4;

pub(in crate::bloom) trait Scattered: Scheme<Bits = Region> {
    fn probes(shape: &Self::Shape) -> u32;
    fn position(shape: &Self::Shape, hash: Self::Hash, probe: u32) -> usize;
}

/// Some items of a batch, by their indexes.
#[derive(Clone, Copy)]
struct Subset {
    indexes: [u8; BATCH_ITEMS],
    len: usize,
}

impl Subset {
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = usize> {
        self.indexes[..self.len].iter().map(|&index| index.into())
    }

    /// `keep` gets each item's place in the subset, and its index.
    #[inline(always)]
    fn retain(&mut self, keep: impl Fn(usize, usize) -> bool) {
        let mut kept = 0;
        for at in 0..self.len.min(BATCH_ITEMS) {
            let index = self.indexes[at];
            self.indexes[kept % BATCH_ITEMS] = index;
            kept += usize::from(keep(at, index.into()));
        }
        self.len = kept;
    }
}

impl<S: Scattered> Scalable<S> {
    /// Answers all items, or takes none if the filter has only one layer.
    #[inline]
    pub(in crate::bloom) fn look_up_in_rounds(
        &self,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        mut each: impl FnMut(bool),
    ) {
        let mut is_due = self.layers.len() > 1;
        while is_due {
            let batch = items.by_ref().take(BATCH_ITEMS).map(|item| self.hash(item.as_ref()));
            let hashes: ArrayVec<_, BATCH_ITEMS> = batch.collect();
            self.answers(&hashes)[..hashes.len()].iter().copied().for_each(&mut each);
            is_due = hashes.is_full();
        }
    }

    #[inline(never)]
    fn answers(&self, hashes: &[S::Hash]) -> [bool; BATCH_ITEMS] {
        let mut is_found = [false; BATCH_ITEMS];
        let mut positions = [0; BATCH_ITEMS];
        let mut undecided =
            Subset { indexes: std::array::from_fn(|it| it as u8), len: hashes.len() };
        // Newest first: most items are there.
        for layer in self.layers.iter().rev() {
            let hits = hits(layer, hashes, undecided, &mut positions);
            if hits.len > 0 {
                hits.iter().for_each(|index| is_found[index] = true);
                undecided.retain(|_, index| !is_found[index]);
            }
        }
        is_found
    }
}

/// Those of the candidates that the layer has.
#[inline(always)]
fn hits<S: Scattered>(
    layer: &Layer<S>,
    hashes: &[S::Hash],
    mut candidates: Subset,
    positions: &mut [usize; BATCH_ITEMS],
) -> Subset {
    let Some(bits) = layer.bits.as_plain().filter(|_| candidates.len >= ROUNDS_FROM_ITEMS) else {
        candidates.retain(|_, index| S::contains(Portable, layer, hashes[index]));
        return candidates;
    };
    let shape = &layer.plan.shape;
    for probe in 0..S::probes(shape) {
        for (position, index) in positions.iter_mut().zip(candidates.iter()) {
            *position = S::position(shape, hashes[index], probe);
            prefetch(bits, *position / 8);
        }
        candidates.retain(|at, _| bits[positions[at] / 8] >> (positions[at] % 8) & 1 == 1);
        if candidates.len == 0 {
            break;
        }
    }
    candidates
}

#[cfg(test)]
mod tests {
    use crate::base::budget::Unlimited;
    use crate::bloom::{AddTime, Bloom, BloomLayout, Spec};

    #[test]
    fn a_batch_of_any_length_has_the_answers_of_single_lookups() {
        let mut random = fastrand::Rng::with_seed(31);
        let valkey = BloomLayout::Valkey { ratio: 0.5, seed: None };
        // With 12,710 items the newest layer is still sparse.
        for (layout, count) in [BloomLayout::RedisBloom, valkey].into_iter().zip([12_710, 20_000]) {
            let mut bloom =
                Bloom::new(&Spec { layout, ..Spec::native(100, 0.1) }, &Unlimited).unwrap();
            let mut added = 0_u32;
            while bloom.summary(0).items < count {
                bloom.insert(&added.to_le_bytes(), AddTime::TIMELESS, &Unlimited).unwrap();
                added += 1;
            }
            for len in 0..300 {
                let items: Vec<_> =
                    (0..len).map(|_| random.u32(..2 * added).to_le_bytes()).collect();
                let mut answers = Vec::new();
                bloom.contains_each(items.iter(), 0, |found| answers.push(found));
                assert!(items.iter().map(|item| bloom.contains(item, 0)).eq(answers), "{len}");
            }
        }
    }
}
