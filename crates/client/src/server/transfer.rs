//! Uploads and downloads whole filters, chunk by chunk.

use anyhow::{Context, Result, anyhow, ensure};
use redis::cluster_routing::Slot;
use redis::{Value, cmd};
use rustbloom_core::Filter;
use rustbloom_core::exhaustive::{AnyFamily, FilterFamily};
use rustbloom_sets::interrupt::{self, Cleanup, uninterrupted};

use super::{Server, command, is_refusal};
use crate::progress::progress;

/// The expiry of a draft key, which removes it if the process is killed before it can clean up.
const DRAFT_SECONDS: u64 = 3600;

/// Dump iterators from this value on address a `native2` filter's table. See "Native dumps" in
/// `docs/formats.md`.
const TABLE_ITERATORS_FROM: i64 = 1 << 46;

/// A filter under a temporary name. It is deleted unless it is installed.
pub struct DraftKey {
    name: String,
    /// The key that the draft will replace.
    key: String,
    cleanup: Cleanup,
}

/// Picks a temporary name for `key`. The name starts with `key`, so that the same ACL patterns
/// match it, and hashes to the same cluster slot, as `RENAME` requires.
pub fn draft_name(key: &str) -> String {
    let slot = Slot::for_key(key);
    let unique = fastrand::u64(..);
    let mut names = (0_u64..).map(|attempt| format!("{key}:loading:{unique:x}:{attempt}"));
    names.find(|name| Slot::for_key(name) == slot).expect("the names never end")
}

impl Server {
    pub fn upload(&self, filter: &Filter, key: &str) -> Result<DraftKey> {
        let name = draft_name(key);
        let draft = DraftKey { cleanup: self.cleanup(&name), name, key: key.into() };
        let progress = progress("pushing", Some(filter.stats().bytes));
        for (index, (iterator, chunk)) in filter.chunks().enumerate() {
            let mut load = command(FilterFamily::of(filter), "LOADCHUNK");
            load.arg(&draft.name).arg(iterator).arg(&*chunk);
            let loaded = match index {
                0 => {
                    uninterrupted(|| self.query_once(key, &load).and_then(|()| self.expire(&draft)))
                }
                _ => self.query(key, &load),
            };
            loaded.map_err(|error| self.explain_draft(key, error))?;
            progress.inc(chunk.len() as u64);
        }
        Ok(draft)
    }

    fn expire(&self, draft: &DraftKey) -> Result<()> {
        self.query(&draft.key, cmd("EXPIRE").arg(&draft.name).arg(DRAFT_SECONDS))
    }

    /// Clears the draft's expiry. Fails if the draft has been evicted or deleted.
    pub fn keep(&self, draft: &DraftKey) -> Result<()> {
        let is_there: bool = self.query_once(&draft.key, cmd("PERSIST").arg(&draft.name))?;
        if is_there { Ok(()) } else { Err(self.evicted(&draft.key)) }
    }

    pub fn install(&self, draft: DraftKey) -> Result<()> {
        let renamed =
            self.query_once::<()>(&draft.key, cmd("RENAME").arg(&draft.name).arg(&draft.key));
        renamed.map_err(|error| self.explain_draft(&draft.key, error))?;
        draft.cleanup.cancel();
        Ok(())
    }

    fn explain_draft(&self, key: &str, error: anyhow::Error) -> anyhow::Error {
        let is_gone = is_refusal(&error, "ERR not found") || is_refusal(&error, "ERR no such key");
        if is_gone { self.evicted(key) } else { error }
    }

    fn evicted(&self, key: &str) -> anyhow::Error {
        anyhow!(
            "{}: the temporary copy was evicted or deleted; maxmemory must leave room for two filters at once",
            self.place(key)
        )
    }

    /// Downloads a consistent filter, even if the key is written to or replaced during the dump.
    pub fn download(&self, key: &str) -> Result<Filter> {
        let family = self.family(key)?;
        let (dumped, is_untouched) = self.watching(key, || self.dump(family, key))?;
        match dumped {
            _ if is_untouched == Some(true) => return dumped,
            Err(error)
                if !error.is::<rustbloom_core::Error>() && !is_refusal(&error, "WRONGTYPE") =>
            {
                return Err(error);
            }
            // If the key only received adds, the dump is still valid. A second dump can prove that,
            // and unlike `COPY` it takes no memory on the server.
            Ok(first) if is_untouched.is_none() || only_gains_bits(&first) => {
                if let Some(second) = self.dump(family, key).ok().filter(|it| covers(it, &first)) {
                    return Ok(second);
                }
            }
            other => drop(other),
        }
        self.dump_copy(key).with_context(|| {
            format!(
                "{} changed while it was being read, and could not be copied to be read in peace; \
                 pause its writers, or pull from a primary with room for a copy",
                self.place(key)
            )
        })
    }

    /// Runs `read` under `WATCH`. Also returns whether the key stayed unchanged meanwhile, or
    /// `None` if the user is not allowed to watch it.
    fn watching<T>(&self, key: &str, read: impl FnOnce() -> T) -> Result<(T, Option<bool>)> {
        let detours = || interrupt::lock(&self.router).detours;
        let is_watched = self.query::<()>(key, cmd("WATCH").arg(key)).is_ok();
        let before = detours();
        let result = read();
        if !is_watched || self.query::<()>(key, &cmd("MULTI")).is_err() {
            return Ok((result, None));
        }
        let transaction: Value = self.query(key, &cmd("EXEC"))?;
        Ok((result, Some(transaction != Value::Nil && detours() == before)))
    }

    fn dump_copy(&self, key: &str) -> Result<Filter> {
        let name = draft_name(key);
        let draft = DraftKey { cleanup: self.cleanup(&name), name, key: key.into() };
        uninterrupted(|| {
            let is_copied: bool = self.query_once(key, cmd("COPY").arg(key).arg(&draft.name))?;
            ensure!(is_copied, "it no longer exists");
            self.expire(&draft)
        })?;
        let (_, Some(AnyFamily::Filter(family))) = self.key_type(&draft.name)? else {
            return Err(self.evicted(key));
        };
        self.dump(family, &draft.name).map_err(|error| self.explain_draft(key, error))
    }

    fn dump(&self, family: FilterFamily, key: &str) -> Result<Filter> {
        let place = self.place(key);
        let progress = progress("pulling", None);
        let mut iterator = 0;
        let mut next_chunk = || {
            let chunk: Option<Vec<u8>>;
            let is_first = iterator == 0;
            (iterator, chunk) =
                self.query(key, command(family, "SCANDUMP").arg(key).arg(iterator))?;
            ensure!(iterator != 0 || !is_first, "{place} is empty, and in its layout has no dump");
            progress.inc(chunk.as_ref().map_or(0, Vec::len) as u64);
            Ok(chunk.filter(|_| iterator != 0).map(|chunk| (iterator, chunk)))
        };
        Filter::from_chunks(family.to_family(), std::iter::from_fn(|| next_chunk().transpose()))
            .map_err(
                |error| {
                    if error.is::<rustbloom_core::Error>() { error.context(place) } else { error }
                },
            )
    }
}

fn only_gains_bits(filter: &Filter) -> bool {
    match FilterFamily::of(filter) {
        FilterFamily::Bloom => filter.stats().window.is_none(),
        FilterFamily::Cuckoo => false,
    }
}

/// True if `later` equals `earlier`, or could result from adding items to the Bloom filter
/// `earlier`.
fn covers(later: &Filter, earlier: &Filter) -> bool {
    let now = later.stats();
    let before = earlier.stats();
    if !only_gains_bits(earlier) || now.layout != before.layout || now.items < before.items {
        return later.chunks().eq(earlier.chunks());
    }
    // The first chunk is the header, and is skipped. In every layout but RedisBloom's, each other
    // chunk has a stamp and an offset before its data, and a checksum after it.
    let (head, tail) = if now.layout == "redisbloom" { (0, 0) } else { (24, 8) };
    let mut chunks = later.chunks().skip(1);
    // The entries of a `native2` table move as it grows, so they cannot be compared bit by bit. The
    // full first layer, which is dumped before the table, is enough to identify the filter.
    earlier.chunks().skip(1).take_while(|&(iterator, _)| iterator < TABLE_ITERATORS_FROM).all(
        |(_, old)| {
            chunks.next().is_some_and(|(_, new)| {
                let mut bytes = old[head..old.len() - tail].iter().zip(&new[head..]);
                new.len() >= old.len() && bytes.all(|(old, new)| old & !new == 0)
            })
        },
    )
}
