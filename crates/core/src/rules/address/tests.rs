use super::*;
use crate::rules::{Match, Rules};

const RULES: Rules = Rules { matching: Some(Match::Address), ..Rules::NONE };

fn normal_form(entry: &str) -> Option<String> {
    RULES.normal_form(entry.as_bytes()).ok().map(|form| String::from_utf8(form).unwrap())
}

fn candidates(question: &str) -> Vec<String> {
    let mut shapes = Shapes::default();
    for [kind, depth] in (0..10).flat_map(|kind| (0..=DEPTH_MAX).map(move |depth| [kind, depth])) {
        if kind < Kind::Range4 as u8 || depth % 24 == 0 {
            shapes.insert(Shape::from_bytes([kind, depth]).unwrap());
        }
    }
    let mut keys = Vec::new();
    let mut found = Vec::new();
    if let Some(address) = Address::of_question(question.as_bytes(), Paths::Kept, &mut keys) {
        address.candidates(&shapes, &mut keys, |shape, key, keys| {
            found.push((shape.specificity(), shape.spell(&keys[key]).into_owned()));
        });
    }
    found.sort();
    assert!(found.is_sorted_by(|a, b| a.0 < b.0), "two candidates are equally specific");
    found.into_iter().rev().map(|(_, text)| String::from_utf8(text).unwrap()).collect()
}

/// The normal forms are stored, so none of them may change.
#[test]
fn every_spelling_has_one_normal_form() {
    let cases: &[(&str, &[&str])] = &[
        (
            "example.org",
            &[
                "EXAMPLE.Org",
                ".example.org",
                "example.org.",
                " example.org\r",
                "example.org:443",
                "example.org#top",
                "ｅxample。org",
            ],
        ),
        (
            "xn--bcher-kva.example",
            &["Bücher.example", "bu\u{308}cher.example.", "XN--BCHER-KVA.example"],
        ),
        ("xn--fa-hia.example", &["faß.example"]),
        ("xn--0.example", &[]),
        ("_dmarc.a-b.example", &[]),
        ("zip", &[".zip", "ZIP."]),
        ("*.example.org", &["*.Example.org."]),
        (
            "ann@example.org",
            &["Ann@EXAMPLE.org.", "mailto:ann@example.org?subject=a", "ann@example.org:25"],
        ),
        ("émile@xn--bcher-kva.example", &["Émile@bücher.example"]),
        ("srs0=a/b#c@example.org", &["SRS0=a/b#c@example.org"]),
        ("ann@192.0.2.7", &["ann@[192.0.2.7]"]),
        (
            "http://example.org/",
            &[
                "https://example.org",
                "//example.org",
                "example.org/",
                "hxxp://a:b@c@Example.org.:80/?",
                "HTTP:\\\\example.org\\a\\..",
                "http://%65xample.org/#a?b",
            ],
        ),
        (
            "http://example.org/A/b?C=d",
            &["example.org/A/./x/../b?C=d#e", "ftp://example.org:/%41/%2e/b?C=%64"],
        ),
        ("http://example.org/a//b/", &["example.org/a//b/.", "example.org/../a//b/c/%2E%2e"]),
        (
            "http://example.org/%C3%A9%20%2F%25|?%26'%C3%A9",
            &["http://example.org/é %2f%%7C?%26%27é"],
        ),
        ("http://example.org/@ann", &["example.org/@ann"]),
        (
            "http://192.0.2.7/24",
            &["http://0xC0.0.2.7/24", "http://[::ffff:192.0.2.7]/24", "192.0.2.7:80/24"],
        ),
        ("http://8.1.1.1/", &["http://010.001.001.001"]),
        (
            "192.0.2.7",
            &[
                "3221225991",
                "0xc0000207",
                "0300.0.2.07",
                "192.000.002.007",
                "::ffff:192.0.2.7",
                "192.0.2.7:80",
                "192.0.2.7.",
            ],
        ),
        ("10.1.1.1", &["010.001.001.001"]),
        (
            "2001:db8::1",
            &["2001:DB8:0:0::0001", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1%eth0"],
        ),
        (
            "192.0.2.0/24",
            &[
                "192.0.2.7/24",
                "192.0.2.0/255.255.255.0",
                "::ffff:192.0.2.0/120",
                "192.000.002.000/24",
            ],
        ),
        ("192.0.2.7/32", &[]),
        ("2001:db8::/32", &["2001:0db8:1::/32"]),
        ("::ffff:0.0.0.0/96", &["::ffff:0:0/96"]),
    ];
    for &(expected, spellings) in cases {
        for spelling in spellings.iter().chain([&expected]) {
            assert_eq!(normal_form(spelling).as_deref(), Some(expected), "{spelling}");
        }
    }
}

#[test]
fn other_text_is_no_entry() {
    let long_name = "a.".repeat(127) + "a";
    let deep_folder = format!("example.org/{}", "a/".repeat(128));
    for text in [
        "",
        " ",
        ".",
        "*",
        "*.",
        "*.192.0.2.7",
        "a..b",
        "..a",
        "two words",
        "a,b.example",
        "<html>",
        "||example.org^",
        "ex*.org",
        "http://*.example.org/",
        "http://",
        "file:///etc/passwd",
        "a/b",
        "HTTP/1.1 404",
        "example.org/a b",
        "example.org:99999",
        "example.org:x",
        "@example.org",
        "ann@",
        "*@example.org",
        "a b@example.org",
        "Ann <ann@example.org>",
        "ann@example.org/",
        "mailto:example.org",
        "42",
        "192.168.1",
        "1.5",
        "256.0.0.1",
        "192.0.2.0/33",
        "10/8",
        "192.0.2.0/255.0.255.0",
        "::1/129",
        "1:2:3",
        "192.0.2.1-192.0.2.9",
        "a\0b",
        &long_name,
        &deep_folder,
    ] {
        assert_eq!(normal_form(text), None, "{text}");
    }
    assert!(RULES.normal_form(b"b\xfccher.example").is_err());
}

#[test]
fn candidates_run_from_the_most_specific_to_the_least() {
    let host = ["a.example.org", "*.example.org", "example.org", "*.org", "org"];
    let url = ["a.example.org/b/c?d", "a.example.org/b/c", "a.example.org/b/", "a.example.org/"];
    let url = url.map(|key| format!("http://{key}"));
    assert_eq!(
        candidates("https://a.example.org/b/c?d#e"),
        [&url[..], &host.map(String::from)].concat()
    );
    assert_eq!(candidates("\"Ann B\"@a.example.org")[1..], host);
    assert_eq!(candidates("*.example.org"), host[1..]);
    assert_eq!(candidates("http://a$b.example.org")[2..], host[1..]);
    assert_eq!(
        candidates("http://192.0.519"),
        ["http://192.0.2.7/", "192.0.2.7", "192.0.2.0/24", "0.0.0.0/0"]
    );
    assert_eq!(candidates("192.0.2.0/23"), ["0.0.0.0/0"]);
    assert_eq!(candidates("2001:db8:1::/48"), ["2001:db8:1::/48", "2001:d00::/24", "::/0"]);
    assert!(candidates("two words").is_empty());
}

#[test]
fn no_length_hides_a_host() {
    let question = format!("http://{}example.org/{}", "a.".repeat(500), "b/".repeat(100_000));
    let found = candidates(&question);
    assert!(found.len() < 400 && found.contains(&"example.org".into()));
}

#[test]
fn a_site_is_what_all_of_an_items_candidates_share() {
    for (expected, items) in [
        (
            Some("example.org"),
            &["example.org", "*.example.org", "Ann@a.b.example.org", "http://a.example.org./b.c.d"]
                [..],
        ),
        (Some("192.0.2.7"), &["192.0.2.7/32", "http://3221225991/", "::ffff:192.0.2.7"]),
        (Some("[2001:db8::1]"), &["2001:db8:0::1", "http://[2001:db8::1]:80/a.b"]),
        (Some("localhost"), &["root@localhost"]),
        (None, &["org", "*.org", "192.0.2.0/24", "two words"]),
    ] {
        for item in items {
            assert_eq!(site(item.as_bytes()), expected.map(Vec::from), "{item}");
        }
    }
}

/// The `url` crate reads a URL as browsers do.
#[test]
fn a_url_means_what_it_means_to_a_browser() {
    let pieces = [
        "a", "B", "example", ".", ".", "org", "/", "/", "\\", "..", "%2e", "%2F", "%41", "%", "?",
        "#", "@", ":", "80", "1", "0x", "é", "ß", "。", "[::1]", "-", "_", "$", "'", "|", "=",
        "a b",
    ];
    let mut random = fastrand::Rng::with_seed(28);
    let mut compared = 0;
    for _ in 0..100_000 {
        let text: String =
            (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = format!("https://{text}");
        let Ok(url) = url::Url::parse(&text) else { continue };
        let host = url.host_str().unwrap();
        // The DNS has no name with an empty label.
        if host.split('.').all(|label| !label.is_empty()) {
            let plainly =
                format!("http://{host}{}?{}", url.path(), url.query().unwrap_or_default());
            let found = candidates(&text);
            assert!(!found.is_empty() && found == candidates(&plainly), "{text}: {found:?}");
            compared += 1;
        }
    }
    assert!(compared > 20_000, "{compared}");
}

#[test]
fn the_quick_parser_agrees_with_the_full_one() {
    let usual = ["a", "example", "b-1", ".", "org", "/", "abcdefghijklmnopqrstuvwxyz"];
    let rare = ["..", "/.", "A", "1", "?", "?a", "#", "%41", "\\", "@", ":", " ", "é", "\0", "_"];
    let mut random = fastrand::Rng::with_seed(29);
    let mut compared = 0;
    for _ in 0..200_000 {
        let mut text = String::from(["", "http://", "https://"][random.usize(..3)]);
        text += ["", "a.org", "a.org/"][random.usize(..3)];
        for _ in 0..random.usize(..20) {
            let pieces = if random.u8(..8) == 0 { &rare[..] } else { &usual };
            text += pieces[random.usize(..pieces.len())];
        }
        for paths in [Paths::Kept, Paths::Lowercased, Paths::Ignored] {
            let mut quick = b"earlier.".to_vec();
            let mut full = quick.clone();
            if let Some(address) = usual::parse(text.as_bytes(), paths, &mut quick) {
                let expected = Address::parse(text.as_bytes(), Role::Question, paths, &mut full);
                assert_eq!((Some(address), quick), (expected, full), "{text}");
                compared += 1;
            }
        }
    }
    assert!(compared > 50_000, "{compared}");
}
