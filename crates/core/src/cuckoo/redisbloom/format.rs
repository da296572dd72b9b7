//! RedisBloom's two encodings of a cuckoo filter: RDB fields, and the header of a dump.

use super::{BUCKETS_MAX, OVERHEAD_BYTES, RedisBloomTables, Table};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::base::region::Region;
use crate::cuckoo::Cuckoo;
use crate::cuckoo::Settings;
use crate::cuckoo::scalable::{Scalable, Tables};
use crate::parts::growth::LAYERS_MAX;
use crate::storage::{ArraySource, Dump, Format, Layout, Packed, Sink, Source, narrow};

pub(super) const FORMATS: &[Format<Cuckoo>] = &[Format::peer(
    Layout::RedisBloom,
    (c"MBbloomCF", 4),
    |version, source, budget| Scalable::load(version, source, budget).map(Cuckoo::from),
    Some(|header, arrays, budget| {
        Scalable::<RedisBloomTables>::from_header(header, arrays, budget).map(Cuckoo::from)
    }),
)];

pub const HEADER_BYTES: usize = 38;

/// Bucket size, iterations and expansion before version 4 stored them.
const OLD_SETTINGS: [u64; 3] = [2, 20, 1];

/// Where the tables come from: each one's number of buckets, and then its slots.
enum Input<'a> {
    Header(&'a mut dyn ArraySource),
    Rdb { source: &'a mut dyn Source, stores_buckets: bool },
}

impl Scalable<RedisBloomTables> {
    /// Builds a filter from stored data, and checks every field.
    fn validated(
        [tables, buckets, items, deletes]: [u64; 4],
        [bucket_size, moves_max, expansion]: [u64; 3],
        mut input: Input<'_>,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let bucket_size = narrow(bucket_size)?;
        let moves_max = narrow(moves_max)?;
        let settings =
            Settings { bucket_size, moves_max, expansion: narrow(expansion)? }.validated()?;
        verify((1..=LAYERS_MAX as u64).contains(&tables), "the number of tables is out of range")?;
        verify(buckets.is_power_of_two(), "the number of buckets is no power of two")?;
        let mut filter = RedisBloomTables::without_tables(settings, buckets);
        let mut loaded = Vec::with_capacity(tables as usize);
        let mut held = OVERHEAD_BYTES.0;
        let mut least = 1;
        for index in 0..tables as usize {
            let count = match &mut input {
                Input::Rdb { source, stores_buckets: true } => source.unsigned()?,
                _ => filter.regular_buckets(index).unwrap_or(0),
            };
            let in_range = count.is_power_of_two() && (least..=BUCKETS_MAX).contains(&count);
            verify(in_range, "a table's number of buckets is out of range")?;
            let bytes = count * u64::from(bucket_size);
            held = held.saturating_add(OVERHEAD_BYTES.1);
            budget.allow_string(held, bytes)?;
            let slots = match &mut input {
                Input::Rdb { source, .. } => Region::from(source.array(bytes)?).shrunk(1),
                Input::Header(arrays) => arrays.region(bytes)?,
            };
            loaded.push(Table { slots });
            (held, least) = (held.saturating_add(bytes), count);
        }
        filter.tables = loaded.into();
        Ok(Self { tables: filter, items, deletes })
    }

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let tables = source.unsigned()?;
        let buckets = source.unsigned()?;
        let items = source.unsigned()?;
        let (deletes, settings) = match version {
            ..4 => (0, OLD_SETTINGS),
            _ => (source.unsigned()?, [source.unsigned()?, source.unsigned()?, source.unsigned()?]),
        };
        let input = Input::Rdb { source, stores_buckets: version >= 4 };
        Self::validated([tables, buckets, items, deletes], settings, input, budget)
    }

    pub(super) fn write_fields(&self, sink: &mut dyn Sink) {
        let tables = &self.tables.tables;
        let settings = self.tables.settings();
        let buckets = self.tables.first_buckets();
        let counts = [tables.len() as u64, buckets, self.items, self.deletes];
        counts.into_iter().chain(settings.fields().map(u64::from)).for_each(|it| sink.unsigned(it));
        for table in tables {
            sink.unsigned(table.buckets(self.tables.size()));
            sink.bytes(&table.slots.to_plain());
        }
    }

    pub(super) fn chunks(&self) -> Option<Dump<'_>> {
        self.header_is_complete().then(|| Dump::peer(self.header(), self.tables.arrays()))
    }

    fn header(&self) -> Vec<u8> {
        let tables = &self.tables.tables;
        let settings = self.tables.settings();
        let buckets = self.tables.first_buckets();
        let counts = [self.items, buckets, self.deletes, tables.len() as u64].map(u64::to_le_bytes);
        [counts.as_flattened(), settings.fields().map(u16::to_le_bytes).as_flattened()].concat()
    }

    /// Can a dump's header describe this filter? A header implies the tables' sizes. They can
    /// differ from those if RedisBloom loaded data from before version 4 under a changed
    /// `cf-expansion-factor`.
    fn header_is_complete(&self) -> bool {
        let mut tables = self.tables.tables.iter().enumerate();
        tables.all(|(index, table)| {
            self.tables.regular_buckets(index) == Some(table.buckets(self.tables.size()))
        })
    }

    fn from_header(
        header: &[u8],
        arrays: &mut dyn ArraySource,
        budget: &dyn Budget,
    ) -> Result<Self> {
        verify(header.len() == HEADER_BYTES, "the header has the wrong length")?;
        let mut packed = Packed(header);
        let items = packed.unsigned::<8>()?;
        let buckets = packed.unsigned::<8>()?;
        let deletes = packed.unsigned::<8>()?;
        let tables = packed.unsigned::<8>()?;
        let settings = [packed.unsigned::<2>()?, packed.unsigned::<2>()?, packed.unsigned::<2>()?];
        Self::validated([tables, buckets, items, deletes], settings, Input::Header(arrays), budget)
    }
}
