//! The parsers of addresses and of blocklists, on any text.

use crate::rules::address::site;
use crate::rules::{Match, Normalization, Rules};
use crate::{BloomOptions, ListLine, ListReader};

/// Each line is read as an entry, as a question and as a line of a list. Says whether every line
/// could be used.
pub fn lists(input: &[u8]) -> bool {
    let mut reader = ListReader::new();
    let mut is_usable = true;
    for line in input.split(|&byte| byte == b'\n') {
        let is_entry = [false, true].map(|lowercase| check_entry(line, lowercase));
        assert_eq!(is_entry[0], is_entry[1]);
        match reader.read(line) {
            ListLine::Entries(entries) | ListLine::Exceptions(entries) => {
                assert!(entries.iter().all(|entry| check_entry(entry.as_bytes(), false)));
            }
            ListLine::Nothing => {}
            ListLine::Unusable => is_usable = false,
        }
    }
    is_usable
}

/// A replica gets an entry's normal form, and must store what its primary did. Says whether the
/// text is an entry.
fn check_entry(text: &[u8], lowercase: bool) -> bool {
    let plain = Rules::from(Normalization { lowercase, trim: true });
    let form = plain.normal_form(text).unwrap();
    assert_eq!(plain.normal_form(&form).unwrap(), form);

    let options = BloomOptions::new(1, 1e-6).lowercase(lowercase).matching(Match::Address);
    let mut filter = options.build().unwrap();
    filter.insert_all(&["0.0.0.0/1", "::/1", "*.a", "http://a/b/", "a@a"], drop).unwrap();
    // A lookup takes the quick parser where it can, and an explanation takes the full one.
    assert_eq!(filter.contains(text), filter.explain(text).is_some());
    let rules = Rules::of(&filter.stats());
    let Ok(form) = rules.normal_form(text) else {
        assert!(filter.insert(text).is_err() && filter.except(text).is_err());
        _ = site(text);
        return false;
    };
    assert_eq!(rules.normal_form(&form).as_ref(), Ok(&form));
    assert_eq!(site(text), site(&form));
    filter.insert(text).unwrap();
    assert!(filter.contains(text) && filter.contains(&form), "a false negative");
    assert!(filter.except(&form).unwrap() && !filter.contains(text));
    let listed = filter.exceptions().next().unwrap().into_owned();
    assert!(filter.insert(&listed).unwrap() && filter.contains(text));
    true
}
