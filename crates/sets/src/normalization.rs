//! Trims and lowercases items. A set's description records which of the two apply, so these rules
//! are part of the stored format and must not change.

#[derive(Clone, Copy, Default, PartialEq, Eq)]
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

    /// Appends the normalized item to `to`. Valid UTF-8 follows Unicode's rules for white space and
    /// case, and other bytes follow ASCII's.
    #[inline]
    pub fn append(self, item: &[u8], to: &mut Vec<u8>) {
        if self.is_none() { to.extend_from_slice(item) } else { self.append_changed(item, to) }
    }

    fn append_changed(self, mut item: &[u8], to: &mut Vec<u8>) {
        if !item.is_ascii()
            && let Ok(text) = str::from_utf8(item)
        {
            let text = if self.trim { text.trim() } else { text };
            return match self.lowercase {
                true => to.extend_from_slice(text.to_lowercase().as_bytes()),
                false => to.extend_from_slice(text.as_bytes()),
            };
        }
        // `trim_ascii` would keep a vertical tab, which Unicode counts as white space.
        while self.trim
            && let [b'\t'..=b'\r' | b' ', rest @ ..] | [rest @ .., b'\t'..=b'\r' | b' '] = item
        {
            item = rest;
        }
        let start = to.len();
        to.extend_from_slice(item);
        if self.lowercase {
            to[start..].make_ascii_lowercase();
        }
    }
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
