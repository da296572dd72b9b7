//! Sketch files, and the golden files that pin their formats. Never rewrite those.

use std::io::ErrorKind;
use std::time::Duration;

use crate::common::{golden_path, time, url};
use rustbloom::{BloomFilter, CountMinSketch, Family, Filter, Sketch, TDigest, TopK};

/// Three sketches that have seen ten seconds of events.
fn filled(slices: Option<u8>, first: u64) -> [Sketch; 3] {
    let window = Duration::from_secs(6);
    let mut top = TopK::with_sizes(8, 20, 9, 0.9).unwrap();
    let mut counts = CountMinSketch::with_sizes(21, 3).unwrap();
    let mut digest = TDigest::new(10).unwrap();
    if let Some(slices) = slices {
        top = top.with_window(window, slices).unwrap();
        counts = counts.with_window(window, slices).unwrap();
        digest = digest.with_window(window, slices).unwrap();
    }
    for step in first..first + 2000 {
        let item = (step * step % 1009).isqrt() + step / 300;
        let units = 1 + step % 3 / 2 * 40;
        let now = time(5 * step);
        top.set_time(now);
        counts.set_time(now);
        digest.set_time(now);
        top.add(url(item), units as u32);
        counts.add(url(item), units);
        digest.add(item as f64 + units as f64 / 8.0).unwrap();
    }
    [Sketch::TopK(top), Sketch::CountMin(counts), Sketch::TDigest(digest)]
}

/// Each golden file's name, and the calls that give its bytes.
fn cases() -> Vec<(String, Sketch)> {
    let mut cases = Vec::new();
    for (form, slices) in [("plain", None), ("window", Some(4))] {
        let pairs = filled(slices, 0).into_iter().zip(filled(slices, 500));
        for (family, (one, other)) in ["topk", "cms", "tdigest"].into_iter().zip(pairs) {
            cases.push((
                format!("{family}-{form}-merged"),
                Sketch::merged(&[one.clone(), other]).unwrap(),
            ));
            cases.push((format!("{family}-{form}"), one));
        }
    }
    cases
}

fn read_golden(folder: &str, name: &str) -> std::io::Result<Vec<u8>> {
    std::fs::read(golden_path(&format!("{folder}/{name}")))
}

fn golden(name: &str) -> Vec<u8> {
    read_golden("sketches-v1", name).unwrap()
}

fn bytes_of(sketch: &Sketch) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.write_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn the_same_calls_give_the_golden_bytes_and_those_open_whole() {
    for (name, sketch) in cases() {
        // The corrected files have Top-Ks in which an item can take over a cell.
        let expected = read_golden("sketches-v1-corrected", &name).unwrap_or(golden(&name));
        assert!(bytes_of(&sketch) == expected, "{name} differs");
        assert!(
            bytes_of(&Sketch::read_from(&golden(&name)[..]).unwrap()) == golden(&name),
            "{name} changes"
        );
    }
}

#[test]
fn a_large_sketch_comes_back_with_its_answers() {
    let mut counts = CountMinSketch::with_sizes(50_000, 3)
        .unwrap()
        .with_window(Duration::from_secs(600), 4)
        .unwrap();
    (0..1000).for_each(|item| _ = counts.add(item, item));
    let copy = CountMinSketch::read_from(&bytes_of(&Sketch::CountMin(counts.clone()))[..]).unwrap();
    assert_eq!(copy.stats(), counts.stats());
    assert!((0..1000).all(|item| copy.count(item) == item));
}

#[test]
fn a_cut_altered_or_other_file_is_refused() {
    let sound = golden("topk-window");
    for at in (0..sound.len()).step_by(7) {
        let mut altered = sound.clone();
        altered[at] ^= 4;
        for bytes in [&sound[..at], &altered] {
            assert_eq!(Sketch::read_from(bytes).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }
    assert_eq!(Family::of_file(&sound[..]).unwrap(), Family::TopK);
    let errors = [
        TDigest::read_from(&sound[..]).err(),
        BloomFilter::read_from(&sound[..]).err(),
        Filter::read_from(&sound[..]).err(),
    ];
    assert!(errors.into_iter().all(|it| it.unwrap().to_string() == "the file holds a Top-K"));
}

#[test]
fn a_digest_has_every_read_of_the_server() {
    let mut digest = TDigest::new(100).unwrap();
    assert_eq!((digest.min(), digest.rank(1.0), digest.trimmed_mean(0.0, 1.0)), (None, None, None));
    [30.0, 10.0, 40.0, 20.0].into_iter().for_each(|value| digest.add(value).unwrap());
    assert_eq!(
        [digest.min(), digest.max(), digest.trimmed_mean(0.25, 0.75)],
        [10.0, 40.0, 25.0].map(Some)
    );
    assert_eq!(
        [digest.rank(5.0), digest.rank(20.0), digest.reverse_rank(20.0)],
        [-1, 1, 2].map(Some)
    );
    assert_eq!([digest.value_of_rank(1), digest.value_of_reverse_rank(1)], [20.0, 30.0].map(Some));
    assert_eq!((digest.rank(f64::NAN), digest.trimmed_mean(0.5, 0.5)), (None, None));
    digest.clear();
    assert_eq!(digest.stats().total, 0);
}
