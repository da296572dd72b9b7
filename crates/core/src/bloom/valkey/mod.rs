//! The `valkey` layout: valkey-bloom's chain of classic Bloom filters with double hashing (Kirsch
//! and Mitzenmacher, "Less Hashing, Same Performance", 2006).
//!
//! ```text
//! layer:   one array of m bits, from the lowest bit of the first byte
//! probe j: bit x mod m, where x is a, then b, and then (a + j * b) mod (2^64 - 59)
//! ```
//!
//! `a` and `b` are SipHash-1-3 of the item's length and bytes, under the two halves of a seed that
//! all layers share. Layer `i` has the rate `p * t^i` for a *tightening ratio* `t`, so a grown
//! filter's rate nears `p / (1 - t)`. Every rounding here is valkey-bloom's, and part of its
//! format.

mod format;
mod sizing;

use std::sync::Arc;

use super::membership::LayerInfo;
use super::scalable::{Layer, Plan, Scalable, Scattered, Scheme};
pub use super::spec::Seed;
use super::spec::Spec;
use super::{Bloom, Variant};
use crate::base::access::RandomAccess;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::Result;
use crate::base::math::{exp, ln_1p, power};
use crate::base::region::Region;
use crate::base::shared::SharedRecords;
use crate::cpu::{Kernel, prefetch};
use crate::hash::range::Modulus;
use crate::hash::sip;
use crate::storage::{Dump, Format, Layout, Sink, next_history};
pub use sizing::{Bound, Chain, DEGRADES, RATE_FLOOR};

/// valkey-bloom's seed under `bloom-use-random-seed no`.
pub const FIXED_SEED: Seed = *b"\x59\x0f\xf5\x22\xea\x78\x11\xda\xa7\x14\xd8\x09\x3b\x3e\x7b\xd9\
    \x1d\x89\x8a\x73\x3e\x98\x88\x87\x30\x7f\x97\xcd\x28\x07\x33\x83";

/// The largest prime of 64 bits.
const PRIME: u64 = u64::MAX - 58;

/// Smaller layers stay in cache, and working out their positions twice costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 512 << 10;

/// Half the bits of a full layer are set, so a branch on each probe would be mispredicted half the
/// time.
const PROBES_AT_ONCE: u32 = 4;

#[derive(Clone)]
pub(super) struct SipHashed {
    rate: f64,
    ratio: f64,
    seed: Seed,
    /// For a dump's stamp. valkey-bloom's format cannot store it, so it starts anew with each load.
    history: u32,
}

pub(super) struct Shape {
    rate: f64,
    hashes: u32,
    bits: Modulus,
}

impl PartialEq for Shape {
    /// With arrays of one length, equal shapes put an item's bits in the same places.
    fn eq(&self, other: &Self) -> bool {
        self.hashes == other.hashes
    }
}

impl Shape {
    #[inline(always)]
    fn position(&self, (a, b): (u64, u64), probe: u32) -> usize {
        let sum = a.wrapping_add(b.wrapping_mul(probe.into()));
        let word = match probe {
            0 => a,
            1 => b,
            _ => sum.min(sum.wrapping_sub(PRIME)),
        };
        self.bits.of(word) as usize
    }

    #[inline(always)]
    fn are_all_set(&self, bits: &[u8], hash: (u64, u64)) -> bool {
        let are_set = |probes: std::ops::Range<u32>| {
            let positions = probes.map(|probe| self.position(hash, probe));
            positions.fold(1, |all, at| all & bits[at / 8] >> (at % 8)) == 1
        };
        if self.hashes < PROBES_AT_ONCE {
            are_set(0..self.hashes)
        } else {
            are_set(0..PROBES_AT_ONCE) && are_set(PROBES_AT_ONCE..self.hashes)
        }
    }
}

impl Scattered for SipHashed {
    #[inline(always)]
    fn probes(shape: &Shape) -> u32 {
        shape.hashes
    }

    #[inline(always)]
    fn position(shape: &Shape, hash: (u64, u64), probe: u32) -> usize {
        shape.position(hash, probe)
    }
}

impl Scheme for SipHashed {
    type Hash = (u64, u64);
    type Parameters = ();
    type Shape = Shape;
    type Bits = Region;

    const LAYOUT: Layout = Layout::Valkey;
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;
    const OVERHEAD_BYTES: (u64, u64) = sizing::OVERHEAD_BYTES;
    const LAYERS_MAX: usize = sizing::LAYERS_MAX;

    fn list_bytes(layers: usize) -> u64 {
        sizing::list_bytes(layers)
    }

    #[inline(always)]
    fn hash(filter: &Scalable<Self>, item: &[u8]) -> (u64, u64) {
        sip::hash_pair(&filter.scheme.seed, item)
    }

    #[inline(always)]
    fn prefetch(layers: &[Layer<SipHashed>], hash: (u64, u64)) {
        let large = layers.iter().rev().take_while(|layer| layer.bits.len() >= PREFETCH_FROM_BYTES);
        for (age, layer) in large.enumerate() {
            // An add writes to the newest layer. In older ones a few probes rule most items out.
            for probe in 0..if age == 0 { layer.plan.shape.hashes } else { PROBES_AT_ONCE } {
                prefetch(layer.bits.prefetchable(), layer.plan.shape.position(hash, probe) / 8);
            }
        }
    }

    #[inline(always)]
    fn contains(_kernel: impl Kernel, layer: &Layer<SipHashed>, hash: (u64, u64)) -> bool {
        let shape = &layer.plan.shape;
        match layer.bits.as_plain() {
            Some(bits) => shape.are_all_set(bits, hash),
            None => layer.bits.has_bits((0..shape.hashes).map(move |it| shape.position(hash, it))),
        }
    }

    #[inline(always)]
    fn set_bits(layer: &mut Layer<SipHashed>, hash: (u64, u64)) {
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
    ) -> Result<Layer<SipHashed>> {
        let rate = filter.scheme.rate_of(filter.layers.len());
        sizing::check_growth(capacity, rate)?;
        empty_layer(
            filter.first_plan().expansion,
            capacity,
            rate,
            filter.bytes_before_next_layer(),
            budget,
        )
    }

    fn target_rate(filter: &Scalable<Self>) -> f64 {
        filter.scheme.rate
    }

    /// Assumes that the bits are independent, which is too hopeful for a small layer.
    fn estimated_rate(layer: &Layer<SipHashed>, _index: usize) -> f64 {
        power(
            1.0 - exp(layer.count as f64 * Self::fill_model(layer).1),
            layer.plan.shape.hashes.into(),
        )
    }

    fn hash_alike(filter: &Scalable<Self>, other: &Scalable<Self>) -> bool {
        filter.scheme.seed == other.scheme.seed
    }

    fn fill_model(layer: &Layer<SipHashed>) -> (f64, f64) {
        let bits = 8.0 * layer.bits.len() as f64;
        (bits, f64::from(layer.plan.shape.hashes) * ln_1p(-1.0 / bits))
    }

    fn rate_and_probes(layer: &Layer<SipHashed>) -> (f64, f64) {
        (layer.plan.shape.rate, layer.plan.shape.hashes.into())
    }

    /// This format stores a single count, which also decides when to grow. So the filter takes the
    /// layer's count.
    fn replace_count(filter: &mut Scalable<Self>, _items: u64, detail: u64) {
        filter.items = filter.layers[0].count;
        filter.scheme.history = next_history(filter.scheme.history, detail);
    }

    fn describe(&self, layer: &Layer<SipHashed>) -> LayerInfo {
        LayerInfo {
            bytes: layer.bits.len() as u64,
            bits: 8 * layer.bits.len() as u64,
            hashes: layer.plan.shape.hashes.into(),
            hash_width: 64,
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
}

fn plan(
    expansion: Option<u32>,
    capacity: u64,
    rate: f64,
    hashes: u32,
    bytes: u64,
) -> Arc<Plan<SipHashed>> {
    static PLANS: SharedRecords<5, Arc<Plan<SipHashed>>> = SharedRecords::new();
    let key = [capacity, rate.to_bits(), hashes.into(), bytes, expansion.unwrap_or(0).into()];
    PLANS.get_or_make(key, || {
        let shape = Shape { rate, hashes, bits: Modulus::new(8 * bytes) };
        Plan { parameters: (), expansion, capacity, shape }.into()
    })
}

fn empty_layer(
    expansion: Option<u32>,
    capacity: u64,
    rate: f64,
    held: u64,
    budget: &dyn Budget,
) -> Result<Layer<SipHashed>> {
    let bytes = sizing::bytes_for(capacity, rate);
    Deferring::array(bytes, 1, budget).allow_string(held, bytes)?;
    let bits = Region::empty(bytes, 1)?;
    let plan = plan(expansion, capacity, rate, sizing::hashes_for(capacity, bytes), bytes);
    Ok(Layer { plan, count: 0, bits })
}

impl SipHashed {
    fn new(rate: f64, ratio: f64, seed: Seed, capacity: u64) -> Self {
        let words = seed.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        Self {
            rate,
            ratio,
            seed,
            history: words.chain([rate.to_bits(), ratio.to_bits(), capacity]).fold(0, next_history),
        }
    }

    fn rate_of(&self, layer: usize) -> f64 {
        self.rate * power(self.ratio, layer as u64)
    }
}

impl Scalable<SipHashed> {
    pub(super) fn new(spec: &Spec, ratio: f64, seed: Seed, budget: &dyn Budget) -> Result<Self> {
        let held = sizing::overhead_bytes(1);
        let first = empty_layer(spec.growth(), spec.capacity, spec.rate, held, budget)?;
        Ok(Self::of(SipHashed::new(spec.rate, ratio, seed, spec.capacity), first))
    }

    /// The parameters that the filter was made with.
    fn parameters(&self) -> (Chain, Seed) {
        let SipHashed { rate, ratio, seed, .. } = self.scheme;
        let &Plan { capacity, expansion, .. } = self.first_plan();
        (Chain { capacity, rate, ratio, expansion }, seed)
    }
}

impl Bloom {
    fn as_valkey(&self) -> Option<&Scalable<SipHashed>> {
        if let Variant::Valkey(filter) = &self.0 { Some(filter) } else { None }
    }

    /// What the filter was made with. `None` in any other layout.
    pub fn valkey_parameters(&self) -> Option<(Chain, Seed)> {
        self.as_valkey().map(Scalable::parameters)
    }

    /// Reads the one string that valkey-bloom's AOF rewrites have for a filter.
    pub fn from_valkey_blob(blob: &[u8], budget: &dyn Budget) -> Result<Self> {
        Scalable::from_blob(blob, budget).map(Self::from)
    }

    /// `None` in any other layout.
    pub fn valkey_blob(&self) -> Option<Vec<u8>> {
        self.as_valkey().map(Scalable::blob)
    }
}
