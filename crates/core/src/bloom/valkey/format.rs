//! valkey-bloom's two encodings of a filter, and a native header for dumps in chunks, which
//! valkey-bloom lacks.
//!
//! ```text
//! array:  u8 1 | u64 bytes | u32 hashes | seed | the bits
//! RDB:    layers | expansion | rate | ratio | random; each layer: capacity | only the last, count | array
//! blob:   u8 1 | u32 expansion | f64 rate | f64 ratio | u8 random | u64 layers;
//!         each layer: u64 length | array | i64 count | i64 capacity
//! ```
//!
//! *Random* is 0 for the fixed seed, and else 1. All layers but the last are full.

use bincode::{Decode, Encode};

use super::sizing::{LAYERS_MAX, OVERHEAD_BYTES, overhead_bytes};
use super::{FIXED_SEED, Seed, SipHashed, plan};
use crate::base::array::Bytes;
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::base::one_or_many::OneOrMany;
use crate::base::region::Region;
use crate::bloom::Bloom;
use crate::bloom::membership::TYPE_NAME;
use crate::bloom::scalable::{COUNT_MAX, Layer, Scalable};
use crate::storage::{
    ArraySource, CUT_SHORT, Dump, Format, Header, Layout, Packed, Sink, Source, Stamp, Tag, narrow,
};

const TAG: Tag = Tag { kind: 5, version: 1 };

pub(super) const FORMATS: &[Format<Bloom>] = &[
    Format::peer(
        Layout::Valkey,
        (c"bloomfltr", 1),
        |version, source, budget| {
            Scalable::<SipHashed>::load(version, source, budget).map(Bloom::from)
        },
        None,
    ),
    // valkey-bloom has no chunks. While ours arrive, the key holds a native value.
    Format::native(TYPE_NAME, TAG, |header, arrays| {
        Scalable::<SipHashed>::from_header(header, arrays).map(Bloom::from)
    }),
];

const VERSION: u8 = 1;
const ARRAY_HEAD_BYTES: usize = 45;

/// More hashes than the lowest possible error rate asks for.
const HASHES_MAX: u32 = 1100;

/// A filter as it was read, before any check. It is also the body of the native header.
#[derive(Encode, Decode)]
struct Fields {
    seed: Seed,
    rate: f64,
    ratio: f64,
    /// 0 if the filter must not grow.
    expansion: u32,
    layers: Vec<LayerFields>,
}

#[derive(Encode, Decode)]
struct LayerFields {
    capacity: u64,
    count: u64,
    hashes: u32,
    bytes: u64,
}

/// Gathers what either of valkey-bloom's encodings holds.
struct Reader<'a> {
    fields: Fields,
    arrays: Vec<Bytes>,
    held: u64,
    budget: &'a dyn Budget,
}

impl<'a> Reader<'a> {
    fn new(
        expansion: u64,
        (rate, ratio): (f64, f64),
        random: u64,
        layers: u64,
        budget: &'a dyn Budget,
    ) -> Result<Self> {
        verify(random <= 1 && layers <= LAYERS_MAX as u64, "a field is out of range")?;
        let fields = Fields {
            seed: FIXED_SEED,
            rate,
            ratio,
            expansion: narrow(expansion)?,
            layers: Vec::new(),
        };
        Ok(Self {
            fields,
            arrays: Vec::new(),
            held: overhead_bytes(layers as usize) - layers * OVERHEAD_BYTES.1,
            budget,
        })
    }

    /// Checks the array's head and asks the budget for its bits, which the caller then adds to
    /// `arrays`.
    fn layer(&mut self, capacity: u64, count: u64, array: &[u8]) -> Result<()> {
        let mut head = Packed(array);
        let version = head.unsigned::<1>()?;
        let bytes = head.unsigned::<8>()?;
        let hashes = head.unsigned::<4>()? as u32;
        let (&seed, bits) = head.0.split_first_chunk().ok_or(CUT_SHORT)?;
        verify(version == VERSION.into() && bytes == bits.len() as u64, "an array is malformed")?;
        verify(
            self.arrays.is_empty() || seed == self.fields.seed,
            "the layers differ in their seed",
        )?;
        self.budget.allow_string(self.held + OVERHEAD_BYTES.1, bytes)?;
        (self.held, self.fields.seed) = (self.held + OVERHEAD_BYTES.1 + bytes, seed);
        self.fields.layers.push(LayerFields { capacity, count, hashes, bytes });
        Ok(())
    }

    fn finish(self) -> Result<Scalable<SipHashed>> {
        let mut arrays = self.arrays.into_iter();
        Scalable::validated(self.fields, |_| {
            Ok(Region::from(arrays.next().ok_or(CUT_SHORT)?).shrunk(1))
        })
    }
}

impl Scalable<SipHashed> {
    /// Builds a filter from stored data, and checks every field. `array` returns a layer's bits,
    /// given their length.
    fn validated(fields: Fields, mut array: impl FnMut(u64) -> Result<Region>) -> Result<Self> {
        let Fields { seed, rate, ratio, expansion, layers } = fields;
        verify(
            [rate, ratio].iter().all(|&it| it > 0.0 && it < 1.0),
            "the error rate or ratio is out of range",
        )?;
        verify((1..=LAYERS_MAX).contains(&layers.len()), "the number of layers is out of range")?;
        let scheme = SipHashed::new(rate, ratio, seed, layers[0].capacity);
        let len = layers.len();
        let expansion = (expansion > 0).then_some(expansion);
        let mut filter = Self { scheme, layers: OneOrMany::with_capacity(len), items: 0 };
        for (index, LayerFields { capacity, count, hashes, bytes }) in
            layers.into_iter().enumerate()
        {
            let sound = (1..=COUNT_MAX).contains(&capacity)
                && (count == capacity || (count < capacity && index + 1 == len))
                && count <= COUNT_MAX - filter.items
                && (1..=HASHES_MAX).contains(&hashes)
                && (1..1 << 60).contains(&bytes);
            verify(sound, "a layer is out of range")?;
            let plan = plan(expansion, capacity, filter.scheme.rate_of(index), hashes, bytes);
            filter.layers.push(Layer { plan, count, bits: array(bytes)? });
            filter.items += count;
        }
        Ok(filter)
    }

    fn write_array(&self, layer: &Layer<SipHashed>, target: &mut Vec<u8>) {
        target.reserve(ARRAY_HEAD_BYTES + layer.bits.len());
        target.push(VERSION);
        target.extend((layer.bits.len() as u64).to_le_bytes());
        target.extend(layer.plan.shape.hashes.to_le_bytes());
        target.extend(self.scheme.seed);
        target.extend_from_slice(&layer.bits.to_plain());
    }

    fn is_random(&self) -> bool {
        self.scheme.seed != FIXED_SEED
    }

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        verify(version == VERSION.into(), "no release has had this version")?;
        let layers = source.unsigned()?;
        let expansion = source.unsigned()?;
        let mut reader = Reader::new(
            expansion,
            (source.double()?, source.double()?),
            source.unsigned()?,
            layers,
            budget,
        )?;
        for left in (0..layers).rev() {
            let capacity = source.unsigned()?;
            let count = if left == 0 { source.unsigned()? } else { capacity };
            let mut array = source.bytes()?.into_vec();
            reader.layer(capacity, count, &array)?;
            // Removes the head in place, since a copy would double the memory of a large layer.
            array.drain(..ARRAY_HEAD_BYTES);
            reader.arrays.push(array.into());
        }
        reader.finish()
    }

    pub(super) fn write_fields(&self, sink: &mut dyn Sink) {
        sink.unsigned(self.layers.len() as u64);
        sink.unsigned(self.first_plan().expansion.unwrap_or(0).into());
        sink.double(self.scheme.rate);
        sink.double(self.scheme.ratio);
        sink.unsigned(self.is_random().into());
        for (index, layer) in self.layers.iter().enumerate() {
            sink.unsigned(layer.plan.capacity);
            if index + 1 == self.layers.len() {
                sink.unsigned(layer.count);
            }
            let mut array = Vec::new();
            self.write_array(layer, &mut array);
            sink.bytes(&array);
        }
    }

    pub(super) fn chunks(&self) -> Dump<'_> {
        let SipHashed { rate, ratio, seed, history } = self.scheme;
        let layer = |it: &Layer<SipHashed>| LayerFields {
            capacity: it.plan.capacity,
            count: it.count,
            hashes: it.plan.shape.hashes,
            bytes: it.bits.len() as u64,
        };
        let body = Fields {
            seed,
            rate,
            ratio,
            expansion: self.first_plan().expansion.unwrap_or(0),
            layers: self.layers.iter().map(layer).collect(),
        };
        Dump::native(TAG, Stamp { history, first_item: 0, items: self.items }, &body, self.arrays())
    }

    fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        let mut filter = Self::validated(header.body()?, |len| arrays.region(len))?;
        filter.scheme.history = header.stamp.history;
        Ok(filter)
    }
}

impl Scalable<SipHashed> {
    pub(super) fn from_blob(blob: &[u8], budget: &dyn Budget) -> Result<Self> {
        let mut packed = Packed(blob);
        verify(packed.unsigned::<1>()? == VERSION.into(), "Unsupported version")?;
        let expansion = packed.unsigned::<4>()?;
        let rates = (packed.double()?, packed.double()?);
        let random = packed.unsigned::<1>()?;
        let layers = packed.unsigned::<8>()?;
        let mut reader = Reader::new(expansion, rates, random, layers, budget)?;
        for _ in 0..layers {
            let len: usize = narrow(packed.unsigned::<8>()?)?;
            let array = packed.0.split_off(..len).ok_or(CUT_SHORT)?;
            let count = packed.unsigned::<8>()?;
            let capacity = packed.unsigned::<8>()?;
            reader.layer(capacity, count, array)?;
            let mut bits: Bytes = crate::base::array::zeroed((len - ARRAY_HEAD_BYTES) as u64)?;
            bits.copy_from_slice(&array[ARRAY_HEAD_BYTES..]);
            reader.arrays.push(bits);
        }
        verify(packed.0.is_empty(), "the blob is too long")?;
        reader.finish()
    }

    pub(super) fn blob(&self) -> Vec<u8> {
        let mut blob = Vec::with_capacity(self.bytes() as usize);
        blob.push(VERSION);
        blob.extend(self.first_plan().expansion.unwrap_or(0).to_le_bytes());
        blob.extend([self.scheme.rate, self.scheme.ratio].map(f64::to_le_bytes).as_flattened());
        blob.push(self.is_random().into());
        blob.extend((self.layers.len() as u64).to_le_bytes());
        for layer in self.layers.iter() {
            blob.extend(((ARRAY_HEAD_BYTES + layer.bits.len()) as u64).to_le_bytes());
            self.write_array(layer, &mut blob);
            blob.extend([layer.count, layer.plan.capacity].map(u64::to_le_bytes).as_flattened());
        }
        blob
    }
}
