//! RedisBloom's two encodings of a Bloom filter: RDB fields, and the header of a dump.

use super::{DoubleHashed, Shape, bits_in_use, hashes_for};
use crate::base::array::{Bytes, count_ones};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::base::math::power;
use crate::base::one_or_many::OneOrMany;
use crate::base::region::Region;
use crate::bloom::Bloom;
use crate::bloom::scalable::{COUNT_MAX, Layer, Plan, Scalable, Scheme};
use crate::hash::range::Modulus;
use crate::parts::growth::LAYERS_MAX;
use crate::storage::{ArraySource, Dump, Format, Layout, Packed, Sink, Source, narrow};

pub(super) const FORMATS: &[Format<Bloom>] = &[Format::peer(
    Layout::RedisBloom,
    (c"MBbloom--", 4),
    |version, source, budget| {
        Scalable::<DoubleHashed>::load(version, source, budget).map(Bloom::from)
    },
    Some(|header, arrays, budget| {
        Scalable::<DoubleHashed>::from_header(header, arrays, budget).map(Bloom::from)
    }),
)];

const HEADER_LAYER_BYTES: u64 = 53;
const FLAGS_MAX: u64 = 15;
/// The number of hashes that the lowest possible error rate asks for.
const HASHES_MAX: u64 = 1075;

/// A layer's count is estimated from this many bytes at the end of its array. A dump reads the end
/// last, so no other part is fuller. This size bounds the time, and gives the count to within 1%.
const SAMPLE_BYTES: usize = 1 << 20;

/// A layer as it was read, before any check.
struct Fields {
    capacity: u64,
    rate: f64,
    hashes: u64,
    bits_per_item: f64,
    bits: u64,
    log2: u64,
}

impl Fields {
    fn shape(&self, array_bytes: u64) -> Result<Shape> {
        let &Self { capacity, rate, hashes, bits_per_item, bits, log2 } = self;
        verify(rate > 0.0 && rate < 1.0, "the error rate is out of range")?;
        verify(capacity > 0 && log2 < 64 && array_bytes < 1 << 60, "a layer is out of range")?;
        verify(
            (1..=HASHES_MAX).contains(&hashes) && hashes as f64 == hashes_for(bits_per_item),
            "the number of hashes is out of range",
        )?;
        let log2 = log2 as u8;
        let in_use = bits_in_use(bits, log2);
        verify(
            (1..=8 * array_bytes).contains(&in_use) && (bits == 0 || bits == 8 * array_bytes),
            "a layer's bits do not match its array",
        )?;
        let hashes = hashes as u32;
        let modulus = Modulus::new(in_use);
        Ok(Shape { rate, bits_per_item, hashes, bits, log2, modulus })
    }
}

impl Scalable<DoubleHashed> {
    /// Builds a filter from stored data, and checks every field. `read_layer` gets the bytes held
    /// so far, for its budget.
    fn validated(
        [items, layers, flags, expansion]: [u64; 4],
        mut read_layer: impl FnMut(&DoubleHashed, u64) -> Result<Layer<DoubleHashed>>,
    ) -> Result<Self> {
        verify((1..=LAYERS_MAX as u64).contains(&layers), "the number of layers is out of range")?;
        verify(flags <= FLAGS_MAX, "the flags are unknown")?;
        let scheme = DoubleHashed { flags: flags as u32, expansion: narrow(expansion)? };
        let mut filter =
            Self { scheme, layers: OneOrMany::with_capacity(layers as usize), items: 0 };
        let mut held = filter.bytes();
        for _ in 0..layers {
            held += DoubleHashed::OVERHEAD_BYTES.1;
            let layer = read_layer(&filter.scheme, held)?;
            held += layer.bits.len() as u64;
            filter.items = filter.items.saturating_add(layer.count);
            filter.layers.push(layer);
        }
        verify(filter.items == items && items <= COUNT_MAX, "the counts do not add up")?;
        Ok(filter)
    }

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let items = source.unsigned()?;
        let layers = source.unsigned()?;
        let flags = if version >= 2 { source.unsigned()? } else { 0 };
        let expansion = if version >= 4 { source.unsigned()? } else { 2 };
        Self::validated([items, layers, flags, expansion], |scheme, held| {
            let capacity = source.unsigned()?;
            let rate = source.double()?;
            let hashes = source.unsigned()?;
            let bits_per_item = source.double()?;
            let (bits, log2) = match version {
                0 => ((capacity as f64 * bits_per_item) as u64, 0),
                _ => (source.unsigned()?, source.unsigned()?),
            };
            budget.allow_string(held, bits.max(bits_in_use(bits, log2.min(63) as u8)) / 8)?;
            let array: Bytes = source.bytes()?;
            let array_bytes = array.len() as u64;
            let shape =
                Fields { capacity, rate, hashes, bits_per_item, bits, log2 }.shape(array_bytes)?;
            let bits = Region::from(array).shrunk(1);
            Ok(Layer { plan: scheme.plan(capacity, shape), count: source.unsigned()?, bits })
        })
    }

    pub(super) fn write_fields(&self, sink: &mut dyn Sink) {
        sink.unsigned(self.items);
        sink.unsigned(self.layers.len() as u64);
        sink.unsigned(self.scheme.flags.into());
        sink.unsigned(self.scheme.expansion.into());
        for Layer { plan, count, bits } in self.layers.iter() {
            let Plan { shape, capacity, .. } = &**plan;
            sink.unsigned(*capacity);
            sink.double(shape.rate);
            sink.unsigned(shape.hashes.into());
            sink.double(shape.bits_per_item);
            sink.unsigned(shape.bits);
            sink.unsigned(shape.log2.into());
            sink.bytes(&bits.to_plain());
            sink.unsigned(*count);
        }
    }

    pub(super) fn chunks(&self) -> Dump<'_> {
        let mut header = self.items.to_le_bytes().to_vec();
        for field in [self.layers.len() as u32, self.scheme.flags, self.scheme.expansion] {
            header.extend(field.to_le_bytes());
        }
        for Layer { plan, count, bits } in self.layers.iter() {
            let Plan { shape, capacity, .. } = &**plan;
            let rate = shape.rate.to_bits();
            let bits_per_item = shape.bits_per_item.to_bits();
            for field in [bits.len() as u64, shape.bits, *count, rate, bits_per_item] {
                header.extend(field.to_le_bytes());
            }
            header.extend(shape.hashes.to_le_bytes());
            header.extend(capacity.to_le_bytes());
            header.push(shape.log2);
        }
        Dump::peer(header, self.arrays())
    }

    /// Raises the newest layer's count to what its bits show, if chance cannot explain them. Says
    /// whether it did.
    pub(super) fn raise_count_to_bits(&mut self) -> bool {
        let Some(Layer { plan, count, bits }) = self.layers.last() else { return false };
        let shape = &plan.shape;
        let in_use = bits_in_use(shape.bits, shape.log2);
        let end = in_use.div_ceil(8) as usize;
        let sample = bits.read(end.saturating_sub(SAMPLE_BYTES)..end);
        // An add is counted unless all its k bits were set. So the count that sets a share f of m
        // bits is m / k times the integral of (1 - f^k) / (1 - f), which is this sum.
        let count_for = |ones: f64| {
            let fill = ones.max(0.0) / (8 * sample.len()) as f64;
            let sum: f64 = (1..=shape.hashes).map(|i| power(fill, i.into()) / f64::from(i)).sum();
            (sum * in_use as f64 / f64::from(shape.hashes)) as u64
        };
        let ones = count_ones(&sample) as f64;
        // Six standard deviations, so that the copy of an idle filter keeps its exact count.
        if count_for(ones - 6.0 * ones.sqrt()) <= *count {
            return false;
        }
        let later_items = self.items.saturating_add(count_for(ones) - count);
        let is_raised = self.adds_until(later_items) > 0;
        self.count_adds_until(later_items);
        is_raised
    }

    fn from_header(
        header: &[u8],
        arrays: &mut dyn ArraySource,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let mut packed = Packed(header);
        let items = packed.unsigned::<8>()?;
        let layers = packed.unsigned::<4>()?;
        let flags = packed.unsigned::<4>()?;
        let expansion = packed.unsigned::<4>()?;
        let expected_bytes = layers * HEADER_LAYER_BYTES;
        verify(packed.0.len() as u64 == expected_bytes, "the header has the wrong length")?;
        Self::validated([items, layers, flags, expansion], |scheme, held| {
            let array_bytes = packed.unsigned::<8>()?;
            let bits = packed.unsigned::<8>()?;
            let count = packed.unsigned::<8>()?;
            let rate = packed.double()?;
            let bits_per_item = packed.double()?;
            let hashes = packed.unsigned::<4>()?;
            let capacity = packed.unsigned::<8>()?;
            let log2 = packed.unsigned::<1>()?;
            let fields = Fields { capacity, rate, hashes, bits_per_item, bits, log2 };
            let shape = fields.shape(array_bytes)?;
            budget.allow_string(held, array_bytes)?;
            Ok(Layer {
                plan: scheme.plan(capacity, shape),
                count,
                bits: arrays.region(array_bytes)?,
            })
        })
    }
}
