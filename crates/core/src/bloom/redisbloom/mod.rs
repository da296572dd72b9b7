//! The `redisbloom` layout: a classic Bloom filter with double hashing (Kirsch and Mitzenmacher,
//! "Less Hashing, Same Performance", 2006).
//!
//! ```text
//! layer:   one array of m bits, from the lowest bit of the first byte
//! probe i: bit (a + i * b) mod m, where a = Murmur(item) and b = Murmur(item, seed = a)
//! ```
//!
//! Each layer has half the rate of the one before. Every flag, seed and rounding here is
//! RedisBloom's, and part of its format.

mod format;

use super::Bloom;
use super::membership::LayerInfo;
use super::scalable::{Layer, Scalable, Scheme};
use super::spec::Spec;
use crate::base::array::zeroed;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::math::{exp, ln_1p, power};
use crate::cpu::{Kernel, prefetch};
use crate::hash::murmur::{M64, hash32, hash64};
use crate::hash::range::Modulus;
use crate::storage::{Dump, Format, Layout, Sink};

/// A flag: each layer has just the bits that it needs. Before RedisBloom 2.2 it had a power of two.
const EXACT_SIZE: u32 = 1;
/// A flag: the hash is MurmurHash64A, not the 32-bit MurmurHash2.
const WIDE_HASH: u32 = 4;
const NON_SCALING: u32 = 8;

/// The seed of the 32-bit hash. The 64-bit hash uses its own multiplier as its seed.
const NARROW_SEED: u32 = 0x9747_b28c;

// Rounded as RedisBloom rounds them, since they decide the stored bytes.
const LN_2_SQUARED: f64 = 0.480453013918201;
#[allow(clippy::approx_constant)]
const LN_2_ROUNDED: f64 = 0.693147180559945;

/// Far more than memory holds, and low enough for sizing not to overflow.
const LAYER_BITS_MAX: f64 = (1u64 << 62) as f64;

/// Smaller layers stay in cache, and working out their positions twice costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 2 << 20;

/// Probes that are tested without a branch. Half the bits of a full layer are set, so a branch on
/// each would be mispredicted half the time.
const PROBES_AT_ONCE: u32 = 4;

#[derive(Clone)]
pub(super) struct DoubleHashed {
    flags: u32,
    /// Stored even for a filter that does not scale.
    expansion: u32,
}

#[derive(Clone)]
pub(super) struct Shape {
    rate: f64,
    bits_per_item: f64,
    hashes: u32,
    /// As stored: 0 in layers from before RedisBloom 2.2.
    bits: u64,
    /// If not 0, only `2^log2` bits are in use.
    log2: u8,
    modulus: Modulus,
}

impl PartialEq for Shape {
    /// Equal shapes put an item's bits in the same places.
    fn eq(&self, other: &Self) -> bool {
        (self.hashes, self.bits, self.log2) == (other.hashes, other.bits, other.log2)
    }
}

fn hashes_for(bits_per_item: f64) -> f64 {
    (LN_2_ROUNDED * bits_per_item).ceil()
}

fn bits_in_use(bits: u64, log2: u8) -> u64 {
    if log2 > 0 { 1 << log2 } else { bits }
}

impl Shape {
    #[inline(always)]
    fn position(&self, (start, step): (u64, u64), probe: u32) -> usize {
        self.modulus.of(start.wrapping_add(step.wrapping_mul(probe.into()))) as usize
    }
}

impl Layer<Shape> {
    /// The probed bit, as the lowest bit of the result. The other bits are arbitrary.
    #[inline(always)]
    fn bit(&self, hash: (u64, u64), probe: u32) -> u8 {
        let position = self.shape.position(hash, probe);
        self.bits.plain()[position / 8] >> (position % 8)
    }

    #[inline(always)]
    fn prefetch_probes(&self, hash: (u64, u64), probes: u32) {
        for probe in 0..probes {
            prefetch(self.bits.plain(), self.shape.position(hash, probe) / 8);
        }
    }
}

impl Scheme for DoubleHashed {
    type Hash = (u64, u64);
    type Shape = Shape;

    const LAYOUT: Layout = Layout::RedisBloom;
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;
    const OVERHEAD_BYTES: (u64, u64) = (32, 64);

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> (u64, u64) {
        if self.flags & WIDE_HASH == 0 {
            let start = hash32(item, NARROW_SEED);
            return (start.into(), hash32(item, start).into());
        }
        let start = hash64(item, M64);
        (start, hash64(item, start))
    }

    #[inline(always)]
    fn prefetch(layers: &[Layer<Shape>], hash: (u64, u64)) {
        for (age, layer) in layers.iter().rev().enumerate() {
            if layer.bits.len() < PREFETCH_FROM_BYTES {
                break;
            }
            // An add writes to the newest layer. In older ones a few probes rule most items out.
            layer.prefetch_probes(hash, if age == 0 { layer.shape.hashes } else { PROBES_AT_ONCE });
        }
    }

    #[inline(always)]
    fn contains(_kernel: impl Kernel, layer: &Layer<Shape>, hash: (u64, u64)) -> bool {
        let mut all = 1;
        let mut probe = 0;
        while all == 1 && probe + PROBES_AT_ONCE <= layer.shape.hashes {
            for offset in 0..PROBES_AT_ONCE {
                all &= layer.bit(hash, probe + offset);
            }
            probe += PROBES_AT_ONCE;
        }
        all == 1 && (probe..layer.shape.hashes).all(|probe| layer.bit(hash, probe) & 1 == 1)
    }

    #[inline(always)]
    fn set_bits(layer: &mut Layer<Shape>, hash: (u64, u64)) {
        for probe in 0..layer.shape.hashes {
            let bit = layer.shape.position(hash, probe);
            layer.bits.plain_mut()[bit / 8] |= 1 << (bit % 8);
        }
    }

    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Shape>> {
        let newest = filter.layers.last().ok_or(Error::CannotGrow)?;
        filter.layer(capacity, newest.shape.rate * 0.5, budget)
    }

    #[inline]
    fn target_rate(filter: &Scalable<Self>) -> f64 {
        let first_rate = filter.layers.first().map_or(0.0, |first| first.shape.rate);
        first_rate * if filter.expansion.is_some() { 2.0 } else { 1.0 }
    }

    /// Assumes that the bits are independent, which is too hopeful for a small layer.
    fn estimated_rate(layer: &Layer<Shape>, _index: usize) -> f64 {
        let fill = 1.0 - exp(layer.count as f64 * Self::fill_model(layer).1);
        power(fill, layer.shape.hashes.into())
    }

    fn hashes_like(&self, other: &Self) -> bool {
        self.flags & WIDE_HASH == other.flags & WIDE_HASH
    }

    fn fill_model(layer: &Layer<Shape>) -> (f64, f64) {
        let bits = bits_in_use(layer.shape.bits, layer.shape.log2) as f64;
        (bits, f64::from(layer.shape.hashes) * ln_1p(-1.0 / bits.max(2.0)))
    }

    fn rate_and_probes(layer: &Layer<Shape>) -> (f64, f64) {
        (layer.shape.rate, layer.shape.hashes.into())
    }

    /// This format stores a single count, which also decides when to grow. So the filter takes the
    /// layer's count.
    fn replace_count(filter: &mut Scalable<Self>, _items: u64, _detail: u64) {
        filter.items = filter.layers[0].count;
    }

    fn describe(&self, layer: &Layer<Shape>) -> LayerInfo {
        LayerInfo {
            bytes: layer.bits.len() as u64,
            bits: if layer.shape.bits > 0 { layer.shape.bits } else { 1 << layer.shape.log2 },
            hashes: layer.shape.hashes.into(),
            hash_width: if self.flags & WIDE_HASH == 0 { 32 } else { 64 },
            capacity: layer.capacity,
            count: layer.count,
            rate: layer.shape.rate,
        }
    }

    fn dump(filter: &Scalable<Self>) -> Dump<'_> {
        filter.chunks()
    }

    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink) {
        filter.write_fields(sink);
    }

    fn peer_arrays_mut(filter: &mut Scalable<Self>) -> Option<Vec<&mut [u8]>> {
        Some(filter.layers.iter_mut().map(|layer| layer.bits.plain_mut()).collect())
    }

    fn count_adds_by_bits(filter: &mut Scalable<Self>) -> bool {
        filter.raise_count_to_bits()
    }
}

impl Scalable<DoubleHashed> {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let (mut filter, rate) = Self::planned(spec);
        filter.layers = vec![filter.layer(spec.capacity, rate, budget)?];
        Ok(filter)
    }

    /// The filter without layers, and the rate of its first.
    fn planned(spec: &Spec) -> (Self, f64) {
        let (flags, rate) = match spec.growth() {
            Some(_) => (EXACT_SIZE | WIDE_HASH, spec.rate * 0.5),
            None => (EXACT_SIZE | WIDE_HASH | NON_SCALING, spec.rate),
        };
        (Self::without_layers(flags, spec.expansion), rate)
    }

    fn without_layers(flags: u32, expansion: u32) -> Self {
        Self {
            scheme: DoubleHashed { flags, expansion },
            layers: Vec::new(),
            items: 0,
            expansion: (flags & NON_SCALING == 0).then_some(expansion),
        }
    }

    fn layer(&self, capacity: u64, rate: f64, budget: &dyn Budget) -> Result<Layer<Shape>> {
        let (shape, capacity) = self.shape_for(capacity, rate)?;
        budget.allow_string(self.bytes_before_next_layer(), shape.bits / 8)?;
        Ok(Layer { bits: zeroed(shape.bits / 8)?.into(), shape, capacity, count: 0 })
    }

    /// Also gives the layer's capacity, which is higher where its size was rounded up.
    fn shape_for(&self, mut capacity: u64, rate: f64) -> Result<(Shape, u64)> {
        // The platform's logarithm, because the result is stored and must equal RedisBloom's.
        let bits_per_item = -rate.ln() / LN_2_SQUARED;
        let needed = capacity as f64 * bits_per_item;
        if needed >= LAYER_BITS_MAX {
            return Err(Error::CannotGrow);
        }
        let needed_whole = (needed as u64).max(1);
        let (bits, log2) = if self.scheme.flags & EXACT_SIZE != 0 {
            (needed_whole.next_multiple_of(64), 0)
        } else {
            let log2 = needed_whole.ilog2() as u8 + 1;
            let spare = ((1u64 << log2) as f64 - needed).floor();
            capacity += (spare / bits_per_item) as u64;
            ((1 << log2).max(64), log2)
        };
        let hashes = hashes_for(bits_per_item) as u32;
        let modulus = Modulus::new(bits_in_use(bits, log2));
        Ok((Shape { rate, bits_per_item, hashes, bits, log2, modulus }, capacity))
    }
}
