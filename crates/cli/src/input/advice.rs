//! Warns when items look as if the file was read in the wrong format, and names the option that
//! reads it correctly.
//!
//! Without these warnings the mistake is easy to miss: a filter built from the whole lines of a
//! hosts file or a CSV file builds without error, and then matches nothing.

use std::net::IpAddr;

use rustbloom_sets::console::warn;

use super::Selection;
use super::selection::Purpose;

/// The number of items, from the start of a file, that are used to guess its format.
const SAMPLE_ITEMS: usize = 1000;

type Test = fn(&[u8]) -> bool;

/// File formats in which a whole line is probably not the intended item. The first format that
/// matches most of the sample is reported.
const FORMATS: [(Test, &str); 7] = [
    (is_hosts_entry, "a hosts file; `build --match address` reads it as it is"),
    (|line| matches!(line, [b'{', .., b'}']), "JSON lines; --json-field picks the item"),
    (|line| line.contains(&b'\t'), "fields between tabs; --field or --column picks the item"),
    (is_counted_hash, "HASH:count; --field 1 --delimiter : picks the hashes"),
    (is_annotated, "items with a count or a remark; --field picks the item"),
    (|line| line.contains(&b',') || line.contains(&b';'), "CSV; --column picks the item"),
    (is_barred, "fields between bars; --field or --column with --delimiter '|' picks the item"),
];

const PADDED: &str = "an item has blanks around it, which are part of it; --trim removes them";
const QUOTED: &str = "an item has quotes around it, which are part of it; --column reads CSV";
const RANGE: &str = "it has address ranges, which match no address within them but in a set that is made with --match address";
const RULE: &str = "it has ad-block rules or wildcards, which match no name that they cover but in a \
    set that is made with --match address";
const COMMENTS: &str =
    "it seems to have comments, which are read as items; --comment '#' drops them";
const JOINED_COMMENT: &str = "an item holds the comment mark, which starts a comment only after a \
    blank, so it is kept whole";
const NOT_UTF8: &str =
    "an item is not UTF-8, so it will not match the same text in UTF-8; --encoding decodes it";
const DECOMPOSED: &str = "an item has a letter and its accent as two characters (NFD), so it will not \
    match the usual spelling; `uconv -x nfc` converts it";

/// Inspects the items of one file, and gives each warning at most once.
pub struct Advisor<'a> {
    name: &'a str,
    selection: &'a Selection,
    /// `None` once the sample has been judged, or if an option already picks a part of each line.
    sample: Option<Sample>,
    /// The number of further non-ASCII items whose encoding will be checked.
    encodings_left: usize,
    given: Vec<&'static str>,
}

#[derive(Default)]
struct Sample {
    items: usize,
    comment_lines: usize,
    trailing_comments: usize,
    /// The number of lines that match each of `FORMATS`.
    fits: [usize; FORMATS.len()],
}

impl<'a> Advisor<'a> {
    pub fn new(name: &'a str, selection: &'a Selection) -> Self {
        let sample = (!selection.picks_part()).then(Sample::default);
        Self { name, selection, sample, encodings_left: SAMPLE_ITEMS, given: Vec::new() }
    }

    /// Checks one batch. `text` is the chunk that the batch was split from, and `suspects` is what
    /// [`suspects`] gives for its items.
    pub fn inspect(&mut self, text: &[u8], items: &[&[u8]], suspects: &[&[u8]]) {
        if let Some(sample) = &mut self.sample {
            items.iter().take(SAMPLE_ITEMS - sample.items).for_each(|line| sample.add(line));
            if sample.items == SAMPLE_ITEMS {
                self.judge_sample();
            }
        }
        // A set that matches addresses reads every spelling of one.
        if self.selection.purpose == Purpose::Addresses {
            return;
        }
        suspects.iter().filter_map(|item| fault(item)).for_each(|fault| self.advise(fault));
        if self.encodings_left > 0 && !text.is_ascii() {
            for item in items.iter().filter(|item| !item.is_ascii()).take(self.encodings_left) {
                self.encodings_left -= 1;
                encoding_fault(item).into_iter().for_each(|fault| self.advise(fault));
            }
        }
        if let Some(mark) =
            self.selection.comment.as_ref().filter(|_| self.selection.json_field.is_none())
            && items.iter().any(|item| has_joined_comment(item, mark.as_bytes()))
        {
            self.advise(JOINED_COMMENT);
        }
    }

    /// Warns if the sample matches one of `FORMATS`, or seems to have comments. Call it at the end
    /// of the file too, since the file may be shorter than the sample.
    pub fn judge_sample(&mut self) {
        let Some(sample) = self.sample.take() else { return };
        let entries = sample.items - sample.comment_lines;
        match FORMATS.iter().zip(sample.fits).find(|&(_, fits)| 2 * fits > entries) {
            Some(((_, format), _)) => warn(format!(
                "{}: each whole line is an item, but it looks like {format} (--whole-lines if it is as meant)",
                self.name
            )),
            // If every line begins with `#`, the lines are probably hashtags or colours, not
            // comments.
            None if sample.comment_lines + sample.trailing_comments > 0
                && entries > 0
                && self.selection.comment.is_none() =>
            {
                self.advise(COMMENTS);
            }
            None => {}
        }
    }

    fn advise(&mut self, advice: &'static str) {
        if !self.given.contains(&advice) {
            self.given.push(advice);
            warn(format!("{}: {advice}", self.name));
        }
    }
}

impl Sample {
    fn add(&mut self, line: &[u8]) {
        let line = line.trim_ascii();
        self.items += 1;
        if line.starts_with(b"#") {
            self.comment_lines += 1;
            return;
        }
        self.trailing_comments +=
            usize::from(words(line).nth(1).is_some_and(|it| it.starts_with(b"#")));
        for (fits, (test, _)) in self.fits.iter_mut().zip(FORMATS) {
            *fits += usize::from(test(line));
        }
    }
}

#[inline(always)]
pub fn is_range_or_rule(item: &[u8]) -> bool {
    is_suspect(item) && matches!(fault(item.trim_ascii()), Some(RANGE | RULE))
}

/// The few items that may be ranges or rules, or may get a warning of their own.
pub fn suspects<'a>(items: &[&'a [u8]]) -> Vec<&'a [u8]> {
    items.iter().copied().filter(|item| is_suspect(item)).collect()
}

/// A cheap test for whether [`fault`] could report anything. It runs on every item, so it looks
/// only at the item's first and last bytes.
#[inline(always)]
fn is_suspect(item: &[u8]) -> bool {
    static ODD_FIRST: [bool; 256] = byte_set(b" \t\"|@*");
    static ODD_LAST: [bool; 256] = byte_set(b" \t\xa0");
    static ADDRESS_FIRST: [bool; 256] = byte_set(b"0123456789abcdefABCDEF:");
    let (Some(&first), Some(&last)) = (item.first(), item.last()) else { return false };
    let may_be_range = || match item {
        [.., b'/', _] | [.., b'/', _, _] | [.., b'/', _, _, _] => true,
        // 15 bytes is the length of the shortest range of two IPv4 addresses.
        _ => item.len() >= 15 && first.is_ascii_digit() && item[1..4].contains(&b'.'),
    };
    ODD_FIRST[usize::from(first)] | ODD_LAST[usize::from(last)]
        || ADDRESS_FIRST[usize::from(first)] && may_be_range()
}

const fn byte_set(mut bytes: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    while let [byte, rest @ ..] = bytes {
        (set[*byte as usize], bytes) = (true, rest);
    }
    set
}

/// The warning that applies to a single item, if any.
#[inline(never)]
fn fault(item: &[u8]) -> Option<&'static str> {
    match item {
        // Warn only about single words. In free text the blanks may be intended.
        [b' ' | b'\t', ..] | [.., b' ' | b'\t'] | [.., 0xc2, 0xa0] => {
            (words(item).nth(1).is_none()).then_some(PADDED)
        }
        [b'"', .., b'"'] => Some(QUOTED),
        [b'|', b'|', ..] | [b'@', b'@', b'|', ..] | [b'*', b'.', ..] => Some(RULE),
        _ => is_range(item).then_some(RANGE),
    }
}

fn encoding_fault(item: &[u8]) -> Option<&'static str> {
    let Ok(text) = str::from_utf8(item) else { return Some(NOT_UTF8) };
    let is_accented = |(letter, mark): (char, char)| {
        letter.is_ascii_alphabetic() && ('\u{300}'..='\u{36f}').contains(&mark)
    };
    text.chars().zip(text.chars().skip(1)).any(is_accented).then_some(DECOMPOSED)
}

/// Matches an address range: `10.0.0.0/8`, `2001:db8::/32` or `10.0.0.1-10.0.0.9`.
fn is_range(item: &[u8]) -> bool {
    match item {
        [address @ .., b'/', _] | [address @ .., b'/', _, _] | [address @ .., b'/', _, _, _] => {
            is_address(address) && is_number(&item[address.len() + 1..])
        }
        _ => {
            item.contains(&b'-')
                && item.split(|&byte| byte == b'-').all(|it| is_address(it.trim_ascii()))
        }
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn is_address(word: &[u8]) -> bool {
    str::from_utf8(word).is_ok_and(|text| text.parse::<IpAddr>().is_ok())
}

fn is_number(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_digit)
}

fn is_hosts_entry(line: &[u8]) -> bool {
    let mut words = words(line);
    matches!(words.next(), Some(b"0.0.0.0" | b"127.0.0.1" | b"::" | b"::1" | b"0"))
        && words.next().is_some_and(|name| !is_number(name))
}

fn is_counted_hash(line: &[u8]) -> bool {
    memchr::memchr(b':', line).is_some_and(|colon| {
        colon >= 16
            && line[..colon].iter().all(u8::is_ascii_hexdigit)
            && is_number(&line[colon + 1..])
    })
}

/// Matches an item with an annotation: `address anything`, `item 12`, `12 item` (as from `uniq
/// -c`), or `item ; remark`.
fn is_annotated(line: &[u8]) -> bool {
    match words(line).take(3).collect::<Vec<_>>()[..] {
        [first, second] if is_number(first) || is_number(second) => true,
        [first, second, ..] => {
            !is_range(line) && (is_address(first) || is_range(first) || second == b";")
        }
        _ => false,
    }
}

fn is_barred(line: &[u8]) -> bool {
    line.contains(&b'|') && fault(line) != Some(RULE)
}

/// True if the comment mark is attached to the item's first word. A mark after a slash is ignored,
/// because it starts a URL's fragment. So is a mark after a blank, because it would have been
/// stripped as a comment unless it was quoted.
fn has_joined_comment(item: &[u8], mark: &[u8]) -> bool {
    let is_in_first_word = |at: usize| !item[..=at].iter().any(|it| b"/ \t".contains(it));
    memchr::memchr_iter(mark[0], item)
        .any(|at| item[at..].starts_with(mark) && is_in_first_word(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_rules_quotes_and_padding_are_noticed() {
        let faults = [
            (RANGE, &["10.0.0.0/8", "2001:db8::/128", "::/0", "1.0.0.1-1.0.0.9"][..]),
            (RULE, &["||ads.example^", "@@||ok.example^", "*.example"]),
            (QUOTED, &["\"a\""]),
            (PADDED, &[" a", "a\t", "a\u{a0}"]),
        ];
        for (expected, items) in faults {
            for item in items.iter().map(|it| it.as_bytes()) {
                assert!(is_suspect(item), "{}", item.escape_ascii());
                assert_eq!(fault(item), Some(expected), "{}", item.escape_ascii());
            }
        }
    }

    #[test]
    fn ordinary_items_have_no_fault() {
        for item in ["10.0.0.1", "example.org/8", "2024-01-02", "free text ", "\"", "a-b"] {
            assert_eq!(fault(item.as_bytes()), None, "{item}");
        }
    }
}
