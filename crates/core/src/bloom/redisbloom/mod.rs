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

use std::sync::Arc;

use super::Bloom;
use super::membership::LayerInfo;
use super::scalable::{Layer, Plan, Scalable, Scattered, Scheme};
use super::spec::Spec;
use crate::base::access::RandomAccess;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result};
use crate::base::math::{exp, ln_1p, power};
use crate::base::region::Region;
use crate::base::shared::SharedRecords;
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

impl Layer<DoubleHashed> {
    #[inline(always)]
    fn holds(&self, bits: &[u8], hash: (u64, u64)) -> bool {
        let shape = &self.plan.shape;
        // The probed bit is the lowest bit of the result. The other bits are arbitrary.
        let bit = |probe| {
            let position = shape.position(hash, probe);
            bits[position / 8] >> (position % 8)
        };
        let mut all = 1;
        let mut probe = 0;
        while all == 1 && probe + PROBES_AT_ONCE <= shape.hashes {
            for offset in 0..PROBES_AT_ONCE {
                all &= bit(probe + offset);
            }
            probe += PROBES_AT_ONCE;
        }
        all == 1 && (probe..shape.hashes).all(|probe| bit(probe) & 1 == 1)
    }

    #[inline(always)]
    fn prefetch_probes(&self, hash: (u64, u64), probes: u32) {
        for probe in 0..probes {
            prefetch(self.bits.prefetchable(), self.plan.shape.position(hash, probe) / 8);
        }
    }
}

impl Scattered for DoubleHashed {
    #[inline(always)]
    fn probes(shape: &Shape) -> u32 {
        shape.hashes
    }

    #[inline(always)]
    fn position(shape: &Shape, hash: (u64, u64), probe: u32) -> usize {
        shape.position(hash, probe)
    }
}

impl Scheme for DoubleHashed {
    type Hash = (u64, u64);
    type Parameters = ();
    type Shape = Shape;
    type Bits = Region;

    const LAYOUT: Layout = Layout::RedisBloom;
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;
    const OVERHEAD_BYTES: (u64, u64) = (32, 64);

    #[inline(always)]
    fn hash(filter: &Scalable<Self>, item: &[u8]) -> (u64, u64) {
        if filter.scheme.flags & WIDE_HASH == 0 {
            let start = hash32(item, NARROW_SEED);
            return (start.into(), hash32(item, start).into());
        }
        let start = hash64(item, M64);
        (start, hash64(item, start))
    }

    #[inline(always)]
    fn prefetch(layers: &[Layer<DoubleHashed>], hash: (u64, u64)) {
        for (age, layer) in layers.iter().rev().enumerate() {
            if layer.bits.len() < PREFETCH_FROM_BYTES {
                break;
            }
            // An add writes to the newest layer. In older ones a few probes rule most items out.
            layer.prefetch_probes(
                hash,
                if age == 0 { layer.plan.shape.hashes } else { PROBES_AT_ONCE },
            );
        }
    }

    #[inline(always)]
    fn contains(_kernel: impl Kernel, layer: &Layer<DoubleHashed>, hash: (u64, u64)) -> bool {
        let shape = &layer.plan.shape;
        match layer.bits.as_plain() {
            Some(bits) => layer.holds(bits, hash),
            None => layer.bits.has_bits((0..shape.hashes).map(move |it| shape.position(hash, it))),
        }
    }

    #[inline(always)]
    fn set_bits(layer: &mut Layer<DoubleHashed>, hash: (u64, u64)) {
        let shape = &layer.plan.shape;
        layer.bits.set_bits((0..shape.hashes).map(move |probe| shape.position(hash, probe)));
    }

    #[inline]
    fn look_up_start(
        filter: &Scalable<Self>,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        each: impl FnMut(bool),
    ) {
        filter.look_up_in_rounds(items, each);
    }

    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<DoubleHashed>> {
        let newest = filter.layers.last().ok_or(Error::CannotGrow)?;
        let rate = newest.plan.shape.rate * 0.5;
        filter.scheme.empty_layer(capacity, rate, filter.bytes_before_next_layer(), budget)
    }

    #[inline]
    fn target_rate(filter: &Scalable<Self>) -> f64 {
        let first_rate = filter.layers.first().map_or(0.0, |first| first.plan.shape.rate);
        first_rate * if filter.scheme.growth().is_some() { 2.0 } else { 1.0 }
    }

    /// Assumes that the bits are independent, which is too hopeful for a small layer.
    fn estimated_rate(layer: &Layer<DoubleHashed>, _index: usize) -> f64 {
        let fill = 1.0 - exp(layer.count as f64 * Self::fill_model(layer).1);
        power(fill, layer.plan.shape.hashes.into())
    }

    fn hash_alike(filter: &Scalable<Self>, other: &Scalable<Self>) -> bool {
        filter.scheme.flags & WIDE_HASH == other.scheme.flags & WIDE_HASH
    }

    fn fill_model(layer: &Layer<DoubleHashed>) -> (f64, f64) {
        let bits = bits_in_use(layer.plan.shape.bits, layer.plan.shape.log2) as f64;
        (bits, f64::from(layer.plan.shape.hashes) * ln_1p(-1.0 / bits.max(2.0)))
    }

    fn rate_and_probes(layer: &Layer<DoubleHashed>) -> (f64, f64) {
        (layer.plan.shape.rate, layer.plan.shape.hashes.into())
    }

    /// This format stores a single count, which also decides when to grow. So the filter takes the
    /// layer's count.
    fn replace_count(filter: &mut Scalable<Self>, _items: u64, _detail: u64) {
        filter.items = filter.layers[0].count;
    }

    fn describe(&self, layer: &Layer<DoubleHashed>) -> LayerInfo {
        LayerInfo {
            bytes: layer.bits.len() as u64,
            bits: if layer.plan.shape.bits > 0 {
                layer.plan.shape.bits
            } else {
                1 << layer.plan.shape.log2
            },
            hashes: layer.plan.shape.hashes.into(),
            hash_width: if self.flags & WIDE_HASH == 0 { 32 } else { 64 },
            capacity: layer.plan.capacity,
            count: layer.count,
            rate: layer.plan.shape.rate,
        }
    }

    fn dump(filter: &Scalable<Self>) -> Dump<'_> {
        filter.chunks()
    }

    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink) {
        filter.write_fields(sink);
    }

    fn peer_arrays_mut(filter: &mut Scalable<Self>) -> Option<Vec<&mut Region>> {
        Some(filter.layers.iter_mut().map(|layer| &mut layer.bits).collect())
    }

    fn count_adds_by_bits(filter: &mut Scalable<Self>) -> bool {
        filter.raise_count_to_bits()
    }
}

impl Scalable<DoubleHashed> {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let (flags, rate) = match spec.growth() {
            Some(_) => (EXACT_SIZE | WIDE_HASH, spec.rate * 0.5),
            None => (EXACT_SIZE | WIDE_HASH | NON_SCALING, spec.rate),
        };
        let scheme = DoubleHashed { flags, expansion: spec.expansion };
        let first =
            scheme.empty_layer(spec.capacity, rate, Self::ONE_LAYER_OVERHEAD_BYTES, budget)?;
        Ok(Self::of(scheme, first))
    }
}

impl DoubleHashed {
    #[inline]
    fn growth(&self) -> Option<u32> {
        (self.flags & NON_SCALING == 0).then_some(self.expansion)
    }

    fn plan(&self, capacity: u64, shape: Shape) -> Arc<Plan<Self>> {
        static PLANS: SharedRecords<6, Arc<Plan<DoubleHashed>>> = SharedRecords::new();
        let expansion = self.growth();
        // The other fields of the shape follow from these.
        let Shape { rate, bits_per_item, bits, log2, .. } = shape;
        let growth = expansion.map_or(u64::MAX, u64::from);
        let key = [capacity, rate.to_bits(), bits_per_item.to_bits(), bits, log2.into(), growth];
        PLANS.get_or_make(key, || Plan { parameters: (), expansion, capacity, shape }.into())
    }

    fn empty_layer(
        &self,
        capacity: u64,
        rate: f64,
        held: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Self>> {
        let (shape, capacity) = self.shape_for(capacity, rate)?;
        let bytes = shape.bits / 8;
        Deferring::array(bytes, 1, budget).allow_string(held, bytes)?;
        Ok(Layer { plan: self.plan(capacity, shape), count: 0, bits: Region::empty(bytes, 1)? })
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
        let (bits, log2) = if self.flags & EXACT_SIZE != 0 {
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
