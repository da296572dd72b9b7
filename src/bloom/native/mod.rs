//! The native layout: an item's bits lie in a few 64-byte blocks.
//!
//! ```text
//! layer:  | part 0: block, block, ... | part 1: block, block, ... | ...
//! part p: word p of the item's hash; its high bits pick the block, its low 32 the bits in it
//! ```
//!
//! Every layer uses the same words. That costs no accuracy, because layers hold different items.

mod sizing;

use bincode::{Decode, Encode};

use super::scalable::{COUNT_MAX, Layer, Scalable, Scheme};
use super::{EXPANSION_MAX, Spec};
use crate::base::array::AlignedBytes;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::base::math::ln_1p;
use crate::cpu::{BLOCK_PROBES_MAX, Kernel, prefetch, set_block_bits};
use crate::hash::ItemHash;
use crate::hash::range::reduce;
use crate::parts::growth::{self, LAYERS_MAX, RATE_MAX};
use crate::storage::dump::TakeArray;
use crate::storage::dump::native::{self, Header, Kind, Stamp, next_history};
use sizing::{BLOCK_BYTES, PARTS_MAX};
pub(super) use sizing::{Shape, distinct_items};

/// Most filters that may grow never do, so the first layer gets most of the promised rate.
pub(super) const FIRST_SHARE: f64 = 0.75;

/// Far more than memory holds, and low enough for sizing not to overflow.
pub(super) const LAYER_CAPACITY_MAX: u64 = 1 << 50;

/// Layers below this size stay in the core's own cache.
const PREFETCH_FROM_BYTES: usize = 64 << 10;

/// A small layer strays from the model, so the estimated rate counts the bits of the first few.
const COUNTED_LAYERS: usize = 8;
const COUNTED_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Blocked {
    pub(super) seed: u64,
    /// The promise for the whole chain.
    pub(super) rate: f64,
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
        prefetch(&self.bits, index * BLOCK_BYTES as usize);
    }

    #[inline(always)]
    fn part_contains(&self, kernel: impl Kernel, part: u16, hash: ItemHash) -> bool {
        let word = hash.word(part.into());
        let block = &self.bits.as_chunks().0[self.shape.block_index(part, word)];
        kernel.block_has_bits(block, word as u32, self.shape.probes)
    }
}

impl Scheme for Blocked {
    type Hash = ItemHash;
    type Shape = Shape;

    const OVERHEAD_BYTES: (u64, u64) = (64, 56);

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> ItemHash {
        ItemHash::of(item, self.seed)
    }

    /// All blocks in the newest layer, where items go. In the others the first block nearly
    /// always settles it.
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
        let (shape, blocks) = (layer.shape, layer.bits.as_chunks_mut().0);
        for part in 0..shape.parts {
            let word = hash.word(part.into());
            set_block_bits(&mut blocks[shape.block_index(part, word)], word as u32, shape.probes);
        }
    }

    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Shape>> {
        let spent = filter.layers.iter().map(|layer| layer.shape.rate);
        let rate = match (spent.len(), filter.expansion) {
            (0, None) => filter.scheme.rate,
            (0, Some(_)) => filter.scheme.rate * FIRST_SHARE,
            _ => growth::later_rate(filter.scheme.rate, spent),
        };
        if rate / 2.0 <= 0.0 || capacity > LAYER_CAPACITY_MAX {
            return Err(Error::CannotGrow);
        }
        let shape = Shape::fit(capacity, rate);
        budget.allow(filter.bytes_before_next_layer(), shape.bytes())?;
        Ok(Layer { shape, capacity, count: 0, bits: AlignedBytes::zeroed(shape.bytes())? })
    }

    fn note_first_item(&mut self, hash: ItemHash) {
        self.first_item = hash.high as u32;
    }

    fn target_rate(filter: &Scalable<Self>) -> f64 {
        filter.scheme.rate
    }

    fn estimated_rate(layer: &Layer<Shape>, index: usize) -> f64 {
        if index < COUNTED_LAYERS && layer.bits.len() <= COUNTED_BYTES {
            layer.shape.rate_of(&layer.bits)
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

    /// An intersection counts its common items here, and in its layer as many as its bits are worth.
    fn restart(filter: &mut Scalable<Self>, items: u64, detail: u64) {
        filter.items = items;
        filter.scheme.history = next_history(filter.scheme.history, detail);
    }
}

#[derive(Encode, Decode)]
struct Body {
    seed: u64,
    rate: f64,
    /// 0 if the filter must not grow.
    expansion: u32,
    /// Capacity, count and shape.
    layers: Vec<(u64, u64, Shape)>,
}

impl Scalable<Blocked> {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let expansion = spec.growth();
        let parameters =
            [spec.seed, spec.rate.to_bits(), spec.capacity, expansion.unwrap_or(0).into()];
        let history = parameters.into_iter().fold(0, next_history);
        let scheme = Blocked { seed: spec.seed, rate: spec.rate, history, first_item: 0 };
        let mut filter = Self { scheme, layers: Vec::new(), items: 0, expansion };
        filter.layers = vec![Blocked::next_layer(&filter, spec.capacity, budget)?];
        Ok(filter)
    }

    pub(super) fn stamp(&self) -> Stamp {
        let Blocked { history, first_item, .. } = self.scheme;
        Stamp { history, first_item, items: self.items }
    }

    pub(super) fn header(&self) -> Vec<u8> {
        let body = Body {
            seed: self.scheme.seed,
            rate: self.scheme.rate,
            expansion: self.expansion.unwrap_or(0),
            layers: self.layers.iter().map(|it| (it.capacity, it.count, it.shape)).collect(),
        };
        native::header(Kind::Bloom, self.stamp(), &body)
    }

    /// The one way in for stored data.
    pub(super) fn from_header(header: &Header<'_>, take: TakeArray<'_>) -> Result<Self> {
        let Body { seed, rate, expansion, layers } = header.body()?;
        let Stamp { history, first_item, items } = header.stamp;
        let layers_max = if expansion == 0 { 1 } else { LAYERS_MAX };
        verify(rate > 0.0 && rate <= RATE_MAX, "the error rate is out of range")?;
        verify(expansion <= EXPANSION_MAX, "the expansion is out of range")?;
        verify((1..=layers_max).contains(&layers.len()), "the number of layers is out of range")?;
        verify(items <= COUNT_MAX, "the number of items is out of range")?;
        let mut filter = Self {
            scheme: Blocked { seed, rate, history, first_item },
            layers: Vec::with_capacity(layers.len()),
            items,
            expansion: (expansion > 0).then_some(expansion),
        };
        for (capacity, count, shape) in layers {
            let sound = (1..=LAYER_CAPACITY_MAX).contains(&capacity)
                && count <= capacity
                && (1..=PARTS_MAX).contains(&shape.parts)
                && (1..=BLOCK_PROBES_MAX).contains(&shape.probes)
                && shape.blocks_per_part > 0
                && (0.0..=rate).contains(&shape.rate);
            verify(sound, "a layer's shape is out of range")?;
            filter.layers.push(Layer {
                shape,
                capacity,
                count,
                bits: take.aligned(shape.bytes())?,
            });
        }
        Ok(filter)
    }

    pub(super) fn describe_layers(&self) -> Vec<super::LayerInfo> {
        let describe = |layer: &Layer<Shape>| super::LayerInfo {
            bytes: layer.shape.bytes(),
            bits: 8 * layer.shape.bytes(),
            hashes: layer.shape.hashes(),
            hash_width: 128,
            capacity: layer.capacity,
            count: layer.count,
            rate: layer.shape.rate,
        };
        self.layers.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Bloom, Merge, Spec, Variant};
    use crate::base::budget::Unlimited;
    use crate::base::error::Error;
    use crate::storage::dump::{self, Filter};
    use crate::storage::stored::Layout;

    /// Tests run under the system's allocator, which starts a large block 16 bytes into a page.
    #[test]
    fn no_block_spans_two_cache_lines_however_the_filter_came_to_be() {
        let (layout, rate, capacity) = (Layout::Native, 0.01, 30_000_000);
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
        let chunks =
            dump::chunks(&new).map(|(iterator, chunk)| Ok::<_, Error>((iterator, chunk.into())));
        let loaded: Bloom = dump::from_chunks(chunks).unwrap();
        let merged = Bloom::merged(&[&new], Merge::Union, &Unlimited).ok().unwrap();
        for filter in [&new, &new.clone(), &loaded, &merged] {
            let Variant::Native(filter) = &filter.0 else { unreachable!() };
            assert_eq!(filter.layers[0].bits.as_ptr().addr() % 64, 0);
            assert_eq!(filter.bytes(), new.bytes());
        }
    }
}
