//! A native filter in whichever form it has in memory, and the changes between the two.

use super::format::{CROWDED_TAG, TAG};
use super::small::{Counts, Plan, Small};
use super::{OVERHEAD_BYTES, PackedTables, sizing};
use crate::base::budget::{Budget, Deferring};
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::base::region::Region;
use crate::base::stats::Stats;
use crate::cuckoo::multiset::{Multiset, Summary, TYPE_NAME};
use crate::cuckoo::scalable::Scalable;
use crate::cuckoo::{Cuckoo, InsertMode, Settings, Spec};
use crate::storage::{ArraySource, Dump, Format, Header, Layout, Sink, next_history};

#[derive(Clone)]
pub(in crate::cuckoo) enum Packed {
    Small(Small),
    General(Box<Scalable<PackedTables>>),
}

/// Takes the small form if it can.
impl From<Scalable<PackedTables>> for Packed {
    fn from(mut filter: Scalable<PackedTables>) -> Self {
        Small::take_from(&mut filter).map_or_else(|| Self::General(filter.into()), Self::Small)
    }
}

fn plan_for(spec: &Spec) -> Result<Plan> {
    let &Spec { settings, seed, capacity, .. } = spec;
    let Settings { bucket_size, expansion, .. } = settings;
    let rate = spec.target_rate();
    let hashing = sizing::first_table(capacity, bucket_size, rate, expansion > 0)?;
    Ok(Plan { settings, rate, seed, capacity, hashing })
}

impl Packed {
    pub(in crate::cuckoo) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let plan = plan_for(spec)?;
        let bytes = plan.slot_bytes();
        Deferring::array(bytes, 1, budget).allow(OVERHEAD_BYTES.0 + OVERHEAD_BYTES.1, bytes)?;
        let slots = Region::empty(bytes, 1)?;
        let details =
            [plan.seed, plan.rate.to_bits(), plan.capacity, plan.settings.bucket_size.into()];
        let history = details.into_iter().fold(0, next_history);
        if !plan.is_small() {
            return Ok(Self::General(
                Scalable::new(PackedTables::of(&plan, history, slots)).into(),
            ));
        }
        let counts = Counts { repeats: Box::default(), history, items: 0, deletes: 0 };
        Ok(Self::Small(Small::new(plan, slots, counts)))
    }

    pub(in crate::cuckoo) fn initial_bytes(spec: &Spec) -> Result<u64> {
        Ok(OVERHEAD_BYTES.0 + OVERHEAD_BYTES.1 + plan_for(spec)?.slot_bytes())
    }

    fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Cuckoo> {
        Scalable::<PackedTables>::from_header(header, arrays)
            .map(|filter| Self::from(filter).into())
    }

    fn chunks(&self) -> Dump<'_> {
        match self {
            Self::Small(small) => small.chunks(),
            Self::General(filter) => filter.chunks(),
        }
    }

    /// Gives the filter the general form.
    #[inline]
    fn general(&mut self) -> &mut Scalable<PackedTables> {
        if let Self::Small(small) = self {
            *self = Self::General(small.take_as_general().into());
        }
        let Self::General(filter) = self else { unreachable!("it has just been made general") };
        filter
    }

    /// For a rare change, after which the filter may be small again.
    fn edit_as_general(&mut self, edit: impl FnOnce(&mut Scalable<PackedTables>)) {
        let filter = self.general();
        edit(filter);
        if let Some(small) = Small::take_from(filter) {
            *self = Self::Small(small);
        }
    }
}

impl Multiset for Packed {
    const FORMATS: &'static [Format<Cuckoo>] = &[
        Format::native(TYPE_NAME, TAG, Self::from_header),
        Format::native(TYPE_NAME, CROWDED_TAG, Self::from_header),
    ];

    fn contains(&self, item: &[u8]) -> bool {
        match self {
            Self::Small(small) => small.contains(item),
            Self::General(filter) => filter.contains(item),
        }
    }

    fn contains_each(&self, items: impl Iterator<Item: AsRef<[u8]>>, mut each: impl FnMut(bool)) {
        match self {
            Self::Small(small) => items.for_each(|item| each(small.contains(item.as_ref()))),
            Self::General(filter) => filter.contains_each(items, each),
        }
    }

    fn count(&self, item: &[u8]) -> u64 {
        match self {
            Self::Small(small) => small.count(item),
            Self::General(filter) => filter.count(item),
        }
    }

    #[inline(always)]
    fn insert(&mut self, item: &[u8], mode: InsertMode, budget: &dyn Budget) -> Result<bool> {
        if let Self::Small(small) = self
            && let Some(outcome) = small.insert(item, mode, budget)
        {
            return outcome;
        }
        self.general().insert(item, mode, budget)
    }

    fn insert_each<E>(
        &mut self,
        mut items: impl Iterator<Item: AsRef<[u8]>>,
        mode: InsertMode,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Self::Small(_) = self {
            let Some(item) = items.next() else { return Ok(()) };
            each(self.insert(item.as_ref(), mode, budget), self.summary().tables)?;
        }
        self.general().insert_each(items, mode, budget, each)
    }

    #[inline(always)]
    fn remove(&mut self, item: &[u8]) -> bool {
        if let Self::Small(small) = self
            && let Some(was_there) = small.remove(item)
        {
            return was_there;
        }
        self.general().remove(item)
    }

    fn remove_each(&mut self, items: impl Iterator<Item: AsRef<[u8]>>, mut each: impl FnMut(bool)) {
        match self {
            Self::Small(_) => items.for_each(|item| each(self.remove(item.as_ref()))),
            Self::General(filter) => filter.remove_each(items, each),
        }
    }

    fn compact(&mut self) {
        self.edit_as_general(Multiset::compact);
    }

    fn can_compact(&self) -> bool {
        match self {
            Self::Small(small) => small.counts.deletes > 0,
            Self::General(filter) => filter.can_compact(),
        }
    }

    fn reset(&mut self) {
        self.edit_as_general(Multiset::reset);
    }

    #[inline(always)]
    fn summary(&self) -> Summary {
        match self {
            Self::Small(small) => Summary {
                items: small.counts.items.into(),
                deletes: small.counts.deletes.into(),
                settings: small.plan().settings,
                tables: 1,
                first_buckets: small.plan().hashing.buckets(),
            },
            Self::General(filter) => filter.summary(),
        }
    }

    fn stats(&self) -> Stats {
        match self {
            Self::Small(small) => small.clone().take_as_general().stats(),
            Self::General(filter) => filter.stats(),
        }
    }

    fn layout(&self) -> Layout {
        Layout::Native
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Small(small) => small.bytes(),
            Self::General(filter) => filter.bytes(),
        }
    }

    fn dump(&self) -> Option<Dump<'_>> {
        Some(self.chunks())
    }

    fn save(&self, sink: &mut dyn Sink) {
        self.chunks().save(sink);
    }
}

impl HeapBlocks for Packed {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::Small(small) => small.measure(meter),
            Self::General(filter) => filter.measure(meter),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        match self {
            Self::Small(small) => small.defragment(mover),
            Self::General(filter) => filter.defragment(mover),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::budget::Unlimited;
    use crate::cuckoo::CuckooLayout;

    fn saved(filter: &Packed) -> Vec<u8> {
        let mut fields = Vec::new();
        filter.save(&mut fields);
        fields
    }

    /// The filter leaves the small form by its stash, its repeats, its growth and its counts.
    #[test]
    fn both_forms_give_the_same_answers_and_stored_bytes() {
        let mut random = fastrand::Rng::with_seed(33);
        let mut changes_of_form = 0;
        for round in 0..300 {
            let settings = Settings {
                bucket_size: [1, 2, 2, 4, 17][round % 5],
                moves_max: [1, 20, 20][round % 3],
                expansion: [0, 2][round % 2],
            };
            let capacity = random.u64(40..400);
            let rate = random.bool().then_some(1e-5);
            let spec = Spec {
                layout: CuckooLayout::Native1,
                capacity,
                settings,
                rate,
                seed: 5,
                normalization: <_>::default(),
            };
            let mut filter = Packed::new(&spec, &Unlimited).unwrap();
            let mut general = filter.clone();
            general.general();
            let (items, steps) =
                if round == 1 { (5, 200_000) } else { (1 << random.u8(4..14), 900) };
            for step in 0..steps {
                let was_small = matches!(filter, Packed::Small(_));
                let item = random.u32(..items).to_le_bytes();
                let mode = [InsertMode::Always, InsertMode::IfAbsent][usize::from(step % 9 == 0)];
                if random.u8(..5) < 2 {
                    assert_eq!(filter.remove(&item), general.remove(&item));
                } else {
                    let expected = general.insert(&item, mode, &Unlimited);
                    assert_eq!(filter.insert(&item, mode, &Unlimited), expected);
                }
                assert_eq!(filter.count(&item), general.count(&item));
                assert_eq!(filter.can_compact(), general.can_compact());
                changes_of_form += u32::from(was_small && matches!(filter, Packed::General(_)));
                if step % 100 == 99 && round != 1 {
                    filter.compact();
                    general.general().compact();
                    assert!(saved(&filter) == saved(&general) && filter.stats() == general.stats());
                }
            }
            assert!(saved(&filter) == saved(&general));
        }
        assert!(changes_of_form > 100, "{changes_of_form}");
    }
}
