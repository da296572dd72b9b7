//! The commands that create, change and query one filter.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::{Value, cmd, from_redis_value_ref};
use rustbloom_core::Reason;
use rustbloom_core::exhaustive::{AnyFamily, FilterFamily};
use rustbloom_core::rules::{Match, Normalization, Rules};
use rustbloom_sets::{Parameters, Summary, show_rate};

use super::router::Delivery;
use super::{Server, command, is_refusal};

/// Well below the million arguments that Redis 6.2 takes in one command.
const ITEMS_PER_COMMAND: usize = 10_000;

impl Server {
    pub fn family(&self, key: &str) -> Result<FilterFamily> {
        match self.key_type(key)? {
            (_, Some(AnyFamily::Filter(family))) => Ok(family),
            (name, _) if name == "none" => bail!("{} does not exist", self.place(key)),
            (name, _) => bail!("{} holds a {name}, not a filter", self.place(key)),
        }
    }

    pub fn reserve(&self, key: &str, parameters: &Parameters) -> Result<()> {
        let mut reserve = command(FilterFamily::Bloom, "RESERVE");
        reserve.arg(key).arg(show_rate(parameters.error_rate)).arg(parameters.capacity);
        match parameters.expansion() {
            0 => reserve.arg("NONSCALING"),
            expansion => reserve.arg("EXPANSION").arg(expansion),
        };
        reserve.arg(parameters.window.map(|window| ("WINDOW", window.as_secs())));
        reserve.arg(parameters.seed.map(|seed| ("SEED", seed)));
        reserve.arg(parameters.rules.options().collect::<Vec<_>>());
        reserve.arg(parameters.layout.map(|layout| ("LAYOUT", layout.word())));
        // Another client may have created the filter first, which is not an error.
        self.query(key, &reserve).or_else(|error| self.family(key).map(drop).or(Err(error)))
    }

    pub fn add(&self, family: FilterFamily, key: &str, items: &[&[u8]]) -> Result<()> {
        // A cuckoo filter stores one copy for each add, so a resent command would add its items
        // twice.
        let delivery = match family {
            FilterFamily::Bloom => Delivery::Repeatable,
            FilterFamily::Cuckoo => Delivery::AtMostOnce,
        };
        self.bulk(family, "BULKADD", key, items, delivery).map(drop)
    }

    pub fn contains(&self, family: FilterFamily, key: &str, items: &[&[u8]]) -> Result<Vec<bool>> {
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

    pub fn except(&self, key: &str, items: &[&[u8]]) -> Result<()> {
        items.chunks(ITEMS_PER_COMMAND).try_for_each(|items| {
            let excepted = self.query::<Vec<bool>>(key, cmd("BF.EXCEPT").arg(key).arg(items));
            excepted.map(drop).map_err(|error| self.explain_bulk(key, error))
        })
    }

    /// The filter's exceptions. The list may hold one twice.
    pub fn exceptions(&self, key: &str) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        let mut cursor = 0_u64;
        loop {
            let page: Vec<Vec<u8>>;
            (cursor, page) = self.query(key, cmd("BF.EXCEPTIONS").arg(key).arg(cursor))?;
            all.extend(page);
            if cursor == 0 {
                return Ok(all);
            }
        }
    }

    pub fn reason(&self, key: &str, item: &[u8]) -> Result<Option<Reason>> {
        let mut fields: HashMap<String, Option<Vec<u8>>> =
            self.query(key, cmd("BF.EXPLAIN").arg(key).arg(item))?;
        let mut field = |name| fields.remove(name).flatten();
        Ok(field("exception").map(Reason::Exception).or(field("entry").map(Reason::Entry)))
    }

    /// The rules that the filter stores. An ACL may allow lookups and adds but not `STATS`, and the
    /// server then still applies the rules.
    pub fn rules(&self, family: FilterFamily, key: &str) -> Result<Rules> {
        match self.summary(family, key) {
            Err(error) if is_refusal(&error, "NOPERM") => Ok(Rules::NONE),
            summary => Ok(summary?.rules),
        }
    }

    fn bulk(
        &self,
        family: FilterFamily,
        name: &str,
        key: &str,
        items: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Vec<bool>> {
        // Most items are sent as `LINES`, the group `None`. An item from a CSV cell or a JSON
        // string can contain a newline, so such items are grouped by length and sent with `WIDTH`.
        let mut groups = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for (index, item) in items.iter().enumerate() {
            groups.entry(memchr::memchr(b'\n', item).map(|_| item.len())).or_default().push(index);
        }
        let mut answers = vec![false; items.len()];
        for (width, indexes) in groups {
            let mut bulk = command(family, name);
            let group = indexes.iter().map(|&index| items[index]);
            match width {
                Some(width) => {
                    bulk.arg(key).arg("WIDTH").arg(width).arg(group.collect::<Vec<_>>().concat())
                }
                None => bulk.arg(key).arg("LINES").arg(lines(group)),
            };
            // A key that has disappeared must not be recreated, nor answer as an empty filter would.
            let flags = self.send::<Vec<u8>>(key, bulk.arg("NOCREATE"), delivery);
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

    fn explain_bulk(&self, key: &str, error: anyhow::Error) -> anyhow::Error {
        if is_refusal(&error, "ERR not found") || is_refusal(&error, "Not found") {
            return anyhow!(
                "{} no longer exists: it expired, or was deleted or evicted",
                self.place(key)
            );
        }
        error
    }

    pub fn summary(&self, family: FilterFamily, key: &str) -> Result<Summary> {
        let fields: HashMap<String, Value> = self.query(key, command(family, "STATS").arg(key))?;
        let field = |name: &str| fields.get(name).with_context(|| format!("STATS has no {name}"));
        let count = |name| anyhow::Ok(from_redis_value_ref::<u64>(field(name)?)?);
        let matching = |name: &Value| {
            let name: Vec<u8> = from_redis_value_ref(name)?;
            Match::parse(&name)
                .context("the filter matches in a way that this release does not know")
        };
        let normalization = Normalization {
            lowercase: fields.contains_key("lowercase"),
            trim: fields.contains_key("trim"),
        };
        Ok(Summary {
            family,
            rules: Rules {
                normalization,
                matching: fields.get("match").map(matching).transpose()?,
            },
            exceptions: fields.get("exceptions").map_or(Ok(0), from_redis_value_ref)?,
            layout: from_redis_value_ref(field("layout")?)?,
            reserved_capacity: count("reserved_capacity")?,
            format_version: from_redis_value_ref(field("format_version")?)?,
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

/// Joins items into a `LINES` argument. The server strips one leading byte order mark, and one CR
/// from the end of each line. So this adds a spare mark and spare CRs, to protect those that belong
/// to an item.
fn lines<'a>(items: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut lines = "\u{feff}".as_bytes().to_vec();
    for item in items {
        lines.extend_from_slice(item);
        lines.extend_from_slice(if item.ends_with(b"\r") { b"\r\n" } else { b"\n" });
    }
    lines
}
