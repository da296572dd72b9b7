//! Counts, sizes, rates and durations as people write them, such as `100M`, `1GiB` and `7d`.

use std::time::Duration;

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let (_, unit) = units.iter().find(|(name, _)| *name == &text[digits.len()..])?;
    let amount = (digits.trim().parse::<f64>().ok()? * unit).round();
    (1.0..u64::MAX as f64).contains(&amount).then_some(amount as u64)
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    scaled(text, &[("", 1.0), ("k", 1e3), ("m", 1e6), ("b", 1e9), ("g", 1e9)])
        .ok_or("expected a count from 1, such as 5000, 100M or 2.5B")
}

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let binary = |power| 1024_f64.powi(power);
    let units = [
        [("", 1.0), ("b", 1.0), ("bytes", 1.0)],
        [("k", 1e3), ("kb", 1e3), ("kib", binary(1))],
        [("m", 1e6), ("mb", 1e6), ("mib", binary(2))],
        [("g", 1e9), ("gb", 1e9), ("gib", binary(3))],
        [("t", 1e12), ("tb", 1e12), ("tib", binary(4))],
    ];
    scaled(text, units.as_flattened()).ok_or("expected a size, such as 200MB or 1GiB")
}

/// A plain number, or a percentage.
pub fn fraction(text: &str) -> Option<f64> {
    let text = text.trim();
    // Append an exponent instead of dividing by 100, so that 0.1% parses to exactly 0.001.
    let plain = text.strip_suffix('%').map_or(text.into(), |percent| format!("{percent}e-2"));
    plain.parse().ok()
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = fraction(text).filter(|&rate| rate > 0.0 && rate <= 0.25);
    rate.ok_or("expected a rate above 0 and at most 0.25, such as 0.001, 1e-6 or 0.1%")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds =
        [("", 1.0), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("w", 604_800.0)];
    let milliseconds = scaled(text, &seconds.map(|(name, unit)| (name, 1000.0 * unit)));
    // Refuse a capital M, because the user may mean months.
    milliseconds
        .filter(|&it| !text.ends_with('M') && it / 1000 < u32::MAX.into())
        .map(Duration::from_millis)
        .ok_or("expected a time, such as 90s, 15m, 12h, 7d or 2w")
}

/// Parses a duration and rounds it up to whole seconds, which is the unit of a window.
pub fn window(text: &str) -> Result<Duration, &'static str> {
    duration(text).map(|it| Duration::from_secs(it.as_millis().div_ceil(1000) as u64))
}

pub fn show_bytes(bytes: u64) -> String {
    format!("{} ({bytes} bytes)", indicatif::DecimalBytes(bytes))
}

/// Rounds to `digits` significant digits.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1)
        .parse()
        .ok()
        .filter(|it: &f64| it.is_finite())
        .unwrap_or(value)
}

/// Without an exponent, unless the number is very large or very small.
pub fn show_number(value: f64) -> String {
    if value == 0.0 || (1e-6..1e16).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_sizes_take_units() {
        for (text, expected) in [
            ("5000", 5000),
            ("1_000", 1000),
            ("2.5k", 2500),
            ("100M", 100_000_000),
            ("2.5 B", 2_500_000_000),
            ("1e3", 1000),
        ] {
            assert_eq!(count(text), Ok(expected), "{text}");
        }
        for (text, expected) in
            [("7b", 7), ("200MB", 200_000_000), ("1GiB", 1 << 30), ("0.5kib", 512)]
        {
            assert_eq!(bytes(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn amounts_that_are_not_positive_numbers_are_refused() {
        for text in ["", "0", "0.4", "-1", "k", "1x", "1,000", "nan", "inf", "1e30", "é", "1é"] {
            assert!(count(text).is_err() && bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_percentage_is_exactly_the_rate_that_it_spells() {
        for (text, expected) in [("0.1%", 0.001), ("0.07%", 0.0007), ("25%", 0.25), ("1e-6", 1e-6)]
        {
            assert_eq!(rate(text), Ok(expected), "{text}");
        }
        for text in ["", "%", "0", "-0.1", "0.26", "26%", "nan"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_take_units_and_windows_round_up() {
        for (text, seconds) in
            [("90", 90), ("15m", 900), ("1.5h", 5400), ("7D", 604_800), ("2w", 1_209_600)]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        assert_eq!(duration("1.2s"), Ok(Duration::from_millis(1200)));
        assert_eq!(window("1.2s"), Ok(Duration::from_secs(2)));
        for text in ["0s", "3M", "5ms", "1y", "4294967295s"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
