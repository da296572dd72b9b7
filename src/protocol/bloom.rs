//! The arguments of `BF.*`, in RedisBloom's syntax. [`super::valkey`] has valkey-bloom's.

use super::creation::{
    CENTURY_MS, Context, Creation, Dialect, IfMissing, Insert, cannot_honour, layout,
    normalization_option, seed, time_ms, window_seconds,
};
use super::{
    Argument, ErrorReply, LayoutName, Outcome, UNKNOWN_ARGUMENT, counted_sources, letter,
    position_of, to_args,
};
use crate::bloom::valkey::FIXED_SEED;
use crate::bloom::{AddTime, BloomLayout, EXPANSION_MAX, Merge, Spec};
use crate::rules::Match;

const BAD_EXPANSION: &str = "ERR bad expansion";
const NO_EXPANSION: &str = "ERR no expansion";

/// How many exceptions one page lists by default, and at most.
const PAGE_ITEMS: usize = 1000;
const PAGE_ITEMS_MAX: usize = 100_000;

/// How far a client's clock may be ahead of the server's.
const CLOCK_SKEW_MAX_MS: u64 = 60_000;

/// What a command says about the time of its adds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    /// The value of `AT`. A primary sends it to give replicas the time of its own clock.
    pub(crate) at_ms: Option<u64>,
    pub(crate) no_refresh: bool,
}

impl Timing {
    /// Is `AT` further ahead of the server's clock than ordinary clock skew explains?
    pub(crate) fn is_far_ahead(self, wall_ms: u64) -> bool {
        self.at_ms.is_some_and(|at_ms| at_ms > wall_ms + CLOCK_SKEW_MAX_MS)
    }

    /// The time of a client's add to a window whose own time is `window_ms`.
    pub(crate) fn time_ms(self, wall_ms: u64, window_ms: u64) -> u64 {
        match self.at_ms {
            None => window_ms,
            Some(at_ms) if self.is_far_ahead(wall_ms) => at_ms.max(window_ms),
            // Keeps the add's age, even if the window runs ahead of the server. An `AT` that is
            // slightly in the future counts as now, so that it expires no other item early.
            Some(at_ms) => window_ms - wall_ms.saturating_sub(at_ms),
        }
    }

    /// Refuses a client's `AT` that would expire a window's items. The window may jump ahead if it
    /// `is_empty`, or if its time `window_ms` is far ahead already.
    pub(crate) fn check(self, now_ms: u64, window_ms: u64, is_empty: bool) -> Outcome {
        let may_jump = is_empty || window_ms > now_ms + CLOCK_SKEW_MAX_MS;
        let ahead_ms = self.at_ms.map_or(0, |at_ms| at_ms.saturating_sub(now_ms));
        let amount = match ahead_ms {
            CENTURY_MS.. => "a century",
            _ if self.is_far_ahead(now_ms) && !may_jump => "a minute",
            _ => return Ok(()),
        };
        Err(format!(
            "ERR bad time: AT is more than {amount} ahead of the server's clock; \
             it takes milliseconds, not microseconds, and the clocks must agree"
        )
        .into())
    }

    /// Parses `AT` or `NOREFRESH`, and says whether the option was one of the two.
    pub(super) fn take<W: Argument>(
        &mut self,
        option: &W,
        rest: &mut std::slice::Iter<'_, W>,
    ) -> Outcome<bool> {
        if option.is("AT") {
            self.at_ms = Some(time_ms(rest.next().ok_or(ErrorReply::Arity)?)?);
        }
        self.no_refresh |= option.is("NOREFRESH");
        Ok(option.is("AT") || option.is("NOREFRESH"))
    }
}

/// The words after the blob of `BF.BULKADD`.
pub(crate) fn bulk_options(
    words: &[impl Argument],
    context: &Context,
) -> Outcome<(IfMissing<Spec>, Timing)> {
    let dialect = Dialect { lenient: false, ..context.dialect(words)? };
    match insert_options(words, dialect, context)? {
        (if_missing, timing, None) => Ok((if_missing, timing)),
        _ => Err(UNKNOWN_ARGUMENT.into()),
    }
}

pub(crate) fn timing_args(time: AddTime) -> Vec<String> {
    let mut words = to_args([&"AT", &time.now_ms]);
    words.extend((!time.refresh).then(|| "NOREFRESH".into()));
    words
}

/// The words between `BF.INSERT key` and the items, for replicating an add to a windowed filter.
pub(crate) fn windowed_insert_args(time: AddTime) -> Vec<String> {
    [timing_args(time), to_args([&"NOCREATE", &"LAYOUT", &"native1", &"ITEMS"])].concat()
}

/// `numkeys source... [INTERSECT]`. Gives the number of sources.
pub(crate) fn merge(words: &[impl Argument]) -> Outcome<(usize, Merge)> {
    match counted_sources(words)? {
        (count, []) => Ok((count, Merge::Union)),
        (count, [option]) if option.is("INTERSECT") => Ok((count, Merge::Intersection)),
        _ => Err(UNKNOWN_ARGUMENT.into()),
    }
}

/// `[cursor] [COUNT n]`. Gives the cursor and the count.
pub(crate) fn page(words: &[impl Argument]) -> Outcome<(u64, usize)> {
    let (cursor, options) = words.split_at(words.len() % 2);
    let cursor = cursor.first().map_or(Some(0), |it| it.within(0..=u64::MAX));
    let count = match options {
        [] => Some(PAGE_ITEMS),
        [option, count] if option.is("COUNT") => count.within(1..=PAGE_ITEMS_MAX),
        _ => return Err(UNKNOWN_ARGUMENT.into()),
    };
    let bad_count = || format!("ERR COUNT must be in the range [1, {PAGE_ITEMS_MAX}]");
    Ok((cursor.ok_or("ERR invalid cursor")?, count.ok_or_else(bad_count)?))
}

pub(crate) fn defaults(context: &Context) -> Spec {
    defaults_for(context.default_layout(), context)
}

pub(super) fn defaults_for(layout: LayoutName, context: &Context) -> Spec {
    let settings = &context.settings;
    let layout = BloomLayout::named(layout, || {
        let is_random = settings.bloom_random_seed && !context.is_repeated();
        let seed = (!is_random).then_some(FIXED_SEED);
        BloomLayout::Valkey { ratio: settings.bloom_ratio.value, seed }
    });
    let (rate, capacity, expansion) = match layout {
        // RedisBloom replicates commands as they were typed, so only its own settings may supply
        // the defaults.
        BloomLayout::RedisBloom if context.is_repeated() => {
            (settings.bf_error_rate, settings.bf_initial_size, settings.bf_expansion)
        }
        _ => settings.bloom_defaults(),
    };
    // A setting may exceed this layout's range. Without these bounds every add would fail.
    let capacity = capacity.min(layout.capacity_max());
    let expansion = expansion.min(layout.expansion_max());
    let rate = rate.max(layout.default_rate_min());
    Spec { layout, expansion, ..Spec::native(capacity, rate) }
}

/// The words after `BF.RESERVE key` that make this filter under any settings, if it is native.
pub(crate) fn replication_args(spec: &Spec) -> Option<Vec<String>> {
    let layout = spec.layout.native_name()?.word();
    let rate = format!("{:?}", spec.rate);
    let expansion = spec.growth().unwrap_or(0);
    let mut words = to_args([&rate, &spec.capacity, &"EXPANSION", &expansion, &"SEED", &spec.seed]);
    words.extend(spec.window.iter().flat_map(|seconds| to_args([&"WINDOW", seconds])));
    words.extend(spec.rules.options().map(String::from));
    words.extend(to_args([&"LAYOUT", &layout]));
    Some(words)
}

/// `BF.RESERVE key rate capacity [option...]`
pub(crate) fn reserve(words: &[impl Argument], context: &Context) -> Outcome<Creation<Spec>> {
    let [_, _, rate, capacity, options @ ..] = words else { return Err(ErrorReply::Arity) };
    let Dialect { layout, lenient } = context.dialect(options)?;
    let mut new = Creation::lasting(defaults_for(layout, context));

    new.spec.rate = rate.number().ok_or("ERR bad error rate")?;
    if !is_rate(new.spec.rate) {
        return Err("ERR error rate must be in the range (0.000000, 1.000000)".into());
    }
    capacity.integer().ok_or("ERR bad capacity")?;
    let most = new.spec.layout.capacity_max();
    new.spec.capacity = capacity
        .within(1..=most)
        .ok_or_else(|| format!("ERR capacity must be in the range [1, {most}]"))?;

    let mut expansion = None;
    if lenient {
        new.spec.non_scaling = position_of(words, "NONSCALING").is_some();
        if let Some(at) = position_of(words, "EXPANSION") {
            expansion =
                Some(words.get(at + 1).ok_or(NO_EXPANSION)?.integer().ok_or(BAD_EXPANSION)?);
        }
    } else {
        let mut options = options.iter();
        while let Some(option) = options.next() {
            if option.is("EXPANSION") {
                expansion =
                    Some(options.next().ok_or(NO_EXPANSION)?.integer().ok_or(BAD_EXPANSION)?);
            } else {
                shared_option(&mut new, option, &mut options)?;
            }
        }
    }
    if let Some(expansion) = expansion {
        if new.spec.non_scaling && expansion != 0 {
            return Err("Nonscaling filters cannot expand".into());
        }
        let in_range = u32::try_from(expansion).ok().filter(|&value| value <= EXPANSION_MAX);
        new.spec.expansion = in_range.ok_or("ERR expansion must be in the range [0, 32768]")?;
    }
    Ok(new)
}

/// `BF.INSERT key [option...] ITEMS item...`
pub(crate) fn insert(
    words: &[impl Argument],
    context: &Context,
) -> Outcome<(Insert<Spec>, Timing)> {
    let options = words.get(2..).ok_or(ErrorReply::Arity)?;
    let (if_missing, timing, items) = insert_options(options, context.dialect(options)?, context)?;
    Ok((Insert::new(if_missing, words.len(), items)?, timing))
}

/// Returns the number of words after `ITEMS` too, if the command has that keyword.
fn insert_options(
    options: &[impl Argument],
    Dialect { layout, lenient }: Dialect,
    context: &Context,
) -> Outcome<(IfMissing<Spec>, Timing, Option<usize>)> {
    let mut new = Creation::lasting(defaults_for(layout, context));
    let mut may_create = true;
    let mut timing = Timing::default();
    let mut rest = options.iter();
    let items = loop {
        let Some(option) = rest.next() else { break None };
        let is =
            |keyword| if lenient { abbreviated(option) == keyword } else { option.is(keyword) };
        let mut value = || rest.next().ok_or(ErrorReply::Arity);
        if is("ITEMS") {
            break Some(rest.len());
        } else if is("CAPACITY") {
            new.spec.capacity =
                value()?.within(1..=new.spec.layout.capacity_max()).ok_or("Bad capacity")?;
        } else if is("ERROR") {
            new.spec.rate =
                value()?.number().filter(|&rate| is_rate(rate)).ok_or("Bad error rate")?;
        } else if is("EXPANSION") {
            new.spec.expansion = value()?.within(0..=EXPANSION_MAX).ok_or("Bad expansion")?;
        } else if is("NOCREATE") {
            may_create = false;
        } else if is("NONSCALING") {
            new.spec.non_scaling = true;
        } else if !timing.take(option, &mut rest)? {
            shared_option(&mut new, option, &mut rest)?;
        }
    };
    Ok((if may_create { IfMissing::Create(new) } else { IfMissing::Refuse }, timing, items))
}

/// Parses an option that `BF.RESERVE` and `BF.INSERT` share.
pub(super) fn shared_option<W: Argument>(
    new: &mut Creation<Spec>,
    option: &W,
    rest: &mut std::slice::Iter<'_, W>,
) -> Outcome {
    let mut value = || rest.next().ok_or(ErrorReply::Arity);
    if option.is("NONSCALING") {
        new.spec.non_scaling = true;
    } else if option.is("LAYOUT") {
        // `Context::dialect` has read the layout already. This only checks the name.
        let _: LayoutName = layout(value()?)?;
    } else if option.is("SEED") {
        new.spec.seed = seed(value()?)?;
        native_only(new.spec.layout, "SEED")?;
    } else if option.is("WINDOW") {
        new.spec.window = Some(window_seconds(value()?)?);
        native_only(new.spec.layout, "WINDOW")?;
    } else if option.is("EX") {
        new.expire_in(value()?)?;
    } else if option.is("MATCH") {
        new.spec.rules.matching =
            Some(Match::parse(value()?.as_ref()).ok_or("ERR bad match: use address")?);
        native_only(new.spec.layout, "MATCH")?;
    } else if let Some(name) = normalization_option(&mut new.spec.rules.normalization, option) {
        native_only(new.spec.layout, name)?;
    } else {
        return Err(UNKNOWN_ARGUMENT.into());
    }
    Ok(())
}

fn is_rate(rate: f64) -> bool {
    rate > 0.0 && rate < 1.0
}

/// The keyword that RedisBloom's `BF.INSERT` would read this word as. It compares only the first
/// letters.
fn abbreviated(word: &impl Argument) -> &'static str {
    match letter(word, 0) {
        Some(b'I') => "ITEMS",
        Some(b'C') => "CAPACITY",
        Some(b'E') if letter(word, 1) == Some(b'R') => "ERROR",
        Some(b'E') => "EXPANSION",
        Some(b'N') if letter(word, 2) == Some(b'C') => "NOCREATE",
        Some(b'N') => "NONSCALING",
        _ => "",
    }
}

pub(super) fn native_only(layout: BloomLayout, option: &str) -> Outcome {
    match layout {
        BloomLayout::Native1 | BloomLayout::Native2 => Ok(()),
        BloomLayout::RedisBloom => Err(cannot_honour("redisbloom", option)),
        BloomLayout::Valkey { .. } => Err(cannot_honour("valkey", option)),
    }
}
