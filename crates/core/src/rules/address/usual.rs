//! A quick parser for the usual question: a URL or a name that is in its normal form already.
//!
//! It gives up on anything else, and must otherwise agree with the full parser.

use super::marks::{BLOCK_BYTES, block_at, first, pad};
use super::{Address, Form, Paths};
use crate::cpu::match_mask;

/// One bit for each byte that `is_set` picks. The loop is vectorised.
#[inline(always)]
fn mask_by(block: &[u8; BLOCK_BYTES], is_set: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; BLOCK_BYTES];
    flags
        .iter_mut()
        .zip(block)
        .for_each(|(flag, &byte)| *flag = if is_set(byte) { 0xff } else { 0 });
    match_mask(&flags, [0xff])
}

/// After a failure the caller drops what was appended to `keys`.
#[inline(always)]
pub(super) fn parse(text: &[u8], paths: Paths, keys: &mut Vec<u8>) -> Option<Address> {
    let head: &[u8; 8] = text.first_chunk()?;
    let scheme_len =
        8 * usize::from(head == b"https://") + 7 * usize::from(head[..7] == *b"http://");
    let text = &text[scheme_len..];
    let start = keys.len();
    // Without its path, a URL of any length needs only one block.
    keys.extend_from_slice(if paths == Paths::Ignored {
        &text[..text.len().min(BLOCK_BYTES)]
    } else {
        text
    });
    let end = keys.len();
    pad(keys);

    let block = block_at(keys, start);
    let is_in_name =
        |it: u8| it.is_ascii_lowercase() | it.is_ascii_digit() | (it == b'-') | (it == b'.');
    let host_len = mask_by(block, is_in_name).trailing_ones() as usize;
    let dots = match_mask(block, *b".") & first(host_len);
    let last_label = dots.checked_ilog2()? as usize + 1;
    let has_empty_label = dots & (dots << 1 | 1) != 0;
    let is_whole = host_len == text.len() || text[host_len] == b'/' && scheme_len > 0;
    if host_len == BLOCK_BYTES
        || has_empty_label
        || !block[last_label].is_ascii_lowercase()
        || !is_whole
    {
        return None;
    }
    let host = start..start + host_len;
    if paths == Paths::Ignored || scheme_len == 0 {
        keys.truncate(host.end);
        return Some(Address { form: Form::Host, key: host.clone(), host, network: None });
    }
    let path_end = path_end(keys, host.end, end).filter(|_| paths == Paths::Kept)?;
    keys.truncate(end);
    Some(Address { form: Form::Url { path_end }, key: start..end, host, network: None })
}

/// `None` unless the path and the query are as they would be stored.
#[inline(always)]
fn path_end(padded: &[u8], start: usize, end: usize) -> Option<usize> {
    let is_special = |it: u8| !it.is_ascii_graphic() | (it == b'%') | (it == b'#') | (it == b'\\');
    let mut faults = 0;
    let mut path_end = end;
    let mut at = start;
    while at < end {
        let block = block_at(padded, at);
        let dot_segments = match_mask(block, *b"/") & match_mask(block_at(padded, at + 1), *b".");
        faults |= (mask_by(block, is_special) | dot_segments) & first(end - at);
        let query = match_mask(block, *b"?").trailing_zeros() as usize;
        path_end = path_end.min(if query < BLOCK_BYTES { at + query } else { end });
        at += BLOCK_BYTES;
    }
    // An empty path gets a slash, and an empty query loses its mark.
    (faults == 0 && start < end && path_end + 1 != end).then_some(path_end)
}
