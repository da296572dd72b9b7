//! Filters that stay in their files.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustbloom::{
    BloomOptions, CuckooFilter, Filter, Layout, MappedFilter, Match, Reason, StaticOptions,
};
use tempfile::NamedTempFile;

use crate::common::{file_of, golden_path, url};

const ITEMS: u64 = 200_000;

fn bloom(options: BloomOptions) -> Filter {
    let mut filter = options.build().unwrap();
    filter.insert_iter((0..ITEMS).map(url), drop).unwrap();
    Filter::Bloom(filter)
}

/// Each file has several times the pages that opening it and one lookup verify.
static FILTERS: LazyLock<Vec<(&str, Filter)>> = LazyLock::new(|| {
    let mut cuckoo = CuckooFilter::new(ITEMS / 3, 1e-4).unwrap();
    cuckoo.insert_iter((0..ITEMS).map(url)).unwrap();
    let mut builder = StaticOptions::new(1e-6).builder().unwrap();
    builder.insert_all((0..ITEMS / 2).map(url)).unwrap();
    let mut ribbon = builder.build().unwrap();
    ribbon.insert_iter((ITEMS / 2..ITEMS).map(url), drop).unwrap();
    let options = |capacity| BloomOptions::new(capacity, 1e-4);
    let Filter::Bloom(mut ruled) = bloom(options(1000).matching(Match::Address)) else { panic!() };
    ruled.except("help.example.org").unwrap();
    vec![
        ("reserved", bloom(options(ITEMS))),
        ("grown", bloom(options(100))),
        ("layers", bloom(options(100).layout(Layout::Native1))),
        ("window", bloom(options(ITEMS / 2).window(Duration::from_secs(86_400)))),
        ("static", Filter::Bloom(ribbon)),
        ("ruled", Filter::Bloom(ruled)),
        ("cuckoo", Filter::Cuckoo(cuckoo)),
    ]
});

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn a_mapped_filter_answers_as_its_filter_does_before_and_after_it_is_verified() {
    let items: Vec<_> = (ITEMS - 20_000..ITEMS + 20_000).map(url).collect();
    for (name, filter) in &*FILTERS {
        let file = saved(&file_of(filter));
        let expected: Vec<_> = items.iter().map(|item| filter.contains(item)).collect();
        for at in (0..items.len()).step_by(200) {
            let fresh = MappedFilter::open(&file).unwrap();
            assert_eq!(fresh.contains(&items[at]).unwrap(), expected[at], "{name}");
            let mut pair = Vec::new();
            fresh.contains_all(&items[at..at + 2], |found| pair.push(found)).unwrap();
            assert_eq!(pair, expected[at..at + 2], "{name}");
        }
        let mapped = MappedFilter::open(&file).unwrap();
        let mut answers = Vec::new();
        mapped.contains_all(&items, |found| answers.push(found)).unwrap();
        assert!(answers == expected, "{name}");
        assert_eq!((mapped.family(), mapped.stats()), (filter.family(), filter.stats()));
        assert!(mapped.exceptions().eq(filter.exceptions()));
        assert!(mapped.to_filter().unwrap().chunks().eq(filter.chunks()), "{name}");
        mapped.verify().unwrap();
    }
}

#[test]
fn a_file_of_version_1_opens() {
    let mapped = MappedFilter::open(golden_path("v2/bloom-grown")).unwrap();
    assert_eq!(mapped.explain(url(7)).unwrap(), Some(Reason::Entry(url(7).into())));
}

/// Each lookup is a file's first, so only its own check can find the fault.
#[test]
fn corrupt_bytes_give_an_error_and_never_a_wrong_no() {
    let mut random = fastrand::Rng::with_seed(30);
    for (name, filter) in &*FILTERS {
        let mut bytes = file_of(filter);
        // Zeros make most lookups that read them say no.
        let len = bytes.len();
        bytes[len * 6 / 10..len * 7 / 10].fill(0);
        let file = saved(&bytes);
        let mut failures = 0;
        for _ in 0..400 {
            match MappedFilter::open(&file).and_then(|it| it.contains(url(random.u64(..ITEMS)))) {
                Ok(found) => assert!(found, "{name} lost an item"),
                Err(error) => {
                    assert_eq!(error.to_string(), "the checksum does not match");
                    failures += 1;
                }
            }
        }
        assert!(failures > 0, "{name}");
        if let Ok(mapped) = MappedFilter::open(&file) {
            assert!(mapped.contains_all((0..ITEMS).map(url), |found| assert!(found)).is_err());
            assert!(mapped.to_filter().is_err());
        }
    }
}

#[test]
fn any_cut_is_refused_and_any_flipped_bit_is_found() {
    let sound = fs::read(golden_path("file-2/rules-address-grown")).unwrap();
    let file = saved(&sound);
    for at in (1..sound.len()).filter(|at| *at < 400 || at % 13 == 0 || at + 80 > sound.len()) {
        fs::write(&file, &sound[..at]).unwrap();
        let error = MappedFilter::open(&file).unwrap_err();
        assert_eq!(error.to_string(), "the filter file is cut short");
        let mut altered = sound.clone();
        altered[at] ^= 0x10;
        fs::write(&file, altered).unwrap();
        let error = MappedFilter::open(&file).and_then(|it| it.verify()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn bytes_after_the_end_are_named_as_such() {
    let sound = fs::read(golden_path("file-2/rules-address-grown")).unwrap();
    for extra in [&b"\n"[..], &[0; 4096], &sound] {
        let error = MappedFilter::open(saved(&[&sound, extra].concat())).unwrap_err();
        assert_eq!(error.to_string(), "the filter file has extra bytes after its end");
    }
}

#[test]
fn a_file_that_is_renamed_over_stays_whole() {
    let file = saved(&file_of(&FILTERS[0].1));
    let mapped = MappedFilter::open(&file).unwrap();
    saved(b"another").persist(&file).unwrap();
    mapped.contains_all((0..ITEMS).map(url), |found| assert!(found)).unwrap();
}

#[test]
fn a_file_that_is_overwritten_in_place_gives_an_error() {
    let sound = file_of(&FILTERS[0].1);
    let empty = file_of(&Filter::Bloom(BloomOptions::new(ITEMS, 1e-4).build().unwrap()));
    let overwrites: [&dyn Fn(&File); 3] = [
        &|file| file.set_len(0).unwrap(),
        &|file| file.set_len(sound.len() as u64 / 2).unwrap(),
        &|file| file.write_all_at(&empty[..empty.len() / 2], 0).unwrap(),
    ];
    for overwrite in overwrites {
        let file = saved(&sound);
        let mapped = MappedFilter::open(&file).unwrap();
        mapped.verify().unwrap();
        overwrite(file.as_file());
        for number in 0..100 {
            let error = mapped.contains(url(number)).unwrap_err();
            assert!(error.to_string().contains("overwritten"), "{error}");
        }
    }
}

#[test]
fn lookups_survive_a_writer_that_keeps_cutting_and_rewriting_the_file() {
    let sound = file_of(&FILTERS[1].1);
    let file = saved(&sound);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    let items = (0..20_000).map(url);
                    _ = MappedFilter::open(&file)
                        .and_then(|it| it.contains_all(items, |found| assert!(found)));
                }
            });
        }
        for round in 0..100 {
            fs::write(&file, &sound).unwrap();
            std::thread::sleep(Duration::from_micros(100 * round));
        }
        is_done.store(true, Relaxed);
    });
}
