//! The commands that create, fill and ask one filter.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::{Cmd, Value, cmd, from_redis_value_ref};
use rustbloom::Family;

use super::router::Delivery;
use super::{Server, command, is_refusal};
use crate::amounts::show_rate;
use crate::targets::parameters::Parameters;
use crate::targets::summary::Summary;

/// Well below the million arguments that Redis 6.2 takes in one command.
const ITEMS_PER_COMMAND: usize = 10_000;

/// What release 0.1 of the module answers to `NOCREATE` in a bulk command.
const NOCREATE_UNKNOWN: [&str; 2] = ["ERR wrong number", "Unknown argument"];

impl Server {
    /// The name that `TYPE` gives, and the family if it is a filter's.
    pub fn key_type(&self, key: &str) -> Result<(String, Option<Family>)> {
        let name: String = self.query(key, cmd("TYPE").arg(key))?;
        let family = match name.as_str() {
            "rbloom-BF" | "MBbloom--" | "bloomfltr" => Some(Family::Bloom),
            "rbloom-CF" | "MBbloomCF" => Some(Family::Cuckoo),
            _ => None,
        };
        Ok((name, family))
    }

    pub fn family(&self, key: &str) -> Result<Family> {
        match self.key_type(key)? {
            (_, Some(family)) => Ok(family),
            (name, None) if name == "none" => bail!("{} does not exist", self.place(key)),
            (name, None) => bail!("{} holds a {name}, not a filter", self.place(key)),
        }
    }

    pub fn reserve(&self, key: &str, parameters: &Parameters) -> Result<()> {
        let mut reserve = command(Family::Bloom, "RESERVE");
        reserve.arg(key).arg(show_rate(parameters.error_rate)).arg(parameters.capacity);
        match parameters.expansion() {
            0 => reserve.arg("NONSCALING"),
            expansion => reserve.arg("EXPANSION").arg(expansion),
        };
        reserve.arg(parameters.window.map(|window| ("WINDOW", window.as_secs())));
        reserve.arg(parameters.seed.map(|seed| ("SEED", seed)));
        reserve.arg(parameters.layout.map(|layout| ("LAYOUT", layout.word())));
        // Another loader may have been quicker.
        self.query(key, &reserve).or_else(|error| self.family(key).map(drop).or(Err(error)))
    }

    pub fn add(&self, family: Family, key: &str, items: &[&[u8]]) -> Result<()> {
        // A cuckoo filter counts each add.
        let delivery =
            if family == Family::Cuckoo { Delivery::AtMostOnce } else { Delivery::Repeatable };
        self.bulk(family, "BULKADD", key, items, delivery).map(drop)
    }

    pub fn contains(&self, family: Family, key: &str, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.bulk(family, "BULKEXISTS", key, items, Delivery::Repeatable)
    }

    pub fn remove(&self, key: &str, items: &[&[u8]]) -> Result<Vec<bool>> {
        let mut answers = Vec::with_capacity(items.len());
        for items in items.chunks(ITEMS_PER_COMMAND) {
            let removed = self.query_once::<Vec<bool>>(key, cmd("CF.MDEL").arg(key).arg(items));
            answers.extend(removed.map_err(|error| self.explain_bulk(key, error))?);
        }
        Ok(answers)
    }

    fn bulk(
        &self,
        family: Family,
        name: &str,
        key: &str,
        items: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Vec<bool>> {
        // By their width, or `None` for lines. A cell or a JSON string can hold a line end.
        let mut groups = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for (index, item) in items.iter().enumerate() {
            groups.entry(memchr::memchr(b'\n', item).map(|_| item.len())).or_default().push(index);
        }
        let mut answers = vec![false; items.len()];
        for (width, indexes) in groups {
            let (mut bulk, group) =
                (command(family, name), indexes.iter().map(|&index| items[index]));
            match width {
                Some(width) => {
                    bulk.arg(key).arg("WIDTH").arg(width).arg(group.collect::<Vec<_>>().concat())
                }
                None => bulk.arg(key).arg("LINES").arg(lines(group)),
            };
            let flags = self.send_to_existing(key, &bulk, delivery);
            let flags = flags.map_err(|error| self.explain_bulk(key, error))?;
            ensure!(
                flags.len() == indexes.len(),
                "{}: the reply has the wrong length",
                self.place(key)
            );
            indexes.iter().zip(flags).for_each(|(&index, flag)| answers[index] = flag == b'1');
        }
        Ok(answers)
    }

    /// A key that has gone must neither be made anew nor pass for an empty filter.
    fn send_to_existing(&self, key: &str, bulk: &Cmd, delivery: Delivery) -> Result<Vec<u8>> {
        if !self.lacks_nocreate.get() {
            match self.send(key, bulk.clone().arg("NOCREATE"), delivery) {
                Err(error) if NOCREATE_UNKNOWN.iter().any(|it| is_refusal(&error, it)) => {
                    self.lacks_nocreate.set(true)
                }
                flags => return flags,
            }
        }
        // The next best, which leaves a moment in which an add can still make the key anew.
        self.family(key)?;
        let flags = self.send(key, bulk, delivery)?;
        self.family(key).map(|_| flags)
    }

    fn explain_bulk(&self, key: &str, error: anyhow::Error) -> anyhow::Error {
        if is_refusal(&error, "ERR not found") || is_refusal(&error, "Not found") {
            return anyhow!(
                "{} no longer exists: it expired, or was deleted or evicted",
                self.place(key)
            );
        }
        error
    }

    pub fn summary(&self, family: Family, key: &str) -> Result<Summary> {
        let fields: HashMap<String, Value> = self.query(key, command(family, "STATS").arg(key))?;
        let field = |name: &str| fields.get(name).with_context(|| format!("STATS has no {name}"));
        let count = |name| anyhow::Ok(from_redis_value_ref::<u64>(field(name)?)?);
        let layout: String = from_redis_value_ref(field("layout")?)?;
        // Release 0.1 of the module has neither of these fields, and only version 1.
        let reserved_capacity =
            fields.get("reserved_capacity").map(from_redis_value_ref).transpose()?;
        let format_version = match fields.get("format_version") {
            Some(version) => from_redis_value_ref(version)?,
            None => (layout == "native").then_some(1),
        };
        Ok(Summary {
            family,
            layout,
            reserved_capacity,
            format_version,
            is_static: fields.contains_key("static"),
            error_rate: from_redis_value_ref(field("error_rate")?)?,
            estimated_error_rate: from_redis_value_ref(field("estimated_error_rate")?)?,
            items: count("items")?,
            capacity: count("capacity")?,
            layers: count("layers")?,
            bytes: count("bytes")?,
            window: from_redis_value_ref::<Option<u64>>(field("window")?)?.map(Duration::from_secs),
        })
    }
}

/// The server takes away one byte order mark and one CR a line, so these keep an item's own.
fn lines<'a>(items: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut lines = "\u{feff}".as_bytes().to_vec();
    for item in items {
        lines.extend_from_slice(item);
        lines.extend_from_slice(if item.ends_with(b"\r") { b"\r\n" } else { b"\n" });
    }
    lines
}
