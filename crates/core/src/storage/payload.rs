//! Reads and writes the payload of `DUMP` and `RESTORE`.
//!
//! An AOF rewrite cannot call the server's own `DUMP`, because there the call would look for the
//! key in database 0.

use crc::{CRC_64_REDIS, Crc, Table};

use super::codec::{CUT_SHORT, Sink, Source, narrow};
use super::format::{Format, Reader, Stored};
use crate::base::array::Bytes;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};

const MODULE_VALUE: u8 = 7;
const END: u8 = 0;
const UNSIGNED: u8 = 2;
const DOUBLE: u8 = 4;
const STRING: u8 = 5;

/// The RDB version of Redis 6.2, which every later server reads.
const RDB_VERSION: u16 = 9;

const VERSION_BITS: u32 = 10;

/// Three bytes of LZF stand for at most 264.
const LZF_RATIO_MAX: u64 = 88;

const MALFORMED: Error = Error::Corrupt("the payload is malformed");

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
    name << VERSION_BITS | u64::from(format.rdb_version)
}

pub(super) fn write<T>(format: &Format<T>, save: impl FnOnce(&mut dyn Sink)) -> Vec<u8> {
    let mut payload = Payload(vec![MODULE_VALUE]);
    payload.length(module_id(format));
    save(&mut payload);
    let Payload(mut bytes) = payload;
    bytes.push(END);
    bytes.extend(RDB_VERSION.to_le_bytes());
    bytes.extend(CHECKSUM.checksum(&bytes).to_le_bytes());
    bytes
}

pub fn of<T: Stored>(value: &T) -> Vec<u8> {
    write(Format::<T>::of(value.layout()), |sink| value.save(sink))
}

/// Reads what `DUMP` gives on any server. `None` if it is no value of this family. A native
/// filter is refused.
pub fn read<T: Stored>(payload: &[u8], budget: &dyn Budget) -> Result<Option<T>> {
    read_by(payload, |format, version, fields| match format.reader {
        Reader::Fields { from_fields, .. } => from_fields(version, fields, budget),
        Reader::Native { .. } => Err(MALFORMED),
    })
}

/// `load` reads the RDB fields of this format and version.
pub(super) fn read_by<T: Stored>(
    payload: &[u8],
    load: impl FnOnce(&Format<T>, u32, &mut dyn Source) -> Result<T>,
) -> Result<Option<T>> {
    let (content, checksum) = payload.split_last_chunk().ok_or(CUT_SHORT)?;
    let mut fields = Fields(content.split_last_chunk::<2>().ok_or(CUT_SHORT)?.0);
    if fields.take()? != [MODULE_VALUE] {
        return Ok(None);
    }
    let id = fields.length()?;
    let format = T::formats().find(|it| module_id(it) >> VERSION_BITS == id >> VERSION_BITS);
    let Some(format) = format else { return Ok(None) };
    verify(CHECKSUM.checksum(content).to_le_bytes() == *checksum, "the checksum does not match")?;
    let version = id as u32 % (1 << VERSION_BITS);
    verify(version <= format.newest_version, "the value is from a newer release")?;
    let value = load(format, version, &mut fields)?;
    verify(fields.0 == [END], "the value has too many fields").map(|()| Some(value))
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.slice(N as u64)?.try_into().or(Err(CUT_SHORT))
    }

    fn slice(&mut self, len: u64) -> Result<&'a [u8]> {
        self.0.split_off(..narrow::<usize>(len)?).ok_or(CUT_SHORT)
    }

    fn expect(&mut self, opcode: u8) -> Result<()> {
        if self.take()? == [opcode] { Ok(()) } else { Err(MALFORMED) }
    }

    fn length(&mut self) -> Result<u64> {
        Ok(match self.take()? {
            [short @ ..0x40] => short.into(),
            [high @ 0x40..0x80] => u16::from_be_bytes([high & 0x3f, self.take::<1>()?[0]]).into(),
            [0x80] => u32::from_be_bytes(self.take()?).into(),
            [0x81] => u64::from_be_bytes(self.take()?),
            _ => return Err(MALFORMED),
        })
    }
}

impl Source for Fields<'_> {
    fn unsigned(&mut self) -> Result<u64> {
        self.expect(UNSIGNED).and_then(|()| self.length())
    }

    fn double(&mut self) -> Result<f64> {
        self.expect(DOUBLE).and_then(|()| self.take()).map(f64::from_le_bytes)
    }

    /// A server stores a string of digits as an integer, and may compress a long one.
    fn bytes(&mut self) -> Result<Bytes> {
        self.expect(STRING)?;
        if self.0.first().is_some_and(|&first| first < 0xc0) {
            return self.length().and_then(|len| self.slice(len)).map(Bytes::from);
        }
        let integer: i32 = match self.take()? {
            [0xc0] => i8::from_le_bytes(self.take()?).into(),
            [0xc1] => i16::from_le_bytes(self.take()?).into(),
            [0xc2] => i32::from_le_bytes(self.take()?),
            [0xc3] => {
                let stored_len = self.length()?;
                let len = self.length()?;
                let stored = self.slice(stored_len)?;
                verify(len / LZF_RATIO_MAX <= stored_len, "a compressed string is too long")?;
                return lzf::decompress(stored, narrow(len)?).map(Bytes::from).or(Err(MALFORMED));
            }
            _ => return Err(MALFORMED),
        };
        Ok(integer.to_string().into_bytes().into())
    }
}
