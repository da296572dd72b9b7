//! Many items in one string: `LINES blob` or `WIDTH n blob`.

use super::{Argument, ErrorReply, Outcome};

const ITEMS_MAX: usize = 10_000_000;
const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy)]
pub(crate) struct Blob<'a> {
    bytes: &'a [u8],
    /// `None` for lines.
    width: Option<usize>,
    /// The length of the reply. Empty lines get an answer too, although they are not items.
    pub(crate) answers: usize,
}

/// Detects UTF-16 by its byte order mark, or by two characters that each have a zero byte on the
/// same side.
fn is_utf16(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [1..=127, 0, 1..=127, 0, ..]
            | [0, 1..=127, 0, 1..=127, ..]
    )
}

impl<'a> Blob<'a> {
    /// Reads the words after the key. Returns those that follow the blob too.
    pub(crate) fn parse<W: Argument>(words: &'a [W]) -> Outcome<(Self, &'a [W])> {
        let (blob, rest) = match words {
            [form, blob, rest @ ..] if form.is("LINES") => (Self::of_lines(blob.as_ref())?, rest),
            [form, width, blob, rest @ ..] if form.is("WIDTH") => {
                let width =
                    width.within(1..=usize::MAX).ok_or("ERR WIDTH must be a positive integer")?;
                let bytes = blob.as_ref();
                let len = bytes.len();
                if len % width != 0 {
                    return Err(format!(
                        "ERR {len} bytes do not divide into items of WIDTH {width}"
                    )
                    .into());
                }
                (Self { bytes, width: Some(width), answers: len / width }, rest)
            }
            [form, ..] if !form.is("WIDTH") && !form.is("LINES") => {
                return Err("ERR LINES or WIDTH expected".into());
            }
            _ => return Err(ErrorReply::Arity),
        };
        if blob.answers > ITEMS_MAX {
            return Err(format!(
                "ERR {} items are too many: the limit is {ITEMS_MAX}",
                blob.answers
            )
            .into());
        }
        Ok((blob, rest))
    }

    fn of_lines(bytes: &'a [u8]) -> Outcome<Self> {
        if is_utf16(bytes) {
            return Err(
                "ERR the text is UTF-16: convert it to UTF-8, or use WIDTH for binary items".into(),
            );
        }
        let text = bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes);
        let unended = text.last().is_some_and(|&last| last != b'\n');
        let answers = memchr::memchr_iter(b'\n', text).count() + usize::from(unended);
        Ok(Self { bytes, width: None, answers })
    }

    /// The blob's lines or fixed-width pieces, one for each answer.
    fn pieces(&self) -> Pieces<'a> {
        let text = self.bytes.strip_prefix(UTF8_BOM).filter(|_| self.width.is_none());
        Pieces { rest: text.unwrap_or(self.bytes), width: self.width }
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        Items(self.pieces())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items().next().is_none()
    }

    /// The reply, from a `1` or a `0` for each item. Items beyond `flags` get `0`.
    pub(crate) fn reply(&self, flags: Vec<u8>) -> Vec<u8> {
        if flags.len() == self.answers {
            return flags;
        }
        if flags.is_empty() {
            return vec![b'0'; self.answers];
        }
        let mut flags = flags.into_iter();
        self.pieces()
            .map(|piece| if piece.is_empty() { None } else { flags.next() }.unwrap_or(b'0'))
            .collect()
    }

    /// The form and the part of the blob that replicate its first `items` items.
    pub(crate) fn replication_args(&self, items: usize) -> (Vec<String>, &'a [u8]) {
        let mut taken = Items(self.pieces());
        taken.by_ref().take(items).for_each(drop);
        let form = self
            .width
            .map_or(vec!["LINES".into()], |width| vec!["WIDTH".into(), width.to_string()]);
        (form, &self.bytes[..self.bytes.len() - taken.0.rest.len()])
    }
}

/// Skips empty lines by hand, because `Iterator::filter` is not inlined into a SIMD kernel.
struct Items<'a>(Pieces<'a>);

impl<'a> Iterator for Items<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let piece = self.0.next()?;
            if !piece.is_empty() {
                return Some(piece);
            }
        }
    }
}

struct Pieces<'a> {
    rest: &'a [u8],
    width: Option<usize>,
}

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        if let Some(width) = self.width {
            return self.rest.split_off(..width);
        }
        if self.rest.is_empty() {
            return None;
        }
        let (line, rest) = self.rest.split_at(crate::cpu::line_length(self.rest));
        self.rest = rest.get(1..).unwrap_or_default();
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    }
}
