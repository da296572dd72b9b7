//! What a family says about its stored forms.

use std::ffi::CStr;

use super::arrays::ArraySource;
use super::codec::{Sink, Source};
use super::dump::Dump;
use super::frame::{Header, Stamp, Tag};
use super::layout::Layout;
use super::records::RecordRun;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::region::Region;

/// The version of a native value's RDB fields. It never changes, since the header holds the
/// format's own version.
const NATIVE_RDB_VERSION: u32 = 1;

type FromHeader<T> = fn(&Header<'_>, &mut dyn ArraySource) -> Result<T>;
type FromFields<T> = fn(u32, &mut dyn Source, &dyn Budget) -> Result<T>;
type FromPeerHeader<T> = fn(&[u8], &mut dyn ArraySource, &dyn Budget) -> Result<T>;

/// One way in which a family's values are stored, and how to read it.
pub struct Format<T> {
    pub layout: Layout,
    /// The server's data type. All formats of one layout share it.
    pub type_name: &'static CStr,
    /// The version of the RDB fields that is written. Earlier ones still load.
    pub rdb_version: u32,
    /// The newest version that loads.
    pub newest_version: u32,
    pub(super) reader: Reader<T>,
}

pub(super) enum Reader<T> {
    Native {
        tag: Tag,
        from_header: FromHeader<T>,
    },
    Fields {
        from_fields: FromFields<T>,
        /// `Some` if the other module has dumps in chunks.
        from_header: Option<FromPeerHeader<T>>,
    },
}

impl<T> Format<T> {
    /// A versioned header and arrays. `from_header` must check all that the value's code relies on.
    pub const fn native(type_name: &'static CStr, tag: Tag, from_header: FromHeader<T>) -> Self {
        let reader = Reader::Native { tag, from_header };
        Self {
            layout: Layout::Native,
            type_name,
            rdb_version: NATIVE_RDB_VERSION,
            newest_version: NATIVE_RDB_VERSION,
            reader,
        }
    }

    /// RDB fields of our own, for a value that has no chunks.
    pub(crate) const fn native_fields(
        type_name: &'static CStr,
        version: u8,
        from_fields: FromFields<T>,
    ) -> Self {
        Self::peer(Layout::Native, (type_name, version as u32), from_fields, None)
    }

    /// Another module's RDB fields, and perhaps its dump.
    pub(crate) const fn peer(
        layout: Layout,
        (type_name, rdb_version): (&'static CStr, u32),
        from_fields: FromFields<T>,
        from_header: Option<FromPeerHeader<T>>,
    ) -> Self {
        Self {
            layout,
            type_name,
            rdb_version,
            newest_version: rdb_version,
            reader: Reader::Fields { from_fields, from_header },
        }
    }

    /// For another module whose later releases write a version that we read, but do not write.
    pub(crate) const fn reading_up_to(mut self, newest_version: u32) -> Self {
        self.newest_version = newest_version;
        self
    }
}

impl<T: Stored> Format<T> {
    /// A format of the data type that this layout has.
    pub(super) fn of(layout: Layout) -> &'static Self {
        let format = T::formats().find(|format| format.layout == layout);
        format.expect("a family has a format for each of its layouts")
    }
}

/// A family of values that can be stored.
pub trait Stored: Clone + Send + 'static {
    /// For each layout, every format that a release has written. Formats are added, and never
    /// changed or removed.
    const FORMATS: &'static [&'static [Format<Self>]];

    fn formats() -> impl Iterator<Item = &'static Format<Self>> + Clone {
        Self::FORMATS.iter().copied().flatten()
    }

    fn layout(&self) -> Layout;

    /// The size that limits apply to. Equal values have equal sizes on every server.
    fn bytes(&self) -> u64;

    /// Writes its RDB fields.
    fn save(&self, sink: &mut dyn Sink);

    /// `None` for a value that has no chunks, and is stored only as its RDB fields.
    fn dump(&self) -> Option<Dump<'_>> {
        None
    }

    /// The arrays that RedisBloom's chunks are written into. `None` unless the value takes such
    /// chunks.
    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        None
    }

    /// Of the adds that a dump's source took between its header and a chunk stamped `later`, how
    /// many went into arrays that this copy has. The copy has their bits, and not yet their count.
    fn uncounted_adds(&self, _later: Stamp) -> u64 {
        0
    }

    /// Counts the [`Self::uncounted_adds`], so that the copy grows when its arrays are full.
    fn count_adds(&mut self, _later: Stamp) {}

    /// As [`Self::count_adds`], after the last of RedisBloom's chunks, which have no stamp. Says
    /// whether the count rose.
    fn count_adds_by_bits(&mut self) -> bool {
        false
    }

    /// For a value whose header announced records, the position that the loaded records have
    /// reached. `None` once the value is whole.
    fn awaited_position(&self) -> Option<u64> {
        None
    }

    /// Takes all of the run, or else changes nothing. Called only while records are awaited.
    fn load_records(&mut self, _run: &RecordRun<'_>, _budget: &dyn Budget) -> Result<()> {
        Err(Error::Corrupt("the value has no records"))
    }
}

/// The value that a native header describes, read by the format that it names.
pub(super) fn from_native_header<T: Stored>(
    header: &Header<'_>,
    arrays: &mut dyn ArraySource,
) -> Result<T> {
    let mut knows_kind = false;
    for format in T::formats() {
        match format.reader {
            Reader::Native { tag, from_header } if tag == header.tag => {
                return from_header(header, arrays);
            }
            Reader::Native { tag, .. } => knows_kind |= tag.kind == header.tag.kind,
            Reader::Fields { .. } => {}
        }
    }
    Err(Error::Corrupt(match knows_kind {
        true => "the dump is from a newer release of rustbloom",
        false => "the dump is of another kind of filter",
    }))
}

/// The value that a RedisBloom header describes, with empty arrays for its chunks to fill.
pub(super) fn from_peer_header<T: Stored>(
    header: &[u8],
    arrays: &mut dyn ArraySource,
    budget: &dyn Budget,
) -> Result<T> {
    let from_header = T::formats().find_map(|format| match format.reader {
        Reader::Fields { from_header, .. } => from_header,
        Reader::Native { .. } => None,
    });
    from_header.ok_or(Error::Corrupt("the header is not a native one"))?(header, arrays, budget)
}
