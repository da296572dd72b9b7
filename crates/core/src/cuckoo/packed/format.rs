//! The header of a native cuckoo filter. The arrays are each table's slots and then its repeats.
//!
//! A filter has version 2 only while it has crowded entries. The header then ends with their number
//! for each table, and the entries follow all other arrays.

use bincode::{Decode, Encode};

use super::PackedTables;
use super::repeats::RECORD_BYTES;
use super::sizing::{WIDTH_MIN, is_addressable};
use super::small::{Counts, Plan, Small};
use super::stash::{STASH_MAX, Stash};
use super::table::Table;
use crate::base::error::{Error, Result, verify};
use crate::cuckoo::Settings;
use crate::cuckoo::scalable::{Scalable, Tables};
use crate::parts::exact::{ExactTable, Key};
use crate::parts::fingerprints::{PartialKey, RATE_MIN, Slots, WIDTH_MAX};
use crate::parts::growth::{LAYERS_MAX, RATE_MAX};
use crate::storage::{Array, ArraySource, Dump, Header, Stamp, Tag};

pub(super) const TAG: Tag = Tag { kind: 2, version: 1 };
pub(super) const CROWDED_TAG: Tag = Tag { version: 2, ..TAG };

#[derive(Encode, Decode)]
struct Body {
    seed: u64,
    rate: f64,
    bucket_size: u8,
    moves_max: u16,
    expansion: u16,
    deletes: u64,
    /// The capacity, buckets and width are those of the first table.
    capacity: u64,
    buckets: u64,
    width: u8,
    tables: Vec<TableBody>,
}

#[derive(Encode, Decode)]
struct TableBody {
    extra_width: u8,
    entries: u64,
    repeated: u64,
    stash: Vec<(u64, u64)>,
}

fn is_entry(hashing: &PartialKey, &(bucket, fingerprint): &Key) -> bool {
    bucket < hashing.buckets()
        && hashing.is_fingerprint(fingerprint)
        && bucket < hashing.alternate(bucket, fingerprint)
}

fn load_crowded(table: &mut Table, len: u64, arrays: &mut dyn ArraySource) -> Result<()> {
    if len > 0 {
        let stash = table.stash.as_mut().filter(|stash| stash.entries.len() == STASH_MAX);
        let stash = stash.ok_or(Error::Corrupt("crowded entries lack a full stash"))?;
        let crowded = ExactTable::load(len, arrays, |key| is_entry(&table.hashing, key))?;
        stash.crowded = (!crowded.is_empty()).then(|| crowded.into());
    }
    Ok(())
}

impl PackedTables {
    pub(super) fn tag(&self) -> Tag {
        if self.tables.iter().any(|it| it.crowded().is_some()) { CROWDED_TAG } else { TAG }
    }
}

impl Body {
    fn new(plan: &Plan, deletes: u64, tables: Vec<TableBody>) -> Self {
        let &Plan { settings, rate, seed, capacity, hashing } = plan;
        let Settings { bucket_size, moves_max, expansion } = settings;
        let PartialKey { base_buckets: buckets, base_width: width, .. } = hashing;
        Self {
            seed,
            rate,
            bucket_size,
            moves_max,
            expansion,
            deletes,
            capacity,
            buckets,
            width,
            tables,
        }
    }
}

impl Small {
    pub(super) fn chunks(&self) -> Dump<'_> {
        let Counts { ref repeats, history, items, deletes } = *self.counts;
        let repeated = repeats.len() as u64 / RECORD_BYTES;
        let table =
            TableBody { extra_width: 0, entries: self.entries(), repeated, stash: Vec::new() };
        let body = Body::new(self.plan(), deletes.into(), vec![table]);
        let stamp = Stamp { history, first_item: 0, items: items.into() };
        Dump::native(TAG, stamp, &body, vec![&self.slots, repeats])
    }
}

impl Scalable<PackedTables> {
    pub(super) fn chunks(&self) -> Dump<'_> {
        let PackedTables { ref tables, history, .. } = self.tables;
        let tables = tables.iter().map(|table| TableBody {
            extra_width: table.hashing.extra_width,
            entries: table.entries,
            repeated: table.repeats.bytes() / RECORD_BYTES,
            stash: table.stash.as_ref().map(|stash| stash.entries.clone()).unwrap_or_default(),
        });
        let body = Body::new(&self.tables.plan(), self.deletes, tables.collect());
        let stamp = Stamp { history, first_item: 0, items: self.items };
        let mut arrays = self.tables.arrays();
        if self.tables.tag() == TAG {
            return Dump::native(TAG, stamp, &body, arrays);
        }
        let crowded = self.tables.tables.iter().map(Table::crowded);
        let lens: Vec<u64> = crowded.clone().map(|it| it.map_or(0, ExactTable::len)).collect();
        arrays.extend(crowded.flatten().map(|it| it as &dyn Array));
        Dump::native(CROWDED_TAG, stamp, &(body, lens), arrays)
    }

    /// Builds a filter from stored data, and checks every field.
    pub(super) fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        let (body, crowded): (Body, Vec<u64>) = match header.tag {
            TAG => (header.body()?, Vec::new()),
            _ => header.body()?,
        };
        verify(
            header.tag == TAG || crowded.len() == body.tables.len(),
            "the crowded entries do not match the tables",
        )?;
        let Body { seed, rate, bucket_size, moves_max, expansion, deletes, .. } = body;
        let settings = Settings { bucket_size, moves_max, expansion }.validated()?;
        let tables_max = if expansion == 0 { 1 } else { LAYERS_MAX };
        verify((RATE_MIN..=RATE_MAX).contains(&rate), "the error rate is out of range")?;
        verify(
            (1..=tables_max).contains(&body.tables.len()),
            "the number of tables is out of range",
        )?;
        verify(
            body.buckets.is_multiple_of(2)
                && (1..=body.buckets.saturating_mul(bucket_size.into())).contains(&body.capacity)
                && (WIDTH_MIN..=WIDTH_MAX).contains(&body.width),
            "the first table is out of range",
        )?;
        let history = header.stamp.history;
        let mut filter = PackedTables {
            tables: Vec::with_capacity(body.tables.len()),
            settings,
            rate,
            seed,
            history,
        };
        let mut hashing = PartialKey {
            base_buckets: body.buckets,
            base_width: body.width,
            doublings: 0,
            extra_width: 0,
        };
        for TableBody { extra_width, entries, repeated, stash } in body.tables {
            let widths = hashing.extra_width..=if filter.tables.is_empty() {
                0
            } else {
                WIDTH_MAX - body.width
            };
            verify(
                widths.contains(&extra_width) && is_addressable(&hashing),
                "a table is out of range",
            )?;
            hashing.extra_width = extra_width;
            let capacity = body.capacity << hashing.doublings;
            verify(entries <= capacity, "a table has too many entries")?;
            verify(
                stash.len() <= STASH_MAX && stash.iter().all(|key| is_entry(&hashing, key)),
                "a stash is out of range",
            )?;
            let slots =
                arrays.region(Slots::bytes_for(hashing.buckets(), bucket_size, hashing.width()))?;
            let mut table = Table::empty(hashing, capacity, bucket_size, slots);
            table.entries = entries;
            table.stash =
                (!stash.is_empty()).then(|| Stash { entries: stash, crowded: None }.into());
            table.repeats.load(&arrays.plain(repeated.saturating_mul(RECORD_BYTES))?);
            filter.tables.push(table);
            hashing.doublings += expansion.max(1).ilog2() as u8;
        }
        for (table, len) in filter.tables.iter_mut().zip(crowded) {
            load_crowded(table, len, arrays)?;
        }
        Ok(Self { tables: filter, items: header.stamp.items, deletes })
    }
}
