//! Both layouts against an exact multiset.

use std::collections::HashMap;

use super::*;
use crate::base::budget::Unlimited;
use crate::base::error::Error;
use crate::storage::{Contents, Stored, from_chunks};

fn new(
    layout: CuckooLayout,
    capacity: u64,
    [bucket_size, moves_max, expansion]: [u16; 3],
) -> Cuckoo {
    let settings = Settings { bucket_size: bucket_size as u8, moves_max, expansion };
    Cuckoo::new(
        &Spec { layout, capacity, settings, rate: None, seed: 0, normalization: <_>::default() },
        &Unlimited,
    )
    .unwrap()
}

fn dumped(filter: &Cuckoo) -> Vec<(i64, Vec<u8>)> {
    filter.dump().unwrap().into_chunks().map(|(iterator, chunk)| (iterator, chunk.into())).collect()
}

struct AtMost(u64);

impl Budget for AtMost {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        if held + more <= self.0 { Ok(()) } else { Err(Error::OutOfMemory(more)) }
    }
}

/// Returns how many inserts failed, and the most tables that there were.
fn follow_a_multiset(mut filter: Cuckoo, random: &mut fastrand::Rng) -> (u32, usize) {
    let (mut copies, mut model) = (Vec::<u32>::new(), HashMap::<u32, u64>::new());
    let mut failures = 0;
    let mut most_tables = 1;
    for step in 0..12_000 {
        let add_percent = [85, 50, 15, 70][step / 3000];
        if copies.is_empty() || random.u8(..100) < add_percent {
            let repeats = !copies.is_empty() && random.u8(..4) == 0;
            let item = if repeats { copies[random.usize(..copies.len())] } else { random.u32(..) };
            let before = (step % 8 == 0).then(|| dumped(&filter));
            if filter.insert(&item.to_le_bytes(), InsertMode::Always, &AtMost(9000)).is_ok() {
                copies.push(item);
                *model.entry(item).or_default() += 1;
            } else {
                failures += 1;
                assert!(before.is_none_or(|it| it == dumped(&filter)), "a failed insert wrote");
            }
        } else {
            let item = copies.swap_remove(random.usize(..copies.len()));
            assert!(filter.remove(&item.to_le_bytes()));
            *model.get_mut(&item).unwrap() -= 1;
        }
        most_tables = most_tables.max(filter.summary().tables);
        match random.u32(..600) {
            0 => filter.compact(),
            1 => filter = from_chunks(dumped(&filter).into_iter().map(Ok::<_, Error>)).unwrap(),
            _ if step % 200 != 0 => continue,
            _ => {}
        }
        assert_eq!(filter.summary().items, copies.len() as u64);
        for (item, &count) in model.iter().filter(|(_, count)| **count > 0) {
            let item = item.to_le_bytes();
            assert!(filter.contains(&item) && filter.count(&item) >= count, "lost at step {step}");
        }
    }
    (failures, most_tables)
}

#[test]
fn no_item_is_lost_and_no_count_is_too_low() {
    let mut random = fastrand::Rng::with_seed(9);
    for layout in [CuckooLayout::Native1, CuckooLayout::RedisBloom] {
        let shapes = [
            (16, [2, 20, 2]),
            (100, [1, 1, 1]),
            (50, [4, 3, 4]),
            (300, [3, 20, 0]),
            (40, [17, 2, 2]),
        ];
        let runs = shapes.map(|(capacity, settings)| {
            follow_a_multiset(new(layout, capacity, settings), &mut random)
        });
        assert!(runs.iter().any(|run| run.0 > 0) && runs.iter().any(|run| run.1 > 4), "{runs:?}");
    }
}

#[test]
fn a_native_table_holds_what_it_was_reserved_for() {
    let small = (2..200).chain([500, 1000, 5000]).map(|capacity| (capacity, 8));
    for (capacity, filters) in small.chain([(300_000, 1)]) {
        for bucket_size in [1, 2, 3, 4, 8, 40] {
            for round in 0..filters {
                let mut filter = new(CuckooLayout::Native1, capacity, [bucket_size, 20, 0]);
                let items = (0..capacity).map(|number| (number << 8 | round).to_le_bytes());
                let added =
                    filter.insert_each(items, InsertMode::Always, &Unlimited, |answer, _| {
                        answer.map(drop)
                    });
                assert_eq!(added, Ok(()), "capacity {capacity}, bucket size {bucket_size}");
            }
        }
    }
}

#[test]
fn a_native_dump_under_writes_is_whole_or_refused() {
    let mut random = fastrand::Rng::with_seed(10);
    let mut filter = new(CuckooLayout::Native1, 1_200_000, [2, 20, 2]);
    let members = || (0..20_000_u32).map(u32::to_le_bytes);
    filter
        .insert_each(members(), InsertMode::Always, &Unlimited, |answer, _| answer.map(drop))
        .unwrap();
    let mut outcomes = [0, 0];
    for _ in 0..40 {
        let mut copy =
            Contents::<Cuckoo>::from_header(filter.dump().unwrap().header(), &Unlimited).unwrap();
        let mut iterator = 1;
        let mut refused = false;
        while let Some((next, chunk)) =
            filter.dump().unwrap().into_chunk_after(iterator).filter(|_| !refused)
        {
            (iterator, refused) = (next, copy.load_chunk(next, &chunk, &Unlimited).is_err());
            if random.u8(..4) == 0 {
                filter
                    .insert(&random.u64(..).to_le_bytes(), InsertMode::Always, &Unlimited)
                    .unwrap();
            }
        }
        match copy {
            Contents::Complete(copy) => assert!(members().all(|item| copy.contains(&item))),
            _ => assert!(refused),
        }
        outcomes[usize::from(refused)] += 1;
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0);
}
