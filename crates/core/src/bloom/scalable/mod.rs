//! Scalable Bloom filters (Almeida, Baquero, Preguiça and Hutchison, 2007).
//!
//! A Bloom filter cannot be resized, so a scalable one is a list of them, called layers. When the
//! newest holds its capacity, a larger one with a lower rate is appended. A lookup tests every
//! layer, so the rates add up, and each layout keeps that sum under the target.
//!
//! This file has the growth and the batches. A [`Scheme`] says where an item's bits are.

mod layer;
mod merge;
mod rounds;

use std::any::Any;

use super::Bloom;
use super::membership::{AddTime, LayerInfo, Membership, Merge, MergeFault, Summary};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::base::one_or_many::OneOrMany;
use crate::base::region::Region;
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Kernel, with_kernel};
use crate::parts::growth::{LAYERS_MAX, joint_rate};
use crate::storage::{Array, Dump, Format, Layout, Sink, Stamp};
pub(super) use layer::{Bits, Layer, Plan};
pub(super) use merge::{GROWN, merge};
pub(super) use rounds::Scattered;

/// Replies give counts, and their sums over all layers, as signed 64-bit integers.
pub(super) const COUNT_MAX: u64 = i64::MAX as u64;

/// What a layout of Bloom layers supplies: hashing, bit positions, the sizes of layers, and its
/// format. A value of the type holds what is a filter's own, and so cannot be in its [`Plan`]s.
pub(super) trait Scheme: Clone + 'static {
    type Hash: Copy + Default;
    type Parameters: Send + Sync;
    type Shape: PartialEq + Send + Sync;
    type Bits: Bits;

    const LAYOUT: Layout;
    const FORMATS: &'static [Format<Bloom>];
    /// `None` in another module's layout.
    const FORMAT_VERSION: Option<u8> = None;

    /// The bytes that the reported size counts for the filter and for each layer, beside the bits.
    /// They are constants, not `size_of`, so that all servers report the same.
    const OVERHEAD_BYTES: (u64, u64);

    const LAYERS_MAX: usize = LAYERS_MAX;

    /// Do an item's bits share cache lines? It decides when they are prefetched.
    const IS_BLOCKED: bool = false;

    /// What the reported size counts for a list of this many layers.
    fn list_bytes(_layers: usize) -> u64 {
        0
    }

    fn hash(filter: &Scalable<Self>, item: &[u8]) -> Self::Hash;

    /// Prefetches the memory that a lookup or add of this hash will most likely touch.
    fn prefetch(layers: &[Layer<Self>], hash: Self::Hash);

    fn contains(kernel: impl Kernel, layer: &Layer<Self>, hash: Self::Hash) -> bool;

    fn set_bits(layer: &mut Layer<Self>, hash: Self::Hash);

    /// Takes as many of a batch's first items as the layout has a quicker loop for.
    fn look_up_start(
        _: &Scalable<Self>,
        _: &mut impl Iterator<Item: AsRef<[u8]>>,
        _: impl FnMut(bool),
    ) {
    }

    /// As [`Self::look_up_start`], for adds.
    fn insert_start<E>(
        _: &mut Scalable<Self>,
        _: &mut impl Iterator<Item: AsRef<[u8]>>,
        _: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        Ok(())
    }

    /// A new, empty layer for at least `capacity` items.
    fn next_layer(
        filter: &Scalable<Self>,
        capacity: u64,
        budget: &dyn Budget,
    ) -> Result<Layer<Self>>;

    fn note_first_item(&mut self, _hash: Self::Hash) {}

    /// The false positive rate that all layers together must stay under.
    fn target_rate(filter: &Scalable<Self>) -> f64;

    /// The rate of the layer at `index` as it stands.
    fn estimated_rate(layer: &Layer<Self>, index: usize) -> f64;

    /// Does an item have the same hash in both filters?
    fn hash_alike(filter: &Scalable<Self>, other: &Scalable<Self>) -> bool;

    /// For estimating items from set bits: the bits in use, and the logarithm of the chance that
    /// one item leaves a given bit unset.
    fn fill_model(layer: &Layer<Self>) -> (f64, f64);

    /// The rate when the layer is full, and how many bits an item has.
    fn rate_and_probes(layer: &Layer<Self>) -> (f64, f64);

    /// Sets the item count of a one-layer filter whose bits a merge or reset has replaced. `detail`
    /// goes into the dump stamp, so that chunks from before and after are not mixed.
    fn replace_count(filter: &mut Scalable<Self>, items: u64, detail: u64);

    fn describe(&self, layer: &Layer<Self>) -> LayerInfo;

    // The methods below serve those of `Stored` that have the same names.

    fn dump(filter: &Scalable<Self>) -> Dump<'_>;

    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink) {
        Self::dump(filter).save(sink);
    }

    fn peer_arrays_mut(_filter: &mut Scalable<Self>) -> Option<Vec<&mut Region>> {
        None
    }

    fn count_adds(filter: &mut Scalable<Self>, later: Stamp) {
        filter.count_adds_until(later.items);
    }

    fn count_adds_by_bits(_filter: &mut Scalable<Self>) -> bool {
        false
    }
}

#[derive(Clone)]
pub(super) struct Scalable<S: Scheme> {
    pub(super) scheme: S,
    /// Oldest first, and never empty. Only the newest takes items.
    pub(super) layers: OneOrMany<Layer<S>>,
    pub(super) items: u64,
}

heap_blocks!(impl[S: Scheme] Scalable<S> { layers });

impl<S: Scheme> Scalable<S> {
    pub(super) const ONE_LAYER_OVERHEAD_BYTES: u64 = S::OVERHEAD_BYTES.0 + S::OVERHEAD_BYTES.1;

    pub(super) fn of(scheme: S, first: Layer<S>) -> Self {
        Self { scheme, layers: OneOrMany::One(first), items: 0 }
    }

    #[inline(always)]
    pub(super) fn first_plan(&self) -> &Plan<S> {
        &self.layers[0].plan
    }

    /// The filter's size with one more layer, less that layer's bits.
    pub(super) fn bytes_before_next_layer(&self) -> u64 {
        self.bytes() + S::OVERHEAD_BYTES.1
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> u64 {
        let (filter, layer) = S::OVERHEAD_BYTES;
        let layers = self.layers.fold(0, |sum, each| sum + layer + each.bits.byte_len() as u64);
        filter + S::list_bytes(self.layers.len()) + layers
    }

    #[inline(always)]
    pub(super) fn capacity(&self) -> u64 {
        self.layers.fold(0, |sum, layer| layer.plan.capacity.saturating_add(sum).min(COUNT_MAX))
    }

    /// How many more items the newest layer takes.
    #[inline]
    fn room(&self) -> u64 {
        self.layers.last().map_or(0, |it| it.plan.capacity.saturating_sub(it.count))
    }

    /// How many adds the newest layer took while the item count rose to `later_items`.
    pub(super) fn adds_until(&self, later_items: u64) -> u64 {
        self.room().min(later_items.min(COUNT_MAX).saturating_sub(self.items))
    }

    /// Counts those adds, whose bits came with a dump.
    pub(super) fn count_adds_until(&mut self, later_items: u64) {
        let adds = self.adds_until(later_items);
        self.items += adds;
        self.newest().count += adds;
    }

    pub(super) fn arrays(&self) -> Vec<&dyn Array> {
        self.layers.iter().map(|layer| &layer.bits as &dyn Array).collect()
    }

    #[inline(always)]
    pub(super) fn hash(&self, item: &[u8]) -> S::Hash {
        S::hash(self, item)
    }

    #[inline(always)]
    fn prepare(&self, item: &[u8]) -> S::Hash {
        let hash = self.hash(item);
        if !S::IS_BLOCKED {
            S::prefetch(&self.layers, hash);
        }
        hash
    }

    #[inline(always)]
    pub(super) fn prefetch_blocks(&self, hash: S::Hash) {
        if S::IS_BLOCKED {
            S::prefetch(&self.layers, hash);
        }
    }

    #[inline(always)]
    pub(super) fn holds(&self, kernel: impl Kernel, hash: S::Hash) -> bool {
        if let [only] = &self.layers[..] {
            return S::contains(kernel, only, hash);
        }
        // Newest first: most items are there.
        for layer in self.layers.iter().rev() {
            if S::contains(kernel, layer, hash) {
                return true;
            }
        }
        false
    }

    /// `growth_error` remembers a failure to grow, so that a batch tries to grow only once.
    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        hash: S::Hash,
        budget: &dyn Budget,
        growth_error: &mut Option<Error>,
    ) -> Result<bool> {
        if self.holds(kernel, hash) {
            return Ok(false);
        }
        self.add_absent(hash, budget, growth_error)
    }

    /// Does the next new item need another layer?
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.layers.last().is_none_or(|newest| newest.count >= newest.plan.capacity)
    }

    #[inline(always)]
    pub(super) fn add_absent(
        &mut self,
        hash: S::Hash,
        budget: &dyn Budget,
        growth_error: &mut Option<Error>,
    ) -> Result<bool> {
        // Only corrupt data has a count at the limit.
        if self.items == COUNT_MAX {
            return Err(Error::CannotGrow);
        }
        if self.is_full() {
            *growth_error = growth_error.or_else(|| self.grow(budget).err());
            growth_error.map_or(Ok(()), Err)?;
        }
        self.newest().bits.make_room(budget)?;
        if self.items == 0 {
            self.scheme.note_first_item(hash);
        }
        self.items += 1;
        let layer = self.newest();
        layer.count += 1;
        S::set_bits(layer, hash);
        Ok(true)
    }

    #[inline(always)]
    fn newest(&mut self) -> &mut Layer<S> {
        self.layers.last_mut().expect("a filter has a layer")
    }

    #[cold]
    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let expansion = self.first_plan().expansion.ok_or(Error::Full)?;
        let capacity = self.newest().plan.capacity.checked_mul(expansion.into());
        let capacity = capacity.filter(|&next| next > 0 && self.layers.len() < S::LAYERS_MAX);
        let layer = S::next_layer(self, capacity.ok_or(Error::CannotGrow)?, budget)?;
        self.layers.push(layer);
        Ok(())
    }
}

impl<S: Scheme> Membership for Scalable<S>
where
    Self: Into<Bloom>,
{
    const FORMATS: &'static [Format<Bloom>] = S::FORMATS;

    fn contains(&self, item: &[u8], _now_ms: u64) -> bool {
        with_kernel!(|kernel| self.holds(kernel, self.hash(item)))
    }

    fn contains_each(
        &self,
        mut items: impl Iterator<Item: AsRef<[u8]>>,
        _now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        S::look_up_start(self, &mut items, &mut each);
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            prefetch: |&hash| self.prefetch_blocks(hash),
            |hash| each(self.holds(kernel, hash))
        )
    }

    fn insert(&mut self, item: &[u8], _: AddTime, budget: &dyn Budget) -> Result<bool> {
        with_kernel!(|kernel| self.add(kernel, self.hash(item), budget, &mut None))
    }

    fn insert_each<E>(
        &mut self,
        mut items: impl Iterator<Item: AsRef<[u8]>>,
        _: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        S::insert_start(self, &mut items, &mut each)?;
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            prefetch: |&hash| self.prefetch_blocks(hash),
            |hash| each(self.add(kernel, hash, budget, &mut growth_error))
        )
    }

    fn reset(&mut self) -> Option<Bloom> {
        self.layers.keep_first();
        let layer = self.newest();
        layer.bits.clear();
        layer.count = 0;
        S::replace_count(self, 0, 0);
        None
    }

    #[inline(always)]
    fn summary(&self, _now_ms: u64) -> Summary {
        Summary {
            items: self.items,
            writes: self.items,
            capacity: self.capacity(),
            reserved_capacity: self.layers.first().map_or(0, |first| first.plan.capacity),
            layers: self.layers.len() as u64,
            has_grown: self.layers.len() > 1,
            expansion: self.layers.first().and_then(|first| first.plan.expansion),
            room: self.room(),
            target_rate: S::target_rate(self),
            format_version: S::FORMAT_VERSION,
            is_static: false,
        }
    }

    fn estimated_rate(&self, _now_ms: u64) -> f64 {
        joint_rate(self.layers.iter().enumerate().map(|(index, it)| S::estimated_rate(it, index)))
    }

    fn describe_layers(&self) -> Vec<LayerInfo> {
        self.layers.iter().map(|layer| self.scheme.describe(layer)).collect()
    }

    fn merge_source(&self) -> Result<&dyn Any, &'static str> {
        Ok(self)
    }

    fn merged(
        &self,
        sources: &[&dyn Any],
        how: Merge,
        budget: &dyn Budget,
    ) -> Result<Bloom, MergeFault> {
        merge::<S>(sources, how, budget).map(Into::into)
    }

    fn layout(&self) -> Layout {
        S::LAYOUT
    }

    #[inline(always)]
    fn bytes(&self) -> u64 {
        Self::bytes(self)
    }

    fn dump(&self) -> Dump<'_> {
        S::dump(self)
    }

    fn save(&self, sink: &mut dyn Sink) {
        S::save(self, sink);
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        S::peer_arrays_mut(self)
    }

    fn uncounted_adds(&self, later: Stamp) -> u64 {
        self.adds_until(later.items)
    }

    fn count_adds(&mut self, later: Stamp) {
        S::count_adds(self, later);
    }

    fn count_adds_by_bits(&mut self) -> bool {
        S::count_adds_by_bits(self)
    }
}
