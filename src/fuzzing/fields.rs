//! Repairs the checksums in files, and in RDB fields as the core's `storage/in_memory.rs` lays them out.

use xxhash_rust::xxh3::xxh3_64;

use crate::base::checked_file::Checksums;
use crate::storage::is_native_header;

/// The fields, with the checksum repaired if the first field is a native header.
pub(super) fn with_sound_header(fields: &[u8]) -> Vec<u8> {
    let mut fields = fields.to_vec();
    if let Some((len, rest)) = fields.split_first_chunk_mut()
        && let Some(header) =
            rest.get_mut(..u32::from_le_bytes(*len) as usize).filter(|it| is_native_header(it))
    {
        reseal(header);
    }
    fields
}

/// A file of version 1 with its checksum repaired, or the content of a later one with its trailer.
pub(super) fn sealed_file(input: &[u8]) -> Vec<u8> {
    let Some((start @ [.., 2, _, _, _], fields)) = input.split_first_chunk::<12>() else {
        let mut bytes = input.to_vec();
        reseal(&mut bytes);
        return bytes;
    };
    let content = [&start[..], &with_sound_header(fields)].concat();
    let mut checksums = Checksums::default();
    checksums.update(&content);
    [content, checksums.into_trailer()].concat()
}

/// Repairs the checksum at the end, so that corrupt input reaches the checks behind it.
pub(super) fn reseal(frame: &mut [u8]) {
    if let Some((content, checksum)) = frame.split_last_chunk_mut() {
        *checksum = xxh3_64(content).to_le_bytes();
    }
}
