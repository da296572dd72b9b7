//! What the commands of Bloom and cuckoo filters do alike.

use std::ffi::CStr;

use super::fields::Field;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::stats::Stats;
use crate::protocol::{Context, Creation, ErrorReply, IfMissing, Outcome, redisbloom_error};
use crate::server::host::{
    Call, Key, RecentWords, Replication, Reply, Value, ValueBudget, count_refusal,
};
use crate::storage::{
    ChunkError, Contents, Dump, HEADER_ITERATOR, Layout, Loaded, is_native_header,
};

pub(super) const EXISTS: &str = "ERR item exists";

/// What differs between the two families.
pub(super) trait Filter: Value {
    type Spec: PartialEq + Copy;
    /// What a command must still replicate of a creation. The default value leaves nothing to send.
    type Pending: Default;

    const RESERVE: &'static CStr;
    /// Keyspace events.
    const RESERVED: &'static CStr;
    const CHUNK_LOADED: &'static CStr;

    fn defaults(context: &Context) -> Self::Spec;
    fn create(spec: &Self::Spec, budget: &dyn Budget) -> Result<Self>;

    /// The words after `RESERVE key` that make this filter under any settings. `None` in another
    /// module's layout, because that module's `RESERVE` cannot describe every filter and misreads
    /// some key names.
    fn replication_args(spec: &Self::Spec) -> Option<Vec<String>>;

    /// The family's cache of the words that recent creations have replicated.
    fn recent_words() -> &'static RecentWords<Self::Spec>;

    /// Called once a new filter has been stored.
    fn replicate_creation(
        key: &mut Key<'_, Self>,
        creation: &Creation<Self::Spec>,
        replication: Replication<'_>,
    ) -> Self::Pending {
        replicate_creation(key, creation, replication);
        Self::Pending::default()
    }

    /// May a command add to this filter, or to one that is yet to be made?
    fn check_adds(filter: Option<&Self>, replication: Replication<'_>) -> Outcome;

    /// RedisBloom's error text for a `LOADCHUNK` that fails.
    fn load_error(fault: LoadFault<'_>) -> &'static str;
}

pub(super) enum LoadFault<'a> {
    BadHeader(&'a [u8]),
    HeaderForExistingKey,
    BadData(ChunkError),
}

#[cold]
fn create<F: Filter>(
    key: &mut Key<'_, F>,
    creation: &Creation<F::Spec>,
    budget: &dyn Budget,
    replication: Replication<'_>,
) -> Outcome<F::Pending> {
    let filter = F::create(&creation.spec, budget).inspect_err(|_| count_refusal());
    let filter = filter.map_err(|error| match error {
        Error::CannotGrow => "ERR could not create filter".into(),
        _ => redisbloom_error(error, "ERR Insufficient memory to create filter"),
    })?;
    key.create(filter, F::RESERVED)?;
    Ok(F::replicate_creation(key, creation, replication))
}

/// Replicates a new filter with every parameter, so that no setting of the receiver matters.
pub(super) fn replicate_creation<F: Filter>(
    key: &mut Key<'_, F>,
    Creation { spec, expires_in_ms }: &Creation<F::Spec>,
    replication: Replication<'_>,
) {
    let spell = || F::replication_args(spec);
    if !replication.may_be_heard() {
        replication.verbatim();
    } else if replication.send_creation(F::RESERVE, F::recent_words(), spec, spell).is_none()
        && let Some((command, dump)) = F::LOAD_CHUNK.zip(key.value().ok().and_then(F::dump))
    {
        replication.send(command, [HEADER_ITERATOR.to_string().as_bytes(), dump.header()]);
    }
    super::expire_new(key, *expires_in_ms, replication);
}

/// The `RESERVE` of either family. Gives the new key, and what is still to be replicated.
pub(super) fn reserve<'k, F: Filter>(
    call: &'k mut Call<'_>,
    creation: Creation<F::Spec>,
) -> Outcome<(Key<'k, F>, F::Pending)> {
    let mut key = call.keys.write::<F>()?;
    if key.exists() {
        return Err(EXISTS.into());
    }
    let pending = create(&mut key, &creation, call.budget, call.replication)?;
    call.reply.ok().map(|()| (key, pending))
}

/// Opens the key of a command that adds items, and creates its filter if need be.
#[inline(always)]
pub(super) fn open_or_create<'k, F: Filter>(
    call: &'k mut Call<'_>,
    if_missing: IfMissing<F::Spec>,
) -> Outcome<(Key<'k, F>, F::Pending)> {
    let mut key = call.keys.write::<F>()?;
    if !key.exists() {
        let pending = create_for_adds(&mut key, if_missing, call.budget, call.replication)?;
        return Ok((key, pending));
    }
    F::check_adds(key.get()?, call.replication)?;
    Ok((key, F::Pending::default()))
}

#[inline(never)]
fn create_for_adds<F: Filter>(
    key: &mut Key<'_, F>,
    if_missing: IfMissing<F::Spec>,
    budget: &dyn Budget,
    replication: Replication<'_>,
) -> Outcome<F::Pending> {
    let creation = match if_missing {
        IfMissing::Refuse => return Err(F::MISSING.into()),
        IfMissing::UseDefaults => Creation::lasting(F::defaults(&replication.context())),
        IfMissing::Create(creation) => creation,
    };
    F::check_adds(None, replication)?;
    create(key, &creation, budget, replication)
}

/// Answers `SCANDUMP`, and says whether there was a chunk. `end` stands for the chunk after the last.
pub(super) fn send_chunk(
    reply: Reply<'_>,
    dump: Option<Dump<'_>>,
    iterator: i64,
    end: Field,
) -> bool {
    reply.array(2);
    let Some((next, chunk)) = dump.and_then(|dump| dump.into_chunk_after(iterator)) else {
        reply.integer(0);
        end.send(reply);
        return false;
    };
    reply.integer(next);
    reply.bytes(&chunk);
    true
}

/// RedisBloom has no error texts for the faults of a native dump, so the cause is appended.
fn bad_native_data(error: Error) -> ErrorReply {
    format!("ERR received bad data: {error}").into()
}

pub(super) fn load_chunk<F: Filter>(call: &mut Call<'_>, iterator: i64) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let chunk = args[3].as_ref();
    let mut key = call.keys.write::<F>()?;
    let (loaded, was_replicated) = match (key.contents_mut(), iterator) {
        (None, HEADER_ITERATOR) => {
            key.set(Contents::from_header(chunk, budget).map_err(|error| match error {
                Error::OverLimit { .. } => error.into(),
                _ if is_native_header(chunk) => bad_native_data(error),
                _ => F::load_error(LoadFault::BadHeader(chunk)).into(),
            })?)?;
            (Loaded::Data, true)
        }
        (None, _) => return Err(F::MISSING.into()),
        (Some(contents), HEADER_ITERATOR) if contents.is_loading_from(chunk) => return reply.ok(),
        (Some(_), HEADER_ITERATOR) => {
            return Err(F::load_error(LoadFault::HeaderForExistingKey).into());
        }
        (Some(contents), _) => {
            let was_whole = matches!(contents, Contents::Complete(_));
            let was_replicated = matches!(contents, Contents::Partial(it) if it.is_replicated);
            let budget = ValueBudget::new::<F>(budget, contents.final_layout());
            let loaded =
                contents.load_chunk(iterator, chunk, &budget).map_err(|error| match error {
                    ChunkError::Native(error @ (Error::OverLimit { .. } | Error::Invalid(_))) => {
                        error.into()
                    }
                    ChunkError::Native(error) => bad_native_data(error),
                    _ => F::load_error(LoadFault::BadData(error)).into(),
                })?;
            if loaded == Loaded::Nothing {
                return reply.ok();
            }
            if !was_whole && matches!(contents, Contents::Complete(_)) {
                key.finish_loading();
            }
            (loaded, was_replicated)
        }
    };
    replicate_chunk(&mut key, was_replicated, replication);
    if loaded == Loaded::DataAndCount {
        replicate_count(&mut key, replication);
    }
    key.commit(F::CHUNK_LOADED);
    reply.ok()
}

/// valkey-bloom has no chunks. While it may be a replica, a filter in its layout is therefore
/// replicated only once it is whole. The setting can change in mid-load, so `was_replicated` says
/// whether the earlier chunks were sent.
fn replicate_chunk<F: Filter>(
    key: &mut Key<'_, F>,
    was_replicated: bool,
    replication: Replication<'_>,
) {
    let Some(contents) = key.contents_mut().filter(|it| it.final_layout() == Layout::Valkey) else {
        return replication.verbatim();
    };
    let takes_chunks = !replication.needs_translation(Layout::Valkey);
    if let Contents::Partial(partial) = contents {
        partial.is_replicated = takes_chunks;
        if !takes_chunks {
            return;
        }
    }
    if takes_chunks && was_replicated {
        replication.verbatim()
    } else {
        replication.send_value(key)
    }
}

/// Replicates the item count that a dump's last chunk has raised.
fn replicate_count<F: Filter>(key: &mut Key<'_, F>, replication: Replication<'_>) {
    let Some(contents) = key.contents_mut() else { return };
    match F::LOAD_CHUNK.zip(contents.dump().and_then(|dump| dump.count_chunk())) {
        // A `valkey` filter has just been sent whole.
        Some(_) if replication.needs_translation(contents.layout()) => {}
        Some((command, (iterator, chunk))) => {
            replication.send(command, [iterator.to_string().as_bytes(), &chunk]);
        }
        None => replication.send_value(key),
    }
}

/// Is a filter with these statistics as `RESET` would leave it? A merge or a load may have set bits
/// that are not counted, so the arrays are read too.
pub(super) fn is_reset(filter: &impl Filter, stats: &Stats) -> bool {
    (stats.items, stats.exceptions, stats.layers, stats.is_static) == (0, 0, 1, false)
        && filter.clock().is_none_or(|clock| clock.tick == 0)
        && filter.dump().is_some_and(|dump| dump.has_only_zeros())
}

/// `time_ms` is for a filter with a window.
pub(super) fn stats_fields(stats: &Stats, time_ms: Option<u64>) -> Vec<(&'static CStr, Field)> {
    let mut fields = vec![
        (c"layout", Field::Text(stats.layout)),
        (c"error_rate", Field::Number(stats.error_rate)),
        (c"estimated_error_rate", Field::Number(stats.estimated_error_rate)),
        (c"items", Field::Count(stats.items)),
        (c"capacity", Field::Count(stats.capacity)),
        (c"layers", Field::Count(stats.layers)),
        (c"bytes", Field::Count(stats.bytes)),
        (c"window", stats.window.map_or(Field::Null, |window| Field::Count(window.as_secs()))),
    ];
    fields.extend(time_ms.map(|time_ms| (c"time", Field::Count(time_ms))));
    fields.extend(stats.is_static.then_some((c"static", Field::Count(1))));
    fields.extend([
        (c"reserved_capacity", Field::Count(stats.reserved_capacity)),
        (c"format_version", stats.format_version.map_or(Field::Null, |it| Field::Count(it.into()))),
    ]);
    fields.extend(stats.lowercase.then_some((c"lowercase", Field::Count(1))));
    fields.extend(stats.trim.then_some((c"trim", Field::Count(1))));
    fields.extend(stats.matching.map(|it| (c"match", Field::Text(it.name()))));
    fields
        .extend((stats.exceptions > 0).then_some((c"exceptions", Field::Count(stats.exceptions))));
    fields
}
