//! Counts, sizes, rates and durations as people type them.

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

pub fn rate(text: &str) -> Result<f64, &'static str> {
    // By its exponent, so that 0.1% is exactly 0.001.
    let plain = text.strip_suffix('%').map_or(text.into(), |percent| format!("{percent}e-2"));
    let rate = plain.parse().ok().filter(|&rate| rate > 0.0 && rate <= 0.25);
    rate.ok_or("expected a rate above 0 and at most 0.25, such as 0.001, 1e-6 or 0.1%")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds =
        [("", 1.0), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("w", 604_800.0)];
    let milliseconds = scaled(text, &seconds.map(|(name, unit)| (name, 1000.0 * unit)));
    // A capital M may be meant as months.
    milliseconds
        .filter(|&it| !text.ends_with('M') && it / 1000 < u32::MAX.into())
        .map(Duration::from_millis)
        .ok_or("expected a time, such as 90s, 15m, 12h, 7d or 2w")
}

/// A window is whole seconds.
pub fn window(text: &str) -> Result<Duration, &'static str> {
    duration(text).map(|it| Duration::from_secs(it.as_millis().div_ceil(1000) as u64))
}

/// A rate in the shorter of its two spellings, which a server reads back exactly.
pub fn show_rate(rate: f64) -> String {
    if rate < 1e-6 { format!("{rate:e}") } else { rate.to_string() }
}

pub fn show_bytes(bytes: u64) -> String {
    format!("{} ({bytes} bytes)", indicatif::DecimalBytes(bytes))
}
