//! `native2` against an exact set, across splits, saves, loads and dumps under adds.

use std::cell::Cell;
use std::collections::HashSet;

use fastrand::Rng;

use crate::base::budget::{Budget, Unlimited};
use crate::base::error::{Error, Result};
use crate::base::heap::held_bytes;
use crate::bloom::{AddTime, Bloom, BloomLayout, Spec};
use crate::cpu::{Portable, with_kernel};
use crate::hash::ItemHash;
use crate::parts::quotient::{Arrival, Shape, Table};
use crate::storage::{Contents, Loaded, Packed, RecordRun, Records, Stored};

fn new(rate: f64, capacity: u64) -> Bloom {
    let layout = BloomLayout::Native2;
    let spec = Spec {
        layout,
        rate,
        capacity,
        expansion: 2,
        non_scaling: false,
        seed: 1,
        window: None,
        ..Spec::native(capacity, rate)
    };
    Bloom::new(&spec, &Unlimited).unwrap()
}

fn add(filter: &mut Bloom, item: u64, budget: &dyn Budget) -> Result<bool> {
    filter.insert(&item.to_le_bytes(), AddTime::TIMELESS, budget)
}

fn has(filter: &Bloom, item: u64) -> bool {
    filter.contains(&item.to_le_bytes(), 0)
}

fn saved(contents: &Contents<Bloom>) -> Vec<u8> {
    let mut fields = Vec::new();
    contents.save(&mut fields);
    fields
}

fn bytes_of(filter: &Bloom) -> Vec<u8> {
    saved(&Contents::Complete(filter.clone()))
}

fn reloaded(contents: &Contents<Bloom>) -> Contents<Bloom> {
    Contents::load(contents.format(), 1, &mut Packed(&saved(contents)), &Unlimited).unwrap()
}

fn complete(contents: Contents<Bloom>) -> Bloom {
    let Contents::Complete(filter) = contents else { panic!("it is still loading") };
    filter
}

fn measured_rate(filter: &Bloom) -> f64 {
    (1 << 60..(1 << 60) + 50_000).filter(|&item| has(filter, item)).count() as f64 / 50_000.0
}

#[test]
fn it_holds_what_an_exact_set_does_and_reloads_change_nothing() {
    let mut random = Rng::with_seed(22);
    for rate in [0.25, 0.01, 1e-6, 1e-12, 1e-14, 1e-20] {
        let capacity = random.u64(1..300);
        let mut filter = new(rate, capacity);
        let mut twin = new(rate, capacity);
        let mut exact = HashSet::new();
        for round in 0..12 {
            let items: Vec<u64> =
                (0..random.usize(..20 << round)).map(|_| random.u64(..100_000)).collect();
            let mut answers = Vec::new();
            let batch = items.iter().map(|item| item.to_le_bytes());
            let each = |answer: Result<bool>| answer.map(|is_new| answers.push(is_new));
            twin.insert_each(batch, AddTime::TIMELESS, &Unlimited, each).unwrap();
            for (&item, is_new) in items.iter().zip(answers) {
                assert_eq!(add(&mut filter, item, &Unlimited), Ok(is_new));
                let is_really_new = exact.insert(item);
                assert!(is_new == is_really_new || (is_really_new && rate > 1e-12));
            }
            filter = complete(reloaded(&Contents::Complete(filter)));
            assert!(exact.iter().all(|&item| has(&filter, item)));
            assert!(bytes_of(&filter) == bytes_of(&twin) && filter.stats(0) == twin.stats(0));
        }
        assert!(measured_rate(&filter) <= rate);
    }
}

fn random_hash(random: &mut Rng) -> ItemHash {
    ItemHash { low: random.u64(..), high: random.u64(..) }
}

fn put(table: &mut Table, hash: ItemHash) -> Result<bool> {
    table.add(Portable, hash, || 0, &Unlimited)
}

#[test]
fn both_kernels_give_the_same_bytes() {
    let mut random = Rng::with_seed(23);
    for rate in [0.2, 1e-3, 1e-13] {
        let mut tables = [(); 2].map(|()| Table::empty(Shape::fit(rate).unwrap()));
        for hash in (0..20_000).map(|_| random_hash(&mut random)) {
            let best = with_kernel!(|kernel| tables[0].add(kernel, hash, || 0, &Unlimited));
            assert_eq!(put(&mut tables[1], hash), best);
        }
        let [best, portable] = tables.map(|table| table.read(0, usize::MAX).unwrap().data);
        assert!(best == portable);
    }
}

#[test]
fn entries_draw_on_more_than_the_first_half_of_the_hash() {
    let mut random = Rng::with_seed(24);
    let mut table = Table::empty(Shape::fit(1e-12).unwrap());
    // With 8192 pages, a page, a bucket and a remainder are 13 + 8 + 44 bits.
    while table.pages.directory.len() < 8192 {
        put(&mut table, random_hash(&mut random)).unwrap();
    }
    for hash in (0..1000).map(|_| random_hash(&mut random)) {
        assert_eq!(put(&mut table, hash), Ok(true));
        assert!(!table.holds(Portable, ItemHash { low: hash.low ^ 1 << 63, ..hash }));
    }
}

#[test]
fn items_chosen_to_collide_are_held_through_splits() {
    let mut random = Rng::with_seed(25);
    let mut table = Table::empty(Shape::fit(1e-9).unwrap());
    let mut held = Vec::new();
    for index in 0..6000 {
        let mut hash = random_hash(&mut random);
        hash.high >>= if index % 2 == 0 { 13 } else { 0 };
        assert_eq!([put(&mut table, hash), put(&mut table, hash)], [Ok(true), Ok(false)]);
        held.push(hash);
    }
    assert!(table.pages.crowded.as_ref().unwrap().len() > 2000);
    (0..500_000).for_each(|_| _ = put(&mut table, random_hash(&mut random)).unwrap());
    assert!(held.iter().all(|&hash| table.holds(Portable, hash)));
}

/// Refuses at random, and notes the highest size that it has allowed.
struct Moody(Cell<u64>, Cell<u64>);

impl Budget for Moody {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        self.0.set(crate::hash::mix(self.0.get() + 1));
        if self.0.get().is_multiple_of(2) {
            return Err(Error::OutOfMemory(more));
        }
        self.1.set(self.1.get().max(held + more));
        Ok(())
    }
}

#[test]
fn a_refused_add_changes_nothing_and_no_growth_goes_unasked() {
    let mut primary = new(0.25, 5);
    let mut replica = new(0.25, 5);
    let budget = Moody(1.into(), primary.bytes().into());
    let mut refusals = 0;
    for item in 0..100_000 {
        match add(&mut primary, item, &budget) {
            Ok(is_new) => assert_eq!(add(&mut replica, item, &Unlimited), Ok(is_new)),
            Err(_) => refusals += 1,
        }
        assert!(primary.bytes() <= budget.1.get());
    }
    assert!(refusals > 1000 && bytes_of(&primary) == bytes_of(&replica));
}

/// The source grows up to 500-fold, so that at the higher rate its first entries have become void.
#[test]
fn a_table_that_grows_during_its_dump_arrives_with_what_it_held() {
    let mut random = Rng::with_seed(26);
    for (rate, before, between) in
        [(0.25, 300, 5000), (0.25, 40_000, 900), (0.01, 300, 5000), (1e-6, 9000, 20)]
    {
        let shape = Shape::fit(rate).unwrap();
        let (mut source, held): (_, Vec<_>) =
            (Table::empty(shape), (0..before).map(|_| random_hash(&mut random)).collect());
        held.iter().for_each(|&hash| _ = put(&mut source, hash).unwrap());
        let pages = source.pages.directory.len() as u64;
        let mut arrival = Arrival::new(shape, source.items, pages);
        let mut turns = 0;
        let copy = loop {
            turns += 1;
            for _ in 0..if turns <= 30 { between } else { 0 } {
                put(&mut source, random_hash(&mut random)).unwrap();
            }
            // Now and then from further back, as after a lost connection.
            let from = if turns % 5 == 0 {
                arrival.position - arrival.position / 50
            } else {
                arrival.position
            };
            let run = source.read(from, random.usize(1..1200)).unwrap();
            let cut = RecordRun { data: run.data[..run.data.len() - 1].into(), ..run };
            assert!(arrival.add(&cut, 0, &Unlimited).is_err());
            if let Some(copy) = arrival.add(&run, 0, &Unlimited).unwrap() {
                break copy;
            }
            // What a half-loaded key saves loads to the same state.
            let so_far = arrival.read(0, usize::MAX).unwrap();
            let mut again = Arrival::new(shape, arrival.items, pages);
            again.add(&so_far, 0, &Unlimited).unwrap();
            assert!(again.read(0, usize::MAX).unwrap().data == so_far.data);
            arrival = again;
        };
        assert!(held.iter().all(|&hash| copy.holds(Portable, hash)));
        assert!(copy.pages.entries <= 2 * pages * u64::from(shape.page_entries) * 11 / 10);
        let mut strangers = (0..100_000).map(|_| random_hash(&mut random));
        assert!(strangers.all(|it| !copy.holds(Portable, it) || source.holds(Portable, it)));
    }
}

#[test]
fn a_half_loaded_filter_is_saved_and_goes_on_loading() {
    let mut source = new(1e-12, 100);
    (0..200_000).for_each(|item| _ = add(&mut source, item, &Unlimited).unwrap());
    let chunk_after = |source: &Bloom, iterator| {
        source.dump().unwrap().into_chunk_after(iterator).map(|(next, it)| (next, it.into_owned()))
    };
    let (mut iterator, header) = chunk_after(&source, 0).unwrap();
    let mut copy = Contents::<Bloom>::from_header(&header, &Unlimited).unwrap();
    let mut turns = 0;
    while let Some((next, chunk)) = chunk_after(&source, iterator) {
        assert!(!matches!(copy, Contents::Complete(_)));
        assert!(copy.load_chunk(next + 1, &chunk, &Unlimited).is_err());
        assert_eq!(copy.load_chunk(next, &chunk, &Unlimited).unwrap(), Loaded::Data);
        assert_eq!(copy.load_chunk(next, &chunk, &Unlimited).unwrap(), Loaded::Nothing);
        (copy, iterator, turns) = (reloaded(&copy), next, turns + 1);
        (turns << 20..(turns << 20) + 30_000)
            .for_each(|it| _ = add(&mut source, it, &Unlimited).unwrap());
    }
    let mut copy = complete(copy);
    assert!(turns > 3 && copy.summary(0).items == 200_000);
    assert!((200_000..300_000).all(|item| add(&mut copy, item, &Unlimited) == Ok(true)));
    assert!((0..300_000).all(|item| has(&copy, item)));
}

/// A table moves to slabs a few pages at a time, and a loaded one may start there.
#[test]
fn a_table_is_the_same_before_during_and_after_its_move_to_slabs() {
    let items = 900_000;
    for rate in [0.01, 1e-12] {
        let mut filter = new(rate, 10);
        let mut reloading = new(rate, 10);
        let mut most_held = 0.0;
        for item in 0..items {
            assert_eq!(add(&mut filter, item, &Unlimited), add(&mut reloading, item, &Unlimited));
            if item % 9973 == 0 && item > 100_000 {
                most_held = f64::max(most_held, held_bytes(&filter) as f64 / filter.bytes() as f64);
                filter = filter.clone();
            }
            if item % 149_999 == 0 {
                reloading = complete(reloaded(&Contents::Complete(reloading)));
            }
        }
        assert!((0..items).all(|item| has(&filter, item)));
        assert!(bytes_of(&filter) == bytes_of(&reloading) && most_held < 1.2, "{most_held}");
    }
}

/// Allows no memory but that which a value's size accounts for.
struct NoChunks;

impl Budget for NoChunks {
    fn allow(&self, _held: u64, _more: u64) -> Result<()> {
        Ok(())
    }

    fn allow_memory(&self, bytes: u64) -> Result<()> {
        Err(Error::OutOfMemory(bytes))
    }
}

#[test]
fn slabs_are_asked_for_and_a_refusal_changes_nothing() {
    let mut primary = new(1e-12, 10);
    let mut replica = new(1e-12, 10);
    let mut refusals = 0;
    for item in 0..400_000 {
        let held = held_bytes(&primary);
        let outcome = add(&mut primary, item, &NoChunks);
        assert!(held_bytes(&primary) < held + 16_000 || held < 1_100_000);
        refusals += u32::from(outcome.is_err());
        let outcome = outcome.or_else(|_| add(&mut primary, item, &Unlimited));
        assert_eq!(outcome, add(&mut replica, item, &Unlimited));
    }
    assert!(refusals > 50 && bytes_of(&primary) == bytes_of(&replica));
}
