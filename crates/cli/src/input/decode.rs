//! Turns a stream of bytes into text: decompresses it, and converts the encoding that `--encoding`
//! or a byte order mark names. A format is recognized only by its complete signature.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;
use rustbloom_core::storage::file;

/// A download is sometimes compressed twice, so nesting is allowed. It is limited because a crafted
/// archive can contain itself.
const NESTING_MAX: usize = 4;
const COMPRESSED_BUFFER_BYTES: usize = 64 << 10;
/// The longest window that `zstd --long` writes.
const ZSTD_WINDOW_LOG_MAX: u32 = if usize::BITS < 64 { 30 } else { 31 };

#[derive(Clone, Copy)]
enum Format {
    Gzip,
    Zstd,
    Xz,
    Lzma,
    Bzip2,
    ByteOrderMark,
    /// A format that cannot be read as lines. The text describes it for the error message.
    Refused(&'static str),
}

const ZIP: Format = Format::Refused(
    "a zip archive or a spreadsheet; pipe it through `unzip -p`, or save it as CSV",
);

/// The first matching signature wins. In a signature, `?` matches any byte except a newline.
const SIGNATURES: &[(&[u8], Format)] = &[
    (b"\x1f\x8b\x08", Format::Gzip),
    (b"\x28\xb5\x2f\xfd", Format::Zstd),
    // A skippable frame. It has 16 magic numbers.
    (b"?\x2a\x4d\x18", Format::Zstd),
    (b"\x5d\0\0", Format::Lzma),
    (b"\xfd7zXZ\0", Format::Xz),
    // The block size is followed by the magic number of a block, or by that of the stream's end.
    (b"BZh?\x31\x41\x59\x26\x53\x59", Format::Bzip2),
    (b"BZh?\x17\x72\x45\x38\x50\x90", Format::Bzip2),
    (b"PK\x03\x04", ZIP),
    (b"PK\x05\x06", ZIP),
    (b"PK\x07\x08", ZIP),
    (b"7z\xbc\xaf\x27\x1c", Format::Refused("a 7z archive; pipe it through `7z e -so`")),
    (b"\x04\x22\x4d\x18", Format::Refused("compressed with LZ4; pipe it through `lz4 -dc`")),
    (b"LZIP\x01", Format::Refused("compressed with lzip; pipe it through `lzip -dc`")),
    (b"\x1f\x9d", Format::Refused("a .Z file; pipe it through `zcat`")),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", Format::Refused("an Office document; save it as CSV")),
    (b"PAR1\x15", Format::Refused("a Parquet file; export it as CSV")),
    (&file::MAGIC, Format::Refused("a filter file, not lines; `merge` combines filters")),
    (
        b"{\"rustbloom_set\":",
        Format::Refused("a set's description, not lines; `merge` combines sets"),
    ),
    (b"\xff\xfe\0\0", Format::Refused("UTF-32; convert it to UTF-8")),
    (b"\0\0\xfe\xff", Format::Refused("UTF-32; convert it to UTF-8")),
    (b"\xef\xbb\xbf", Format::ByteOrderMark),
    (b"\xff\xfe", Format::ByteOrderMark),
    (b"\xfe\xff", Format::ByteOrderMark),
];

/// A byte order mark wins over `encoding`.
pub fn text<'a>(
    bytes: impl Read + Send + 'a,
    encoding: Option<&'static Encoding>,
) -> Result<Box<dyn Read + Send + 'a>> {
    let mut stream: Box<dyn Read + Send + 'a> = Box::new(bytes);
    for _ in 0..=NESTING_MAX {
        let (start, format, has_ended) = sniff(&mut stream)?;
        // Do not read again after the end of input, because a terminal would wait for more.
        let whole = Cursor::new(start).chain(stream.take(if has_ended { 0 } else { u64::MAX }));
        let buffered = |whole| BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, whole);
        stream = match format {
            None => {
                return Ok(match encoding.filter(|&it| it != UTF_8) {
                    None => Box::new(whole),
                    other => Box::new(DecodeReaderBytesBuilder::new().encoding(other).build(whole)),
                });
            }
            Some(Format::ByteOrderMark) => {
                let mut decoder = DecodeReaderBytesBuilder::new();
                return Ok(Box::new(decoder.utf8_passthru(true).strip_bom(true).build(whole)));
            }
            Some(Format::Refused(what)) => bail!("it is {what}"),
            Some(Format::Gzip) => named("gzip", GzipMembers(Some(GzDecoder::new(buffered(whole))))),
            Some(Format::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(whole))?;
                decoder.window_log_max(ZSTD_WINDOW_LOG_MAX)?;
                named("zstd", decoder)
            }
            Some(Format::Lzma) => {
                let lzma = liblzma::stream::Stream::new_lzma_decoder(u64::MAX)?;
                named("lzma", liblzma::bufread::XzDecoder::new_stream(buffered(whole), lzma))
            }
            Some(Format::Xz) => {
                named("xz", liblzma::bufread::XzDecoder::new_multi_decoder(buffered(whole)))
            }
            Some(Format::Bzip2) => {
                named("bzip2", bzip2::bufread::MultiBzDecoder::new(buffered(whole)))
            }
        };
    }
    bail!("it is compressed more than {NESTING_MAX} times over")
}

/// Returns the bytes read so far, the format, and whether the stream has ended. It waits for more
/// bytes only while they could still complete a signature, so that a short line in a pipe is not
/// delayed.
fn sniff(stream: &mut dyn Read) -> io::Result<(Vec<u8>, Option<Format>, bool)> {
    let mut start = Vec::new();
    let mut has_ended = false;
    let mut buffer = vec![0; COMPRESSED_BUFFER_BYTES];
    loop {
        let agrees = |(&want, &got): (&u8, &u8)| want == got || (want == b'?' && got != b'\n');
        let is_possible = |signature: &[u8]| {
            signature.iter().zip(&start).all(agrees)
                && (!has_ended || signature.len() <= start.len())
        };
        match SIGNATURES.iter().find(|(signature, _)| is_possible(signature)) {
            Some((signature, _)) if signature.len() > start.len() => {}
            found => return Ok((start, found.map(|&(_, format)| format), has_ended)),
        }
        let fresh = stream.read(&mut buffer)?;
        start.extend_from_slice(&buffer[..fresh]);
        has_ended = fresh == 0;
    }
}

/// Reads one gzip member after another. Unlike `MultiGzDecoder` it passes over the zeros with which
/// tapes and block devices pad a file.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let rest = member.get_mut();
            let has_more = loop {
                let bytes = rest.fill_buf()?;
                match bytes.iter().take_while(|&&byte| byte == 0).count() {
                    0 => break !bytes.is_empty(),
                    zeros => rest.consume(zeros),
                }
            };
            self.0 = self.0.take().filter(|_| has_more).map(|it| GzDecoder::new(it.into_inner()));
        }
        Ok(0)
    }
}

/// Wraps a decoder so that its errors name the compression format.
fn named<'a>(format: &'static str, decoder: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
    struct Named<R>(&'static str, R);
    impl<R: Read> Read for Named<R> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.1.read(buffer).map_err(|error| match error.raw_os_error() {
                Some(_) => error,
                None => io::Error::other(format!(
                    "its {} data is cut short or damaged: {error}",
                    self.0
                )),
            })
        }
    }
    Box::new(Named(format, decoder))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes a stream whose first byte arrives alone, as it may from a pipe.
    fn decoded(bytes: &[u8]) -> Result<Vec<u8>> {
        let (first, rest) = bytes.split_at(bytes.len().min(1));
        let mut all = Vec::new();
        text(first.chain(rest), None)?.read_to_end(&mut all)?;
        Ok(all)
    }

    fn compressed(bytes: &[u8]) -> Vec<u8> {
        zstd::encode_all(bytes, 1).unwrap()
    }

    #[test]
    fn text_that_only_starts_like_a_signature_is_unchanged() {
        for bytes in [&b""[..], b"P", b"PK\n", b"BZh\n1AY&SY", b"\xff", b"caf\xe9\n"] {
            assert_eq!(decoded(bytes).unwrap(), bytes);
        }
    }

    #[test]
    fn a_byte_order_mark_selects_the_encoding_and_is_dropped() {
        for bytes in [&b"\xef\xbb\xbf\xc3\xa9\n"[..], b"\xff\xfe\xe9\0\n\0", b"\xfe\xff\0\xe9\0\n"]
        {
            assert_eq!(decoded(bytes).unwrap(), "é\n".as_bytes());
        }
        assert!(decoded(b"\xff\xfe\0\0a\0\0\0").unwrap_err().to_string().contains("UTF-32"));
    }

    #[test]
    fn compression_nests_up_to_a_limit() {
        let deepest = (0..NESTING_MAX).fold(b"a\n".to_vec(), |bytes, _| compressed(&bytes));
        assert_eq!(decoded(&deepest).unwrap(), b"a\n");
        assert!(decoded(&compressed(&deepest)).unwrap_err().to_string().contains("times over"));
    }

    #[test]
    fn a_truncated_archive_is_an_error_that_names_its_format() {
        let archive = compressed(b"one\ntwo\n");
        for len in 4..archive.len() {
            assert!(decoded(&archive[..len]).unwrap_err().to_string().contains("zstd"), "{len}");
        }
    }
}
