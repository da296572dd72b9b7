//! A host in its one spelling: a name in lower-case ASCII, or an IP address.

use std::io::Write;
use std::net::IpAddr;

use super::network::bare_address;

/// More than any name takes, even with every byte escaped. It bounds the work of `idna`.
const TEXT_BYTES_MAX: usize = 4096;

/// For each byte of a plain name its lower case, and 0 for any other byte.
pub(super) static NAME_BYTES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.') {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

#[derive(Clone, Copy)]
pub(super) enum Host {
    Name,
    Ip(IpAddr),
}

/// Is this made only of letters, digits, hyphens, underscores and dots?
#[inline]
pub(super) fn is_plain(text: &[u8]) -> bool {
    text.iter().all(|&byte| NAME_BYTES[usize::from(byte)] != 0)
}

/// Appends the host as a URL has it. After a failure the caller drops what was appended.
#[inline]
pub(super) fn append(text: &[u8], is_in_url: bool, to: &mut Vec<u8>) -> Option<Host> {
    let text = without_outer_dots(text);
    let last_label = text.rsplit(|&byte| byte == b'.').next()?;
    // A plain name needs no Unicode table, so a replica of any age reads it as its primary did.
    if last_label.first().is_some_and(|it| !it.is_ascii_digit()) && is_plain(text) {
        return append_name(text, to);
    }
    append_other(text, is_in_url, to)
}

#[inline]
fn without_outer_dots(text: &[u8]) -> &[u8] {
    let text = text.strip_prefix(b".").unwrap_or(text);
    text.strip_suffix(b".").unwrap_or(text)
}

#[inline]
fn append_name(name: &[u8], to: &mut Vec<u8>) -> Option<Host> {
    let has_empty_label = matches!(name, [] | [b'.', ..] | [.., b'.'])
        || name.iter().zip(&name[1..]).fold(false, |found, pair| found | (pair == (&b'.', &b'.')));
    to.extend(name.iter().map(u8::to_ascii_lowercase));
    (!has_empty_label).then_some(Host::Name)
}

#[inline(never)]
fn append_other(text: &[u8], is_in_url: bool, to: &mut Vec<u8>) -> Option<Host> {
    if let Some(address) = Some(text).filter(|_| !is_in_url).and_then(bare_address) {
        return Some(append_address(address, to));
    }
    let address = match text {
        _ if text.len() > TEXT_BYTES_MAX => return None,
        [b'[', inner @ .., b']'] => bare_address(inner)?,
        _ => match url::Host::parse(str::from_utf8(text).ok()?).ok()? {
            url::Host::Ipv4(address) => address.into(),
            url::Host::Ipv6(address) => address.into(),
            // Browsers take some punctuation in a URL's host. Elsewhere it means another syntax.
            url::Host::Domain(name) if is_in_url || is_plain(name.as_bytes()) => {
                return append_name(without_outer_dots(name.as_bytes()), to);
            }
            url::Host::Domain(_) => return None,
        },
    };
    Some(append_address(address, to))
}

pub(super) fn append_address(address: IpAddr, to: &mut Vec<u8>) -> Host {
    let address = address.to_canonical();
    let written = match address {
        IpAddr::V4(address) => write!(to, "{address}"),
        IpAddr::V6(address) => write!(to, "[{address}]"),
    };
    written.expect("a Vec takes any write");
    Host::Ip(address)
}
