//! What commands and settings mean, apart from any server: syntax, defaults and error wording.

pub(crate) mod bloom;
pub(crate) mod bulk;
pub(crate) mod cms;
mod creation;
pub(crate) mod cuckoo;
mod decimal;
mod panic;
pub(crate) mod sets;
pub(crate) mod settings;
pub(crate) mod sketch;
pub(crate) mod tdigest;
pub(crate) mod topk;
pub(crate) mod valkey;

use std::borrow::Cow;

use crate::base::error::Error;
pub(crate) use crate::storage::LayoutName;
pub(crate) use creation::{Context, Creation, IfMissing, Insert};
pub(crate) use decimal::short_decimal;
pub(crate) use panic::contain_panic;

/// One argument of a command. The server's own parser decides what counts as a number.
pub(crate) trait Argument: AsRef<[u8]> {
    fn integer(&self) -> Option<i64>;
    fn number(&self) -> Option<f64>;

    fn is(&self, keyword: &str) -> bool {
        self.as_ref().eq_ignore_ascii_case(keyword.as_bytes())
    }

    /// An integer in `range`.
    fn within<T: TryFrom<i64> + PartialOrd>(
        &self,
        range: std::ops::RangeInclusive<T>,
    ) -> Option<T> {
        T::try_from(self.integer()?).ok().filter(|value| range.contains(value))
    }
}

/// An error reply. Its text never quotes the client, whose bytes could break the protocol.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ErrorReply {
    /// The server supplies the text.
    Arity,
    Text(Cow<'static, str>),
}

pub(crate) type Outcome<T = ()> = Result<T, ErrorReply>;

pub(crate) const WRONG_TYPE: &str =
    "WRONGTYPE Operation against a key holding the wrong kind of value";
pub(crate) const UNKNOWN_ARGUMENT: &str = "Unknown argument received";
pub(crate) const NOT_FOUND: &str = "ERR not found";
pub(crate) const TIMED_IN_VERBATIM_SCRIPT: &str =
    "ERR windows and EX need 'lua-replicate-commands yes', or replicas would differ";

impl From<&'static str> for ErrorReply {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for ErrorReply {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Error> for ErrorReply {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::OverLimit { .. } | Error::OutOfMemory(_) => "OOM",
            _ => "ERR",
        };
        format!("{code} {error}").into()
    }
}

/// Answers a failure with RedisBloom's `text`, unless the cause is a limit that only rustbloom has.
pub(crate) fn redisbloom_error(error: Error, text: &'static str) -> ErrorReply {
    match error {
        Error::OverLimit { .. } | Error::Invalid(_) | Error::Mismatch(_) => error.into(),
        _ => text.into(),
    }
}

/// `numkeys source... word...`. Gives the number of sources, and the words after them.
pub(crate) fn counted_sources<W: Argument>(words: &[W]) -> Outcome<(usize, &[W])> {
    let [count, rest @ ..] = words else { return Err(ErrorReply::Arity) };
    let count = count.within(1..=usize::MAX).ok_or("ERR numkeys must be a positive integer")?;
    Ok((count, rest.get(count..).ok_or(ErrorReply::Arity)?))
}

/// The index of the first `keyword`. RedisBloom looks for options among all words, the key
/// included.
fn position_of(words: &[impl Argument], keyword: &str) -> Option<usize> {
    words.iter().position(|word| word.is(keyword))
}

/// A word's letter at `index`, in upper case. RedisBloom tells keywords apart by single letters.
fn letter(word: &impl Argument, index: usize) -> Option<u8> {
    word.as_ref().get(index).map(u8::to_ascii_uppercase)
}

/// The words of a command that we replicate.
pub(crate) fn to_args<const N: usize>(words: [&dyn ToString; N]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}
