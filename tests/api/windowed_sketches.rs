//! Windowed Top-K and count-min against the events of their live slices. `tdigest.rs` has the third.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::common::{time, zipf_ranks};
use rustbloom::{CountMinSketch, Error, Sketch, TDigest, TopK};

/// Four slices of a second.
fn windowed(k: u32) -> TopK {
    TopK::new(k).unwrap().with_window(Duration::from_secs(4), 4).unwrap()
}

fn counts_of(events: &[usize]) -> HashMap<usize, u32> {
    let mut counts = HashMap::new();
    events.iter().for_each(|&item| *counts.entry(item).or_default() += 1);
    counts
}

fn recall(top: &TopK, counts: &HashMap<usize, u32>) -> f64 {
    let mut falling: Vec<u32> = counts.values().copied().collect();
    falling.sort_unstable_by(|a, b| b.cmp(a));
    let count_of = |name| counts.get(&str::from_utf8(name).unwrap().parse().unwrap());
    top.list().iter().filter(|(name, _)| count_of(name) >= Some(&falling[99])).count() as f64
        / 100.0
}

/// Each rank passes to a new item after `life` slices, and each at its own moment.
#[test]
fn a_top_k_follows_a_changing_stream_as_well_as_one_fed_only_the_window() {
    const SLICE: usize = 40_000;
    for (skew, life) in
        [0.8, 1.0, 1.2].into_iter().flat_map(|skew| [(skew, 1), (skew, 3), (skew, 8)])
    {
        let item_at = |(index, rank): (usize, usize)| {
            rank + 100_000 * ((index + rank * 7919 * 13 % (life * SLICE)) / (life * SLICE))
        };
        let stream: Vec<usize> =
            zipf_ranks(skew, 60).take(11 * SLICE).enumerate().map(item_at).collect();
        let (mut top, mut recalls) = (windowed(100), HashMap::<_, [f64; 2]>::new());
        for (index, item) in stream.iter().enumerate() {
            top.set_time(time((index / SLICE * 1000) as u64));
            // With an offset of 0 a slice has just expired, and nothing has been written since.
            if index >= 5 * SLICE && [0, 100, SLICE / 2].contains(&(index % SLICE)) {
                let live = &stream[(index / SLICE - 4) * SLICE..index];
                let mut plain = TopK::new(100).unwrap();
                live.iter().for_each(|item| drop(plain.add(item, 1)));
                let counts = counts_of(live);
                let means = recalls.entry(index % SLICE).or_default();
                *means = [
                    means[0] + recall(&top, &counts) / 6.0,
                    means[1] + recall(&plain, &counts) / 6.0,
                ];
                assert_eq!(top.stats().total, live.len() as u64);
            }
            top.add(item, 1);
        }
        println!(
            "skew {skew}, life {life}: windowed and plain, by events since an expiry: {recalls:.3?}"
        );
        assert!(recalls.len() == 3 && recalls.values().all(|[ours, plain]| ours + 0.05 >= *plain));
    }
}

#[test]
fn ten_steady_items_beat_sixty_that_each_burst_in_one_slice() {
    let mut top = windowed(10);
    let mut random = fastrand::Rng::with_seed(61);
    for slice in 0..15 {
        let bursts = (0..12).flat_map(|item| [100 + 12 * slice + item; 150]);
        let mut events: Vec<u64> = (0..10).flat_map(|item| [item; 100]).chain(bursts).collect();
        random.shuffle(&mut events);
        top.set_time(time(1000 * slice));
        events.iter().for_each(|item| drop(top.add(item, 1)));
        assert!(
            slice < 2 || (0..10).all(|item| top.contains(item)),
            "slice {slice}: {:?}",
            top.list()
        );
    }
}

/// With room for all items nothing is estimated. The large `k` spreads its ranking over many adds.
#[test]
fn a_top_k_agrees_with_a_model_and_with_its_own_file() {
    let mut random = fastrand::Rng::with_seed(62);
    for (k, steps) in [(1, 2000), (7, 3000), (3000, 20_000)] {
        let mut top = windowed(k);
        let mut now = 0;
        let mut events = Vec::new();
        let mut copy = top.clone();
        for step in 0..steps {
            now += if random.u32(..k / 8 + 9) == 0 { random.u64(..2500) } else { 0 };
            top.set_time(time(now));
            copy.set_time(time(now));
            if step % (k / 10 + 1) == 0 {
                events.retain(|&(at, _, _)| at + 4 >= now / 1000);
                let mut counts = HashMap::<u32, u32>::new();
                events
                    .iter()
                    .for_each(|&(_, item, units)| *counts.entry(item).or_default() += units);
                let mut falling: Vec<u32> = counts.values().copied().collect();
                falling.sort_unstable_by(|a, b| b.cmp(a));
                assert!(top.list().iter().map(|it| it.1).eq(falling.into_iter().take(k as usize)));
                let listed: HashSet<_> = top.list().into_iter().map(|it| it.0).collect();
                for item in (0..2 * k).step_by(k as usize / 20 + 1) {
                    assert_eq!(top.count(item), counts.get(&item).copied().unwrap_or(0));
                    assert_eq!(top.contains(item), listed.contains(item.to_string().as_bytes()));
                }
                let payload = Sketch::TopK(copy).payload();
                assert!(payload == Sketch::TopK(top.clone()).payload());
                let Ok(Sketch::TopK(loaded)) = Sketch::from_payload(&payload) else { panic!() };
                copy = loaded;
                copy.set_time(time(now));
            }
            for _ in 0..k / 300 + 1 {
                let item = random.u32(..2 * k);
                let units = random.u32(1..4);
                assert_eq!(top.add(item, units), copy.add(item, units));
                events.push((now / 1000, item, units));
            }
        }
    }
}

#[test]
fn an_add_says_whom_it_expelled() {
    let mut top = windowed(2);
    top.set_time(time(0));
    let expelled = [("a", 5), ("b", 3), ("c", 3), ("c", 1), ("b", 9)]
        .map(|(item, times)| top.add(item, times));
    assert_eq!(expelled, [None, None, None, Some(b"b".into()), Some(b"c".into())]);
    top.set_time(time(5000));
    assert_eq!(["x", "y"].map(|item| top.add(item, 1)), [None, None]);
}

/// Slices of a third or a sixtieth of a second do not begin on whole milliseconds.
#[test]
fn a_count_covers_the_window_and_at_most_a_slice_more() {
    let mut random = fastrand::Rng::with_seed(63);
    for (seconds, slices) in [(1, 1), (1, 3), (1, 60), (7, 4)] {
        let empty = CountMinSketch::with_sizes(37, 9).unwrap();
        let mut sketch = empty.clone().with_window(Duration::from_secs(seconds), slices).unwrap();
        let window = 1000 * seconds;
        let slices = u64::from(slices);
        let mut now = 0;
        let mut events = Vec::new();
        let tick = |ms: u64| (1_800_000_000_000 + ms) * slices / window;
        for _ in 0..1500 {
            let pause = if random.u8(..50) == 0 { 2 * window } else { 90 };
            now += random.u64(..pause);
            sketch.set_time(time(now));
            events.retain(|&(at, _, _)| tick(at) + slices >= tick(now));
            assert!(events.iter().all(|&(at, _, _)| now - at <= window + window / slices));
            let mut plain = empty.clone();
            let mut flattened = empty.clone();
            let item = random.u8(..60);
            events.iter().for_each(|&(_, item, units)| _ = plain.add(item, units));
            flattened.set_time(time(now));
            flattened.merge(&sketch).unwrap();
            assert!(
                Sketch::CountMin(flattened).payload() == Sketch::CountMin(plain.clone()).payload()
            );
            assert_eq!(
                (sketch.count(item), sketch.stats().total),
                (plain.count(item), plain.stats().total)
            );
            let units = random.u64(..5);
            assert_eq!(sketch.add(item, units), plain.add(item, units));
            events.push((now, item, units));
        }
        sketch.add("last", 1_000_000);
        sketch.set_time(time(now + window));
        assert!(sketch.count("last") >= 1_000_000);
        sketch.set_time(time(now + window + window.div_ceil(slices)));
        assert_eq!((sketch.count("last"), sketch.stats().total), (0, 0));
    }
}

#[test]
fn a_merge_keeps_each_event_in_its_slice() {
    let empty =
        CountMinSketch::with_sizes(500, 3).unwrap().with_window(Duration::from_secs(4), 4).unwrap();
    let mut sketches = [empty.clone(), empty];
    let mut tops = [windowed(3), windowed(3)];
    for slice in 0..6 {
        let sketch = &mut sketches[slice % 2];
        let top = &mut tops[slice % 2];
        sketch.set_time(time(1000 * slice as u64));
        top.set_time(time(1000 * slice as u64));
        sketch.add("a", 1 << slice);
        top.add("a", 1 << slice);
    }
    let [sketch, other_sketch] = &mut sketches;
    let [top, other_top] = &mut tops;
    sketch.merge(other_sketch).and_then(|()| top.merge(other_top)).unwrap();
    for (now, expected) in (4..).zip([62, 62, 60, 56, 48, 32, 0]) {
        sketch.set_time(time(1000 * now));
        top.set_time(time(1000 * now));
        assert_eq!([sketch.count("a"), top.count("a")], [expected; 2]);
        assert_eq!([sketch.stats().total, top.stats().total], [u64::from(expected); 2]);
    }
}

#[test]
fn unlike_sketches_are_told_how_they_differ() {
    let with =
        |seconds, slices| TopK::new(5).unwrap().with_window(Duration::from_secs(seconds), slices);
    for (other, how) in [
        (with(5, 4), "length"),
        (with(4, 5), "slices"),
        (TopK::new(5), "has none"),
        (Ok(windowed(6)), "in k"),
    ] {
        let error = windowed(5).merge(&other.unwrap()).unwrap_err();
        assert!(matches!(error, Error::Mismatch(text) if text.contains(how)), "{error}");
    }
    assert!([with(0, 4), with(1, 0), with(1, 61), with(1 << 32, 4)].iter().all(Result::is_err));
    let kinds = [Sketch::TopK(windowed(5)), Sketch::TDigest(TDigest::new(9).unwrap())];
    assert!(Sketch::merged(&kinds).is_err() && Sketch::merged(&[]).is_err());
}
