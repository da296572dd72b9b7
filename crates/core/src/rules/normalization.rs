//! Trims and lowercases items. The result is what a filter hashes, so both steps are part of the
//! stored format and must not change.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Normalization {
    pub trim: bool,
    pub lowercase: bool,
}

impl Normalization {
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        Self { trim: self.trim || other.trim, lowercase: self.lowercase || other.lowercase }
    }

    pub fn apply(self, item: &[u8]) -> Cow<'_, [u8]> {
        let item = if self.trim { trimmed(item) } else { item };
        if !self.lowercase || item.iter().all(|it| it.is_ascii() && !it.is_ascii_uppercase()) {
            return item.into();
        }
        let mut lowered = Vec::with_capacity(item.len());
        append_lowercase(item, &mut lowered);
        lowered.into()
    }

    /// Appends the normalized item to `to`. Valid UTF-8 follows Unicode's rules for white space and
    /// case, and other bytes follow ASCII's.
    #[inline]
    pub fn append(self, item: &[u8], to: &mut Vec<u8>) {
        if self.is_none() { to.extend_from_slice(item) } else { self.append_changed(item, to) }
    }

    fn append_changed(self, item: &[u8], to: &mut Vec<u8>) {
        let item = if self.trim { trimmed(item) } else { item };
        if self.lowercase { append_lowercase(item, to) } else { to.extend_from_slice(item) }
    }
}

#[inline]
pub(super) fn trimmed(mut item: &[u8]) -> &[u8] {
    // `trim_ascii` would keep a vertical tab, which Unicode counts as white space.
    while let [b'\t'..=b'\r' | b' ', rest @ ..] | [rest @ .., b'\t'..=b'\r' | b' '] = item {
        item = rest;
    }
    match item {
        [0x80..=0xff, ..] | [.., 0x80..=0xff] => {
            str::from_utf8(item).map_or(item, |it| it.trim().as_bytes())
        }
        _ => item,
    }
}

#[inline]
pub(super) fn append_lowercase(item: &[u8], to: &mut Vec<u8>) {
    if !item.is_ascii()
        && let Ok(text) = str::from_utf8(item)
    {
        return to.extend_from_slice(text.to_lowercase().as_bytes());
    }
    to.extend(item.iter().map(u8::to_ascii_lowercase));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf8_follows_unicode_and_other_bytes_follow_ascii() {
        let cases: [(&[u8], &[u8]); 3] = [
            (b"\x0b A B\r", b"a b"),
            ("\u{a0}ÉΣ\u{2003}".as_bytes(), "éς".as_bytes()),
            (b" \xc9A\xa0\t", b"\xc9a\xa0"),
        ];
        for (item, expected) in cases {
            let mut items = b"KEPT".to_vec();
            Normalization { trim: true, lowercase: true }.append(item, &mut items);
            assert_eq!(items, [b"KEPT", expected].concat());
        }
    }
}
