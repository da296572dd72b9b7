//! Filter files, and the golden files that pin each format version.
//!
//! If a golden test fails, the change broke stored data or replicas. Never rewrite these files: a
//! new format gets a new version and a new folder.

use std::io::ErrorKind;
use std::time::{Duration, SystemTime};

use crate::common::{chunked_file_of, file_of, golden_path, url};
use rustbloom::{
    BloomFilter, BloomOptions, CuckooFilter, Error, Family, Filter, Layout, MappedFilter,
    StaticOptions,
};

const ITEMS: u64 = 3000;

fn time_of(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + 10 * number)
}

fn bloom(options: BloomOptions) -> BloomFilter {
    let mut filter = options.build().unwrap();
    (0..ITEMS).for_each(|number| _ = filter.insert_at(url(number), time_of(number)).unwrap());
    filter
}

fn cuckoo(capacity: u64, rate: f64) -> CuckooFilter {
    let mut filter = CuckooFilter::new(capacity, rate).unwrap();
    (0..2 * ITEMS).chain(0..50).for_each(|number| filter.insert(url(number)).unwrap());
    assert!((ITEMS..2 * ITEMS).all(|number| filter.remove(url(number))));
    filter.compact();
    filter
}

/// Built from the first `count` items, and then given the rest.
fn static_filter(options: StaticOptions, count: u64) -> Filter {
    let mut builder = options.builder().unwrap();
    builder.insert_all((0..count).map(url)).unwrap();
    let mut filter = builder.build().unwrap();
    (count..ITEMS).for_each(|number| _ = filter.insert(url(number)).unwrap());
    Filter::Bloom(filter)
}

fn bloom_cases(layout: Layout) -> [(&'static str, Filter); 4] {
    let options = |capacity, rate| BloomOptions::new(capacity, rate).layout(layout);
    let fixed = options(2 * ITEMS, 0.01).expansion(0);
    [
        ("bloom-grown", bloom(options(10, 0.01))),
        ("bloom-strict", bloom(options(1000, 1e-12).seed(7).expansion(3))),
        ("bloom-merged", bloom(fixed).intersection(&bloom(fixed)).unwrap()),
        ("window", bloom(options(400, 0.001).window(Duration::from_secs(8)))),
    ]
    .map(|(name, filter)| (name, Filter::Bloom(filter)))
}

/// Each golden file's path, and the calls that give its bytes.
fn cases() -> Vec<(String, Filter)> {
    let only_v1 = [
        ("cuckoo-grown", Filter::Cuckoo(cuckoo(20, 0.0157))),
        ("cuckoo-full", Filter::Cuckoo(cuckoo(2 * ITEMS, 0.0001))),
        ("cuckoo-strict", Filter::Cuckoo(cuckoo(1000, 1e-12))),
    ];
    let mut voids = bloom(BloomOptions::new(1, 0.25).layout(Layout::Native2));
    (ITEMS..50_000).for_each(|number| _ = voids.insert(number).unwrap());
    let layers = bloom(BloomOptions::new(500, 1e-20).layout(Layout::Native2));
    let only_v2 = [
        ("bloom-voids", Filter::Bloom(voids)),
        ("bloom-layers", Filter::Bloom(layers)),
        ("static-fixed", static_filter(StaticOptions::new(0.01).nonscaling(true), 4 * ITEMS)),
        ("static-grown", static_filter(StaticOptions::new(1e-9).seed(7), 1000)),
        ("static-empty", static_filter(StaticOptions::new(0.25), 0)),
    ];
    let v1 = bloom_cases(Layout::Native1).into_iter().chain(only_v1).map(|it| (1, it));
    let v2 = bloom_cases(Layout::Native2).into_iter().chain(only_v2).map(|it| (2, it));
    v1.chain(v2).map(|(version, (name, filter))| (format!("v{version}/{name}"), filter)).collect()
}

fn golden(name: &str) -> Vec<u8> {
    std::fs::read(golden_path(name)).unwrap()
}

#[test]
fn the_same_calls_give_the_golden_bytes() {
    for (name, filter) in cases() {
        assert!(chunked_file_of(&filter) == golden(&name), "{name} differs");
    }
}

#[test]
fn golden_files_open_whole() {
    for (name, _) in cases() {
        let filter = Filter::read_from(&golden(&name)[..]).unwrap();
        assert!(chunked_file_of(&filter) == golden(&name), "{name} is written back changed");
        let first_alive = if name.ends_with("window") { ITEMS - 800 } else { 0 };
        assert!((first_alive..ITEMS).map(url).all(|item| match &filter {
            Filter::Bloom(bloom) => bloom.contains_at(item, time_of(ITEMS - 1)),
            Filter::Cuckoo(cuckoo) => cuckoo.contains(item),
            _ => false,
        }));
    }
}

/// Each has the filter of the golden file of version 1 that its name gives.
#[test]
fn golden_files_of_version_2_are_written_alike_and_open_whole() {
    for old in [
        "v1/bloom-grown",
        "v1/cuckoo-grown",
        "v2/bloom-grown",
        "v2/static-empty",
        "v2/static-grown",
        "v2/window",
        "crowded/bloom",
        "crowded/cuckoo",
        "rules/address-grown",
    ] {
        let name = format!("file-2/{}", old.replace('/', "-"));
        let filter = Filter::read_from(&golden(old)[..]).unwrap();
        assert!(file_of(&filter) == golden(&name), "{name} differs");
        let read = Filter::read_from(&golden(&name)[..]).unwrap();
        assert!(chunked_file_of(&read) == golden(old), "{name} is read changed");
        let mapped = MappedFilter::open(golden_path(&name)).unwrap();
        assert_eq!(mapped.stats(), filter.stats(), "{name}");
        let mut items = (0..2 * ITEMS).map(url);
        assert!(items.all(|it| mapped.contains(&it).unwrap() == filter.contains(&it)), "{name}");
    }
}

#[test]
fn a_stream_may_hold_one_file_after_another() {
    let filters: Vec<_> = cases().into_iter().map(|(_, filter)| filter).collect();
    let stream = filters.iter().flat_map(file_of).collect::<Vec<_>>();
    let mut rest = &stream[..];
    for filter in &filters {
        assert!(Filter::read_from(&mut rest).unwrap().chunks().eq(filter.chunks()));
    }
    assert!(rest.is_empty());
}

/// A replica sizes its own layers, so sizing is format too.
#[test]
fn sizes_are_the_golden_ones() {
    let mut table = String::new();
    for capacity in [1, 7, 100, 12_345, 1_000_000, 5_000_000_000] {
        for rate in [0.25, 0.01, 0.0066, 1e-4, 1e-9, 1e-300] {
            let options = BloomOptions::new(capacity, rate).layout(Layout::Native1);
            let sizes = [options, options.expansion(0), options.window(Duration::from_secs(1))];
            table +=
                &format!("{capacity} {rate:e} {:?}\n", sizes.map(|it| it.bytes().unwrap_or(0)));
        }
    }
    assert_eq!(table, include_str!("../golden/v1/sizes.txt"));
}

#[test]
fn table_sizes_are_the_golden_ones() {
    let mut table = String::new();
    for capacity in [1, 100, 12_345] {
        for rate in [0.25, 0.01, 0.0066, 1e-4, 1e-9, 1e-14, 1e-15, 1e-16] {
            let options = BloomOptions::new(capacity, rate).layout(Layout::Native2);
            let mut filter = options.build().unwrap();
            filter.insert_all(&(0..60_000).collect::<Vec<u32>>(), drop).unwrap();
            let grown = filter.stats();
            table +=
                &format!("{capacity} {rate:e} {:?}\n", [grown.items, grown.layers, grown.bytes]);
        }
    }
    assert_eq!(table, include_str!("../golden/v2/sizes.txt"));
}

#[test]
fn cuckoo_sizes_are_the_golden_ones() {
    let mut table = String::new();
    for capacity in [1, 7, 100, 12_345, 1_000_000, 500_000_000] {
        for rate in [0.25, 0.0157, 0.01, 1e-4, 1e-9, 1e-12] {
            let mut filter = CuckooFilter::new(capacity, rate).unwrap();
            let reserved = filter.stats().bytes;
            filter.insert_all(&(0..20_000).collect::<Vec<u32>>()).unwrap();
            let grown = filter.stats();
            table += &format!("{capacity} {rate:e} {:?}\n", [reserved, grown.layers, grown.bytes]);
        }
    }
    assert_eq!(table, include_str!("../golden/v1/cuckoo-sizes.txt"));
}

#[test]
fn a_cut_altered_or_foreign_file_is_refused() {
    ["v1/bloom-grown", "v2/bloom-grown", "v2/static-grown"]
        .into_iter()
        .chain(["file-2/v2-bloom-grown", "file-2/v2-static-grown", "file-2/rules-address-grown"])
        .map(golden)
        .for_each(|it| check_refusals(&it));
}

fn check_refusals(sound: &[u8]) {
    let refusal = |bytes: &[u8]| {
        let error = Filter::read_from(bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
        error.to_string()
    };
    for at in (1..sound.len()).filter(|at| *at < 400 || at % 13 == 0 || at + 40 > sound.len()) {
        assert_eq!(refusal(&sound[..at]), "the filter file is cut short");
        let mut altered = sound.to_vec();
        altered[at] ^= 0x10;
        refusal(&altered);
    }
    for foreign in [&b""[..], b"a list\nof lines\n"] {
        assert_eq!(refusal(foreign), "this is not a rustbloom filter file");
    }
    assert!(CuckooFilter::read_from(sound).unwrap_err().to_string().contains("Bloom"));
}

#[test]
fn a_header_gets_no_memory_that_its_data_does_not_back() {
    // RedisBloom's header of a cuckoo filter with tables of 2^55 buckets. Four pass 2^64 bytes.
    for (tables, bucket_size) in [(1, 2), (4, 128), (13, 255)] {
        let header = [0, 1_u64 << 55, 0, tables].map(u64::to_le_bytes).concat();
        let header = [&header[..], &[bucket_size, 0, 20, 0, 1, 0]].concat();
        let chunks = [(1, header.clone()), (101, vec![7; 100])].map(Ok);
        let error: Error = Filter::from_chunks(Family::Cuckoo, chunks).unwrap_err();
        assert_eq!(error.to_string(), "the data is cut short");
        let file = [&b"\x89RBF\r\n\x1a\n\x02\x02\0\0\x26\0\0\0"[..], &header, &[7; 100]].concat();
        let error = Filter::read_from(&file[..]).unwrap_err();
        assert_eq!(error.to_string(), "the filter file is cut short");
    }
}

#[test]
fn an_integer_is_the_item_that_a_client_would_send() {
    let mut filter = BloomFilter::new(10, 1e-9).unwrap();
    filter.insert(i128::MIN).unwrap();
    filter.insert(42_u8).unwrap();
    assert!(filter.contains("42") && filter.contains(b"42") && filter.contains(42_i64));
    assert!(filter.contains(i128::MIN.to_string()) && !filter.contains([42_u8]));
}
