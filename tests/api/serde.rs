//! The feature `serde`.

use rustbloom::{
    BloomFilter, ConcurrentBloomFilter, CountMinSketch, CuckooFilter, Filter, Sketch, TDigest, TopK,
};
use serde_json::{from_str, to_string};

#[test]
fn every_structure_comes_back_whole() {
    let mut bloom = BloomFilter::new(10, 0.001).unwrap();
    bloom.insert_iter(0..100, drop).unwrap();
    let mut cuckoo = CuckooFilter::new(10, 0.001).unwrap();
    cuckoo.insert_iter([7, 7]).unwrap();
    let mut topk = TopK::new(2).unwrap();
    topk.add("a", 3);
    let mut cms = CountMinSketch::with_sizes(50, 2).unwrap();
    cms.add("a", 4);
    let mut digest = TDigest::new(20).unwrap();
    digest.add(2.5).unwrap();

    let text = to_string(&(&bloom, &bloom, &cuckoo, &cuckoo, &topk, &cms, &digest, &digest));
    let text = text.unwrap();
    type Filters = (BloomFilter, ConcurrentBloomFilter, CuckooFilter, Filter);
    let all: (_, _, _, _, TopK, CountMinSketch, TDigest, Sketch) = from_str(&text).unwrap();
    assert_eq!(to_string(&all).unwrap(), text);
    let (bloom, shared, cuckoo, filter, topk, cms, digest, sketch) = all;
    let (bloom, shared, cuckoo, filter): Filters = (bloom, shared, cuckoo, filter);
    assert!((0..100).all(|item| bloom.contains(item) && shared.contains(item)));
    assert_eq!((cuckoo.count(7), filter.contains(7)), (2, true));
    assert_eq!((topk.count("a"), cms.count("a")), (3, 4));
    assert_eq!((digest.max(), sketch.stats().total), (Some(2.5), 1));
}

#[test]
fn corrupt_bytes_and_other_kinds_are_refused() {
    let text = to_string(&BloomFilter::new(10, 0.001).unwrap()).unwrap();
    let error = from_str::<TopK>(&text).unwrap_err().to_string();
    assert!(error.contains("holds a Bloom filter"), "{error}");
    let mut bytes: Vec<u8> = from_str(&text).unwrap();
    bytes[150] ^= 1;
    let error = from_str::<BloomFilter>(&to_string(&bytes).unwrap()).unwrap_err().to_string();
    assert!(error.contains("checksum"), "{error}");
}
