//! Sound inputs for each target to start from.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_128;

use super::Small;
use super::exercise::Exercise;
use crate::base::window::Window;
use crate::bloom::{AddTime, Bloom};
use crate::cms::{CellSize, CountMin, Sizes};
use crate::cuckoo::Cuckoo;
use crate::protocol::settings::Settings;
use crate::protocol::{self, Context};
use crate::storage::LayoutName;
use crate::storage::{Sink, Stored, payload};
use crate::tdigest::TDigest;
use crate::topk::{self, TopK};
use crate::{BloomFilter, CuckooFilter, StaticOptions};

const COMMANDS: &[&str] = &[
    "0BF.RESERVE k 0.01 10 EXPANSION 3 SEED 5 EX 60 LAYOUT native",
    "0BF.RESERVE k 1e-300 3 NONSCALING",
    "3BF.RESERVE k 0.2 10 what EXPANSION 32768",
    "0BF.INSERT k CAPACITY 9 ERROR 0.001 WINDOW 2 NOREFRESH AT 1000 ITEMS a b",
    "3BF.INSERT k CAP 10 ER 0.1 NONS I a",
    "0BF.INSERT k TIGHTENING .9 VALIDATESCALETO +70 SEED 0123456789abcdef0123456789abcdef CAPACITY 4",
    "8BF.INSERT k NONSCALING EXPANSION 3 ERROR 0.5 EX 5 ITEMS a",
    "8BF.RESERVE k 1e-9 010 EXPANSION 40000",
    "0CF.RESERVE k 20 BUCKETSIZE 4 MAXITERATIONS 9 EXPANSION 3 ERROR 0.001 SEED 1",
    "3CF.RESERVE k 20 x BUCKETSIZE 1 y",
    "0CF.INSERT k CAPACITY 10 ERROR 1e-12 EX 5 ITEMS a",
    "0BF.BULKADD k LINES \u{feff}a\r\n\nb\nc\r AT 5",
    "0BF.BULKADD k WIDTH 2 aabbcc CAPACITY 9 ERROR 0.1 EX 5 NOCREATE",
    "0BF.RESERVE k 0.01 10 MATCH address LOWERCASE TRIM",
    "8BF.INSERT k TRIM WINDOW 5 ITEMS a",
    "0CF.RESERVE k 20 LOWERCASE EXPANSION 2 TRIM",
    "0BF.EXCEPTIONS k 5 COUNT 10",
    "0BF.MERGE d 2 a b INTERSECT",
    "0TOPK.RESERVE k 3 9 11 0.999",
    "0TOPK.RESERVE k 3 WINDOW 5 SLICES 2 EX 9",
    "0TOPK.MERGE d 2 a b",
    "0TOPK.ADVANCE k 1800000000000",
    "3CMS.INITBYDIM k 5 2 WINDOW 1 SLICES 60 LAYOUT native1",
    "0TDIGEST.CREATE k COMPRESSION 2 WINDOW 4294967295",
    "0TOPK.INCRBY k a 100 b 100000 c 0",
    "0CMS.INITBYDIM k 20 9 CELL_SIZE 2",
    "0CMS.INITBYPROB k 0.01 1e-30",
    "0CMS.INCRBY k a 9223372036854775807 b 1 a -5",
    "0CMS.MERGE d 2 a b WEIGHTS 1 -1",
    "0TDIGEST.CREATE k COMPRESSION 2",
    "0TDIGEST.MERGE d 2 a b COMPRESSION 5 OVERRIDE",
    "0TDIGEST.ADD k 0.1 0.9 1.7e308 -1.7e308 5e-324 3",
    "0loadmodule path layout redisbloom max-key-bytes 1gb ERROR_RATE 0.1 cf-bucket-size 4 bloom-fp-rate 1e-3",
];

const LISTS: &[&str] = &[
    "Example.org.\n*.bücher.example\nAnn@[192.0.2.7]\nmailto:a/b@c.example?d",
    "https://a:b@ÉΣ.example:81/a/../%2e/é%2F?q=%41#f\nexample.org/a/\nhttp://0x7f.1/",
    "192.0.2.0/24 ; a\n::ffff:10.0.0.0/104\n[2001:db8::1]:80\n010.000.000.001-10.0.0.9",
    "0.0.0.0 a.example b.example#c\n||a.example^$important\n@@||b.example^",
    "address=/a.example/b.example/#\nlocal-zone: \"a.example.\" refuse",
    "$ORIGIN z.\n@ SOA a b (\n1 )\n*.a.example 5 IN CNAME .\n32.zz.db8.2001.rpz-ip CNAME rpz-passthru.",
];

/// A count-min sketch of 100 by 1 with its counters in LZF, and room for the checksum.
const COMPRESSED_PAYLOAD: &[u8] =
    b"\x07\x81\x08\xc4\xa4\xf9\x36\x0f\x10\x00\x02\x40\x64\x02\x01\x02\x00\
    \x05\xc3\x08\x41\x90\x00\x00\xe0\xff\x00\xe0\x7e\x00\x00\x09\x00checksum";

const CLIENT: Context = Context {
    settings: Settings::DEFAULT,
    layout: LayoutName::Native,
    replayed: false,
    in_verbatim_script: false,
};

fn used<T: Exercise>(mut value: T) -> T {
    value.exercise();
    value
}

fn words(command: &str) -> Vec<&[u8]> {
    command.split(' ').map(str::as_bytes).collect()
}

fn static_filter(items: u32, non_scaling: bool) -> Bloom {
    let mut builder = StaticOptions::new(0.2).nonscaling(non_scaling).builder().unwrap();
    builder.insert_all(0..items).unwrap();
    used(builder.build().unwrap().0)
}

/// Items that crowd one spot of a quotient table: their hashes start with five zero bits.
fn chosen_items() -> impl Iterator<Item = [u8; 4]> {
    static ITEMS: LazyLock<Vec<[u8; 4]>> = LazyLock::new(|| {
        let is_chosen = |item: &[u8; 4]| xxh3_128(item).leading_zeros() >= 5;
        (0..u32::MAX).map(u32::to_le_bytes).filter(is_chosen).take(300).collect()
    });
    ITEMS.iter().copied()
}

fn reserved_bloom(options: &str) -> Bloom {
    let new = protocol::bloom::reserve(&words(&format!("RESERVE k {options}")), &CLIENT);
    Bloom::new(&new.unwrap().spec, &Small).unwrap()
}

fn crowded_bloom(mut bloom: Bloom) -> Bloom {
    bloom.insert_each(chosen_items(), AddTime::TIMELESS, &Small, |it| it.map(drop)).unwrap();
    assert_eq!(bloom.stats(0).format_version, Some(3));
    bloom
}

fn ruled_bloom(options: &str) -> Bloom {
    let mut bloom = reserved_bloom(&format!("0.01 {options}"));
    for entry in ["a.example", "192.0.2.0/24", "http://a.example/b/", "zip"] {
        bloom.except(entry.as_bytes(), &Small).unwrap();
    }
    used(bloom)
}

fn reserved_cuckoo(options: &str) -> Cuckoo {
    let new = protocol::cuckoo::reserve(&words(&format!("RESERVE k {options}")), &CLIENT);
    Cuckoo::new(&new.unwrap().spec, &Small).unwrap()
}

const CROWDED_WINDOW: &[u8] = include_bytes!("../../tests/golden/crowded/window-fixed.rbf");
const CHUNKED_FILE: &[u8] = include_bytes!("../../tests/golden/v2/static-grown.rbf");
const CROWDED_CUCKOO: &[u8] = include_bytes!("../../tests/golden/crowded/cuckoo.rbf");

fn blooms() -> Vec<Bloom> {
    let options = [
        "10",
        "10 LAYOUT native1",
        "50 NONSCALING",
        "5 WINDOW 9",
        "5 WINDOW 9 LAYOUT native1",
        "10 LAYOUT redisbloom",
        "50 LAYOUT redisbloom",
        "5 LAYOUT valkey",
        "50 NONSCALING LAYOUT valkey",
    ];
    let reserved = options.map(|options| used(reserved_bloom(&format!("0.01 {options}"))));
    let statics = [static_filter(0, false), static_filter(6000, true)];
    let crowded = [
        reserved_bloom("0.001 1"),
        StaticOptions::new(0.001).builder().unwrap().build().unwrap().0,
    ];
    let window = BloomFilter::read_from(CROWDED_WINDOW).unwrap().0;
    let ruled = ["10 MATCH address", "10 LOWERCASE LAYOUT native1", "5 WINDOW 9"].map(ruled_bloom);
    let others = crowded.map(crowded_bloom).into_iter().chain([window]).chain(ruled);
    reserved.into_iter().chain(statics).chain(others).collect()
}

fn cuckoos() -> Vec<Cuckoo> {
    let options = [
        "4",
        "9 BUCKETSIZE 1 MAXITERATIONS 1 ERROR 1e-9",
        "4 EXPANSION 2 LAYOUT redisbloom",
        "4 LOWERCASE",
    ];
    let reserved = options.map(|options| used(reserved_cuckoo(options)));
    reserved.into_iter().chain([CuckooFilter::read_from(CROWDED_CUCKOO).unwrap().0]).collect()
}

/// Without a window, and with one.
fn sketches() -> impl Iterator<Item = (TopK, CountMin, TDigest)> {
    let window = Some(Window { seconds: 6, slices: 2 });
    [(None, 4), (None, 8), (window, 1)].into_iter().map(|(window, cell)| {
        let sizes = Sizes { width: 4, depth: 2, cell: CellSize::new(cell).unwrap() };
        let spec = topk::Spec { k: 3, width: 4, depth: 2, decay: 0.9 };
        (
            used(TopK::new(&spec, window, &Small).unwrap()),
            used(CountMin::new(sizes, window, &Small).unwrap()),
            used(TDigest::new(3, window, &Small).unwrap()),
        )
    })
}

fn as_fields<T: Stored>(family: u8, value: T) -> Vec<u8> {
    let (index, format) =
        T::formats().enumerate().find(|(_, it)| it.layout == value.layout()).unwrap();
    let mut sample = vec![family, index as u8, format.rdb_version as u8];
    value.save(&mut sample);
    sample
}

fn as_chunks(family: u8, filter: &impl Stored) -> Vec<u8> {
    let mut sample = vec![family];
    for (index, (iterator, chunk)) in filter.dump().unwrap().into_chunks().enumerate() {
        if index > 0 {
            sample.unsigned(iterator as u64);
        }
        sample.bytes(&chunk);
    }
    sample
}

fn as_file(filter: crate::Filter) -> Vec<u8> {
    let mut sample = Vec::new();
    filter.write_to(&mut sample).unwrap();
    let content_bytes = u128::from_le_bytes(*sample.last_chunk().unwrap()) as u64;
    sample.truncate(content_bytes as usize);
    sample
}

/// The samples of the target with this name.
pub fn samples(target: &str) -> Vec<Vec<u8>> {
    let blooms = blooms().into_iter();
    let cuckoos = cuckoos().into_iter();
    match target {
        "rdb" => {
            let sketches = sketches().flat_map(|(topk, cms, digest)| {
                [as_fields(2, topk), as_fields(3, cms), as_fields(4, digest)]
            });
            let blooms = blooms.map(|it| as_fields(0, it));
            blooms.chain(cuckoos.map(|it| as_fields(1, it))).chain(sketches).collect()
        }
        "chunks" => {
            blooms.map(|it| as_chunks(0, &it)).chain(cuckoos.map(|it| as_chunks(1, &it))).collect()
        }
        "payload" => {
            let all = sketches().flat_map(|(topk, cms, digest)| {
                [payload::of(&topk), payload::of(&cms), payload::of(&digest)]
            });
            all.chain([COMPRESSED_PAYLOAD.into()]).collect()
        }
        "blob" => blooms.filter_map(|bloom| bloom.valkey_blob()).collect(),
        "lists" => LISTS.iter().map(|list| list.as_bytes().to_vec()).collect(),
        "table" => vec![super::table::sample(0), super::table::sample(3000)],
        "file" => {
            let blooms = blooms.map(BloomFilter).map(crate::Filter::Bloom);
            blooms
                .chain(cuckoos.map(CuckooFilter).map(crate::Filter::Cuckoo))
                .map(as_file)
                .chain([CHUNKED_FILE.into()])
                .collect()
        }
        _ => COMMANDS.iter().map(|command| command.as_bytes().to_vec()).collect(),
    }
}
