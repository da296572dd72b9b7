//! `quantiles`: prints the quantiles of a column of numbers.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustbloom_core::TDigest;
use serde_json::{Map, Value};

use super::{FIXED_MEMORY_THREADS, chart};
use crate::amounts::{rounded, show_number};
use crate::input::{Input, NumberOptions, Selection, Warnings};
use crate::output::print;

const COMPRESSION: u32 = 1000;
const BINS: u32 = 12;

/// If all values are positive and span more than this factor, the histogram's bins are spaced
/// logarithmically.
const LOGARITHMIC_FROM: f64 = 100.0;

#[derive(clap::Args)]
pub struct Args {
    /// The numbers; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// Which to print, such as 0.5,0.99 or 99.9%
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', default_value = "0.5,0.9,0.95,0.99,0.999", value_parser = quantile)]
    quantiles: Vec<f64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    numbers: NumberOptions,
}

fn quantile(text: &str) -> Result<f64, &'static str> {
    crate::amounts::fraction(text)
        .filter(|q| (0.0..=1.0).contains(q))
        .ok_or("expected 0 to 1, or a percentage such as 99.9%")
}

pub fn run(args: &Args) -> Result<()> {
    let input = Input::of_numbers(&args.files, &args.selection, args.numbers)?
        .with_threads_max(FIXED_MEMORY_THREADS);
    let digest = read(&input)?;
    let (min, max) = digest.min().zip(digest.max()).context("the input has no numbers")?;
    let round = |value: f64, digits: usize| match value == min || value == max {
        true => value,
        false => rounded(value, digits.max(6 + shared_digits(min, max))).clamp(min, max),
    };
    let estimates = args
        .quantiles
        .iter()
        .map(|&q| (format!("p{}", rounded(100.0 * q, 12)), digest.quantile(q)));
    let head = [
        ("min".into(), Some(min)),
        ("mean".into(), digest.trimmed_mean(0.0, 1.0).map(|it| round(it, 12))),
    ];
    let rows = head.into_iter().chain(estimates).chain([("max".into(), Some(max))]);
    let rows = rows.filter_map(|(name, value)| Some((name, value?)));
    let count = digest.stats().total;
    let text = if args.json {
        let object: Map<_, _> = rows
            .map(|(name, value)| (name, value.into()))
            .chain([("count".into(), count.into())])
            .collect();
        format!("{}\n", Value::from(object))
    } else if io::stdout().is_terminal() {
        let rows: String = rows
            .map(|(name, value)| format!("{name:<8}{}\n", show_number(round(value, 6))))
            .collect();
        format!("count   {count}\n{rows}\n{}", histogram(&digest, min, max))
    } else {
        format!(
            "count\t{count}\n{}",
            rows.map(|(name, value)| format!("{name}\t{}\n", show_number(value)))
                .collect::<String>()
        )
    };
    print(text.as_bytes())
}

fn read(input: &Input) -> Result<TDigest> {
    let mut digest = TDigest::new(COMPRESSION)?;
    input.each_batch("reading", Warnings::Records, |batch| {
        Ok(batch.numbers.iter().try_for_each(|&number| digest.add(number))?)
    })?;
    Ok(digest)
}

/// About how many leading digits all the values have in common, as points in time do.
fn shared_digits(min: f64, max: f64) -> usize {
    (min.abs().max(max.abs()) / (max - min)).log10().clamp(0.0, 12.0) as usize
}

/// Draws a histogram. Each bin counts the values from its own label up to the next bin's label.
fn histogram(digest: &TDigest, min: f64, max: f64) -> String {
    let total = digest.stats().total;
    let edge = |bin: u32| match f64::from(bin) / f64::from(BINS) {
        share if min > 0.0 && max > LOGARITHMIC_FROM * min => {
            min.powf(1.0 - share) * max.powf(share)
        }
        share => min * (1.0 - share) + max * share,
    };
    let digits = 3 + shared_digits(min, max);
    let mut edges: Vec<f64> = (1..BINS)
        .map(|bin| rounded(edge(bin), digits))
        .filter(|&it| it > min && it <= max)
        .collect();
    edges.insert(0, min);
    edges.dedup();
    let below =
        |edge: f64| (digest.cdf(edge.next_down()).unwrap_or(0.0) * total as f64).round() as u64;
    let ends = edges[1..].iter().map(|&edge| below(edge)).chain([total]);
    let counts: Vec<u64> =
        edges.iter().zip(ends).map(|(&edge, end)| end.saturating_sub(below(edge))).collect();
    let labels: Vec<String> =
        edges.iter().map(|&edge| show_number(rounded(edge, digits.max(6)))).collect();
    let width = labels.iter().map(String::len).max().unwrap_or(0);
    let most = counts.iter().copied().max().unwrap_or(0);
    let count_width = most.to_string().len();
    let line = |(label, count): (&String, u64)| {
        let bar = chart::bar(count as f64, most as f64, total as f64);
        format!("≥ {label:<width$} {count:>count_width$} {}\n", bar.trim_end())
    };
    labels.iter().zip(counts).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_a_fraction_or_a_percentage() {
        for (text, expected) in [("0", 0.0), ("1", 1.0), (" 0.5", 0.5), ("99.9%", 0.999)] {
            assert_eq!(quantile(text), Ok(expected), "{text}");
        }
        for text in ["", "50", "101%", "-0.1", "nan", "p99"] {
            assert!(quantile(text).is_err(), "{text}");
        }
    }
}
