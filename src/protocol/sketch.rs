//! What the three families of sketches share: the options at the end of a creation, and `ADVANCE`.

use super::creation::{self, CENTURY_MS, Context, cannot_honour};
use super::{Argument, ErrorReply, LayoutName, Outcome, to_args};
use crate::base::window::{SLICES_MAX, Window};

const SLICES_DEFAULT: u8 = 4;
/// The options that all three families take.
const KEYWORDS: [&str; 4] = ["WINDOW", "SLICES", "EX", "LAYOUT"];

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub(crate) window: Option<Window>,
    pub(crate) expires_in_ms: Option<i64>,
}

/// Splits the words after the key into sizes and options. `lengths` lists how many sizes there may
/// be. Any other shape is an arity error, as in RedisBloom.
pub(crate) fn split<'a, W: Argument>(
    words: &'a [W],
    lengths: &[usize],
    own_keywords: &[&str],
) -> Outcome<(&'a [W], &'a [W])> {
    let are_options = |words: &[W]| {
        let (pairs, rest) = words.as_chunks::<2>();
        rest.is_empty()
            && pairs
                .iter()
                .all(|[name, _]| KEYWORDS.iter().chain(own_keywords).any(|it| name.is(it)))
    };
    let mut splits = lengths.iter().filter_map(|&length| words.split_at_checked(length));
    splits.find(|(_, options)| are_options(options)).ok_or(ErrorReply::Arity)
}

/// `[WINDOW seconds [SLICES n]] [EX seconds] [LAYOUT name]`, in any order, as [`split`] gave them.
pub(crate) fn options(words: &[impl Argument], context: &Context) -> Outcome<Options> {
    let layout = context.dialect(words)?.layout;
    let mut seconds = None;
    let mut slices = None;
    let mut names_layout = false;
    let mut options = Options::default();
    for [name, value] in words.as_chunks().0 {
        if name.is("WINDOW") {
            seconds = Some(creation::window_seconds(value)?);
        } else if name.is("SLICES") {
            slices = Some(value.within(1..=SLICES_MAX).ok_or("ERR bad slices: use 1 to 60")?);
        } else if name.is("EX") {
            options.expires_in_ms = Some(creation::expiry_ms(value)?);
        } else if name.is("LAYOUT") {
            names_layout = creation::layout(value).map(|_| true)?;
        }
    }
    match (seconds, layout) {
        (None, _) if slices.is_some() || names_layout => {
            Err("ERR SLICES and LAYOUT need WINDOW".into())
        }
        (None, _) => Ok(options),
        (Some(_), LayoutName::RedisBloom)
            if names_layout || (!context.replayed && context.insists_on_redisbloom()) =>
        {
            Err(cannot_honour("redisbloom", "WINDOW"))
        }
        (Some(_), LayoutName::Valkey) if names_layout => Err(cannot_honour("valkey", "WINDOW")),
        (Some(seconds), _) => {
            let window = Window { seconds, slices: slices.unwrap_or(SLICES_DEFAULT) };
            Ok(Options { window: Some(window), ..options })
        }
    }
}

/// The words after the sizes that give this window under any settings.
pub(crate) fn window_args(window: Option<Window>) -> Vec<String> {
    let words = |it: Window| {
        to_args([&"WINDOW", &it.seconds, &"SLICES", &it.slices, &"LAYOUT", &"native1"])
    };
    window.map(words).unwrap_or_default()
}

/// Parses the time of an `ADVANCE`. `now_ms` is `None` in a replay, which accepts any time.
pub(crate) fn time(word: &impl Argument, now_ms: Option<u64>) -> Outcome<u64> {
    let at_ms = creation::time_ms(word)?;
    if now_ms.is_some_and(|now_ms| at_ms.saturating_sub(now_ms) >= CENTURY_MS) {
        return Err(
            "ERR bad time: it is more than a century ahead; use milliseconds, not microseconds"
                .into(),
        );
    }
    Ok(at_ms)
}
