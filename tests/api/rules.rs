//! Filters that lowercase and trim, exceptions, and the golden files of both.
//!
//! Never rewrite the golden files: a new format gets a new version and a new folder.

use std::collections::BTreeSet;
use std::time::Duration;

use rustbloom::{
    BloomFilter, BloomOptions, CuckooOptions, Error, Filter, Layout, Match, Reason, StaticOptions,
};

use crate::common::{ABSENT, chunked_file_of, golden_path, time, url};

fn exceptions(filter: &BloomFilter) -> BTreeSet<String> {
    filter.exceptions().map(|it| String::from_utf8(it.into()).unwrap()).collect()
}

#[test]
fn every_call_lowercases_and_trims() {
    let written: Vec<String> =
        (0..1000).map(|it| format!("\u{a0}Émile{it}@Example.org\r")).collect();
    let asked: Vec<String> = (0..1000).map(|it| format!(" émile{it}@example.ORG")).collect();
    let mut bloom = BloomOptions::new(10, 1e-9).lowercase(true).trim(true).build().unwrap();
    bloom.insert_all(&written, |is_new| assert!(is_new)).unwrap();
    bloom.contains_all(&asked, |found| assert!(found));
    assert!(asked.iter().all(|item| bloom.contains(item) && bloom.insert(item) == Ok(false)));
    assert!(!bloom.contains("émile 1@example.org"));

    let mut cuckoo = CuckooOptions::new(10, 1e-9).lowercase(true).trim(true).build().unwrap();
    cuckoo.insert_all(&written).unwrap();
    cuckoo.contains_all(&asked, |found| assert!(found));
    assert!(
        asked
            .iter()
            .all(|item| cuckoo.count(item) == 1 && cuckoo.remove(item) && !cuckoo.contains(item))
    );

    let mut builder = StaticOptions::new(1e-9).lowercase(true).builder().unwrap();
    builder.insert("Ann").unwrap();
    let mut built = builder.build().unwrap();
    assert!(built.contains("aNN") && !built.contains("ann "));
    built.clear();
    assert!(built.stats().lowercase && !built.stats().trim && !built.contains("ann"));
}

#[test]
fn an_exception_changes_no_other_answer() {
    let options = BloomOptions::new(500, 0.2);
    let mut builder = StaticOptions::new(0.2).builder().unwrap();
    builder.insert_all((0..500).map(url)).unwrap();
    let kinds =
        [options, options.layout(Layout::Native1), options.window(Duration::from_secs(600))];
    for mut filter in kinds.map(|it| it.build().unwrap()).into_iter().chain(builder.build()) {
        filter.insert_iter((0..2000).map(url), drop).unwrap();
        let plain = filter.clone();
        let asked: Vec<String> = (0..2000).chain(ABSENT..ABSENT + 5000).map(url).collect();
        let excepted: BTreeSet<String> = asked.iter().step_by(3).cloned().collect();
        assert!(
            excepted
                .iter()
                .all(|it| filter.except(it) == Ok(true) && filter.except(it) == Ok(false))
        );
        assert_eq!(
            (exceptions(&filter), filter.stats().format_version),
            (excepted.clone(), Some(4))
        );
        let mut items = asked.iter();
        filter.contains_all(&asked, |found| {
            let item = items.next().unwrap();
            assert_eq!(found, plain.contains(item) && !excepted.contains(item));
            assert_eq!(filter.contains(item), found);
        });
        filter.insert_all(&excepted, |is_new| assert!(is_new)).unwrap();
        assert!(
            excepted.iter().all(|item| filter.contains(item)) && exceptions(&filter).is_empty()
        );
        filter.except("").unwrap();
        filter.clear();
        assert!(filter.stats().format_version < Some(3) && filter.stats().exceptions == 0);
    }
}

#[test]
fn lifted_exceptions_give_their_memory_back() {
    let mut filter = BloomFilter::new(100_000, 0.01).unwrap();
    let empty = filter.stats().bytes;
    filter.except("kept").unwrap();
    for item in (0..50_000).map(url) {
        assert_eq!((filter.except(&item), filter.insert(&item)), (Ok(true), Ok(true)));
    }
    assert!(filter.stats().bytes < empty + 500);
    assert_eq!(exceptions(&filter), ["kept".into()].into());
}

#[test]
fn a_full_filter_keeps_the_exception_of_an_item_that_it_refuses() {
    let mut filter = BloomOptions::new(1, 1e-9).expansion(0).build().unwrap();
    filter.insert("a").unwrap();
    assert_eq!((filter.except("a"), filter.except("b")), (Ok(true), Ok(true)));
    assert_eq!((filter.insert("a"), filter.insert("b")), (Ok(true), Err(Error::Full)));
    assert_eq!(filter.explain("b"), Some(Reason::Exception("b".into())));
}

fn listing(matching: Option<Match>, entries: &[&str], excepted: &[&str]) -> BloomFilter {
    let mut filter = BloomOptions::new(100, 1e-9).matching(matching).build().unwrap();
    filter.insert_all(entries, drop).unwrap();
    excepted.iter().for_each(|item| _ = filter.except(item).unwrap());
    filter
}

#[test]
fn a_merge_carries_ranges_and_exceptions() {
    let address = Some(Match::Address);
    let first = listing(address, &["a.example", "192.0.2.0/24"], &["ok.a.example"]);
    let second = listing(address, &["*.b.example", "zip", "bad.ok.a.example"], &["ok.zip"]);
    let union = first.union(&second).unwrap();
    let asked = [
        "a.example",
        "192.0.2.7",
        "x.b.example",
        "a.zip",
        "bad.ok.a.example",
        "ok.a.example",
        "ok.zip",
        "b.example",
    ];
    assert_eq!(
        asked.map(|it| union.contains(it)),
        [true, true, true, true, true, false, false, false]
    );

    let common = listing(None, &["a", "b"], &[])
        .intersection(&listing(None, &["a", "b", "c"], &["b"]))
        .unwrap();
    assert_eq!(["a", "b", "c"].map(|it| common.contains(it)), [true, false, false]);
}

#[test]
fn a_merge_that_would_lose_something_says_why() {
    let address = Some(Match::Address);
    let pardoning = listing(address, &[], &["ok.a.example"]);
    let listed = listing(address, &["a.example"], &[]);
    let cause = |outcome: Result<BloomFilter, Error>| outcome.unwrap_err().to_string();
    assert!(cause(pardoning.union(&listed)).contains("exception in another source"));
    assert!(cause(listed.intersection(&listed)).contains("matches addresses"));
    assert!(cause(listed.union(&listing(None, &[], &[]))).contains("matches otherwise"));
}

const ENTRIES: [&str; 12] = [
    "Example.org",
    "*.wild.example",
    "bücher.example",
    "zip",
    "a.b.c.d.e.f.g.example",
    "Ann@mail.example",
    "http://web.example/a/",
    "http://web.example/é?q",
    "http://web.example/b/c/d/e/",
    "192.0.2.7",
    "198.51.100.0/24",
    "2001:db8::/32",
];

fn with_exceptions(mut filter: BloomFilter) -> Filter {
    for item in ["ok.example.org", "198.51.100.128/25", "http://web.example/a/ok", "lifted.example"]
    {
        filter.except(item).unwrap();
    }
    filter.insert_at("lifted.example", time(0)).unwrap();
    Filter::Bloom(filter)
}

fn golden_cases() -> [(&'static str, Filter); 5] {
    let items = || ENTRIES.into_iter().map(String::from).chain((0..1000).map(url));
    let filled = |options: BloomOptions| {
        let mut filter = options.build().unwrap();
        items().for_each(|item| _ = filter.insert_at(item, time(0)).unwrap());
        with_exceptions(filter)
    };
    let mut builder = StaticOptions::new(1e-6).matching(Match::Address).builder().unwrap();
    builder.insert_all(items()).unwrap();
    let mut cuckoo = CuckooOptions::new(100, 1e-6).lowercase(true).trim(true).build().unwrap();
    cuckoo.insert_iter(items()).unwrap();
    let options = BloomOptions::new(100, 1e-6);
    [
        ("address-grown", filled(options.matching(Match::Address).seed(7))),
        ("address-static", with_exceptions(builder.build().unwrap())),
        ("exceptions-native1", filled(options.layout(Layout::Native1))),
        ("lowercase-window", filled(options.lowercase(true).window(Duration::from_secs(8)))),
        ("lowercase-trim-cuckoo", Filter::Cuckoo(cuckoo)),
    ]
}

#[test]
fn the_same_calls_give_the_golden_bytes_and_those_open_whole() {
    for (name, filter) in golden_cases() {
        let path = golden_path(&format!("rules/{name}"));
        let golden = std::fs::read(path).unwrap();
        let loaded = Filter::read_from(&golden[..]).unwrap();
        assert!(
            chunked_file_of(&filter) == golden && chunked_file_of(&loaded) == golden,
            "{name} differs"
        );
        let contains = |item: &str| match &loaded {
            Filter::Bloom(bloom) => bloom.contains_at(item, time(0)),
            Filter::Cuckoo(cuckoo) => cuckoo.contains(item),
            _ => false,
        };
        assert!(ENTRIES.into_iter().all(contains) && !contains("ok.example.org"), "{name}");
        assert_eq!(contains("EXAMPLE.ORG"), !name.starts_with("exceptions"), "{name}");
        let covered = ["a.wild.example", "a.zip", "web.example/a/b", "198.51.100.9", "2001:db8::1"];
        assert_eq!(covered.map(contains), [name.starts_with("address"); 5], "{name}");
        assert!(!contains("198.51.100.200") && !contains("https://web.example/a/ok?1"), "{name}");
    }
}
