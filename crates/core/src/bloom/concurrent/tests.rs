//! Small races, in every order of their steps and under every value that a load may see.

use loom::sync::Arc;
use loom::thread::{Builder, JoinHandle};

use super::Concurrent;
use crate::base::budget::Unlimited;
use crate::base::error::Error;
use crate::bloom::scalable::Plan;
use crate::bloom::{AddTime, Bloom, Spec};
use crate::cpu::block_bit;
use crate::hash::ItemHash;

fn spawn<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(1 << 16).spawn(job).unwrap()
}

/// Each further probe multiplies the executions that loom has to try.
fn with_two_probes(spec: &Spec) -> Bloom {
    let mut bloom = Bloom::new(spec, &Unlimited).unwrap();
    let layer = &mut bloom.blocked_layers_mut().unwrap().0.layers[0];
    let mut plan = Plan { ..*layer.plan };
    plan.shape.probes = 2;
    layer.plan = plan.into();
    bloom
}

/// Runs `first` and `second` side by side on a new filter, and then `check`.
fn race<A: Send + 'static, B: 'static>(
    spec: Spec,
    first: fn(&Concurrent) -> A,
    second: fn(&Concurrent) -> B,
    check: fn(&Concurrent, A, B),
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let test = spawn(move || {
            let filter = Arc::new(Concurrent::new(with_two_probes(&spec)));
            let shared = filter.clone();
            let thread = spawn(move || first(&shared));
            let own = second(&filter);
            check(&filter, thread.join().unwrap(), own);
        });
        test.join().unwrap();
    });
}

/// The inserting thread must find its item at once.
fn insert(filter: &Concurrent, item: &str) -> bool {
    let is_new = filter.insert(item.as_bytes(), AddTime::TIMELESS).unwrap();
    assert!(filter.contains(item.as_bytes(), 0));
    is_new
}

#[track_caller]
fn assert_holds(filter: &Concurrent, items: &[&str]) {
    let copy = filter.snapshot();
    for item in items.iter().map(|it| it.as_bytes()) {
        assert!(filter.contains(item, 0) && copy.contains(item, 0));
    }
}

#[test]
fn one_of_two_racing_inserts_says_that_the_item_is_new() {
    // With room for one, the loser of the race goes on to the table.
    for capacity in [1, 2] {
        race(
            Spec::native(capacity, 0.01),
            |filter| insert(filter, "a"),
            |filter| insert(filter, "a"),
            |filter, first, second| {
                assert!(first || second);
                assert_holds(filter, &["a"]);
            },
        );
    }
}

/// An item with a bit in the same word as one of "a".
fn neighbour() -> String {
    let first_bit = |item: &str| block_bit(ItemHash::of(item.as_bytes(), 0).word(0) as u32, 0);
    let shares_word = |item: &String| (1..64).contains(&(first_bit(item) ^ first_bit("a")));
    (0..).map(|number| format!("b{number}")).find(shares_word).unwrap()
}

#[test]
fn writes_to_one_word_lose_no_bit() {
    race(
        Spec::native(2, 0.01),
        |filter| insert(filter, "a"),
        |filter| insert(filter, &neighbour()),
        |filter, _, _| assert_holds(filter, &["a", &neighbour()]),
    );
}

#[test]
fn no_item_is_lost_while_the_filter_begins_to_grow() {
    race(
        Spec::native(2, 0.01),
        |filter| insert(filter, "a") && insert(filter, "b"),
        |filter| insert(filter, "c"),
        |filter, first, second| {
            assert!(first && second);
            assert_holds(filter, &["a", "b", "c"]);
            assert_eq!(filter.items(0), 3);
        },
    );
}

#[test]
fn a_filter_that_cannot_grow_takes_exactly_its_capacity() {
    race(
        Spec { expansion: 0, ..Spec::native(2, 0.01) },
        |filter| insert(filter, "a"),
        |filter| insert(filter, "b"),
        |filter, _, _| assert_eq!(filter.insert(b"c", AddTime::TIMELESS), Err(Error::Full)),
    );
}

#[test]
fn a_copy_counts_every_item_that_it_holds() {
    race(
        Spec::native(1, 0.01),
        |filter| insert(filter, "a") && insert(filter, "b"),
        Concurrent::snapshot,
        |_, _, copy| {
            let held = [b"a", b"b"].iter().filter(|item| copy.contains(&item[..], 0)).count();
            assert!(held as u64 <= copy.summary(0).items);
        },
    );
}
