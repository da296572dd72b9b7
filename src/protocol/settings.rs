//! The one table of settings behind load arguments and `CONFIG`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::bloom::RATE_MAX;
use crate::storage::LayoutName;

/// When large arrays get huge pages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HugePages {
    No,
    /// Once their memory is resident.
    Auto,
    /// From their allocation on.
    Yes,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// `None` is `auto`, where the data that the server has loaded decides.
    pub(crate) layout: Option<LayoutName>,
    /// Whether Bloom commands answer as valkey-bloom's do.
    pub(crate) valkey_replies: bool,
    pub(crate) max_key_bytes: u64,
    pub(crate) sparse: bool,
    pub(crate) simd: bool,
    pub(crate) huge_pages: HugePages,
    pub(crate) bf_error_rate: f64,
    pub(crate) bf_initial_size: u64,
    pub(crate) bf_expansion: u32,
    pub(crate) cf_initial_size: u64,
    pub(crate) cf_bucket_size: u8,
    pub(crate) cf_max_iterations: u16,
    /// While this is unset, the expansion depends on the layout.
    pub(crate) cf_expansion: Option<u16>,
    pub(crate) cf_max_expansions: usize,
    pub(crate) bloom_capacity: u64,
    pub(crate) bloom_rate: Share,
    pub(crate) bloom_expansion: u32,
    pub(crate) bloom_ratio: Share,
    pub(crate) bloom_random_seed: bool,
    pub(crate) bloom_memory_limit: u64,
    pub(crate) bloom_defrag: bool,
}

/// A number between 0 and 1, which valkey-bloom's settings show as it was typed.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) value: f64,
    /// The text as typed, padded with zeros. Empty if the text was too long.
    typed: [u8; 24],
}

impl Share {
    const fn of(value: f64) -> Self {
        Self { value, typed: [0; _] }
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let mut share = Self::of(parsed(text)?);
        share
            .typed
            .get_mut(..text.len())
            .into_iter()
            .for_each(|it| it.copy_from_slice(text.as_bytes()));
        Some(share)
            .filter(|it| it.value > 0.0 && it.value < 1.0)
            .ok_or(Fault::Range("above 0 and below 1".into()))
    }

    fn show(&self) -> String {
        match String::from_utf8_lossy(&self.typed).trim_end_matches('\0') {
            "" => self.value.to_string(),
            typed => typed.into(),
        }
    }
}

impl Settings {
    pub(crate) const DEFAULT: Self = Self {
        layout: None,
        valkey_replies: false,
        max_key_bytes: 16 << 30,
        sparse: true,
        simd: true,
        huge_pages: HugePages::Auto,
        bf_error_rate: 0.01,
        bf_initial_size: 100,
        bf_expansion: 2,
        cf_initial_size: 1024,
        cf_bucket_size: 2,
        cf_max_iterations: 20,
        cf_expansion: None,
        cf_max_expansions: 32,
        bloom_capacity: 100,
        bloom_rate: Share::of(0.01),
        bloom_expansion: 2,
        bloom_ratio: Share::of(0.5),
        bloom_random_seed: true,
        bloom_memory_limit: 128 << 20,
        bloom_defrag: true,
    };

    /// The rate, capacity and expansion of a new Bloom filter. RedisBloom and valkey-bloom have the
    /// same defaults. Each of valkey-bloom's settings wins once it differs from that default.
    pub(crate) fn bloom_defaults(&self) -> (f64, u64, u32) {
        fn either<T: PartialEq>(valkeys: T, redisblooms: T, default: T) -> T {
            if valkeys == default { redisblooms } else { valkeys }
        }
        (
            either(self.bloom_rate.value, self.bf_error_rate, Self::DEFAULT.bf_error_rate),
            either(self.bloom_capacity, self.bf_initial_size, Self::DEFAULT.bf_initial_size),
            either(self.bloom_expansion, self.bf_expansion, Self::DEFAULT.bf_expansion),
        )
    }

    pub(crate) fn cf_expansion_for(&self, layout: LayoutName) -> u16 {
        self.cf_expansion.unwrap_or(match layout {
            LayoutName::RedisBloom => 1,
            _ => 2,
        })
    }

    /// The value that `CONFIG GET` shows. Under `auto` it stays the native default, or `CONFIG
    /// REWRITE` would write the change into the file.
    pub(crate) fn cf_expansion_shown(&self) -> u16 {
        self.cf_expansion_for(self.layout.unwrap_or(LayoutName::Native))
    }

    /// Checks the one rule that involves two settings.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.cf_initial_size < 2 * u64::from(self.cf_bucket_size) {
            return Err("`cf-initial-size` must be at least twice `cf-bucket-size`".into());
        }
        Ok(())
    }

    /// Reads pairs of name and value.
    pub(crate) fn from_load_arguments(words: &[impl AsRef<[u8]>]) -> Result<Self, String> {
        let mut settings = Self::DEFAULT;
        if matches!(words, [only] if only.as_ref().is_empty()) {
            return Ok(settings);
        }
        for pair in words.chunks(2) {
            let name = String::from_utf8_lossy(pair[0].as_ref());
            let is_named = |known: &str| known.eq_ignore_ascii_case(&name);
            let setting = SETTINGS
                .iter()
                .find(|setting| is_named(setting.name) || setting.old_name.is_some_and(is_named))
                .ok_or_else(|| format!("Unknown load argument {name:?}"))?;
            let value = pair.get(1).ok_or_else(|| format!("No value for `{}`", setting.name))?;
            setting.set(&mut settings, value.as_ref())?;
        }
        settings.check().map(|()| settings)
    }
}

enum Fault {
    Syntax,
    /// What the value must be.
    Range(String),
}

pub(crate) struct Setting {
    pub(crate) name: &'static str,
    old_name: Option<&'static str>,
    pub(crate) show: fn(&Settings) -> String,
    parse: fn(&mut Settings, &str) -> Result<(), Fault>,
}

impl Setting {
    /// Does RedisBloom have this setting too? Redis 8 then lists it without the module's prefix.
    pub(crate) fn is_redisblooms(&self) -> bool {
        self.name.starts_with("bf-") || self.name.starts_with("cf-")
    }

    /// This setting decides which commands are registered, so it cannot change afterwards.
    pub(crate) fn is_fixed_at_load(&self) -> bool {
        self.name == "replies"
    }

    pub(crate) fn set(&self, settings: &mut Settings, value: &[u8]) -> Result<(), String> {
        let name = self.name;
        (self.parse)(settings, &String::from_utf8_lossy(value)).map_err(|fault| match fault {
            Fault::Syntax => format!("Invalid value for `{name}`"),
            Fault::Range(range) => format!("Value for `{name}` must be {range}"),
        })
    }
}

/// An empty value unsets it.
pub(crate) const CF_EXPANSION: Setting = Setting {
    name: "cf-expansion-factor",
    old_name: None,
    show: |settings| settings.cf_expansion_shown().to_string(),
    parse: |settings, text| {
        let value = (!text.is_empty()).then(|| integer(text, 0..=32_768));
        settings.cf_expansion = value.transpose()?;
        Ok(())
    },
};

macro_rules! integer_setting {
    ($name:literal, $old_name:expr, $field:ident, $range:expr) => {
        Setting {
            name: $name,
            old_name: $old_name,
            show: |settings| settings.$field.to_string(),
            parse: |settings, text| integer(text, $range).map(|value| settings.$field = value),
        }
    };
}

macro_rules! switch_setting {
    ($name:literal, $field:ident) => {
        Setting {
            name: $name,
            old_name: None,
            show: |settings| if settings.$field { "yes" } else { "no" }.into(),
            parse: |settings, text| switch(text).map(|value| settings.$field = value),
        }
    };
}

macro_rules! share_setting {
    ($name:literal, $field:ident) => {
        Setting {
            name: $name,
            old_name: None,
            show: |settings| settings.$field.show(),
            parse: |settings, text| Share::parse(text).map(|value| settings.$field = value),
        }
    };
}

pub(crate) static SETTINGS: &[Setting] = &[
    Setting {
        name: "layout",
        old_name: None,
        show: |settings| settings.layout.map_or("auto", LayoutName::word).into(),
        parse: |settings, text| {
            settings.layout = match LayoutName::parse(text.as_bytes()) {
                None if !text.eq_ignore_ascii_case("auto") => {
                    let names = format!("auto, {}", LayoutName::choices());
                    return Err(Fault::Range(names));
                }
                layout => layout,
            };
            Ok(())
        },
    },
    Setting {
        name: "replies",
        old_name: None,
        show: |settings| if settings.valkey_replies { "valkey" } else { "redisbloom" }.into(),
        parse: |settings, text| {
            let index =
                ["redisbloom", "valkey"].iter().position(|it| it.eq_ignore_ascii_case(text));
            settings.valkey_replies =
                index.ok_or(Fault::Range("redisbloom or valkey".into()))? == 1;
            Ok(())
        },
    },
    Setting {
        name: "max-key-bytes",
        old_name: None,
        show: |settings| settings.max_key_bytes.to_string(),
        parse: |settings, text| byte_count(text).map(|bytes| settings.max_key_bytes = bytes),
    },
    switch_setting!("sparse", sparse),
    switch_setting!("simd", simd),
    Setting {
        name: "huge-pages",
        old_name: None,
        show: |settings| match settings.huge_pages {
            HugePages::No => "no".into(),
            HugePages::Auto => "auto".into(),
            HugePages::Yes => "yes".into(),
        },
        parse: |settings, text| {
            settings.huge_pages = match switch(text) {
                Ok(true) => HugePages::Yes,
                Ok(false) => HugePages::No,
                Err(_) if text.eq_ignore_ascii_case("auto") => HugePages::Auto,
                Err(_) => return Err(Fault::Range("auto, yes or no".into())),
            };
            Ok(())
        },
    },
    Setting {
        name: "bf-error-rate",
        old_name: Some("ERROR_RATE"),
        show: |settings| settings.bf_error_rate.to_string(),
        parse: |settings, text| {
            let rate: f64 = parsed(text)?;
            if !(rate > 0.0 && rate < 1.0) {
                return Err(Fault::Range("in the range (0.000000, 1.000000)".into()));
            }
            settings.bf_error_rate = rate.min(RATE_MAX);
            Ok(())
        },
    },
    integer_setting!("bf-initial-size", Some("INITIAL_SIZE"), bf_initial_size, 1..=1 << 30),
    integer_setting!("bf-expansion-factor", None, bf_expansion, 0..=32_768),
    integer_setting!("cf-initial-size", None, cf_initial_size, 2..=1 << 30),
    integer_setting!("cf-bucket-size", None, cf_bucket_size, 1..=255),
    integer_setting!("cf-max-iterations", None, cf_max_iterations, 1..=65_535),
    CF_EXPANSION,
    integer_setting!("cf-max-expansions", Some("CF_MAX_EXPANSIONS"), cf_max_expansions, 1..=65_536),
    integer_setting!("bloom-capacity", None, bloom_capacity, 1..=i64::MAX),
    share_setting!("bloom-fp-rate", bloom_rate),
    integer_setting!("bloom-expansion", None, bloom_expansion, 0..=u32::MAX.into()),
    share_setting!("bloom-tightening-ratio", bloom_ratio),
    switch_setting!("bloom-use-random-seed", bloom_random_seed),
    integer_setting!("bloom-memory-usage-limit", None, bloom_memory_limit, 0..=i64::MAX),
    switch_setting!("bloom-defrag-enabled", bloom_defrag),
];

fn switch(text: &str) -> Result<bool, Fault> {
    match text.to_ascii_lowercase().as_str() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err(Fault::Range("yes or no".into())),
    }
}

fn parsed<T: FromStr>(text: &str) -> Result<T, Fault> {
    text.parse().map_err(|_| Fault::Syntax)
}

fn integer<T: TryFrom<i64>>(text: &str, range: RangeInclusive<i64>) -> Result<T, Fault> {
    let value = Some(parsed(text)?).filter(|value| range.contains(value));
    value
        .and_then(|value| T::try_from(value).ok())
        .ok_or_else(|| Fault::Range(format!("in the range [{}, {}]", range.start(), range.end())))
}

/// A size with the units of `redis.conf`.
fn byte_count(text: &str) -> Result<u64, Fault> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit: u64 = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return Err(Fault::Syntax),
    };
    Ok(integer::<u64>(digits, 1..=i64::MAX / unit as i64)? * unit)
}
