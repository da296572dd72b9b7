//! One set of items, kept in one filter or several, in files or in a server.

pub mod files;
pub mod server;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustbloom::{BloomOptions, Family, Filter};

use crate::cli::{Shards, Sizing};
use server::Server;

impl Shards {
    pub fn keys(self, key: &str) -> Vec<String> {
        self.shards.map_or(vec![key.into()], |n| (0..n).map(|i| format!("{key}:{i}")).collect())
    }

    pub fn paths(self, path: &Path) -> Vec<PathBuf> {
        let numbered = |i| {
            let mut name = path.as_os_str().to_owned();
            name.push(format!(".{i}"));
            name.into()
        };
        self.shards.map_or(vec![path.into()], |n| (0..n).map(numbered).collect())
    }

    /// Refuses a set that has a further shard: its items would be looked for in the wrong ones.
    fn check_last(self, name: &Path, last_exists: impl FnOnce(Self) -> Result<bool>) -> Result<()> {
        let Some(count) = self.shards else { return Ok(()) };
        ensure!(
            !last_exists(Self { shards: Some(count + 1) })?,
            "{} has more than {count} shards",
            name.display()
        );
        Ok(())
    }

    /// One shard's share, and four standard deviations of it.
    fn capacity(self, total: u64) -> u64 {
        let share = |n: u32| total.div_ceil(n.into());
        self.shards.filter(|&n| n > 1).map_or(total, |n| share(n) + 4 * share(n).isqrt() + 4).max(1)
    }
}

/// What to make where a filter is missing. The capacity is worked out only if one is.
pub struct Parameters<'a> {
    pub sizing: &'a Sizing,
    pub shards: Shards,
    pub total_capacity: &'a dyn Fn() -> Result<u64>,
}

impl Parameters<'_> {
    /// Error rate, capacity and expansion.
    fn resolve(&self) -> Result<(f64, u64, u32)> {
        let expansion = if self.sizing.nonscaling { 0 } else { 2 };
        Ok((self.sizing.error, self.shards.capacity((self.total_capacity)()?), expansion))
    }
}

pub enum Set {
    Files(Vec<(PathBuf, Filter)>),
    Keys(Server, Vec<(String, Family)>),
}

impl Set {
    pub fn empty_files(path: &Path, parameters: &Parameters<'_>) -> Result<Self> {
        let (rate, capacity, expansion) = parameters.resolve()?;
        let empty = |path| {
            Ok((
                path,
                Filter::Bloom(BloomOptions::new(capacity, rate).expansion(expansion).build()?),
            ))
        };
        parameters.shards.paths(path).into_iter().map(empty).collect::<Result<_>>().map(Self::Files)
    }

    /// With parameters, a set that has none of its parts yet is created.
    pub fn open(
        name: &Path,
        url: Option<&str>,
        shards: Shards,
        parameters: Option<&Parameters<'_>>,
    ) -> Result<Self> {
        let Some(url) = url else {
            let paths = shards.paths(name);
            shards.check_last(name, |next| {
                Ok(next.paths(name).last().is_some_and(|it| it.exists()))
            })?;
            if let Some(parameters) = parameters.filter(|_| !paths.iter().any(|path| path.exists()))
            {
                return Self::empty_files(name, parameters);
            }
            let read = |path: PathBuf| files::read(&path).map(|filter| (path, filter));
            return paths.into_iter().map(read).collect::<Result<_>>().map(Self::Files);
        };
        let name = name.to_str().context("the key is not UTF-8")?;
        let (mut server, keys) = (Server::connect(url)?, shards.keys(name));
        shards.check_last(Path::new(name), |next| {
            Ok(server.family(&next.keys(name).pop().unwrap_or_default())?.is_some())
        })?;
        let found = keys.iter().map(|key| server.family(key)).collect::<Result<Vec<_>>>()?;
        if let Some(parameters) = parameters.filter(|_| found.iter().all(Option::is_none)) {
            let (rate, capacity, expansion) = parameters.resolve()?;
            keys.iter().try_for_each(|key| server.reserve(key, rate, capacity, expansion))?;
        }
        let keys =
            keys.into_iter().map(|key| server.existing_family(&key).map(|family| (key, family)));
        let keys = keys.collect::<Result<_>>()?;
        Ok(Self::Keys(server, keys))
    }

    pub fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        self.by_shard(items, |set, shard, items, _| match set {
            Self::Keys(server, keys) => {
                server.bulk(keys[shard].1, "BULKADD", &keys[shard].0, items, |_| {})
            }
            Self::Files(files) => {
                let (path, filter) = &mut files[shard];
                let added = match filter {
                    Filter::Bloom(bloom) => bloom.insert_all(items, |_| {}),
                    Filter::Cuckoo(cuckoo) => cuckoo.insert_all(items),
                    _ => unreachable!("the library has two families"),
                };
                added.with_context(|| format!("cannot add to {}", path.display()))
            }
        })
        .map(drop)
    }

    pub fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.by_shard(items, |set, shard, items, answers| {
            let each = |found| answers.push(found);
            match set {
                Self::Keys(server, keys) => {
                    server.bulk(keys[shard].1, "BULKEXISTS", &keys[shard].0, items, each)?
                }
                Self::Files(files) => match &files[shard].1 {
                    Filter::Bloom(bloom) => bloom.contains_all(items, each),
                    Filter::Cuckoo(cuckoo) => cuckoo.contains_all(items, each),
                    _ => unreachable!("the library has two families"),
                },
            }
            Ok(())
        })
    }

    /// Files are written now. A server has its items already.
    pub fn save(&self) -> Result<()> {
        let Self::Files(files) = self else { return Ok(()) };
        files::write_all(files.iter().map(|(path, filter)| (path.as_path(), filter)))
    }

    /// Hands each shard its items, and puts any answers back in the items' order.
    fn by_shard(
        &mut self,
        items: &[&[u8]],
        mut ask: impl FnMut(&mut Self, usize, &[&[u8]], &mut Vec<bool>) -> Result<()>,
    ) -> Result<Vec<bool>> {
        let shards = match self {
            Self::Files(files) => files.len(),
            Self::Keys(_, keys) => keys.len(),
        };
        let mut answers = Vec::with_capacity(items.len());
        if shards == 1 {
            return ask(self, 0, items, &mut answers).map(|()| answers);
        }
        let mut indexes = vec![Vec::new(); shards];
        for (index, item) in items.iter().enumerate() {
            indexes[crc32fast::hash(item) as usize % shards].push(index);
        }
        let mut in_order = vec![false; items.len()];
        for (shard, indexes) in indexes.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let own: Vec<_> = indexes.iter().map(|&index| items[index]).collect();
            ask(self, shard, &own, &mut answers)?;
            indexes
                .iter()
                .zip(answers.drain(..))
                .for_each(|(&index, answer)| in_order[index] = answer);
        }
        Ok(in_order)
    }
}
