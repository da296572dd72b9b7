//! What the commands of Bloom and cuckoo filters do alike.

use std::ffi::CStr;

use crate::dump::{self, Filter, HEADER_ITERATOR, Held};
use crate::error::Error;
use crate::protocol::{NOT_FOUND, Outcome, Refusal};
use crate::server::host::{Call, Key, Reply, Stream, Value};
use crate::stored::Layout;

pub(super) const EXISTS: &str = "ERR item exists";
pub(super) const NO_MEMORY: &str = "ERR Insufficient memory to create filter";

/// A half-loaded filter answers no question, because "absent" could be wrong.
fn still_loading(loading: &dump::Loading) -> Refusal {
    let (loaded, total) = (loading.loaded_bytes(), loading.total_bytes());
    format!("ERR the filter is still loading: it has {loaded} of {total} bytes; send the remaining chunks or delete the key").into()
}

/// The key's filter, if there is one.
pub(super) fn ready<F>(held: Option<&Held<F>>) -> Outcome<Option<&F>> {
    match held {
        None => Ok(None),
        Some(Held::Ready(filter)) => Ok(Some(filter)),
        Some(Held::Loading(loading)) => Err(still_loading(loading)),
    }
}

pub(super) fn existing<F>(held: Option<&Held<F>>) -> Outcome<&F> {
    ready(held)?.ok_or_else(|| NOT_FOUND.into())
}

pub(super) fn existing_mut<F>(held: Option<&mut Held<F>>) -> Outcome<&mut F> {
    match held.ok_or(NOT_FOUND)? {
        Held::Ready(filter) => Ok(filter),
        Held::Loading(loading) => Err(still_loading(loading)),
    }
}

/// Runs `answer` on the filter of a lookup, to which another type is as good as no key.
pub(super) fn look_up<F>(call: &Call<'_>, answer: impl FnOnce(Option<&F>)) -> Outcome
where
    Held<F>: Value,
{
    let key = call.keys.read::<Held<F>>(1).ok();
    ready(key.as_ref().and_then(Key::value)).map(answer)
}

/// Stores a new filter and propagates it so that no setting of the receiver matters.
pub(super) fn create<F: Filter>(
    key: &mut Key<'_, Held<F>>,
    stream: Stream<'_>,
    filter: F,
    (reserve, spelt_out): (&CStr, Vec<String>),
) where
    Held<F>: Value,
{
    match filter.layout() {
        Layout::Native => stream.send(reserve, spelt_out),
        // RedisBloom's `RESERVE` cannot spell out every filter, and misreads some key names.
        Layout::RedisBloom => stream.send(F::LOAD_COMMAND, [b"1".to_vec(), filter.header()]),
    }
    key.set(Held::Ready(filter));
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
    wording: fn(LoadFault, &[u8]) -> Refusal,
) -> Outcome
where
    Held<F>: Value,
{
    let chunk = call.args[3].as_ref();
    let mut key = call.keys.write::<Held<F>>()?;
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
            let held = Held::from_header(chunk, &call.budget).map_err(|error| {
                refusal(LoadFault::Header(error), dump::native::is_header(chunk))
            })?;
            key.set(held);
            true
        }
        None => return Err(NOT_FOUND.into()),
        Some(_) if iterator == HEADER_ITERATOR => return Err(wording(LoadFault::Exists, chunk)),
        Some(held) => {
            let is_native = crate::stored::Stored::layout(held) == Layout::Native;
            held.load_chunk(iterator, chunk)
                .map_err(|error| refusal(LoadFault::Data(error), is_native))?
        }
    };
    if changed {
        call.stream.verbatim();
        key.changed(&[event]);
    }
    call.reply.ok()
}
