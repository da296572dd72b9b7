//! The library's conveniences: kinds of items, owned batches, no-refresh inserts and cuckoo options.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustbloom::{BloomFilter, BloomOptions, CuckooFilter, CuckooOptions, Error, Filter, Item};

use crate::common::file_of;

fn bytes(item: impl Item) -> Vec<u8> {
    item.item_bytes().as_ref().to_vec()
}

#[test]
fn a_pointer_to_text_or_bytes_is_what_it_points_to() {
    let text = "naïve";
    let raw = "naïve".as_bytes();
    assert_eq!(bytes(Box::<str>::from(text)), raw);
    assert_eq!(bytes(Arc::<str>::from(text)), raw);
    assert_eq!(bytes(Cow::from(text)), raw);
    assert_eq!(bytes(Box::<[u8]>::from(raw)), raw);
    assert_eq!(bytes(Arc::<[u8]>::from(raw)), raw);
    assert_eq!(bytes(Cow::from(raw)), raw);
}

#[test]
fn a_user_may_make_a_box_of_their_own_type_an_item() {
    struct Own;
    impl Item for Own {
        fn item_bytes(&self) -> impl AsRef<[u8]> {
            "plain"
        }
    }
    impl Item for Box<Own> {
        fn item_bytes(&self) -> impl AsRef<[u8]> {
            "boxed"
        }
    }
    assert_eq!((bytes(Own), bytes(Box::new(Own))), (b"plain".into(), b"boxed".into()));
}

#[test]
fn an_address_is_its_usual_text() {
    let v4 = Ipv4Addr::new(192, 0, 2, 7);
    let v6 = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 1, 0, 0, 0xab);
    assert_eq!(bytes(v4), b"192.0.2.7");
    assert_eq!(bytes(IpAddr::V4(v4)), b"192.0.2.7");
    assert_eq!(bytes(v6), b"2001:db8::1:0:0:ab");
    assert_eq!(bytes(v4.to_ipv6_mapped()), b"::ffff:192.0.2.7");
    assert_eq!(bytes(SocketAddrV4::new(v4, 80)), b"192.0.2.7:80");
    assert_eq!(bytes(SocketAddr::from((v4, 80))), b"192.0.2.7:80");
    assert_eq!(bytes(SocketAddrV6::new(v6, 80, 0, 0)), b"[2001:db8::1:0:0:ab]:80");
}

#[test]
fn owned_batches_act_as_single_bloom_calls() {
    let mut batched = BloomFilter::new(999, 0.01).unwrap();
    let mut single = BloomFilter::new(999, 0.01).unwrap();
    let items = (0..5000).map(|n| format!("page {}", n % 3000));
    let mut answers = Vec::new();
    batched.insert_iter(items.clone(), |is_new| answers.push(is_new)).unwrap();
    assert_eq!(answers, items.map(|item| single.insert(item).unwrap()).collect::<Vec<_>>());

    let probes = (2000..6000).map(|n| format!("page {n}"));
    let mut found = Vec::new();
    batched.contains_iter(probes.clone(), |is_present| found.push(is_present));
    assert_eq!(found, probes.map(|item| single.contains(item)).collect::<Vec<_>>());
    assert_eq!(file_of(&Filter::Bloom(batched)), file_of(&Filter::Bloom(single)));

    let mut small = BloomOptions::new(10, 0.01).expansion(0).build().unwrap();
    assert_eq!(small.insert_iter(0_u64.., |_| {}), Err(Error::Full));
}

#[test]
fn owned_batches_act_as_single_cuckoo_calls() {
    let mut batched = CuckooFilter::new(999, 0.01).unwrap();
    let mut single = CuckooFilter::new(999, 0.01).unwrap();
    batched.insert_iter(0..3000).unwrap();
    (0..3000).for_each(|item| single.insert(item).unwrap());
    let mut found = Vec::new();
    batched.contains_iter(2000..6000, |is_present| found.push(is_present));
    assert_eq!(found, (2000..6000).map(|item| single.contains(item)).collect::<Vec<_>>());
    assert_eq!(file_of(&Filter::Cuckoo(batched)), file_of(&Filter::Cuckoo(single)));
}

#[test]
fn a_no_refresh_insert_leaves_the_age_alone() {
    let day = Duration::from_secs(86_400);
    let now = SystemTime::now();
    let mut recent = BloomOptions::new(100, 1e-9).window(4 * day).build().unwrap();
    for item in ["single", "timed", "batched", "refreshed"] {
        assert!(recent.insert_no_refresh_at(item, now - 3 * day).unwrap());
    }
    let mut answers = Vec::new();
    assert!(!recent.insert_no_refresh("single").unwrap());
    assert!(!recent.insert_no_refresh_at("timed", now).unwrap());
    recent.insert_all_no_refresh(&["batched", "new"], |is_new| answers.push(is_new)).unwrap();
    assert_eq!(answers, [false, true]);
    assert!(!recent.insert("refreshed").unwrap());

    let later = ["single", "timed", "batched", "refreshed", "new"]
        .map(|item| recent.contains_at(item, now + 3 * day));
    assert_eq!(later, [false, false, false, true, true]);
}

#[test]
fn a_cuckoo_seed_changes_the_false_positives() {
    let false_positives = |seed| {
        let mut filter = CuckooOptions::new(1000, 0.02).seed(seed).build().unwrap();
        filter.insert_iter(0..1000).unwrap();
        assert!((0..1000).all(|item| filter.contains(item)));
        (1000..21_000).filter(|item| filter.contains(item)).collect::<Vec<_>>()
    };
    let one = false_positives(1);
    let other = false_positives(2);
    assert!(one.iter().filter(|item| other.contains(item)).count() * 10 < one.len());
}

#[test]
fn a_cleared_cuckoo_filter_is_empty_and_of_its_planned_size() {
    let options = CuckooOptions::new(1000, 0.001);
    let mut filter = options.build().unwrap();
    assert_eq!(filter.stats().bytes, options.bytes().unwrap());
    filter.insert_iter(0..5000).unwrap();
    assert!(filter.stats().layers > 1);
    filter.clear();
    assert_eq!((filter.stats().items, filter.stats().bytes), (0, options.bytes().unwrap()));
    assert!(!(0..5000).any(|item| filter.contains(item)));
}
