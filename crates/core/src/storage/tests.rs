//! A made-up family that is no filter, with two native versions and another module's format, by
//! every route.

use super::*;
use crate::base::array::Bytes;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result, verify};

#[derive(Clone, Debug, PartialEq)]
enum Text {
    Native(Tag, Bytes),
    Peer(Bytes),
}

const FIRST: Tag = Tag { kind: 9, version: 1 };
const SECOND: Tag = Tag { kind: 9, version: 2 };

fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Text> {
    let len = header.body()?;
    verify(arrays.peek(len).is_none_or(|text| text.is_ascii()), "it is no text")?;
    Ok(Text::Native(header.tag, arrays.plain(len)?))
}

impl Stored for Text {
    const FORMATS: &'static [&'static [Format<Self>]] = &[&[
        Format::native(c"test-text", FIRST, from_header),
        Format::peer(
            Layout::RedisBloom,
            (c"peer-text", 0),
            |_, it, _| it.bytes().map(Self::Peer),
            None,
        ),
        Format::native(c"test-text", SECOND, from_header),
    ]];

    fn layout(&self) -> Layout {
        match self {
            Self::Native(..) => Layout::Native,
            Self::Peer(_) => Layout::RedisBloom,
        }
    }

    fn bytes(&self) -> u64 {
        let (Self::Native(_, text) | Self::Peer(text)) = self;
        text.len() as u64
    }

    fn save(&self, sink: &mut dyn Sink) {
        match self {
            Self::Native(..) => self.dump().unwrap().save(sink),
            Self::Peer(text) => sink.bytes(text),
        }
    }

    fn dump(&self) -> Option<Dump<'_>> {
        let Self::Native(tag, text) = self else { return None };
        Some(Dump::native(*tag, Stamp::default(), &self.bytes(), vec![text]))
    }
}

fn through_a_file(value: &Text) -> std::io::Result<Text> {
    let mut bytes = Vec::new();
    file::write(7, value, &mut bytes)?;
    let (reader, family) = file::Reader::open(&bytes[..])?;
    assert_eq!(family, 7);
    if value.dump().is_some() { reader.value() } else { reader.payload_value() }
}

fn through_rdb(value: &Text) -> Result<Contents<Text>> {
    let mut fields = Vec::new();
    let contents = Contents::Complete(value.clone());
    contents.save(&mut fields);
    let format = contents.format();
    Contents::load(format, format.rdb_version, &mut Packed(&fields), &Unlimited)
}

#[test]
fn each_format_stays_itself() {
    let text: Bytes = b"several chunks".repeat(100_000).into();
    for value in
        [Text::Native(FIRST, text.clone()), Text::Native(SECOND, text.clone()), Text::Peer(text)]
    {
        assert!(matches!(through_rdb(&value), Ok(Contents::Complete(copy)) if copy == value));
        assert!(through_a_file(&value).unwrap() == value);
    }
}

#[test]
fn a_last_chunk_whose_content_is_refused_changes_nothing() {
    let value = |last| Text::Native(FIRST, [&[b'a'; 600_000][..], &[last; 9000]].concat().into());
    let chunks = |value: &Text| -> Vec<(i64, Vec<u8>)> {
        value.dump().unwrap().into_chunks().map(|(iterator, it)| (iterator, it.into())).collect()
    };
    let sound = chunks(&value(0));
    let altered = chunks(&value(0xff));
    let mut contents = Contents::<Text>::from_header(&sound[0].1, &Unlimited).unwrap();
    let loaded = [&sound[1], &altered[2], &sound[2]]
        .map(|(iterator, chunk)| contents.load_chunk(*iterator, chunk, &Unlimited).is_ok());
    assert_eq!(loaded, [true, false, true]);
    assert!(matches!(contents, Contents::Complete(copy) if copy == value(0)));
}

#[test]
fn an_unknown_version_or_kind_is_named() {
    let refusal =
        |kind, version| through_rdb(&Text::Native(Tag { kind, version }, [1].into())).err();
    assert_eq!(
        refusal(9, 3),
        Some(Error::Corrupt("the dump is from a newer release of rustbloom"))
    );
    assert_eq!(refusal(8, 2), Some(Error::Corrupt("the dump is of another kind of filter")));
}
