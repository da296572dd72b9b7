//! What commands and settings mean, apart from any server: syntax, defaults and error wording.

pub(crate) mod bloom;
pub(crate) mod bulk;
pub(crate) mod cms;
pub(crate) mod cuckoo;
mod panic;
pub(crate) mod settings;
pub(crate) mod tdigest;
pub(crate) mod topk;

use std::borrow::Cow;

use crate::base::error::Error;
use crate::storage::stored::Layout;
pub(crate) use panic::contain_panic;
use settings::Settings;

/// One argument of a command. What counts as a number is for the server to say.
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
    /// Worded by the server.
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

/// RedisBloom's `text` for a failure, unless it comes from a limit that only we have.
pub(crate) fn redisbloom_error(error: Error, text: &'static str) -> ErrorReply {
    match error {
        Error::OverLimit { .. } | Error::Invalid(_) => error.into(),
        _ => text.into(),
    }
}

/// What decides a command's meaning, beside its words.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub(crate) settings: Settings,
    /// The command comes from the primary or the AOF.
    pub(crate) replayed: bool,
    /// The command will be replayed as it was typed, in a script, and must mean the same then.
    pub(crate) in_verbatim_script: bool,
}

impl Context {
    /// The layout of a creation that names none. We always name ours when we propagate, so in a
    /// replay it came from RedisBloom.
    pub(crate) fn default_layout(&self) -> Layout {
        if self.replayed || self.in_verbatim_script {
            Layout::RedisBloom
        } else {
            self.settings.layout
        }
    }

    /// How to read `options`, which end at `ITEMS` if there is one.
    fn dialect(&self, options: &[impl Argument]) -> Outcome<Dialect> {
        let ends = |word: &_| {
            Argument::is(word, "ITEMS") || (self.replayed && letter(word, 0) == Some(b'I'))
        };
        let end = options.iter().position(ends).unwrap_or(options.len());
        let is_timed =
            |word| ["WINDOW", "AT", "NOREFRESH", "EX"].iter().any(|it| Argument::is(word, it));
        if self.in_verbatim_script && options[..end].iter().any(is_timed) {
            return Err(TIMED_IN_VERBATIM_SCRIPT.into());
        }
        let mut named = options[..end].windows(2).filter(|pair| pair[0].is("LAYOUT"));
        Ok(match named.next_back().and_then(|pair| layout(&pair[1]).ok()) {
            Some(layout) => Dialect { layout, lenient: false },
            None => Dialect { layout: self.default_layout(), lenient: self.replayed },
        })
    }
}

#[derive(Clone, Copy)]
struct Dialect {
    layout: Layout,
    /// RedisBloom logs commands as they were typed, and accepts much that we refuse from a
    /// client. Refusing it in a replay would silently drop data.
    lenient: bool,
}

/// A new filter and its key.
pub(crate) struct Creation<Spec> {
    pub(crate) spec: Spec,
    pub(crate) expires_in_ms: Option<i64>,
}

impl<Spec> Creation<Spec> {
    pub(crate) fn lasting(spec: Spec) -> Self {
        Self { spec, expires_in_ms: None }
    }

    /// Takes the value of `EX`. Its bound leaves room to add the time of day.
    fn expire_in(&mut self, seconds: &impl Argument) -> Outcome {
        let seconds = seconds.within(1..=i64::MAX / 2000).ok_or("ERR invalid expire time")?;
        self.expires_in_ms = Some(1000 * seconds);
        Ok(())
    }
}

/// What a command that adds items does when there is no filter yet.
pub(crate) enum IfMissing<Spec> {
    UseDefaults,
    Create(Creation<Spec>),
    Refuse,
}

/// A parsed `INSERT` of either family.
pub(crate) struct Insert<Spec> {
    pub(crate) if_missing: IfMissing<Spec>,
    /// The index of the first item among the command's words.
    pub(crate) items_from: usize,
}

impl<Spec> Insert<Spec> {
    /// `items` is what follows the options, and is `None` if `ITEMS` is missing.
    fn new(if_missing: IfMissing<Spec>, words: usize, items: Option<usize>) -> Outcome<Self> {
        let items = items.filter(|&count| count > 0).ok_or(ErrorReply::Arity)?;
        Ok(Self { if_missing, items_from: words - items })
    }
}

/// The name under which the newest native layout is propagated.
pub(crate) const NATIVE_VERSIONED: &str = "native1";

fn layout(word: &impl Argument) -> Outcome<Layout> {
    settings::layout_named(word.as_ref())
        .ok_or_else(|| "ERR bad layout: use native, native1 or redisbloom".into())
}

fn seed(word: &impl Argument) -> Outcome<u64> {
    word.within(0..=u64::MAX).ok_or_else(|| "ERR bad seed: use an integer from 0".into())
}

/// Refuses an option that RedisBloom's bytes have no room for.
fn native_only(layout: Layout, option: &str) -> Outcome {
    match layout {
        Layout::Native => Ok(()),
        Layout::RedisBloom => {
            Err(format!("ERR the redisbloom layout cannot honour {option}").into())
        }
    }
}

/// Where `keyword` first stands. RedisBloom looks for options among all words, the key included.
fn position_of(words: &[impl Argument], keyword: &str) -> Option<usize> {
    words.iter().position(|word| word.is(keyword))
}

/// A word's letter at `index`, in upper case, by which RedisBloom tells keywords apart.
fn letter(word: &impl Argument, index: usize) -> Option<u8> {
    word.as_ref().get(index).map(u8::to_ascii_uppercase)
}

/// The words of a command that we propagate.
pub(crate) fn to_args<const N: usize>(words: [&dyn ToString; N]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}
