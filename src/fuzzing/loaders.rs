//! The loaders of stored data. Each says whether its input was accepted.

use std::io::{self, Write};

use rustbloom_core::exhaustive::FilterMut;

use super::Small;
use super::exercise::{Exercise, items, put_to_use};
use super::fields::{reseal, sealed_file, with_sound_header};
use crate::MappedFilter;
use crate::base::error::Result;
use crate::bloom::Bloom;
use crate::cms::CountMin;
use crate::cuckoo::Cuckoo;
use crate::storage::{self, Contents, Layout, Packed, Source, Stored};
use crate::tdigest::TDigest;
use crate::topk::TopK;

/// A family, a format, a version, and then fields.
pub fn rdb(input: &[u8]) -> bool {
    fn load<T: Stored + Exercise>(format: u8, version: u8, fields: &[u8]) -> bool {
        let format = T::formats().cycle().nth(format.into()).unwrap();
        let version = u32::from(version).min(format.newest_version);
        Contents::load(format, version, &mut Packed(&with_sound_header(fields)), &Small)
            .map(put_to_use)
            .is_ok()
    }
    let &[family, format, version, ref fields @ ..] = input else { return false };
    let loaders = [load::<Bloom>, load::<Cuckoo>, load::<TopK>, load::<CountMin>, load::<TDigest>];
    loaders[usize::from(family) % loaders.len()](format, version, fields)
}

/// A family, a header, and then iterators and chunks.
pub fn chunks(input: &[u8]) -> bool {
    fn load<F: Stored + Exercise>(fields: &mut dyn Source) -> Result<()> {
        let mut held = Contents::<F>::from_header(&fields.bytes()?, &Small)?;
        while let (Ok(iterator), Ok(mut chunk)) = (fields.unsigned(), fields.bytes()) {
            if held.layout() == Layout::Native {
                reseal(&mut chunk);
            }
            _ = held.load_chunk(iterator as i64, &chunk, &Small);
        }
        put_to_use(held);
        Ok(())
    }
    let Some((family, fields)) = input.split_first() else { return false };
    [load::<Bloom>, load::<Cuckoo>][usize::from(family % 2)](&mut Packed(&with_sound_header(
        fields,
    )))
    .is_ok()
}

/// What `DUMP` gives for a sketch, which is also what its file holds.
pub fn payload(input: &[u8]) -> bool {
    fn load<T: Stored + Exercise>(bytes: &[u8]) -> bool {
        let value = storage::payload::read::<T>(bytes, &Small).ok().flatten();
        value.map(Contents::Complete).map(put_to_use).is_some()
    }
    let mut bytes = input.to_vec();
    if let Some((content, checksum)) = bytes.split_last_chunk_mut() {
        *checksum = crc::Crc::<u64>::new(&crc::CRC_64_REDIS).checksum(content).to_le_bytes();
    }
    load::<TopK>(&bytes) || load::<CountMin>(&bytes) || load::<TDigest>(&bytes)
}

/// The blob of `BF.LOAD`.
pub fn blob(input: &[u8]) -> bool {
    let Ok(bloom) = Bloom::from_valkey_blob(input, &Small) else { return false };
    let blob = bloom.valkey_blob().unwrap();
    assert!(Bloom::from_valkey_blob(&blob, &Small).unwrap().valkey_blob() == Some(blob));
    put_to_use(Contents::Complete(bloom));
    true
}

/// A filter file, without its trailer if it has version 2. What can be read must also map.
pub fn file(input: &[u8]) -> bool {
    let bytes = sealed_file(input);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&bytes).unwrap();
    let look_up = |mapped: MappedFilter| items().map(|item| mapped.contains(item)).collect();
    let mapped: io::Result<Vec<bool>> = MappedFilter::open(file).and_then(look_up);
    let mut rest = &bytes[..];
    let Ok(mut filter) = crate::Filter::read_from(&mut rest) else { return false };
    // A stream may go on after a filter, and a mapped file may not.
    if rest.is_empty() {
        assert!(items().map(|item| filter.contains(item)).eq(mapped.unwrap()));
    }
    let mut written = Vec::new();
    filter.write_to(&mut written).unwrap();
    crate::Filter::read_from(&written[..]).unwrap();
    match FilterMut::of(&mut filter) {
        FilterMut::Bloom(bloom) => bloom.0.exercise(),
        FilterMut::Cuckoo(cuckoo) => cuckoo.0.exercise(),
    }
    true
}
