//! The syntaxes in which blocklists are published.

use rustbloom::{ListLine, ListReader};

/// The entries of a list, with `@` before each exception, and `?` for each line that is unusable.
fn read(list: &str) -> String {
    let mut reader = ListReader::new();
    let words = list.lines().flat_map(|line| match reader.read(line) {
        ListLine::Nothing => Vec::new(),
        ListLine::Entries(entries) => entries,
        ListLine::Exceptions(entries) => entries.iter().map(|it| format!("@{it}")).collect(),
        ListLine::Unusable => vec!["?".into()],
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn bare_entries() {
    let list = "\u{feff}# A title\n\nA.example.\n.b.example # why\n*.c.example\r\nzip\nann@d.example\n\
        https://e.example/a#b\n192.0.2.0/24 ; SBL1\n198.51.100.7\t12\n; more\n// and more\n2001:db8::/32";
    let expected = "a.example b.example *.c.example zip ann@d.example http://e.example/a 192.0.2.0/24 \
        198.51.100.7 2001:db8::/32";
    assert_eq!(read(list), expected);
}

#[test]
fn a_span_of_addresses_becomes_ranges() {
    assert_eq!(read("10.0.0.1-10.0.0.4"), "10.0.0.1/32 10.0.0.2/31 10.0.0.4/32");
    assert_eq!(read("001.002.004.000 - 001.002.007.255\n::-::3"), "1.2.4.0/22 ::/126");
    assert_eq!(read("0.0.0.0-255.255.255.255\n10.0.0.9-10.0.0.1\n10.0.0.1-::1"), "0.0.0.0/0 ? ?");
}

#[test]
fn a_columns_title_is_no_top_level_domain() {
    assert_eq!(read("Email\nann@a.example\nemail"), "? ann@a.example email");
}

#[test]
fn hosts_files() {
    let frame = "127.0.0.1 localhost localhost.localdomain\n127.0.0.1 local\n255.255.255.255 broadcasthost\n\
        ::1 ip6-localhost\nfe80::1%lo0 localhost\nff02::1 ip6-allnodes\n0.0.0.0 0.0.0.0";
    assert_eq!(read(frame), "");
    let list = "0.0.0.0 a.example\tb.example # c.example\n:: d.example#e f.example\n0 g.example\n127.0.0.1 localhost h.example";
    assert_eq!(read(list), "a.example b.example d.example g.example h.example");
    assert_eq!(read("0.0.0.0 ip6-ads.example"), "ip6-ads.example");
    assert_eq!(read("127.0.0.1 laptop\n192.0.2.7 a.example"), "? ?");
}

#[test]
fn ad_block_rules() {
    let list = "[Adblock Plus 2.0]\n! Title\n||a.example^\n||b.example^$important\n||*.c.example^|\n\
        @@||ok.a.example^ # why\n||192.0.2.7^\n||zip^\n##.banner";
    assert_eq!(read(list), "a.example b.example *.c.example @ok.a.example 192.0.2.7 zip");
    for narrower in [
        "||a.example^$third-party",
        "||a.example^$badfilter",
        "@@||a.example^$domain=b.example",
        "||a.example/ads^",
        "||a.example",
        "||ads.^",
        "||ad*.example^",
        "a.example##.banner",
        "a.example#@#div",
        "a.example#@?#div:has(.ad)",
        "a.example#@$#body { overflow: auto; }",
        "a.example##a[href^=\"https://ads.example/\"]",
        "a.example##.promo a img",
        "a.example/news##.banner",
        "a.example$$script[src=\"https://ads.example/\"]",
        "a.example/out?to=http://*",
        "/banner/*",
        "a.example/ads/*",
        ".ads.",
        "&ad=",
        "*$removeparam=a",
        "/^ads?\\./",
        "|http://a.example|",
    ] {
        assert_eq!(read(narrower), "?", "{narrower}");
    }
}

#[test]
fn dnsmasq_settings() {
    let list = "address=/a.example/0.0.0.0\naddress=/b.example/c.example/#\nserver=/d.example/\nlocal=/.e.example/\n\
        server=/ok.d.example/#\nserver=/f.example/192.0.2.53\naddress=/#/\ncache-size=100";
    assert_eq!(read(list), "a.example b.example c.example d.example e.example @ok.d.example ? ? ?");
}

#[test]
fn unbound_settings() {
    let list = "server:\n  local-zone: \"a.example.\" always_null\nlocal-zone:\"b.example\" redirect\n\
        local-data: \"c.example A 0.0.0.0\"\nlocal-zone: ok.a.example transparent\nlocal-zone: \"d.example\" inform\nverbosity: 1";
    assert_eq!(read(list), "a.example b.example c.example @ok.a.example ? ?");
}

#[test]
fn response_policy_zones() {
    let list = "$TTL 2h\n@ IN SOA localhost. root.localhost. (\n 2026010100 ; serial\n 1h\n 2w)\n  IN NS localhost.\n  NS localhost.\n\
        a.example CNAME .\n*.a.example 300 IN CNAME *. ; why\nok.a.example CNAME rpz-passthru.\nb.example A 0.0.0.0\n\
        24.0.2.0.192.rpz-ip CNAME .\n32.zz.db8.2001.rpz-ip CNAME rpz-drop.\nns.example.rpz-nsdname CNAME .\nc.example MX 1 a";
    assert_eq!(
        read(list),
        "a.example *.a.example @ok.a.example b.example 192.0.2.0/24 2001:db8::/32 ? ?"
    );
}

#[test]
fn a_zones_own_name_is_no_part_of_an_entry() {
    let transfer = "rpz.local. 60 IN SOA a. b. 1 2 3 4 5\nrpz.local. 60 IN NS a.\na.example.RPZ.local. 60 IN CNAME .";
    assert_eq!(read(transfer), "a.example");
    let dump = "$ORIGIN .\nrpz.local IN SOA a. b. ( 1 2 3 4 5 )\n$ORIGIN example.rpz.local.\na CNAME .\n$ORIGIN b.example.rpz.local.\n* CNAME .";
    assert_eq!(read(dump), "a.example *.b.example");
    assert_eq!(read("$ORIGIN rpz.local.\na.example CNAME ."), "a.example");
    assert_eq!(read("@ SOA a. b. 1 2 3 4 5\n$ORIGIN rpz.local.\na.example CNAME ."), "a.example");
    assert_eq!(read("$ORIGIN corp.example.\n@ SOA a. b. 1 2 3 4 5\n@ A 192.0.2.1"), "?");
}

#[test]
fn a_further_record_of_a_name_adds_no_entry() {
    let list =
        "a.example IN A 0.0.0.0\n  IN AAAA ::\n\t300 IN AAAA ::\n AAAA ::\n  1.example A 0.0.0.0";
    assert_eq!(read(list), "a.example 1.example");
}

#[test]
fn a_name_in_a_zone_may_look_like_a_word_of_its_syntax() {
    assert_eq!(read("in CNAME ."), "in");
    let list = "@ SOA a. b. ( 1 2 3 4 5 )\n$ORIGIN example\nns CNAME .\nsoa 60 IN CNAME .";
    assert_eq!(read(list), "ns.example soa.example");
}

#[test]
fn a_bracket_in_a_comment_does_not_end_a_record() {
    let list =
        "@ SOA a. b. (\n 1h ; refresh (1 hour)\n 1h;retry (the same)\n 15m\n )\na.example CNAME .";
    assert_eq!(read(list), "a.example");
}

#[test]
fn a_comment_needs_no_blank_after_its_mark() {
    let list = "//old.example\n0.0.0.0 a.example //breaks shop.example\nb.example //spam\n\
        c.example CNAME rpz-passthru.;ours\nlocal-zone: \"d.example\" transparent#ours";
    assert_eq!(read(list), "a.example b.example @c.example @d.example");
}

#[test]
fn other_files_are_unusable() {
    let text = "<!doctype html>\n<td class=\"a\">text</td>\n404: Not Found\n404\n{\"error\":\"no\"}\n1,a.example\n\"a.example\"";
    assert_eq!(read(text), "? ? ? ? ? ? ?");
    assert_eq!(["Unauthorized", "Forbidden", "error"].map(read), ["?"; 3]);
    assert_eq!(ListReader::new().read(b"b\xfccher.example"), ListLine::Unusable);
    assert_eq!(ListReader::new().read(b"# B\xfccher"), ListLine::Nothing);
}
