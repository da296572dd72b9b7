//! Tells names, wildcards, e-mail addresses, URLs, IP addresses and ranges apart.

use std::net::IpAddr;

use super::host::{self, Host, NAME_BYTES};
use super::shape::DEPTH_MAX;
use super::{Address, Form, Paths, Role, network, path, usual};
use crate::rules::normalization::{append_lowercase, trimmed};

/// The limit of the DNS.
const NAME_BYTES_MAX: usize = 253;

impl Address {
    /// As [`Self::parse`], and quicker for the usual spellings.
    #[inline(always)]
    pub(crate) fn of_question(text: &[u8], paths: Paths, keys: &mut Vec<u8>) -> Option<Self> {
        let start = keys.len();
        usual::parse(text, paths, keys).or_else(|| {
            keys.truncate(start);
            Self::parse(text, Role::Question, paths, keys)
        })
    }

    /// Appends the address's normal form to `keys`. If it is no address, `keys` stays as it was.
    #[inline(never)]
    pub(crate) fn parse(text: &[u8], role: Role, paths: Paths, keys: &mut Vec<u8>) -> Option<Self> {
        let start = keys.len();
        let address = Parser { role, paths, start, keys }.any(trimmed(text));
        let address = address.filter(|it| role == Role::Question || it.is_sound_entry(keys));
        if address.is_none() {
            keys.truncate(start);
        }
        address
    }

    fn is_sound_entry(&self, keys: &[u8]) -> bool {
        let host = &keys[self.host.clone()];
        let too_deep = |path_end| {
            let path = &keys[self.host.end..path_end];
            path_end == self.key.end
                && path.ends_with(b"/")
                && memchr::memchr_iter(b'/', path).count() > usize::from(DEPTH_MAX) + 1
        };
        // A star in a URL's host is meant as a wildcard, and would match nothing.
        host.len() <= NAME_BYTES_MAX
            && !host.contains(&b'*')
            && !matches!(self.form, Form::Url { path_end } if too_deep(path_end))
    }
}

struct Parser<'a> {
    role: Role,
    paths: Paths,
    /// Where the address begins in `keys`.
    start: usize,
    keys: &'a mut Vec<u8>,
}

impl Parser<'_> {
    #[inline]
    fn any(mut self, text: &[u8]) -> Option<Address> {
        if let Some(rest) = after_scheme(text) {
            let (authority, rest) = split_authority(rest);
            return self.url(authority, rest, true);
        }
        if let Some(parent) = text.strip_prefix(b"*.") {
            self.keys.push(b'.');
            let address = self.host(parent, false).filter(|it| it.network.is_none())?;
            return Some(Address { form: Form::Wildcard, ..address });
        }
        if let Some(rest) = without_prefix(text, b"mailto:") {
            let before_query = rest.split(|&byte| byte == b'?').next()?;
            return self.bare(before_query).filter(|it| matches!(it.form, Form::Mailbox));
        }
        self.bare(text)
    }

    /// Text that has no scheme.
    fn bare(mut self, text: &[u8]) -> Option<Address> {
        let (authority, rest) = split_authority(text);
        let has_user = authority.text.contains(&b'@');
        let is_word = !authority.text.iter().any(|byte| matches!(byte, b'.' | b':' | 0x80..));
        match rest {
            _ if authority.text.is_empty() => None,
            [] if has_user => self.mailbox(text),
            // `ann@example.org/` must not become an entry for all of example.org.
            _ if has_user && self.role == Role::Entry => None,
            [] | [b'#', ..] if !rest.contains(&b'@') => self.bare_host(authority),
            // An e-mail address may have `/`, `?` or `#` before its `@`.
            _ if is_word && !has_user => self.mailbox(text),
            [b'/', prefix @ ..] if is_prefix(prefix) && is_numeric(authority.text) => {
                let network = network::range(network::bare_address(authority.text)?, prefix)?;
                let mut address = self.host(authority.text, false)?;
                address.key = network::append_key(network.addr(), network.prefix_len(), self.keys);
                Some(Address { form: Form::Range, network: Some(network), ..address })
            }
            _ if self.role == Role::Entry && rest.iter().any(u8::is_ascii_whitespace) => None,
            _ => self.url(authority, rest, false),
        }
    }

    fn bare_host(mut self, authority: Authority<'_>) -> Option<Address> {
        let is_ipv6 = !authority.text.starts_with(b"[")
            && memchr::memchr_iter(b':', authority.text).nth(1).is_some();
        let text = if is_ipv6 { authority.text } else { authority.host()? };
        let mut address = self.host(text, false)?;
        if let Some(network) = address.network {
            address.key = network::append_key(network.addr(), network.prefix_len(), self.keys);
            // In a list, `42` is a count and `192.168.1` is a prefix, though both spell addresses.
            let dots = text.trim_ascii().split(|&byte| byte == b'.').filter(|it| !it.is_empty());
            let is_doubtful = match (network.addr(), dots.count()) {
                (IpAddr::V4(address), 1) => address.octets()[0] == 0 && !text.contains(&b':'),
                (_, parts) => matches!(parts, 2 | 3),
            };
            if is_doubtful && self.role == Role::Entry {
                return None;
            }
        }
        Some(address)
    }

    fn mailbox(&mut self, text: &[u8]) -> Option<Address> {
        let at = memchr::memrchr(b'@', text)?;
        let user = &text[..at];
        let is_sound = match self.role {
            Role::Entry => is_plain_user(user),
            Role::Question => {
                matches!(user, [b'"', .., b'"']) || !user.iter().any(u8::is_ascii_whitespace)
            }
        };
        if user.is_empty() || !is_sound {
            return None;
        }
        append_lowercase(user, self.keys);
        self.keys.push(b'@');
        let domain = Authority { text: &text[at + 1..], is_plain: false }.host()?;
        Some(Address { form: Form::Mailbox, ..self.host(domain, false)? })
    }

    #[inline]
    fn url(&mut self, authority: Authority<'_>, rest: &[u8], has_scheme: bool) -> Option<Address> {
        let mut address = self.host(authority.host()?, has_scheme)?;
        if self.paths == Paths::Ignored {
            let network = address.network;
            let key = network.map(|it| network::append_key(it.addr(), it.prefix_len(), self.keys));
            return Some(Address { key: key.unwrap_or(address.key), ..address });
        }
        address.form = Form::Url { path_end: path::append(rest, self.keys) };
        address.key.end = self.keys.len();
        if self.paths == Paths::Lowercased {
            self.keys[address.host.end..].make_ascii_lowercase();
        }
        Some(address)
    }

    /// Appends the host, and gives the address that ends with it.
    #[inline]
    fn host(&mut self, text: &[u8], is_in_url: bool) -> Option<Address> {
        let host_start = self.keys.len();
        let network = match host::append(text, is_in_url, self.keys)? {
            Host::Name => None,
            Host::Ip(address) => Some(address.into()),
        };
        let end = self.keys.len();
        Some(Address { form: Form::Host, key: self.start..end, host: host_start..end, network })
    }
}

/// `user:password@host:port`, of which only the host is needed.
#[derive(Clone, Copy)]
struct Authority<'a> {
    text: &'a [u8],
    /// True if it is known to be only a host.
    is_plain: bool,
}

impl<'a> Authority<'a> {
    /// `None` if the port is no port.
    #[inline]
    fn host(self) -> Option<&'a [u8]> {
        if self.is_plain {
            return Some(self.text);
        }
        let text = self.text.rsplit(|&byte| byte == b'@').next()?;
        let Some(colon) = memchr::memrchr(b':', text).filter(|_| !text.ends_with(b"]")) else {
            return Some(text);
        };
        let digits = str::from_utf8(&text[colon + 1..]).ok()?;
        let is_port =
            digits.is_empty() || !digits.starts_with('+') && digits.parse::<u16>().is_ok();
        is_port.then_some(&text[..colon])
    }
}

#[inline]
fn split_authority(text: &[u8]) -> (Authority<'_>, &[u8]) {
    let plain = text.iter().take_while(|&&byte| NAME_BYTES[usize::from(byte)] != 0).count();
    let more =
        text[plain..].iter().take_while(|it| !matches!(it, b'/' | b'?' | b'#' | b'\\')).count();
    let (text, rest) = text.split_at(plain + more);
    (Authority { text, is_plain: more == 0 }, rest)
}

/// The text after `scheme://` or `//`.
#[inline]
fn after_scheme(text: &[u8]) -> Option<&[u8]> {
    if let Some(rest) = without_prefix(text, b"https:").or_else(|| without_prefix(text, b"http:")) {
        // Browsers take any number of slashes here, in either direction.
        return Some(&rest[rest.iter().take_while(|it| matches!(it, b'/' | b'\\')).count()..]);
    }
    let is_in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match text.iter().take_while(is_in_scheme).count() {
        0 => text.strip_prefix(b"//"),
        len => text[len..].strip_prefix(b"://"),
    }
}

/// In any letter case.
#[inline(always)]
fn without_prefix<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Could this follow the slash of a range?
fn is_prefix(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
}

/// Could this come before the slash of a range? `192.0.2.7:80` could not, since it has a port.
fn is_numeric(text: &[u8]) -> bool {
    is_prefix(text) || !text.starts_with(b"[") && memchr::memchr_iter(b':', text).nth(1).is_some()
}

/// The part of an e-mail address before the `@`, without the punctuation of other syntaxes.
fn is_plain_user(user: &[u8]) -> bool {
    let is_foreign =
        |it: char| it.is_whitespace() || it.is_control() || r#"<>()[],;:\"@*|"#.contains(it);
    user.utf8_chunks().all(|chunk| !chunk.valid().contains(is_foreign))
}
