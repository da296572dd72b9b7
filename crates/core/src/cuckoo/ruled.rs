//! A native filter that trims or lowercases its items, and passes them on to an inner filter.
//!
//! The batch loops here pass `dyn` callbacks and one type of iterator to the inner filter. That is
//! a [`Cuckoo`] too, so generic ones would be instantiated without end.

use super::multiset::{Multiset, Summary, TYPE_NAME};
use super::{Cuckoo, InsertMode, Variant};
use crate::base::budget::{Beside, Budget};
use crate::base::error::{Result, verify};
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::base::stats::Stats;
use crate::base::window::Timed;
use crate::rules::{Normalization, Rules, Run};
use crate::storage::{ArraySource, Dump, Format, Header, Layout, Sink, Stored, Tag};

/// The header's body is the rules, and then the inner filter's whole header.
const TAG: Tag = Tag { kind: 2, version: 3 };

/// What the reported size counts beside the inner filter.
pub(super) const OVERHEAD_BYTES: u64 = 64;

#[derive(Clone)]
pub(super) struct Ruled {
    /// Never itself a `Ruled`.
    pub(super) inner: Cuckoo,
    pub(super) normalization: Normalization,
}

/// Not inlined, since every other layout's code would then have a recursive call in it.
impl HeapBlocks for Ruled {
    #[cold]
    #[inline(never)]
    fn measure(&self, meter: &mut impl Meter) {
        self.inner.measure(meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.inner.defragment(mover);
    }
}

impl Cuckoo {
    #[inline]
    pub fn rules(&self) -> Rules {
        if let Variant::Ruled(filter) = &self.0 { filter.normalization.into() } else { Rules::NONE }
    }

    /// Gives the filter rules that its items already obey, if its layout can store them.
    pub fn adopting(self, normalization: Normalization) -> Self {
        match self.0 {
            Variant::Ruled(filter) => {
                Ruled { normalization: filter.normalization.or(normalization), ..*filter }.into()
            }
            _ if normalization.is_none() || self.layout() != Layout::Native => self,
            _ => Ruled { inner: self, normalization }.into(),
        }
    }
}

impl Ruled {
    fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Cuckoo> {
        let (rules, inner) = header.wrapped(arrays)?;
        let Rules { normalization, matching } = Rules::from_byte(rules)?;
        verify(matching.is_none() && !normalization.is_none(), "the rules do not fit the filter")?;
        Ok(Self { inner, normalization }.into())
    }

    fn chunks(&self) -> Dump<'_> {
        let rules = Rules::from(self.normalization).to_byte();
        self.inner.dump().expect("a native filter has a dump").wrap(TAG, rules.into(), &rules)
    }

    fn look_up_run(&self, run: &Run, each: &mut dyn FnMut(bool)) {
        self.inner.contains_each(run.items(), each);
    }

    fn insert_run(
        &mut self,
        run: &Run,
        mode: InsertMode,
        budget: &dyn Budget,
        each: &mut dyn FnMut(Result<bool>, usize) -> Result<(), ()>,
    ) {
        _ = self.inner.insert_each(run.items(), mode, &Beside::new(OVERHEAD_BYTES, budget), each);
    }

    fn remove_run(&mut self, run: &Run, each: &mut dyn FnMut(bool)) {
        self.inner.remove_each(run.items(), each);
    }
}

impl Multiset for Ruled {
    const FORMATS: &'static [Format<Cuckoo>] = &[Format::native(TYPE_NAME, TAG, Self::from_header)];

    #[inline(never)]
    fn contains(&self, item: &[u8]) -> bool {
        self.inner.contains(&self.normalization.apply(item))
    }

    #[inline(never)]
    fn contains_each(&self, items: impl Iterator<Item: AsRef<[u8]>>, mut each: impl FnMut(bool)) {
        let mut items = items.fuse();
        let mut run = Run::default();
        while run.refill(&mut items, self.normalization) {
            self.look_up_run(&run, &mut each);
        }
    }

    #[inline(never)]
    fn count(&self, item: &[u8]) -> u64 {
        self.inner.count(&self.normalization.apply(item))
    }

    #[inline(never)]
    fn insert(&mut self, item: &[u8], mode: InsertMode, budget: &dyn Budget) -> Result<bool> {
        self.inner.insert(
            &self.normalization.apply(item),
            mode,
            &Beside::new(OVERHEAD_BYTES, budget),
        )
    }

    #[inline(never)]
    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        mode: InsertMode,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut items = items.fuse();
        let mut run = Run::default();
        let mut outcome = Ok(());
        while outcome.is_ok() && run.refill(&mut items, self.normalization) {
            self.insert_run(&run, mode, budget, &mut |stored, tables| {
                each(stored, tables).map_err(|error| outcome = Err(error))
            });
        }
        outcome
    }

    #[inline(never)]
    fn remove(&mut self, item: &[u8]) -> bool {
        self.inner.remove(&self.normalization.apply(item))
    }

    #[inline(never)]
    fn remove_each(&mut self, items: impl Iterator<Item: AsRef<[u8]>>, mut each: impl FnMut(bool)) {
        let mut items = items.fuse();
        let mut run = Run::default();
        while run.refill(&mut items, self.normalization) {
            self.remove_run(&run, &mut each);
        }
    }

    fn compact(&mut self) {
        self.inner.compact();
    }

    fn can_compact(&self) -> bool {
        self.inner.can_compact()
    }

    fn reset(&mut self) {
        self.inner.reset();
    }

    #[cold]
    #[inline(never)]
    fn summary(&self) -> Summary {
        self.inner.summary()
    }

    fn stats(&self) -> Stats {
        let stats = self.inner.stats();
        let Normalization { trim, lowercase } = self.normalization;
        Stats { bytes: self.bytes(), format_version: Some(TAG.version), lowercase, trim, ..stats }
    }

    fn layout(&self) -> Layout {
        Layout::Native
    }

    #[cold]
    #[inline(never)]
    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.inner.bytes()
    }

    fn dump(&self) -> Option<Dump<'_>> {
        Some(self.chunks())
    }

    fn save(&self, sink: &mut dyn Sink) {
        self.chunks().save(sink);
    }
}
