//! What the commands that create a value share: their context, and options that several families have.

use super::settings::Settings;
use super::{Argument, ErrorReply, Outcome, TIMED_IN_VERBATIM_SCRIPT, letter};
use crate::rules::Normalization;
use crate::storage::LayoutName;

pub(super) const CENTURY_MS: u64 = 36_525 * 86_400_000;

/// What decides a command's meaning, beside its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub(crate) settings: Settings,
    /// The layout in force: the setting, or what `auto` has chosen.
    pub(crate) layout: LayoutName,
    /// The command comes from the primary or the AOF.
    pub(crate) replayed: bool,
    /// The command is in a script that replicas will run whole, so it must mean the same on every
    /// server.
    pub(crate) in_verbatim_script: bool,
}

impl Context {
    /// The layout of a creation that names none. rustbloom names the layout in every creation that
    /// it replicates, so a replayed creation without one came from RedisBloom.
    pub(crate) fn default_layout(&self) -> LayoutName {
        if self.is_repeated() { LayoutName::RedisBloom } else { self.layout }
    }

    /// Has the user asked that RedisBloom be able to follow every command? Under `auto`, a command
    /// that RedisBloom cannot follow still works.
    pub(crate) fn insists_on_redisbloom(&self) -> bool {
        matches!(self.settings.layout, Some(LayoutName::RedisBloom))
    }

    /// Parses a creation. If `auto` has chosen another module's layout and that cannot honour the
    /// options, the new filter is native.
    pub(crate) fn parse_creation<T>(&self, parse: impl Fn(&Self) -> Outcome<T>) -> Outcome<T> {
        let may_go_native = self.settings.layout.is_none() && self.layout != LayoutName::Native;
        parse(self).or_else(|error| match may_go_native {
            true => parse(&Self { layout: LayoutName::Native, ..*self }),
            false => Err(error),
        })
    }

    /// Is the command run by more than one server, which may have other settings?
    pub(crate) fn is_repeated(&self) -> bool {
        self.replayed || self.in_verbatim_script
    }

    /// The words before `ITEMS`, if there is one.
    pub(super) fn before_items<'a, W: Argument>(&self, options: &'a [W]) -> &'a [W] {
        // RedisBloom reads any word that begins with `I` as `ITEMS`. A word of 32 bytes is
        // valkey-bloom's seed instead.
        let ends = |word: &W| {
            word.is("ITEMS")
                || (self.replayed && letter(word, 0) == Some(b'I') && word.as_ref().len() != 32)
        };
        &options[..options.iter().position(ends).unwrap_or(options.len())]
    }

    /// How to read `options`, which end at `ITEMS` if there is one.
    pub(super) fn dialect(&self, options: &[impl Argument]) -> Outcome<Dialect> {
        let options = self.before_items(options);
        let is_timed =
            |word| ["WINDOW", "AT", "NOREFRESH", "EX"].iter().any(|it| Argument::is(word, it));
        if self.in_verbatim_script && options.iter().any(is_timed) {
            return Err(TIMED_IN_VERBATIM_SCRIPT.into());
        }
        let mut named = options.windows(2).filter(|pair| pair[0].is("LAYOUT"));
        Ok(match named.next_back().and_then(|pair| layout(&pair[1]).ok()) {
            // A script that is replicated whole must mean the same in every release that replays
            // it.
            Some(LayoutName::Native) if self.is_repeated() => {
                Dialect { layout: LayoutName::Native1, lenient: false }
            }
            Some(layout) => Dialect { layout, lenient: false },
            None => Dialect { layout: self.default_layout(), lenient: self.replayed },
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) layout: LayoutName,
    /// Accept what RedisBloom accepts. It replicates commands as they were typed, including many
    /// that we refuse from a client, and refusing those in a replay would silently drop data.
    pub(super) lenient: bool,
}

/// The parameters of a new filter, and the expiry of its key.
pub(crate) struct Creation<Spec> {
    pub(crate) spec: Spec,
    pub(crate) expires_in_ms: Option<i64>,
}

impl<Spec> Creation<Spec> {
    pub(crate) fn lasting(spec: Spec) -> Self {
        Self { spec, expires_in_ms: None }
    }

    pub(super) fn expire_in(&mut self, seconds: &impl Argument) -> Outcome {
        self.expires_in_ms = Some(expiry_ms(seconds)?);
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
    /// `items` is the number of words after `ITEMS`, or `None` if that keyword is missing.
    pub(super) fn new(
        if_missing: IfMissing<Spec>,
        words: usize,
        items: Option<usize>,
    ) -> Outcome<Self> {
        let items = items.filter(|&count| count > 0).ok_or(ErrorReply::Arity)?;
        Ok(Self { if_missing, items_from: words - items })
    }
}

pub(super) fn layout(word: &impl Argument) -> Outcome<LayoutName> {
    LayoutName::parse(word.as_ref())
        .ok_or_else(|| format!("ERR bad layout: use {}", LayoutName::choices()).into())
}

/// Parses the value of `EX`. Its bound leaves room to add the current time.
pub(super) fn expiry_ms(seconds: &impl Argument) -> Outcome<i64> {
    Ok(1000 * seconds.within(1..=i64::MAX / 2000).ok_or("ERR invalid expire time")?)
}

pub(super) fn window_seconds(word: &impl Argument) -> Outcome<u32> {
    Ok(word.within(1..=u32::MAX).ok_or("ERR bad window: use 1 to 4294967295 seconds")?)
}

pub(super) fn time_ms(word: &impl Argument) -> Outcome<u64> {
    Ok(word.within(0..=u64::MAX).ok_or("ERR bad time: use milliseconds since 1970")?)
}

pub(super) fn seed(word: &impl Argument) -> Outcome<u64> {
    word.within(0..=u64::MAX).ok_or_else(|| "ERR bad seed: use an integer from 0".into())
}

/// Parses `LOWERCASE` or `TRIM`, and gives the option's name if it was one of the two.
pub(super) fn normalization_option(
    new: &mut Normalization,
    option: &impl Argument,
) -> Option<&'static str> {
    let options = [("LOWERCASE", &mut new.lowercase), ("TRIM", &mut new.trim)];
    let (name, flag) = options.into_iter().find(|(name, _)| option.is(name))?;
    *flag = true;
    Some(name)
}

/// The error for an option that a layout's format cannot store.
pub(super) fn cannot_honour(layout: &str, option: &str) -> ErrorReply {
    format!("ERR the {layout} layout cannot honour {option}").into()
}
