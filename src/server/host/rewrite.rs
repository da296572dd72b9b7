//! The commands that rebuild a value under a key that does not exist.

use std::ffi::CStr;

use super::registry::Value;
use crate::storage::Contents;

/// `emit` gets each command's name, and its words after the key.
pub(super) fn rewrite<T: Value>(contents: &Contents<T>, emit: &mut dyn FnMut(&CStr, &[&[u8]])) {
    if let Contents::Complete(value) = contents
        && let Some((command, words)) = value.as_one_command()
    {
        emit(command, &words.iter().map(Vec::as_slice).collect::<Vec<_>>());
    } else if let Some((command, dump)) = T::LOAD_CHUNK.zip(contents.dump()) {
        for (iterator, chunk) in dump.into_needed_chunks() {
            emit(command, &[iterator.to_string().as_bytes(), &chunk]);
        }
    } else {
        emit(c"RESTORE", &[b"0", &contents.restore_payload()]);
    }
}
