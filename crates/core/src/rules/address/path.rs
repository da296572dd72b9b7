//! A URL's path and query in their one spelling.
//!
//! The `url` crate follows a living standard, which has changed the bytes that it escapes. These
//! bytes are hashed and stored, so their rules are fixed here instead.

/// Bytes that mean something else when they are not escaped.
const RESERVED_IN_PATH: &[u8] = b"%/?#\\";
const RESERVED_IN_QUERY: &[u8] = b"%#&=+";

/// Appends what follows the host, less the fragment. Returns where the path ends in `to`.
pub(super) fn append(text: &[u8], to: &mut Vec<u8>) -> usize {
    let text = &text[..memchr::memchr(b'#', text).unwrap_or(text.len())];
    let (path, query) = text.split_at(memchr::memchr(b'?', text).unwrap_or(text.len()));
    append_path(path, to);
    let path_end = to.len();
    if query.len() > 1 {
        append_escaped(query, RESERVED_IN_QUERY, to);
    }
    path_end
}

/// As in a browser, a backslash is a slash, and `.` and `..` are resolved.
fn append_path(path: &[u8], to: &mut Vec<u8>) {
    let root = to.len();
    to.push(b'/');
    let path = path.get(1..).unwrap_or_default();
    let has_dot_segment = path.starts_with(b".")
        || path
            .iter()
            .zip(path.iter().skip(1))
            .fold(false, |found, it| found | (it == (&b'/', &b'.')));
    if !has_dot_segment && is_as_stored(path) {
        return to.extend_from_slice(path);
    }
    let mut segments = path.split(|byte| matches!(byte, b'/' | b'\\')).peekable();
    while let Some(segment) = segments.next() {
        let start = to.len();
        append_escaped(segment, RESERVED_IN_PATH, to);
        match &to[start..] {
            b"." => to.truncate(start),
            b".." => {
                let parent = memchr::memrchr(b'/', &to[root..start - 1]).unwrap_or(0);
                to.truncate(root + parent + 1);
            }
            _ => to.extend(segments.peek().map(|_| b'/')),
        }
    }
}

/// It has no early exit, so that it is vectorised.
#[inline]
fn is_as_stored(text: &[u8]) -> bool {
    text.iter().fold(true, |all, &it| all & it.is_ascii_graphic() & (it != b'%') & (it != b'\\'))
}

/// Escapes every byte that is not printable ASCII, and decodes every other escape but those of
/// `reserved`.
fn append_escaped(mut text: &[u8], reserved: &[u8], to: &mut Vec<u8>) {
    if is_as_stored(text) {
        return to.extend_from_slice(text);
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|it| it as u8);
    while let [first, rest @ ..] = text {
        let decoded = match *text {
            [b'%', high, low, ..] => digit(high).zip(digit(low)).map(|(high, low)| high << 4 | low),
            _ => None,
        };
        let byte = decoded.unwrap_or(*first);
        text = if decoded.is_some() { &rest[2..] } else { rest };
        if !byte.is_ascii_graphic() || (*first == b'%' && reserved.contains(&byte)) {
            let hex = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
            to.extend([b'%', hex(byte >> 4), hex(byte & 15)]);
        } else {
            to.push(byte);
        }
    }
}
