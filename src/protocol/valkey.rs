//! valkey-bloom's syntax for `BF.RESERVE` and `BF.INSERT`, its errors, and the commands that it
//! replicates.
//!
//! rustbloom's own options work in this syntax too. Where a parser here returns `None`,
//! RedisBloom's syntax applies.

use super::bloom::{Timing, defaults_for, native_only, shared_option};
use super::creation::{Context, Creation, IfMissing, Insert, cannot_honour};
use super::settings::Settings;
use super::{Argument, ErrorReply, LayoutName, Outcome, position_of};
use crate::base::error::Error;
use crate::bloom::valkey::{Bound, Chain, RATE_FLOOR, Seed};
use crate::bloom::{BloomLayout, EXPANSION_MAX, RATE_MAX, Spec};

const OVER_LIMIT: Error = Error::Invalid("operation exceeds bloom object memory limit");

const BAD_RATE: [&str; 2] = ["ERR bad error rate", "ERR (0 < error rate range < 1)"];
const BAD_RATIO: [&str; 2] = ["ERR bad tightening ratio", "ERR (0 < tightening ratio range < 1)"];
const BAD_SEED: &str = "ERR invalid seed";

/// The tightening ratio that a native filter reports.
pub(crate) const USUAL_RATIO: f64 = Settings::DEFAULT.bloom_ratio.value;

/// The options that only rustbloom has, other than a numeric `SEED`.
const OUR_OPTIONS: [&str; 6] = ["WINDOW", "EX", "LAYOUT", "LOWERCASE", "TRIM", "MATCH"];

/// Applies `bloom-memory-usage-limit` to a filter of this size. For layouts other than `valkey` it
/// holds only if the user has changed it, or has set `replies valkey`.
pub(crate) fn check_memory_limit(
    settings: &Settings,
    is_valkey_layout: bool,
    bytes: u64,
) -> Result<(), Error> {
    let is_set = settings.bloom_memory_limit != Settings::DEFAULT.bloom_memory_limit;
    let applies = is_valkey_layout || settings.valkey_replies || is_set;
    if applies && bytes > settings.bloom_memory_limit { Err(OVER_LIMIT) } else { Ok(()) }
}

/// True for client commands under `replies valkey`. Replayed commands ignore that setting.
fn is_spoken(context: &Context) -> bool {
    context.settings.valkey_replies && !context.is_repeated()
}

/// valkey-bloom reads numbers by Rust's rules, not the server's.
fn parsed<T: std::str::FromStr>(word: &impl Argument) -> Option<T> {
    str::from_utf8(word.as_ref()).ok()?.parse().ok()
}

fn share(word: &impl Argument, [not_a_number, out_of_range]: [&'static str; 2]) -> Outcome<f64> {
    let value: f64 = parsed(word).ok_or(not_a_number)?;
    if value > 0.0 && value < 1.0 { Ok(value) } else { Err(out_of_range.into()) }
}

fn capacity(word: &impl Argument) -> Outcome<u64> {
    match parsed::<i64>(word) {
        Some(0) => Err("ERR (capacity should be larger than 0)".into()),
        count => Ok(count.and_then(|count| count.try_into().ok()).ok_or("ERR bad capacity")?),
    }
}

fn expansion(word: &impl Argument) -> Outcome<u32> {
    Ok(parsed(word).filter(|&expansion| expansion > 0).ok_or("ERR bad expansion")?)
}

/// A new filter, before its layout is settled.
struct Request {
    new: Creation<Spec>,
    ratio: Option<f64>,
    seed: Option<Seed>,
    /// One of our options that only a native filter can honour.
    native_option: Option<&'static str>,
}

impl Request {
    fn new(context: &Context) -> Self {
        // The settings are not clamped to the native layout's range here, since a larger value
        // selects the `valkey` layout.
        let (_, capacity, expansion) = context.settings.bloom_defaults();
        let spec = Spec { capacity, expansion, ..defaults_for(LayoutName::Native, context) };
        let new = Creation::lasting(spec);
        Self { new, ratio: None, seed: None, native_option: None }
    }

    /// Parses an option that `BF.RESERVE` and `BF.INSERT` share, and says whether it was one.
    fn take<W: Argument>(
        &mut self,
        option: &W,
        rest: &mut std::slice::Iter<'_, W>,
    ) -> Outcome<bool> {
        if option.is("EXPANSION") {
            self.new.spec.expansion = expansion(rest.next().ok_or(ErrorReply::Arity)?)?;
        } else if option.is("NONSCALING") {
            self.new.spec.expansion = 0;
        } else if option.is("SEED") {
            let word = rest.next().ok_or(ErrorReply::Arity)?;
            match word.as_ref().try_into() {
                Ok(seed) => self.seed = Some(seed),
                Err(_) => {
                    (self.new.spec.seed, self.native_option) =
                        (word.within(0..=u64::MAX).ok_or(BAD_SEED)?, Some("SEED n"))
                }
            }
        } else if OUR_OPTIONS.iter().any(|it| option.is(it)) {
            shared_option(&mut self.new, option, rest)?;
            let Spec { window, rules, .. } = self.new.spec;
            self.native_option =
                window.map(|_| "WINDOW").or(rules.options().next()).or(self.native_option);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn chain(&self, settings: &Settings) -> Chain {
        let Spec { capacity, rate, .. } = self.new.spec;
        Chain {
            capacity,
            rate,
            ratio: self.ratio.unwrap_or(settings.bloom_ratio.value),
            expansion: self.new.spec.growth(),
        }
    }

    fn settle_by(self, options: &[impl Argument], context: &Context) -> Outcome<Creation<Spec>> {
        let is_named = position_of(context.before_items(options), "LAYOUT").is_some();
        self.settle(context.dialect(options)?.layout, is_named, context)
    }

    /// Chooses the layout. Unless the command names one, a filter gets the `valkey` layout if the
    /// native layout cannot honour its options or would report them differently.
    fn settle(
        mut self,
        name: LayoutName,
        is_named: bool,
        context: &Context,
    ) -> Outcome<Creation<Spec>> {
        let chain = self.chain(&context.settings);
        let spec = &mut self.new.spec;
        let needs_valkey = [
            (self.seed.is_some(), "a SEED of 32 bytes"),
            (self.ratio.is_some_and(|ratio| ratio != USUAL_RATIO), "TIGHTENING"),
            (spec.expansion > EXPANSION_MAX, "an expansion above 32768"),
            (spec.capacity > BloomLayout::Native2.capacity_max(), "a capacity above 2^40"),
        ];
        let needs_valkey =
            needs_valkey.into_iter().find_map(|(is_asked, what)| is_asked.then_some(what));
        let prefers_valkey =
            needs_valkey.is_some() || chain.ratio != USUAL_RATIO || chain.rate > RATE_MAX;
        let name = match name {
            name if is_named => name,
            _ if context.is_repeated() => LayoutName::Valkey,
            LayoutName::RedisBloom => LayoutName::RedisBloom,
            _ if prefers_valkey && self.native_option.is_none() => LayoutName::Valkey,
            name => name,
        };
        spec.layout = match (defaults_for(name, context).layout, needs_valkey) {
            (BloomLayout::Valkey { seed, .. }, _) => {
                BloomLayout::Valkey { ratio: chain.ratio, seed: self.seed.or(seed) }
            }
            (layout, None) => layout,
            (BloomLayout::RedisBloom, Some(option)) => {
                return Err(cannot_honour("redisbloom", option));
            }
            (_, Some(option)) => return Err(cannot_honour("native", option)),
        };
        self.native_option
            .map_or(Ok(()), |option| native_only(spec.layout, option))
            .map(|()| self.new)
    }
}

/// valkey-bloom would save such a filter, and then refuse to load it.
pub(crate) fn check_rate(spec: &Spec) -> Result<(), Error> {
    if spec.rate > RATE_FLOOR {
        Ok(())
    } else {
        Err(Error::Invalid("the valkey layout needs an error rate above 2^-1022"))
    }
}

/// The filter that an add creates.
pub(crate) fn defaults(context: &Context) -> Option<Spec> {
    let new = is_spoken(context)
        .then(|| Request::new(context).settle(context.default_layout(), false, context));
    new?.ok().map(|new| new.spec)
}

/// `BF.RESERVE key rate capacity [EXPANSION n | NONSCALING]`
pub(crate) fn reserve(
    words: &[impl Argument],
    context: &Context,
) -> Option<Outcome<Creation<Spec>>> {
    is_spoken(context).then(|| {
        let [_, _, rate, size, options @ ..] = words else { return Err(ErrorReply::Arity) };
        let is_ours =
            options.iter().any(|word| word.is("SEED") || OUR_OPTIONS.iter().any(|it| word.is(it)));
        if options.len() > 2 && !is_ours {
            return Err(ErrorReply::Arity);
        }
        let mut request = Request::new(context);
        let mut rest = options.iter();
        (request.new.spec.rate, request.new.spec.capacity) =
            (share(rate, BAD_RATE)?, capacity(size)?);
        let is_sound = match options {
            [only] => only.is("NONSCALING"),
            [name, _] => name.is("EXPANSION"),
            _ => true,
        };
        while let Some(option) = rest.next() {
            if !(is_sound || is_ours) || !request.take(option, &mut rest)? {
                return Err("ERROR".into());
            }
        }
        request.settle_by(options, context)
    })
}

/// A parsed `BF.INSERT`.
pub(crate) struct ValkeyInsert {
    pub(crate) insert: Insert<Spec>,
    pub(crate) timing: Timing,
    /// A valkey-bloom replica would run this command correctly as typed, whatever its own settings.
    pub(crate) is_portable: bool,
}

/// Parses `BF.INSERT key [option...] [ITEMS item...]`. This syntax applies under `replies valkey`,
/// to a command with valkey-bloom's own options, and to a replayed command whose key has the
/// `valkey` layout.
pub(crate) fn insert(
    words: &[impl Argument],
    context: &Context,
    has_valkey_key: impl FnOnce() -> bool,
) -> Option<Outcome<ValkeyInsert>> {
    let options = context.before_items(words.get(2..)?);
    let has_own_options =
        options.iter().any(|word| word.is("TIGHTENING") || word.is("VALIDATESCALETO"))
            || options
                .windows(2)
                .any(|pair| pair[0].is("SEED") && pair[1].as_ref().len() == size_of::<Seed>());
    (is_spoken(context) || has_own_options || (context.replayed && has_valkey_key()))
        .then(|| parse_insert(words, context))
}

fn parse_insert(words: &[impl Argument], context: &Context) -> Outcome<ValkeyInsert> {
    let mut request = Request::new(context);
    let mut timing = Timing::default();
    let mut rest = words[2..].iter();
    let mut may_create = true;
    let mut scale_to = None;
    let mut is_portable = true;
    while let Some(option) = rest.next() {
        let mut value = || rest.next().ok_or(ErrorReply::Arity);
        if option.is("ITEMS") {
            rest.as_slice().first().ok_or(ErrorReply::Arity)?;
            break;
        } else if option.is("CAPACITY") {
            request.new.spec.capacity = capacity(value()?)?;
        } else if option.is("ERROR") {
            request.new.spec.rate = share(value()?, BAD_RATE)?;
        } else if option.is("TIGHTENING") {
            request.ratio = Some(share(value()?, BAD_RATIO)?);
        } else if option.is("VALIDATESCALETO") {
            scale_to = Some(capacity(value()?)?);
        } else if option.is("NOCREATE") {
            may_create = false;
        } else if timing.take(option, &mut rest)? {
            is_portable = false;
        } else if request.take(option, &mut rest)? {
            is_portable &=
                request.native_option.is_none() && !OUR_OPTIONS.iter().any(|it| option.is(it));
        } else {
            return Err("ERR unknown argument received".into());
        }
    }
    // A replay skips this check, which the primary made under its own memory limit.
    if let Some(items) = scale_to.filter(|_| !context.replayed) {
        validate_scale(
            &request.chain(&context.settings),
            items,
            context.settings.bloom_memory_limit,
        )?;
    }
    let new = request.settle_by(&words[2..], context)?;
    let if_missing = if may_create { IfMissing::Create(new) } else { IfMissing::Refuse };
    let insert = Insert { if_missing, items_from: words.len() - rest.len() };
    Ok(ValkeyInsert { insert, timing, is_portable: is_portable && scale_to.is_none() })
}

fn validate_scale(chain: &Chain, items: u64, limit: u64) -> Outcome {
    chain.expansion.ok_or("ERR cannot use NONSCALING and VALIDATESCALETO options together")?;
    match chain.reach(limit, items) {
        (reach, _) if reach >= items => Ok(()),
        (_, Bound::Rate) => {
            Err("ERR provided VALIDATESCALETO causes false positive to degrade to 0".into())
        }
        (_, Bound::Memory) => {
            Err("ERR provided VALIDATESCALETO causes bloom object to exceed memory limit".into())
        }
    }
}

/// The words after `BF.INSERT key` that make this filter in either module, under any settings.
pub(crate) fn replication_args((chain, seed): (Chain, Seed)) -> Vec<Vec<u8>> {
    let Chain { capacity, rate, ratio, expansion } = chain;
    let before = format!("CAPACITY {capacity} ERROR {rate} TIGHTENING {ratio} SEED");
    let after = expansion.map_or("NONSCALING".into(), |expansion| format!("EXPANSION {expansion}"));
    before
        .split(' ')
        .map(Vec::from)
        .chain([seed.into()])
        .chain(after.split(' ').map(Vec::from))
        .collect()
}

/// The reply to a `BF.LOAD` that fails.
pub(crate) fn load_error(error: Error) -> ErrorReply {
    match error {
        Error::Corrupt(cause) => format!("ERR bloom object decoding failed. {cause}").into(),
        _ => error.into(),
    }
}
