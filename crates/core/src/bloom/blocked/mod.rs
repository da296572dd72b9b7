//! The layout `native1`: a blocked Bloom filter (Putze, Sanders and Singler, "Cache-, Hash- and
//! Space-Efficient Bloom Filters", 2007).
//!
//! An item's bits lie in one 64-byte block, so a lookup costs one cache miss. At low rates one
//! block would waste memory, so a layer has several parts, and an item has a block in each.
//!
//! ```text
//! layer:  | part 0: block, block, ... | part 1: block, block, ... | ...
//! part p: word p of the item's hash; its high bits pick the block, its low 32 the bits in it
//! ```
//!
//! Every layer uses the same hash words. That costs no accuracy, because layers hold different
//! items.

mod format;
mod sizing;

use super::Bloom;
use super::membership::LayerInfo;
use super::scalable::{Layer, Scalable, Scheme};
use super::spec::Spec;
use crate::base::blocks::Blocks;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::math::ln_1p;
use crate::cpu::{Kernel, prefetch, set_block_bits};
use crate::hash::ItemHash;
use crate::hash::range::reduce;
use crate::parts::growth;
use crate::storage::{Array, Dump, Format, Layout, Stamp, next_history};
pub(super) use sizing::Shape;

/// The first layer's share of the target rate. Part of the format. The share is high because most
/// filters that may grow never do: 3/4 costs 0.6 bits an item, where 1/2 would cost 1.4.
const FIRST_SHARE: f64 = 0.75;

/// Far more than memory holds, and low enough for sizing not to overflow.
pub(super) const LAYER_CAPACITY_MAX: u64 = 1 << 50;

/// Layers below this size stay in the core's own cache.
const PREFETCH_FROM_BYTES: usize = 64 << 10;

/// A small layer's real rate strays from the model. So for the first few layers, if they are this
/// small, the estimated rate comes from counting set bits.
const COUNTED_LAYERS: usize = 8;
const COUNTED_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Blocked {
    pub(super) seed: u64,
    /// The target false positive rate of the whole filter.
    pub(super) rate: f64,
    /// `history` and `first_item` are fields of a dump's stamp.
    history: u32,
    first_item: u32,
}

impl Shape {
    #[inline(always)]
    fn block_index(&self, part: u16, word: u64) -> usize {
        (u64::from(part) * self.blocks_per_part + reduce(word, self.blocks_per_part)) as usize
    }
}

impl Layer<Shape> {
    #[inline(always)]
    fn prefetch_part(&self, part: u16, hash: ItemHash) {
        let index = self.shape.block_index(part, hash.word(part.into()));
        let (piece, offset) = self.bits.address(index);
        prefetch(piece, offset);
    }

    #[inline(always)]
    fn part_contains(&self, kernel: impl Kernel, part: u16, hash: ItemHash) -> bool {
        let word = hash.word(part.into());
        let block = self.bits.block(self.shape.block_index(part, word));
        kernel.block_has_bits(block, word as u32, self.shape.probes)
    }
}

impl Scheme for Blocked {
    type Hash = ItemHash;
    type Shape = Shape;

    const LAYOUT: Layout = Layout::Native;
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;
    const FORMAT_VERSION: Option<u8> = Some(format::TAG.version);
    const IS_BLOCKED: bool = true;
    const OVERHEAD_BYTES: (u64, u64) = (64, 56);

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> ItemHash {
        ItemHash::of(item, self.seed)
    }

    /// Prefetches every block in the newest layer, which an add writes to. In older layers the
    /// first block is enough, since that nearly always rules an item out.
    #[inline(always)]
    fn prefetch(layers: &[Layer<Shape>], hash: ItemHash) {
        let Some((newest, sealed)) = layers.split_last() else { return };
        newest.prefetch_part(0, hash);
        for part in 1..newest.shape.parts {
            newest.prefetch_part(part, hash);
        }
        for layer in sealed.iter().rev() {
            if layer.bits.len() < PREFETCH_FROM_BYTES {
                break;
            }
            layer.prefetch_part(0, hash);
        }
    }

    #[inline(always)]
    fn contains(kernel: impl Kernel, layer: &Layer<Shape>, hash: ItemHash) -> bool {
        let in_first = layer.part_contains(kernel, 0, hash);
        if layer.shape.parts == 1 || !in_first {
            return in_first;
        }
        for part in 1..layer.shape.parts {
            if !layer.part_contains(kernel, part, hash) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn set_bits(layer: &mut Layer<Shape>, hash: ItemHash) {
        let shape = layer.shape;
        for part in 0..shape.parts {
            let word = hash.word(part.into());
            let block = layer.bits.block_mut(shape.block_index(part, word));
            set_block_bits(block, word as u32, shape.probes);
        }
    }

    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Shape>> {
        let spent = filter.layers.iter().map(|layer| layer.shape.rate);
        let shape = shape_for(capacity, growth::later_rate(filter.scheme.rate, spent))?;
        empty_layer(shape, capacity, filter.bytes_before_next_layer(), budget)
    }

    fn note_first_item(&mut self, hash: ItemHash) {
        self.first_item = hash.high as u32;
    }

    fn target_rate(filter: &Scalable<Self>) -> f64 {
        filter.scheme.rate
    }

    fn estimated_rate(layer: &Layer<Shape>, index: usize) -> f64 {
        if index < COUNTED_LAYERS && layer.bits.len() <= COUNTED_BYTES {
            layer.shape.rate_of(&layer.bits.read(0..layer.bits.len()))
        } else if layer.count == layer.capacity {
            layer.shape.rate
        } else {
            layer.shape.rate_at(layer.count)
        }
    }

    fn hashes_like(&self, other: &Self) -> bool {
        self.seed == other.seed
    }

    fn fill_model(layer: &Layer<Shape>) -> (f64, f64) {
        (8.0 * layer.bits.len() as f64, ln_1p(-layer.shape.touch_chance()))
    }

    fn rate_and_probes(layer: &Layer<Shape>) -> (f64, f64) {
        (layer.shape.rate, layer.shape.hashes() as f64)
    }

    /// After an intersection, `items` is the estimate of the common items. The layer's own count
    /// stays higher, because it tracks how full the bits are, and so decides when to grow.
    fn replace_count(filter: &mut Scalable<Self>, items: u64, detail: u64) {
        filter.items = items;
        filter.scheme.history = next_history(filter.scheme.history, detail);
    }

    fn describe(&self, layer: &Layer<Shape>) -> LayerInfo {
        LayerInfo {
            bytes: layer.shape.bytes(),
            bits: 8 * layer.shape.bytes(),
            hashes: layer.shape.hashes(),
            hash_width: 128,
            capacity: layer.capacity,
            count: layer.count,
            rate: layer.shape.rate,
        }
    }

    fn dump(filter: &Scalable<Self>) -> Dump<'_> {
        Dump::native(format::TAG, filter.stamp(), &filter.body(), filter.arrays())
    }

    fn count_adds(filter: &mut Scalable<Self>, later: Stamp) {
        filter.scheme.first_item = later.first_item;
        filter.count_adds_until(later.items);
    }
}

fn shape_for(capacity: u64, rate: f64) -> Result<Shape> {
    let is_sizable = rate / 2.0 > 0.0 && capacity <= LAYER_CAPACITY_MAX;
    is_sizable.then(|| Shape::fit(capacity, rate)).ok_or(Error::CannotGrow)
}

fn first_shape(spec: &Spec) -> Result<Shape> {
    shape_for(spec.capacity, first_rate(spec))
}

/// The first layer's rate: the whole target, if the filter cannot grow.
pub(super) fn first_rate(spec: &Spec) -> f64 {
    spec.growth().map_or(spec.rate, |_| spec.rate * FIRST_SHARE)
}

fn empty_layer(
    shape: Shape,
    capacity: u64,
    held: u64,
    budget: &dyn Budget,
) -> Result<Layer<Shape>> {
    budget.allow(held, shape.bytes())?;
    Ok(Layer { shape, capacity, count: 0, bits: Blocks::zeroed(shape.bytes())? })
}

impl Scalable<Blocked> {
    /// The part of the target rate that is left when all layers are full.
    pub(super) fn rate_left(&self) -> f64 {
        self.layers.iter().fold(self.scheme.rate, |left, layer| left - layer.shape.rate)
    }

    pub(super) fn initial_bytes(spec: &Spec) -> Result<u64> {
        Ok(Self::ONE_LAYER_OVERHEAD_BYTES + first_shape(spec)?.bytes())
    }

    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let expansion = spec.growth();
        let parameters =
            [spec.seed, spec.rate.to_bits(), spec.capacity, expansion.unwrap_or(0).into()];
        let history = parameters.into_iter().fold(0, next_history);
        let scheme = Blocked { seed: spec.seed, rate: spec.rate, history, first_item: 0 };
        let first =
            empty_layer(first_shape(spec)?, spec.capacity, Self::ONE_LAYER_OVERHEAD_BYTES, budget)?;
        Ok(Self { scheme, layers: vec![first], items: 0, expansion })
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Bloom, BloomLayout, Merge, Spec, Variant};
    use crate::base::budget::Unlimited;
    use crate::base::error::Error;
    use crate::storage::{Stored, from_chunks};

    /// Tests run under the system's allocator, which starts a large block 16 bytes into a page.
    #[test]
    fn no_block_spans_two_cache_lines_however_the_filter_came_to_be() {
        let layout = BloomLayout::Native1;
        let rate = 0.01;
        let capacity = 30_000_000;
        let spec = Spec {
            layout,
            rate,
            capacity,
            expansion: 2,
            non_scaling: false,
            seed: 0,
            window: None,
        };
        let new = Bloom::new(&spec, &Unlimited).unwrap();
        let chunks = new
            .dump()
            .unwrap()
            .into_chunks()
            .map(|(iterator, chunk)| Ok::<_, Error>((iterator, chunk.into())));
        let loaded: Bloom = from_chunks(chunks).unwrap();
        let merged = Bloom::merged(&[&new], Merge::Union, &Unlimited).ok().unwrap();
        for filter in [&new, &new.clone(), &loaded, &merged] {
            let Variant::Blocked(filter) = &filter.0 else { unreachable!() };
            let large = filter.layers[0].bits.pieces().into_iter().filter(|it| it.len() >= 4096);
            assert_eq!(large.map(|it| it.as_ptr().addr() % 64).max(), Some(0));
            assert_eq!(filter.bytes(), new.bytes());
        }
    }
}
