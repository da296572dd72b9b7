//! Reads the lines of blocklists as they are published.

use std::net::IpAddr;

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};

use super::address::{Address, Paths, Role, bare_address};

/// Names that hosts files have for the machine itself.
const OWN_NAMES: [&str; 5] =
    ["localhost", "localhost.localdomain", "local", "broadcasthost", "0.0.0.0"];

/// Titles of a column, and error pages of one word. Each could be a top-level domain, which a first
/// line is unlikely to mean.
const TITLES: [&str; 19] = [
    "address",
    "addresses",
    "domain",
    "domains",
    "e-mail",
    "email",
    "error",
    "forbidden",
    "host",
    "hostname",
    "hosts",
    "ip",
    "link",
    "name",
    "site",
    "unauthorized",
    "url",
    "urls",
    "website",
];

/// Options of an ad-block rule that still leave it covering every request.
const WHOLE_OPTIONS: [&str; 4] = ["important", "all", "document", "doc"];

/// What a line of a blocklist says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListLine {
    /// It is empty, a comment, or part of the file's frame, such as a hosts file's `localhost`.
    Nothing,
    /// Entries to add, in their normal form.
    Entries(Vec<String>),
    /// Entries to make exceptions of, in their normal form.
    Exceptions(Vec<String>),
    /// It is in no known syntax, or is a rule that no entry can stand for.
    Unusable,
}

/// Reads one blocklist, a line at a time: bare entries, hosts files, ad-block rules, dnsmasq and
/// unbound settings, and response policy zones.
///
/// ```
/// use rustbloom::{ListLine, ListReader};
///
/// let mut reader = ListReader::new();
/// assert_eq!(reader.read("! Title: adverts"), ListLine::Nothing);
/// assert_eq!(reader.read("||Ads.example^"), ListLine::Entries(vec!["ads.example".into()]));
/// assert_eq!(reader.read("@@||ok.example^"), ListLine::Exceptions(vec!["ok.example".into()]));
/// assert_eq!(reader.read("news.example##.banner"), ListLine::Unusable);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ListReader {
    has_begun: bool,
    /// A response policy zone's own name, which ends every name in it.
    zone: Option<String>,
    /// What a zone's relative names are relative to.
    origin: Option<String>,
    /// Inside the brackets of a zone's SOA record.
    is_in_brackets: bool,
}

impl ListReader {
    /// A reader at the start of a list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the next line.
    pub fn read(&mut self, line: impl AsRef<[u8]>) -> ListLine {
        // A comment may be in any encoding.
        let line = String::from_utf8_lossy(line.as_ref());
        let line = line.trim_start_matches('\u{feff}');
        let is_comment = |word: &&str| word.starts_with(['#', '!', ';']) || word.starts_with("//");
        let words: Vec<&str> = line.split_whitespace().take_while(|it| !is_comment(it)).collect();
        if words.is_empty() {
            return ListLine::Nothing;
        }
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if self.is_in_brackets {
            self.is_in_brackets = !line.split(';').take(1).any(|it| it.contains(')'));
            return ListLine::Nothing;
        }
        let read = match words[..] {
            _ if words.iter().any(|it| it.contains(char::REPLACEMENT_CHARACTER)) => None,
            [first, ..] if is_element_rule(first) => None,
            [title] if is_first && is_among(title, &TITLES) => None,
            [first, ..] if starts_with(first, "[Adblock") => Some(ListLine::Nothing),
            [word] if is_among(word, &["server:"]) => Some(ListLine::Nothing),
            [first, ..]
                if starts_with(first, "local-zone:") || starts_with(first, "local-data:") =>
            {
                unbound(&words.join(" ").to_ascii_lowercase())
            }
            [word] => one_word(word),
            [first, "-", last] => span(first, last),
            _ => hosts(&words)
                .or_else(|| self.zone_record(&words, line.starts_with([' ', '\t'])))
                .or_else(|| counted(&words)),
        };
        read.unwrap_or(ListLine::Unusable)
    }

    fn zone_record(&mut self, words: &[&str], is_indented: bool) -> Option<ListLine> {
        if is_indented && is_address_record(words) {
            // It is a further record of the name above it.
            return Some(ListLine::Nothing);
        }
        if let [directive, value] = *words
            && is_among(directive, &["$TTL", "$ORIGIN"])
        {
            if directive.eq_ignore_ascii_case("$ORIGIN") {
                self.origin = Some(self.absolute(value));
                // If the SOA record did not name the zone, the first full origin does.
                if self.zone.as_deref() == Some("") && value.ends_with('.') {
                    self.zone.clone_from(&self.origin);
                }
            }
            return Some(ListLine::Nothing);
        }
        let is_frame = |word: &&str| is_among(word, &["SOA", "NS"]);
        let is_record = is_address_record(&words[1..]);
        if let Some(at) = words.iter().take(4).position(is_frame).filter(|_| !is_record) {
            if words[at].eq_ignore_ascii_case("SOA") {
                let is_named = at > 0 && !is_ttl_or_class(words[0]);
                self.zone = Some(self.absolute(if is_named { words[0] } else { "@" }));
                self.is_in_brackets = words.iter().any(|it| it.contains('('))
                    && !words.iter().any(|it| it.contains(')'));
            }
            return words[..at]
                .iter()
                .skip(1)
                .all(|it| is_ttl_or_class(it))
                .then_some(ListLine::Nothing);
        }
        let ([owner, .., target], true) = (words, is_record) else { return None };
        let owner = self.absolute(owner);
        if self.zone.as_ref() == Some(&owner) {
            return None;
        }
        let zone = self.zone.as_ref().or(self.origin.as_ref());
        let name =
            zone.and_then(|zone| owner.strip_suffix(zone)?.strip_suffix('.')).unwrap_or(&owner);
        let entry = match name.rsplit_once(".rpz-") {
            Some((reversed, "ip")) => reversed_range(reversed)?,
            Some((_, "client-ip" | "nsip" | "nsdname")) => return None,
            _ => name.into(),
        };
        listed([entry.as_str()], is_among(target.split(';').next()?, &["rpz-passthru."]))
    }

    /// A zone's name in full, in lower case and without its last dot.
    fn absolute(&self, name: &str) -> String {
        let origin = self.origin.as_deref().unwrap_or_default();
        let name = match name.strip_suffix('.') {
            Some(absolute) => absolute.into(),
            None if name == "@" => origin.into(),
            None if origin.is_empty() => name.into(),
            None => format!("{name}.{origin}"),
        };
        name.to_ascii_lowercase()
    }
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|it| it.eq_ignore_ascii_case(word))
}

fn starts_with(word: &str, start: &str) -> bool {
    word.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
}

fn is_ttl_or_class(word: &str) -> bool {
    let is_ttl = word.starts_with(|it: char| it.is_ascii_digit()) && !word.contains('.');
    is_ttl || word.eq_ignore_ascii_case("IN")
}

/// A record that says where a name leads, without the name: `300 IN CNAME .`
fn is_address_record(words: &[&str]) -> bool {
    let [before @ .., kind, _] = words else { return false };
    is_among(kind, &["CNAME", "A", "AAAA"]) && before.iter().all(|it| is_ttl_or_class(it))
}

/// Does it start as a URL does? An ad-block rule may have a URL further on.
fn has_scheme(word: &str) -> bool {
    word.split_once("://").is_some_and(|(scheme, _)| {
        scheme.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it))
    })
}

/// An ad-block rule for a page's elements: hosts, and then `##`, `#@#`, `#?#` or their like.
fn is_element_rule(word: &str) -> bool {
    let is_rule = |rule: &str| rule.trim_start_matches(['@', '?', '$', '%']).starts_with('#');
    word.split_once('#').is_some_and(|(_, rule)| is_rule(rule)) && !has_scheme(word)
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn normal_form(entry: &str) -> Option<String> {
    let mut keys = Vec::with_capacity(entry.len());
    let address = Address::parse(entry.as_bytes(), Role::Entry, Paths::Kept, &mut keys)?;
    String::from_utf8(address.spell(&keys)).ok()
}

/// Keeps those that are entries. `None` if there is none.
fn listed<'a>(entries: impl IntoIterator<Item = &'a str>, is_exception: bool) -> Option<ListLine> {
    let entries: Vec<String> = entries.into_iter().filter_map(normal_form).collect();
    let line = if is_exception { ListLine::Exceptions } else { ListLine::Entries };
    (!entries.is_empty()).then(|| line(entries))
}

fn one_word(word: &str) -> Option<ListLine> {
    if let Some(rule) = word.strip_prefix("||") {
        return ad_block(rule, false);
    }
    if let Some(rule) = word.strip_prefix("@@||") {
        return ad_block(rule, true);
    }
    if let Some((setting, rest)) = word.split_once("=/")
        && is_among(setting, &["address", "server", "local"])
    {
        return dnsmasq(!is_among(setting, &["address"]), rest);
    }
    word.split_once('-').and_then(|(first, last)| span(first, last)).or_else(|| bare(word))
}

/// Ad-block lists have patterns, which could pass for entries.
fn bare(word: &str) -> Option<ListLine> {
    let is_pattern = !has_scheme(word)
        && (word.trim_start_matches("*.").contains(['*', '^', '$', '|'])
            || word
                .strip_prefix('.')
                .and_then(|it| it.strip_suffix('.'))
                .is_some_and(|it| !it.contains('.')));
    let is_label = word.ends_with(':') && !word.ends_with("::");
    listed([word], false).filter(|_| !is_pattern && !is_label && !is_number(word))
}

/// An entry and a number, such as how many lists have it.
fn counted(words: &[&str]) -> Option<ListLine> {
    match *words {
        [entry, count] if is_number(count) && entry.contains(['.', ':']) => one_word(entry),
        _ => None,
    }
}

/// What follows `||`. A rule for some paths or some requests is not used, since an entry for its
/// host would cover more than the rule does.
fn ad_block(rule: &str, is_exception: bool) -> Option<ListLine> {
    let (pattern, options) = rule.split_once('$').map_or((rule, None), |(a, b)| (a, Some(b)));
    let name = pattern.strip_suffix("^|").or(pattern.strip_suffix('^'))?;
    let is_whole = options.is_none_or(|it| it.split(',').all(|it| is_among(it, &WHOLE_OPTIONS)));
    // `||ads.^` matches the start of a name.
    let is_name = !name.ends_with('.') && !name.contains(['/', '?', '#', '@', ':']);
    listed([name], is_exception).filter(|_| is_whole && is_name)
}

/// `address=/name/name/target`. A `server` with no target blocks, and with `#` it lifts a block.
fn dnsmasq(is_server: bool, rest: &str) -> Option<ListLine> {
    let (names, target) = rest.rsplit_once('/')?;
    let is_exception = is_server && target == "#";
    let is_forwarded = is_server && !is_exception && !target.is_empty() && !is_sink(target);
    listed(names.split('/').filter(|it| !it.contains('#')), is_exception).filter(|_| !is_forwarded)
}

/// `local-zone: "name" type`, or `local-data: "name A address"`.
fn unbound(line: &str) -> Option<ListLine> {
    let (setting, rest) = line.split_once(':')?;
    let mut words = rest.split('#').next()?.split([' ', '"', '\'']).filter(|it| !it.is_empty());
    let name = words.next()?;
    match (setting, words.next()?) {
        ("local-data", _) => listed([name], false),
        (_, "transparent" | "typetransparent" | "always_transparent") => listed([name], true),
        (_, "inform" | "nodefault" | "noview" | "block_a") => None,
        _ => listed([name], false),
    }
}

/// Is this an address that a hosts file gives to the names that it blocks?
fn is_sink(word: &str) -> bool {
    word == "0"
        || bare_address(word.as_bytes()).is_some_and(|it| it.is_unspecified() || it.is_loopback())
}

/// `address name...`. Beside any other address than a sink, it is unclear which of the two is meant.
fn hosts(words: &[&str]) -> Option<ListLine> {
    let [address, names @ ..] = words else { return None };
    if *address != "0" {
        bare_address(address.as_bytes())?;
    }
    // In a hosts file a comment needs no blank before it.
    let end = names.iter().position(|it| it.contains('#')).map_or(names.len(), |at| at + 1);
    let names = names[..end].iter().flat_map(|it| it.split('#').next());
    let is_own =
        |it: &str| is_among(it, &OWN_NAMES) || starts_with(it, "ip6-") && !it.contains('.');
    let mut names = names.filter(|it| !is_own(it)).peekable();
    if names.peek().is_none() {
        return Some(ListLine::Nothing);
    }
    // A name without a dot is a machine here, but as an entry it would be a top-level domain.
    listed(names.filter(|it| it.trim_matches('.').contains('.')), false)
        .filter(|_| is_sink(address))
}

/// `first-last`, as the fewest ranges.
fn span(first: &str, last: &str) -> Option<ListLine> {
    let ranges = match (bare_address(first.as_bytes())?, bare_address(last.as_bytes())?) {
        (IpAddr::V4(first), IpAddr::V4(last)) => IpSubnets::from(Ipv4Subnets::new(first, last, 0)),
        (IpAddr::V6(first), IpAddr::V6(last)) => IpSubnets::from(Ipv6Subnets::new(first, last, 0)),
        _ => return None,
    };
    let ranges: Vec<String> = ranges.map(|it: IpNet| it.to_string()).collect();
    listed(ranges.iter().map(String::as_str), false)
}

/// A zone's spelling of a range: `24.0.2.0.192`, or `32.zz.db8.2001`.
fn reversed_range(labels: &str) -> Option<String> {
    let (length, address) = labels.split_once('.')?;
    let parts: Vec<&str> = address.rsplit('.').collect();
    let address = match parts.iter().position(|&it| it == "zz") {
        Some(at) => format!("{}::{}", parts[..at].join(":"), parts[at + 1..].join(":")),
        None => parts.join(if parts.len() == 4 { "." } else { ":" }),
    };
    Some(format!("{address}/{length}"))
}
