//! IP addresses and ranges. Their keys are binary, so that a lookup formats no text.
//!
//! ```text
//! key: 00 | u8 prefix length | the first address, as 4 or 16 bytes in network order
//! ```

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use ipnet::IpNet;

use super::shape::{DEPTH_MAX, Kind, Shape, Shapes};

/// The prefix length of `::ffff:0:0/96`, the IPv6 spellings of IPv4 addresses.
const MAPPED_PREFIX: u8 = 96;

/// An address outside a URL. It is stricter than [`url::Host`] where that would misread a list.
pub(in crate::rules) fn bare_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    if text.contains(':') {
        let without_zone = text.split_once('%').map_or(text, |(address, _)| address);
        return without_zone.parse().ok().map(IpAddr::V6);
    }
    text.parse().ok().or_else(|| zero_padded(text)).map(IpAddr::V4)
}

/// Reads `010.001.002.003` as decimal, which is what the lists that pad every part mean by it.
fn zero_padded(text: &str) -> Option<Ipv4Addr> {
    let is_padded = |part: &&str| part.len() == 3 && part.bytes().all(|it| it.is_ascii_digit());
    let mut parts = text.split('.').map(|part| Some(part).filter(is_padded)?.parse().ok());
    let octets = [parts.next()??, parts.next()??, parts.next()??, parts.next()??];
    parts.next().is_none().then(|| octets.into())
}

/// `prefix` is a length or a netmask. Bits of `address` beyond it are dropped.
pub(super) fn range(address: IpAddr, prefix: &[u8]) -> Option<IpNet> {
    let network = match str::from_utf8(prefix).ok()?.parse() {
        Ok(length) => IpNet::new(address, length),
        Err(_) => IpNet::with_netmask(address, bare_address(prefix)?),
    };
    let network = network.ok()?.trunc();
    // Lists of reserved IPv6 space have the whole mapped block, and do not mean all of IPv4 by it.
    match (network.addr().to_canonical(), network) {
        (mapped @ IpAddr::V4(_), IpNet::V6(it)) if it.prefix_len() > MAPPED_PREFIX => {
            IpNet::new(mapped, it.prefix_len() - MAPPED_PREFIX).ok()
        }
        _ => Some(network),
    }
}

#[inline]
fn range_kind(network: IpNet) -> Kind {
    if network.addr().is_ipv4() { Kind::Range4 } else { Kind::Range6 }
}

#[inline]
pub(super) fn shape(network: IpNet) -> Shape {
    match network.prefix_len() {
        length if length == network.max_prefix_len() => Shape::of(Kind::Ip),
        depth => Shape { kind: range_kind(network), depth },
    }
}

/// Appends the key of the range of this prefix length that holds `address`.
#[inline]
pub(super) fn append_key(address: IpAddr, length: u8, keys: &mut Vec<u8>) -> Range<usize> {
    let start = keys.len();
    keys.extend([0, length]);
    match IpNet::new_assert(address, length).network() {
        IpAddr::V4(first) => keys.extend(first.octets()),
        IpAddr::V6(first) => keys.extend(first.octets()),
    }
    start..keys.len()
}

/// Calls `each` with an address itself, and with the wanted ranges that hold the whole network.
#[inline(never)]
pub(super) fn candidates(
    network: IpNet,
    wanted: &Shapes,
    keys: &mut Vec<u8>,
    mut each: impl FnMut(Shape, Range<usize>, &[u8]),
) {
    let mut offer = |shape, length| each(shape, append_key(network.addr(), length, keys), keys);
    if network.prefix_len() == network.max_prefix_len() {
        offer(Shape::of(Kind::Ip), network.prefix_len());
    }
    let kind = range_kind(network);
    let longest = network.prefix_len().min(network.max_prefix_len() - 1);
    let mut lengths = wanted.depths(kind) & u128::MAX >> (DEPTH_MAX - longest);
    while lengths != 0 {
        let depth = lengths.trailing_zeros() as u8;
        offer(Shape { kind, depth }, depth);
        lengths &= lengths - 1;
    }
}

/// Empty if stored data has a key that is corrupt.
pub(super) fn spell(key: &[u8]) -> String {
    let [0, length, octets @ ..] = key else { return String::new() };
    let address = <[u8; 4]>::try_from(octets)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(octets).map(|octets| Ipv6Addr::from(octets).into()));
    match address {
        Ok(address) if usize::from(*length) == 8 * octets.len() => address.to_string(),
        Ok(address) => format!("{address}/{length}"),
        Err(_) => String::new(),
    }
}
