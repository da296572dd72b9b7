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

mod batch;
mod detached;
mod format;
mod sizing;

use std::sync::Arc;

use super::Bloom;
use super::membership::LayerInfo;
use super::scalable::{Layer, Plan, Scalable, Scheme};
use super::spec::Spec;
use crate::base::blocks::Blocks;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result};
use crate::base::math::ln_1p;
use crate::base::shared::{Record, SharedRecords};
use crate::cpu::{Kernel, prefetch, set_block_bits, with_kernel};
use crate::hash::ItemHash;
use crate::hash::range::reduce;
use crate::parts::growth;
use crate::storage::{Dump, Format, Layout, Stamp, next_history};
pub(super) use batch::PlainLayer;
pub(super) use detached::Detached;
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

/// The fields of a dump's stamp, beside the item count.
#[derive(Clone)]
pub(super) struct Blocked {
    history: u32,
    first_item: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Parameters {
    pub(super) seed: u64,
    /// The target false positive rate of the whole filter.
    rate: f64,
}

/// What a new filter starts from.
impl Record for (Arc<Plan<Blocked>>, Blocked) {
    fn is_in_use(&self) -> bool {
        // This record and the list in `Plan::shared` each hold one reference.
        Arc::strong_count(&self.0) > 2
    }
}

impl Plan<Blocked> {
    fn shared(self) -> Arc<Self> {
        static PLANS: SharedRecords<6, Arc<Plan<Blocked>>> = SharedRecords::new();
        let Self { parameters: Parameters { seed, rate }, expansion, capacity, shape } = self;
        let Shape { parts, blocks_per_part, probes, rate: layer_rate } = shape;
        let short_fields =
            u64::from(expansion.unwrap_or(0)) << 32 | u64::from(parts) << 8 | u64::from(probes);
        let key =
            [capacity, rate.to_bits(), seed, short_fields, blocks_per_part, layer_rate.to_bits()];
        PLANS.get_or_make(key, || self.into())
    }
}

impl Shape {
    #[inline(always)]
    pub(super) fn block_index(&self, part: u16, word: u64) -> usize {
        (u64::from(part) * self.blocks_per_part + reduce(word, self.blocks_per_part)) as usize
    }

    /// The stand-in for a detached layer. It keeps `rate`, from which later layers are sized.
    pub(super) fn with_one_block(self) -> Self {
        Self { parts: 1, blocks_per_part: 1, ..self }
    }
}

impl Layer<Blocked> {
    /// For a single lookup. The kernel's function then has only this test in it, and so saves few
    /// registers.
    #[inline(always)]
    pub(super) fn holds_alone(&self, hash: ItemHash) -> bool {
        with_kernel!(|kernel| Blocked::contains(kernel, self, hash))
    }

    #[inline(always)]
    fn prefetch_part(&self, part: u16, hash: ItemHash) {
        let index = self.plan.shape.block_index(part, hash.word(part.into()));
        let (piece, offset) = self.bits.address(index);
        prefetch(piece, offset);
    }

    #[inline(always)]
    fn part_contains(&self, kernel: impl Kernel, part: u16, hash: ItemHash) -> bool {
        let word = hash.word(part.into());
        let shape = &self.plan.shape;
        self.bits.view_block(
            shape.block_index(part, word),
            #[inline(always)]
            |block| kernel.block_has_bits(block, word as u32, shape.probes),
        )
    }
}

impl Scheme for Blocked {
    type Hash = ItemHash;
    type Parameters = Parameters;
    type Shape = Shape;
    type Bits = Blocks;

    const LAYOUT: Layout = Layout::Native;
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;
    const FORMAT_VERSION: Option<u8> = Some(format::TAG.version);
    const IS_BLOCKED: bool = true;
    const OVERHEAD_BYTES: (u64, u64) = (64, 56);

    #[inline(always)]
    fn hash(filter: &Scalable<Self>, item: &[u8]) -> ItemHash {
        ItemHash::of(item, filter.first_plan().parameters.seed)
    }

    /// Prefetches every block in the newest layer, which an add writes to. In older layers the
    /// first block is enough, since that nearly always rules an item out.
    #[inline(always)]
    fn prefetch(layers: &[Layer<Blocked>], hash: ItemHash) {
        let Some((newest, sealed)) = layers.split_last() else { return };
        newest.prefetch_part(0, hash);
        for part in 1..newest.plan.shape.parts {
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
    fn contains(kernel: impl Kernel, layer: &Layer<Blocked>, hash: ItemHash) -> bool {
        let in_first = layer.part_contains(kernel, 0, hash);
        if layer.plan.shape.parts == 1 || !in_first {
            return in_first;
        }
        for part in 1..layer.plan.shape.parts {
            if !layer.part_contains(kernel, part, hash) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn set_bits(layer: &mut Layer<Blocked>, hash: ItemHash) {
        let shape = layer.plan.shape;
        for part in 0..shape.parts {
            let word = hash.word(part.into());
            layer.bits.update_block(
                shape.block_index(part, word),
                #[inline(always)]
                move |block| set_block_bits(block, word as u32, shape.probes),
            );
        }
    }

    #[inline]
    fn look_up_start(
        filter: &Scalable<Self>,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        each: impl FnMut(bool),
    ) {
        filter.look_up_in_plain(items, each);
    }

    #[inline]
    fn insert_start<E>(
        filter: &mut Scalable<Self>,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let seed = filter.first_plan().parameters.seed;
        filter.insert_in_plain(
            items,
            #[inline(always)]
            |item| ItemHash::of(item.as_ref(), seed),
            each,
        )
    }

    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Blocked>> {
        let spent = filter.layers.iter().map(|layer| layer.plan.shape.rate);
        let &Plan { parameters, expansion, .. } = filter.first_plan();
        let shape = shape_for(capacity, growth::later_rate(parameters.rate, spent))?;
        let plan = Plan { parameters, expansion, capacity, shape }.shared();
        empty_layer(plan, filter.bytes_before_next_layer(), budget)
    }

    fn note_first_item(&mut self, hash: ItemHash) {
        self.first_item = hash.high as u32;
    }

    #[inline]
    fn target_rate(filter: &Scalable<Self>) -> f64 {
        filter.first_plan().parameters.rate
    }

    fn estimated_rate(layer: &Layer<Blocked>, index: usize) -> f64 {
        if index < COUNTED_LAYERS && layer.bits.len() <= COUNTED_BYTES {
            layer.plan.shape.rate_of(&layer.bits.read(0..layer.bits.len()))
        } else if layer.count == layer.plan.capacity {
            layer.plan.shape.rate
        } else {
            layer.plan.shape.rate_at(layer.count)
        }
    }

    fn hash_alike(filter: &Scalable<Self>, other: &Scalable<Self>) -> bool {
        filter.first_plan().parameters.seed == other.first_plan().parameters.seed
    }

    fn fill_model(layer: &Layer<Blocked>) -> (f64, f64) {
        (8.0 * layer.bits.len() as f64, ln_1p(-layer.plan.shape.touch_chance()))
    }

    fn rate_and_probes(layer: &Layer<Blocked>) -> (f64, f64) {
        (layer.plan.shape.rate, layer.plan.shape.hashes() as f64)
    }

    /// After an intersection, `items` is the estimate of the common items. The layer's own count
    /// stays higher, because it tracks how full the bits are, and so decides when to grow.
    fn replace_count(filter: &mut Scalable<Self>, items: u64, detail: u64) {
        filter.items = items;
        filter.scheme.history = next_history(filter.scheme.history, detail);
    }

    fn describe(&self, layer: &Layer<Blocked>) -> LayerInfo {
        LayerInfo {
            bytes: layer.plan.shape.bytes(),
            bits: 8 * layer.plan.shape.bytes(),
            hashes: layer.plan.shape.hashes(),
            hash_width: 128,
            capacity: layer.plan.capacity,
            count: layer.count,
            rate: layer.plan.shape.rate,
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

fn empty_layer(plan: Arc<Plan<Blocked>>, held: u64, budget: &dyn Budget) -> Result<Layer<Blocked>> {
    let bytes = plan.shape.bytes();
    Deferring::array(bytes, 1, budget).allow(held, bytes)?;
    Ok(Layer { plan, count: 0, bits: Blocks::empty(bytes)? })
}

impl Scalable<Blocked> {
    /// The part of the target rate that is left when all layers are full.
    pub(super) fn rate_left(&self) -> f64 {
        self.layers
            .iter()
            .fold(Blocked::target_rate(self), |left, layer| left - layer.plan.shape.rate)
    }

    pub(super) fn initial_bytes(spec: &Spec) -> Result<u64> {
        Ok(Self::ONE_LAYER_OVERHEAD_BYTES + first_shape(spec)?.bytes())
    }

    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        // Sizing a layer takes several times as long as the rest of a creation.
        static SIZED: SharedRecords<4, Option<(Arc<Plan<Blocked>>, Blocked)>> =
            SharedRecords::new();
        let &Spec { seed, rate, capacity, .. } = spec;
        let expansion = spec.growth();
        let key = [seed, rate.to_bits(), capacity, expansion.unwrap_or(0).into()];
        let size = || {
            let parameters = Parameters { seed, rate };
            let plan = Plan { parameters, expansion, capacity, shape: first_shape(spec).ok()? };
            let history = key.into_iter().fold(0, next_history);
            Some((plan.shared(), Blocked { history, first_item: 0 }))
        };
        let (plan, scheme) = SIZED.get_or_make(key, size).ok_or(Error::CannotGrow)?;
        Ok(Self::of(scheme, empty_layer(plan, Self::ONE_LAYER_OVERHEAD_BYTES, budget)?))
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
        let spec = Spec { layout: BloomLayout::Native1, ..Spec::native(30_000_000, 0.01) };
        let new = Bloom::new(&spec, &Unlimited).unwrap();
        let chunks = new
            .dump()
            .unwrap()
            .into_chunks()
            .map(|(iterator, chunk)| Ok::<_, Error>((iterator, chunk.into())));
        let loaded: Bloom = from_chunks(chunks).unwrap();
        let merged = Bloom::merged(&[&new], Merge::Union, &Unlimited).ok().unwrap();
        let bytes = new.bytes();
        for mut filter in [new.clone(), new, loaded, merged] {
            let Variant::Blocked(filter) = &mut filter.0 else { unreachable!() };
            let large =
                filter.layers[0].bits.pieces_mut().into_iter().filter(|it| it.len() >= 4096);
            assert_eq!(large.map(|it| it.as_ptr().addr() % 64).max(), Some(0));
            assert_eq!(filter.bytes(), bytes);
        }
    }
}
