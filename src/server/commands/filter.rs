//! What the commands of Bloom and cuckoo filters do alike.

use std::ffi::CStr;

use super::{Field, send_fields};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::stats::Stats;
use crate::protocol::{
    Context, Creation, ErrorReply, IfMissing, NOT_FOUND, Outcome, redisbloom_error,
};
use crate::server::host::{Call, Key, Replication, Reply, Value, now_ms};
use crate::storage::dump::{self, Contents, Filter, HEADER_ITERATOR};
use crate::storage::stored::Layout;

pub(super) const EXISTS: &str = "ERR item exists";

/// A half-loaded filter answers no question, because "absent" could be wrong.
fn still_loading(loading: &dump::Loading) -> ErrorReply {
    let (loaded, total) = (loading.loaded_bytes(), loading.total_bytes());
    format!("ERR the filter is still loading: it has {loaded} of {total} bytes; send the remaining chunks or delete the key").into()
}

/// The key's filter, if there is one.
pub(super) fn ready<F>(held: Option<&Contents<F>>) -> Outcome<Option<&F>> {
    match held {
        None => Ok(None),
        Some(Contents::Ready(filter)) => Ok(Some(filter)),
        Some(Contents::Loading(loading)) => Err(still_loading(loading)),
    }
}

pub(super) fn existing<F>(held: Option<&Contents<F>>) -> Outcome<&F> {
    ready(held)?.ok_or_else(|| NOT_FOUND.into())
}

pub(super) fn existing_mut<F>(held: Option<&mut Contents<F>>) -> Outcome<&mut F> {
    match held.ok_or(NOT_FOUND)? {
        Contents::Ready(filter) => Ok(filter),
        Contents::Loading(loading) => Err(still_loading(loading)),
    }
}

/// Runs `answer` on the filter of a lookup, to which another type is as good as no key.
pub(super) fn look_up<F>(call: &Call<'_>, answer: impl FnOnce(Option<&F>)) -> Outcome
where
    Contents<F>: Value,
{
    let key = call.keys.read::<Contents<F>>(1).ok();
    ready(key.as_ref().and_then(Key::value)).map(answer)
}

/// How a family's filters come to be.
pub(super) trait Creatable: Filter {
    type Spec;

    const RESERVE: &'static CStr;
    /// Keyspace events.
    const RESERVED: &'static CStr;
    const ADDED: &'static CStr;

    fn defaults(context: &Context) -> Self::Spec;
    fn create(spec: &Self::Spec, budget: &dyn Budget) -> Result<Self>;
    /// The words after `RESERVE key` that make this native filter under any settings.
    fn replication_args(spec: &Self::Spec) -> Vec<String>;

    /// May a command add to this filter, or to one that is yet to be made?
    fn admits_items(_filter: Option<&Self>, _stream: Replication<'_>) -> Outcome {
        Ok(())
    }
}

/// Stores a new filter and propagates it so that no setting of the receiver matters.
fn create<F: Creatable>(
    key: &mut Key<'_, Contents<F>>,
    Creation { spec, expires_in_ms }: &Creation<F::Spec>,
    budget: &dyn Budget,
    replication: Replication<'_>,
) -> Outcome
where
    Contents<F>: Value,
{
    let filter = F::create(spec, budget).map_err(|error| match error {
        Error::CannotGrow => "ERR could not create filter".into(),
        _ => redisbloom_error(error, "ERR Insufficient memory to create filter"),
    })?;
    match filter.layout() {
        Layout::Native => replication.send(F::RESERVE, F::replication_args(spec)),
        // RedisBloom's `RESERVE` cannot spell out every filter, and misreads some key names.
        Layout::RedisBloom => replication.send(F::LOAD_COMMAND, [b"1".to_vec(), filter.header()]),
    }
    key.set(Contents::Ready(filter));
    if let Some(at_ms) = expires_in_ms.map(|ms| now_ms() + ms) {
        key.expire_at_ms(at_ms);
        replication.send_expiry(at_ms);
    }
    Ok(())
}

pub(super) fn reserve<F: Creatable>(call: &mut Call<'_>, creation: Creation<F::Spec>) -> Outcome
where
    Contents<F>: Value,
{
    let mut key = call.keys.write::<Contents<F>>()?;
    if key.value().is_some() {
        return Err(EXISTS.into());
    }
    create(&mut key, &creation, &call.budget, call.replication)?;
    key.changed(&[F::RESERVED]);
    call.reply.ok()
}

/// Opens or creates the filter and lets `write` add to it. `write` replies, propagates what it
/// added, and says whether that was anything.
#[inline]
pub(super) fn adding<F: Creatable>(
    call: &mut Call<'_>,
    if_missing: IfMissing<F::Spec>,
    write: impl FnOnce(&mut F, &dyn Budget) -> Outcome<bool>,
) -> Outcome
where
    Contents<F>: Value,
{
    let mut key = call.keys.write::<Contents<F>>()?;
    let creation = match (key.value(), if_missing) {
        (Some(_), _) => None,
        (None, IfMissing::Refuse) => return Err(NOT_FOUND.into()),
        (None, IfMissing::UseDefaults) => {
            Some(Creation::lasting(F::defaults(&call.replication.context())))
        }
        (None, IfMissing::Create(creation)) => Some(creation),
    };
    F::admits_items(ready(key.value())?, call.replication)?;
    if let Some(creation) = &creation {
        create(&mut key, creation, &call.budget, call.replication)?;
    }
    let added = write(existing_mut(key.value_mut())?, &call.budget);
    match (creation.is_some(), added == Ok(true)) {
        (true, true) => key.changed(&[F::RESERVED, F::ADDED]),
        (true, false) => key.changed(&[F::RESERVED]),
        (false, true) => key.changed(&[F::ADDED]),
        (false, false) => {}
    }
    added.map(drop)
}

/// Answers `SCANDUMP`. `end` sends what stands for the chunk after the last.
pub(super) fn send_chunk(
    reply: Reply<'_>,
    filter: Option<&impl Filter>,
    iterator: i64,
    end: impl FnOnce(),
) {
    reply.array(2);
    match filter.and_then(|filter| dump::next_chunk(filter, iterator)) {
        Some((next, chunk)) => {
            reply.integer(next);
            reply.bytes(&chunk);
        }
        None => {
            reply.integer(0);
            end();
        }
    }
}

/// Which step of `LOADCHUNK` failed, for the family to word it.
pub(super) enum LoadFault {
    Header(Error),
    Data(Error),
    /// A header for a key that exists.
    Exists,
}

pub(super) fn load_chunk<F: Filter>(
    call: &mut Call<'_>,
    iterator: i64,
    event: &CStr,
    wording: fn(LoadFault, &[u8]) -> ErrorReply,
) -> Outcome
where
    Contents<F>: Value,
{
    let chunk = call.args[3].as_ref();
    let mut key = call.keys.write::<Contents<F>>()?;
    // RedisBloom has no words for the faults of a native dump.
    let refusal = |fault, is_native| match fault {
        LoadFault::Header(error @ Error::OverLimit { .. }) => error.into(),
        LoadFault::Header(error) | LoadFault::Data(error) if is_native => {
            format!("ERR received bad data: {error}").into()
        }
        fault => wording(fault, chunk),
    };
    let changed = match key.value_mut() {
        None if iterator == HEADER_ITERATOR => {
            let held = Contents::from_header(chunk, &call.budget).map_err(|error| {
                refusal(LoadFault::Header(error), dump::native::is_header(chunk))
            })?;
            key.set(held);
            true
        }
        None => return Err(NOT_FOUND.into()),
        Some(_) if iterator == HEADER_ITERATOR => return Err(wording(LoadFault::Exists, chunk)),
        Some(held) => {
            let is_native = crate::storage::stored::Stored::layout(held) == Layout::Native;
            held.load_chunk(iterator, chunk)
                .map_err(|error| refusal(LoadFault::Data(error), is_native))?
        }
    };
    if changed {
        call.replication.verbatim();
        key.changed(&[event]);
    }
    call.reply.ok()
}

pub(super) fn send_stats(reply: Reply<'_>, stats: &Stats, time_ms: Option<u64>) -> Outcome {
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
    send_fields(reply, &fields)
}
