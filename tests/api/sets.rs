//! The feature `sets`. `integration/test_everywhere.py` passes its files to the command and back.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use rustbloom::{
    BloomFilter, BloomOptions, CuckooOptions, Error, Filter, FilterSet, MappedSet, Match, Reason,
    StaticOptions,
};

use crate::common::url;

fn names(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names: Vec<_> = folder.read_dir().unwrap().flat_map(name).collect();
    names.sort();
    names
}

#[test]
fn every_kind_of_set_is_saved_opened_and_mapped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set");
    let padded = |number| format!(" {}\n", url(number).to_uppercase());
    let mut sets = [
        FilterSet::bloom(BloomOptions::new(5000, 1e-9).lowercase(true).trim(true), 5).unwrap(),
        FilterSet::cuckoo(CuckooOptions::new(100, 1e-9).lowercase(true).trim(true), 4).unwrap(),
        FilterSet::build_static(
            StaticOptions::new(1e-9).lowercase(true).trim(true),
            3,
            (0..2000).map(padded),
        )
        .unwrap(),
    ];
    for set in &mut sets {
        set.insert_all((0..4000).map(padded), drop).unwrap();
        assert!((4000..5000).all(|number| set.insert(padded(number)).unwrap()));
        assert!(set.shards().iter().all(|shard| shard.stats().items > 800));
        set.save(&path).unwrap();
        let shards = (0..set.shards().len()).map(|number| format!("set.{number}"));
        assert_eq!(
            names(folder.path()),
            ["set".into()].into_iter().chain(shards).collect::<Vec<_>>()
        );

        let opened = FilterSet::open(&path).unwrap();
        let mapped = MappedSet::open(&path).unwrap();
        let items: Vec<_> = (0..6000).map(|it| url(it).to_uppercase()).collect();
        let mut answers = [Vec::new(), Vec::new()];
        opened.contains_all(&items, |found| answers[0].push(found));
        mapped.contains_all(&items, |found| answers[1].push(found)).unwrap();
        for (number, item) in items.iter().enumerate() {
            let singly = [opened.contains(item), mapped.contains(item).unwrap()];
            let in_batch = [answers[0][number], answers[1][number]];
            assert_eq!([singly, in_batch], [[number < 5000; 2]; 2]);
        }
    }
    let [bloom, cuckoo, _] = &mut sets;
    assert_eq!((cuckoo.remove(padded(7)), cuckoo.contains(url(7))), (Ok(true), false));
    assert_eq!((bloom.except(padded(7)), bloom.contains(url(7))), (Ok(true), false));
    assert!(bloom.remove("a").is_err() && cuckoo.except("a").is_err());
}

#[test]
fn a_blocklist_s_wide_entries_reach_every_shard() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set");
    let options = BloomOptions::new(100, 1e-6).matching(Match::Address);
    let mut set = FilterSet::bloom(options, 8).unwrap();
    set.insert_all(["zip", "example.org"], drop).unwrap();
    set.insert("192.0.2.0/24").unwrap();
    set.except("ok.zip").unwrap();
    assert!(set.insert("no address").is_err());
    set.save(&path).unwrap();
    let mapped = MappedSet::open(&path).unwrap();
    let covered = (0..50).flat_map(|it| {
        [format!("https://n{it}.zip/"), format!("192.0.2.{it}"), format!("a@n{it}.Example.org")]
    });
    mapped.contains_all(covered, |found| assert!(found)).unwrap();
    assert_eq!(mapped.explain("a.ok.zip").unwrap(), Some(Reason::Exception("ok.zip".into())));
}

#[test]
fn updates_from_several_threads_lose_no_item() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("set");
    FilterSet::bloom(BloomOptions::new(100, 1e-9), 2).unwrap().save(path).unwrap();
    std::thread::scope(|scope| {
        for first in [0, 10, 20] {
            let add = move |item| FilterSet::update(path, |set| set.insert(item)).unwrap();
            scope.spawn(move || assert!((first..first + 10).all(add)));
        }
    });
    let failed = FilterSet::update(path, |set| set.insert(99).and_then(|_| set.remove(99)));
    assert!(failed.is_err());
    let set = MappedSet::open(path).unwrap();
    assert!((0..100).all(|item| set.contains(item).unwrap() == (item < 30)));
}

#[test]
fn a_single_filter_replaces_a_set_and_is_a_plain_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set");
    FilterSet::bloom(BloomOptions::new(100, 0.01), 3).unwrap().save(&path).unwrap();
    let mut single = FilterSet::from(Filter::Bloom(BloomFilter::new(100, 0.01).unwrap()));
    single.insert("a").unwrap();
    single.save(&path).unwrap();
    assert_eq!(names(folder.path()), ["set"]);
    assert!(BloomFilter::read_from(fs::File::open(&path).unwrap()).unwrap().contains("a"));
}

#[test]
fn faults_are_errors_that_name_their_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set");
    let options = BloomOptions::new(100, 0.01);
    assert!(matches!(FilterSet::bloom(options, 0), Err(Error::Invalid(_))));
    assert!(FilterSet::bloom(options, 16_385).is_err());
    assert!(FilterSet::bloom(BloomOptions::new(0, 0.01), 2).is_err());
    assert!(FilterSet::bloom(BloomOptions::new(u64::MAX, 0.01), 2).is_err());
    assert_eq!(MappedSet::open(&path).unwrap_err().kind(), ErrorKind::NotFound);

    let set = FilterSet::bloom(options, 3).unwrap();
    fs::write(&path, "a user's notes").unwrap();
    assert!(set.save(&path).unwrap_err().to_string().contains("holds other data"));
    assert_eq!(names(folder.path()), ["set"]);
    fs::remove_file(&path).unwrap();
    set.save(&path).unwrap();
    fs::remove_file(folder.path().join("set.1")).unwrap();
    for error in [FilterSet::open(&path).unwrap_err(), MappedSet::open(&path).unwrap_err()] {
        assert!(error.to_string().contains("set.1 is missing"), "{error}");
    }
}
