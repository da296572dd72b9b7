//! Filters that match addresses, beside a naive matcher that compares every entry with every
//! question and parses nothing.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use rustbloom::{BloomFilter, BloomOptions, Match, Reason, StaticOptions};

use crate::common::assert_rate;

/// Each label in ASCII and as a person might write it.
const LABELS: [[&str; 2]; 4] =
    [["a", "A"], ["b-1", "B-1"], ["org", "oRG"], ["xn--bcher-kva", "Bücher"]];

#[derive(Clone, PartialEq, Eq, Hash)]
enum Host {
    /// Indexes into `LABELS`, from the top-level domain down.
    Name(Vec<usize>),
    /// Whether it is IPv6, and its bits from the top.
    Ip(bool, u128),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Item {
    Host(Host),
    Wildcard(Vec<usize>),
    Range(bool, u128, u32),
    Mailbox(char, Host),
    Url { host: Host, folders: Vec<char>, page: Option<char>, query: Option<char> },
}

fn name(random: &mut Rng, fewest: usize) -> Vec<usize> {
    // Deep names share their labels, or they would never meet.
    let label = |depth: usize| random.usize(..if depth < 4 { LABELS.len() } else { 1 });
    let most = [3, 4, 4, 10][fewest % 4];
    (0..most).map(label).collect::<Vec<_>>()[..fewest.clamp(1, most)].to_vec()
}

fn host(random: &mut Rng) -> Host {
    let is_v6 = random.bool();
    let bits =
        0x2001 << 112 | u128::from(random.u8(..16)) << 104 | u128::from(random.u8(..4)) << 96;
    let labels = random.usize(1..12);
    if random.u8(..4) == 0 { Host::Ip(is_v6, bits) } else { Host::Name(name(random, labels)) }
}

fn item(random: &mut Rng) -> Item {
    let letter = |random: &mut Rng| random.char('x'..='y');
    match (random.u8(..8), host(random)) {
        (0, Host::Name(labels)) => Item::Wildcard(labels),
        (0 | 1, Host::Ip(is_v6, bits)) => {
            let length = random.u32(19..32);
            Item::Range(is_v6, bits >> (128 - length) << (128 - length), length)
        }
        (..3, host) => Item::Host(host),
        (3, host) => Item::Mailbox(letter(random), host),
        (_, host) => Item::Url {
            host,
            folders: (0..[0, 1, 2, 5][random.usize(..4)])
                .map(|at| if at < 2 { letter(random) } else { 'z' })
                .collect(),
            page: random.bool().then(|| letter(random)),
            query: (random.u8(..3) == 0).then(|| letter(random)),
        },
    }
}

fn one_of(random: &mut Rng, texts: &[&str]) -> String {
    texts[random.usize(..texts.len())].into()
}

fn spell_host(random: &mut Rng, host: &Host, needs_brackets: bool) -> String {
    let (open, close) = if needs_brackets { ("[", "]") } else { ("", "") };
    match *host {
        Host::Name(ref labels) => {
            let labels: Vec<_> =
                labels.iter().rev().map(|&it| one_of(random, &LABELS[it])).collect();
            labels.join(".") + &one_of(random, &["", "", "."])
        }
        Host::Ip(true, bits) => {
            let groups = Ipv6Addr::from(bits).segments().map(|it| format!("{it:04X}")).join(":");
            format!(
                "{open}{}{close}",
                one_of(random, &[&groups, &Ipv6Addr::from(bits).to_string()])
            )
        }
        Host::Ip(false, bits) => {
            let number = (bits >> 96) as u32;
            let dotted = Ipv4Addr::from(number).to_string();
            let mapped = format!("{open}::ffff:{dotted}{close}");
            one_of(random, &[&dotted, &mapped, &number.to_string(), &format!("{number:#x}")])
        }
    }
}

fn spell(random: &mut Rng, item: &Item) -> String {
    match item {
        Item::Host(host) if random.bool() => spell_host(random, host, true) + ":8080",
        Item::Host(host) => spell_host(random, host, false),
        Item::Wildcard(labels) => {
            format!("*.{}", spell_host(random, &Host::Name(labels.clone()), false))
        }
        &Item::Range(true, bits, length) => format!("{}/{length}", Ipv6Addr::from(bits)),
        &Item::Range(false, bits, length) => {
            format!("{}/{length}", Ipv4Addr::from((bits >> 96) as u32))
        }
        Item::Mailbox(user, host) => {
            let user = if random.bool() { user.to_ascii_uppercase() } else { *user };
            format!("{user}@{}", spell_host(random, host, true))
        }
        Item::Url { host, folders, page, query } => {
            let mut url = one_of(random, &["http://", "HTTPS://", "ftp://ann:secret@", "//"]);
            url += &(spell_host(random, host, true) + &one_of(random, &["/", ":443/", "/a/../"]));
            url.extend(folders.iter().flat_map(|&folder| [folder, '/']).chain(*page));
            url.extend(query.iter().flat_map(|&query| ['?', query]));
            url + &one_of(random, &["", "#x/y?z"])
        }
    }
}

/// How specific the entry is, if it covers the question.
fn covers(entry: &Item, question: &Item) -> Option<usize> {
    let (Item::Host(host) | Item::Mailbox(_, host) | Item::Url { host, .. }) = question else {
        unreachable!("questions are single addresses")
    };
    match (entry, host, question) {
        _ if entry == question => Some(1000),
        (Item::Host(Host::Name(parent)), Host::Name(name), _) => {
            name.starts_with(parent).then_some(2 * parent.len())
        }
        (Item::Wildcard(parent), Host::Name(name), _) => {
            (name.starts_with(parent) && name != parent).then_some(2 * parent.len() + 1)
        }
        (Item::Host(address), _, _) => (address == host).then_some(200),
        (&Item::Range(is_v6, first, length), &Host::Ip(is_too, bits), _) => {
            (is_v6 == is_too && (first ^ bits).leading_zeros() >= length).then_some(length as usize)
        }
        (
            Item::Url { host: own, folders: parents, page: own_page, query: None },
            _,
            Item::Url { folders, page, .. },
        ) if own == host => match own_page {
            Some(_) => (parents == folders && own_page == page).then_some(900),
            None => folders.starts_with(parents).then_some(300 + parents.len()),
        },
        _ => None,
    }
}

/// Each entry is true, and each exception false.
fn naive_answer(list: &HashMap<Item, bool>, question: &Item) -> bool {
    let covering =
        list.iter().filter_map(|(entry, &is_entry)| Some((covers(entry, question)?, is_entry)));
    covering.max().is_some_and(|(_, is_entry)| is_entry)
}

fn assert_agrees(filter: &BloomFilter, list: &HashMap<Item, bool>, random: &mut Rng) -> usize {
    let is_question = |it: &Item| !matches!(it, Item::Wildcard(_) | Item::Range(..));
    let questions: Vec<Item> =
        (0..1000).map(|_| item(random)).chain(list.keys().cloned()).filter(is_question).collect();
    let texts: Vec<String> = questions.iter().map(|it| spell(random, it)).collect();
    let mut answers = Vec::new();
    filter.contains_all(&texts, |answer| answers.push(answer));
    for ((question, text), &answer) in questions.iter().zip(&texts).zip(&answers) {
        assert_eq!(answer, naive_answer(list, question), "{text}");
        assert_eq!(filter.contains(text), answer, "{text}");
        assert_eq!(matches!(filter.explain(text), Some(Reason::Entry(_))), answer, "{text}");
    }
    answers.iter().filter(|&&answer| answer).count() * 100 / answers.len()
}

#[test]
fn answers_are_those_of_a_naive_matcher() {
    let mut percents = Vec::new();
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let first: Vec<Item> = (0..random.usize(..60)).map(|_| item(random)).collect();
        let texts: Vec<String> = first.iter().map(|it| spell(random, it)).collect();
        let mut filter = if seed % 2 == 0 {
            let mut filter = BloomOptions::new(10, 1e-9).matching(Match::Address).build().unwrap();
            filter.insert_all(&texts, drop).map(|()| filter).unwrap()
        } else {
            let mut builder = StaticOptions::new(2e-8).matching(Match::Address).builder().unwrap();
            builder.insert_all(&texts).unwrap();
            builder.build().unwrap()
        };
        let mut list: HashMap<Item, bool> = first.iter().map(|it| (it.clone(), true)).collect();
        let mut known = first;
        for _ in 0..3 {
            percents.push(assert_agrees(&filter, &list, random));
            for _ in 0..40 {
                known.push(item(random));
                let item = known[random.usize(..known.len())].clone();
                let text = spell(random, &item);
                let is_entry = random.bool();
                let is_new = if is_entry { filter.insert(&text) } else { filter.except(&text) };
                assert_eq!(is_new, Ok(list.insert(item, is_entry) != Some(is_entry)), "{text}");
            }
            let mut file = Vec::new();
            filter.write_to(&mut file).unwrap();
            filter = BloomFilter::read_from(&file[..]).unwrap();
            assert_eq!(
                filter.exceptions().count(),
                list.values().filter(|is_entry| !**is_entry).count()
            );
        }
    }
    let mean = percents.iter().sum::<usize>() / percents.len();
    assert!((20..80).contains(&mean), "{mean}% of the answers are yes");
}

/// Entries of every shape, so that a deep URL takes all the probes there are.
fn entries_of_every_shape() -> impl Iterator<Item = String> {
    (0..30_000).map(|number| {
        let depth = number / 5 % 10;
        match number % 5 {
            0 => format!("{}n{number}.example", "a.".repeat(depth)),
            1 => format!("*.{}n{number}.example", "a.".repeat(depth)),
            2 => format!("http://n{number}.example/{}", "a/".repeat(depth)),
            3 => format!("http://n{number}.example/a"),
            _ => format!("http://n{number}.example/a?b"),
        }
    })
}

#[test]
fn the_error_rate_holds_for_whole_lookups_of_deep_urls() {
    const RATE: f64 = 0.01;
    const QUESTIONS: u64 = 200_000;
    let mut builder =
        StaticOptions::new(RATE).nonscaling(true).matching(Match::Address).builder().unwrap();
    builder.insert_all(entries_of_every_shape()).unwrap();
    let filled = |capacity, expansion| {
        let options = BloomOptions::new(capacity, RATE).expansion(expansion);
        let mut filter = options.matching(Match::Address).build().unwrap();
        filter.insert_iter(entries_of_every_shape(), drop).map(|()| filter).unwrap()
    };
    for (name, filter) in [
        ("static", builder.build().unwrap()),
        ("full", filled(20_400, 0)),
        ("grown", filled(10, 2)),
    ] {
        let questions = (0..QUESTIONS).map(|it| {
            format!("https://{}q{it}.example/{}page?query", "a.".repeat(20), "b/".repeat(30))
        });
        let mut hits = 0;
        filter.contains_iter(questions, |found| hits += u64::from(found));
        assert_rate(hits, QUESTIONS, RATE, name);
        let stats = filter.stats();
        assert_eq!(stats.error_rate, RATE);
        let measured = hits as f64 / QUESTIONS as f64;
        assert!(
            (0.8..1.25).contains(&(measured / stats.estimated_error_rate)),
            "{name}: {measured}, {stats:?}"
        );
    }
}

#[test]
fn ranges_and_top_level_domains_have_no_false_positives() {
    let mut filter = BloomOptions::new(10, 0.25).matching(Match::Address).build().unwrap();
    let entries = (0..5000_u32).flat_map(|it| {
        [
            format!("{}/31", Ipv4Addr::from(it * 4)),
            format!("{}/32", Ipv4Addr::from(it * 4 + 2)),
            format!("t{it}"),
        ]
    });
    filter.insert_iter(entries, |is_new| assert!(is_new)).unwrap();
    filter.insert_iter((0..100).map(|it| format!("ann{it}@a.example")), drop).unwrap();
    for number in 0..20_000_u32 {
        assert_eq!(filter.contains(Ipv4Addr::from(number)), number % 4 < 3);
        assert_eq!(filter.contains(format!("www.a.t{number}")), number < 5000);
    }
}

#[test]
fn a_million_static_domains_take_at_most_26_bits_each() {
    let mut builder = StaticOptions::new(1e-6).matching(Match::Address).builder().unwrap();
    builder.insert_all((0..1_000_000).map(|it| format!("host-{it}.example"))).unwrap();
    assert!(builder.build().unwrap().stats().bytes <= 26 * 1_000_000 / 8);
}

#[test]
fn a_static_filter_has_the_same_bytes_in_any_order() {
    let mut entries: Vec<String> = entries_of_every_shape().take(500).collect();
    let files = [1, 2].map(|seed| {
        Rng::with_seed(seed).shuffle(&mut entries);
        let mut builder = StaticOptions::new(0.01).matching(Match::Address).builder().unwrap();
        builder.insert_all(entries.iter().chain(&entries[..100])).unwrap();
        assert_eq!(
            builder.insert("two words").unwrap_err().kind(),
            std::io::ErrorKind::InvalidInput
        );
        let mut file = Vec::new();
        builder.build().unwrap().write_to(&mut file).map(|()| file).unwrap()
    });
    assert!(files[0] == files[1]);
}

#[test]
fn only_lowercase_makes_paths_ignore_case() {
    for lowercase in [false, true] {
        let mut filter = BloomOptions::new(10, 1e-9)
            .matching(Match::Address)
            .lowercase(lowercase)
            .build()
            .unwrap();
        filter.insert("http://ΟΔΟΣ.example/Page?É").unwrap();
        assert!(filter.contains("οδοσ.example/%50age?%c3%89"));
        assert_eq!(filter.contains("οδοσ.example/pAGE?É"), lowercase);
    }
}
