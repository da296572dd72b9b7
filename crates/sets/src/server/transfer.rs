//! Whole filters on their way to and from a server.

use anyhow::{Context, Result, anyhow, ensure};
use redis::cluster_routing::Slot;
use redis::{Value, cmd};
use rustbloom::{Family, Filter};

use super::{Server, command, is_refusal};
use crate::interrupt::{self, Cleanup, uninterrupted};
use crate::output::progress;
use crate::targets::summary::family_of;

/// A process that is killed outright leaves its draft behind for no longer than this.
const DRAFT_SECONDS: u64 = 3600;

/// See "Native dumps" in `docs/formats.md`.
const TABLE_ITERATORS_FROM: i64 = 1 << 46;

/// A filter under a temporary name. It is deleted unless it is installed.
pub struct DraftKey {
    name: String,
    /// The key that it is for.
    key: String,
    cleanup: Cleanup,
}

/// A name that begins as the key does, for ACLs, and lies in its cluster slot, for `RENAME`.
pub fn draft_name(key: &str) -> String {
    let (slot, unique) = (Slot::for_key(key), fastrand::u64(..));
    let mut names = (0_u64..).map(|attempt| format!("{key}:loading:{unique:x}:{attempt}"));
    names.find(|name| Slot::for_key(name) == slot).expect("the names never end")
}

impl Server {
    pub fn upload(&self, filter: &Filter, key: &str) -> Result<DraftKey> {
        let name = draft_name(key);
        let draft = DraftKey { cleanup: self.cleanup(&name), name, key: key.into() };
        let progress = progress("pushing", Some(filter.stats().bytes));
        for (index, (iterator, chunk)) in filter.chunks().enumerate() {
            let mut load = command(family_of(filter), "LOADCHUNK");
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

    /// Clears the draft's expiry, and so makes sure that it is still there.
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

    /// One whole filter, though the key be written to or replaced meanwhile.
    pub fn download(&self, key: &str) -> Result<Filter> {
        let family = self.family(key)?;
        let (dumped, is_untouched) = self.watching(key, || self.dump(family, key))?;
        match dumped {
            _ if is_untouched == Some(true) => return dumped,
            Err(error) if !error.is::<rustbloom::Error>() && !is_refusal(&error, "WRONGTYPE") => {
                return Err(error);
            }
            // Mere adds do no harm, and a second dump shows them without burdening the server with a copy.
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

    /// Also says whether the key was left alone meanwhile, if the user may `WATCH` it.
    fn watching<T>(&self, key: &str, read: impl FnOnce() -> T) -> Result<(T, Option<bool>)> {
        let detours = || interrupt::lock(&self.router).detours;
        let is_watched = self.query::<()>(key, cmd("WATCH").arg(key)).is_ok();
        let (before, result) = (detours(), read());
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
        let family = self.key_type(&draft.name)?.1.ok_or_else(|| self.evicted(key))?;
        self.dump(family, &draft.name).map_err(|error| self.explain_draft(key, error))
    }

    fn dump(&self, family: Family, key: &str) -> Result<Filter> {
        let (place, progress, mut iterator) = (self.place(key), progress("pulling", None), 0);
        let mut next_chunk = || {
            let chunk: Option<Vec<u8>>;
            let is_first = iterator == 0;
            (iterator, chunk) =
                self.query(key, command(family, "SCANDUMP").arg(key).arg(iterator))?;
            ensure!(iterator != 0 || !is_first, "{place} is empty, and in its layout has no dump");
            progress.inc(chunk.as_ref().map_or(0, Vec::len) as u64);
            Ok(chunk.filter(|_| iterator != 0).map(|chunk| (iterator, chunk)))
        };
        Filter::from_chunks(family, std::iter::from_fn(|| next_chunk().transpose())).map_err(
            |error| if error.is::<rustbloom::Error>() { error.context(place) } else { error },
        )
    }
}

fn only_gains_bits(filter: &Filter) -> bool {
    family_of(filter) == Family::Bloom && filter.stats().window.is_none()
}

/// Whether `later` is `earlier`, or can have come from it by adds to a Bloom filter.
fn covers(later: &Filter, earlier: &Filter) -> bool {
    let (now, before) = (later.stats(), earlier.stats());
    if !only_gains_bits(earlier) || now.layout != before.layout || now.items < before.items {
        return later.chunks().eq(earlier.chunks());
    }
    // The first chunk is the header. Any but RedisBloom's has a stamp and an offset, its data, and a checksum.
    let (head, tail) = if now.layout == "redisbloom" { (0, 0) } else { (24, 8) };
    let mut chunks = later.chunks().skip(1);
    // A `native2` table's entries move as it grows. The full layer before it identifies the filter.
    earlier.chunks().skip(1).take_while(|&(iterator, _)| iterator < TABLE_ITERATORS_FROM).all(
        |(_, old)| {
            chunks.next().is_some_and(|(_, new)| {
                let mut bytes = old[head..old.len() - tail].iter().zip(&new[head..]);
                new.len() >= old.len() && bytes.all(|(old, new)| old & !new == 0)
            })
        },
    )
}
