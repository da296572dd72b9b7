//! A value as the payload of `RESTORE`, for what has no chunks to be rewritten as.
//!
//! The server's own `DUMP` is out of reach in a rewrite: it looks in database 0.

use crc::{CRC_64_REDIS, Crc, Table};

use super::{Contents, Format, Sink, Stored};

const MODULE_VALUE: u8 = 7;
const END: u8 = 0;
const UNSIGNED: u8 = 2;
const DOUBLE: u8 = 4;
const STRING: u8 = 5;

/// Redis 6.2's, which every later server reads.
const RDB_VERSION: u16 = 9;

const NAME_ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

struct Payload(Vec<u8>);

impl Payload {
    fn length(&mut self, length: u64) {
        match length {
            ..0x40 => self.0.push(length as u8),
            0x40..0x4000 => self.0.extend((0x4000 | length as u16).to_be_bytes()),
            0x4000..0x1_0000_0000 => {
                self.0.extend([0x80].into_iter().chain((length as u32).to_be_bytes()))
            }
            _ => self.0.extend([0x81].into_iter().chain(length.to_be_bytes())),
        }
    }
}

impl Sink for Payload {
    fn unsigned(&mut self, value: u64) {
        self.0.push(UNSIGNED);
        self.length(value);
    }

    fn double(&mut self, value: f64) {
        self.0.push(DOUBLE);
        self.0.extend(value.to_le_bytes());
    }

    fn bytes(&mut self, value: &[u8]) {
        self.0.push(STRING);
        self.length(value.len() as u64);
        self.0.extend_from_slice(value);
    }
}

/// Six bits for each letter of the type's name, and ten for the version.
fn module_id<T>(format: &Format<T>) -> u64 {
    let code = |letter| NAME_ALPHABET.iter().position(|known| known == letter).unwrap_or(0) as u64;
    let name = format.type_name.to_bytes().iter().fold(0, |id, letter| id << 6 | code(letter));
    name << 10 | u64::from(format.rdb_version)
}

pub(crate) fn restore_payload<T: Stored>(contents: &Contents<T>) -> Vec<u8> {
    let mut payload = Payload(vec![MODULE_VALUE]);
    payload.length(module_id(contents.format()));
    contents.save(&mut payload);
    let Payload(mut bytes) = payload;
    bytes.push(END);
    bytes.extend(RDB_VERSION.to_le_bytes());
    bytes.extend(CHECKSUM.checksum(&bytes).to_le_bytes());
    bytes
}
