//! Reads numbers as tables have them, and refuses those whose decimal mark is in doubt.

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// What programs write for a value that is missing.
const MISSING: [&str; 10] = ["", "-", "NA", "N/A", "#N/A", "NaN", "null", "nil", "None", "\\N"];

/// Marks between groups of thousands, beside the point or comma that is not the decimal mark.
const GROUP_MARKS: [char; 6] = [' ', '\'', '\u{2019}', '\u{a0}', '\u{2009}', '\u{202f}'];

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Items")]
pub struct NumberOptions {
    /// The decimal mark. The other of the two, a blank or an apostrophe may then separate thousands [default: a point, and no separators]
    #[arg(long, value_name = "MARK", value_parser = PossibleValuesParser::new([".", ","]).map(|it| if it == "," { ',' } else { '.' }))]
    pub decimal: Option<char>,
}

pub enum Number {
    Value(f64),
    Missing,
    Invalid,
}

/// What a file's numbers show about their decimal mark, when `--decimal` does not say.
#[derive(Default)]
pub struct Evidence {
    /// The first number, with its line, whose point could separate thousands, as in `1.200`.
    doubtful: Option<(u64, String)>,
    /// Some number could not be in a file whose points separate thousands, as `0.5` or `1200`.
    is_settled: bool,
    /// Some number has no point. With a fixed number of decimals, all would have one.
    has_whole: bool,
}

impl Evidence {
    pub fn merge(&mut self, other: Self) {
        self.doubtful = self.doubtful.take().into_iter().chain(other.doubtful).min();
        self.is_settled |= other.is_settled;
        self.has_whole |= other.has_whole;
    }

    /// Files with decimal commas have semicolons between their columns.
    pub fn check(&self, has_semicolons: bool) -> Result<()> {
        match &self.doubtful {
            Some((line, text)) if !self.is_settled && (self.has_whole || has_semicolons) => bail!(
                "line {line}: the point in {text} could be a decimal mark or separate thousands; \
                 give --decimal . or --decimal ,"
            ),
            _ => Ok(()),
        }
    }

    /// Fails for a number that needs `--decimal`. To pass over those would skew the result.
    pub fn read(&mut self, text: &[u8], decimal: Option<char>, line: u64) -> Result<Number> {
        let Ok(text) = str::from_utf8(text).map(str::trim) else { return Ok(Number::Invalid) };
        let value = match decimal {
            Some(mark) => with_mark(text, mark),
            None => plain(text).inspect(|_| self.note(text, line)),
        };
        if let Some(value) = value {
            return Ok(Number::Value(value));
        }
        if MISSING.iter().any(|it| it.eq_ignore_ascii_case(text)) {
            return Ok(Number::Missing);
        }
        match (decimal, with_mark(text, '.').or(with_mark(text, ','))) {
            (_, None) => Ok(Number::Invalid),
            (None, _) => bail!(
                "line {line}: {text} has a decimal comma or separates thousands; give --decimal , or --decimal ."
            ),
            (Some(mark), _) => bail!("line {line}: {text} does not fit --decimal {mark}"),
        }
    }

    fn note(&mut self, text: &str, line: u64) {
        if self.is_settled {
            return;
        }
        let digits = text.trim_start_matches(['+', '-', '\u{2212}']);
        if digits.len() <= 3 && digits.bytes().all(|it| it.is_ascii_digit()) {
            self.has_whole = true;
        } else if digits.contains('.') && with_mark(text, ',').is_some() {
            self.doubtful.get_or_insert_with(|| (line, text.into()));
        } else {
            self.is_settled = true;
        }
    }
}

/// With a decimal point, and no separators.
fn plain(text: &str) -> Option<f64> {
    let value = match text.strip_prefix('\u{2212}').filter(|it| !it.starts_with(['+', '-'])) {
        Some(digits) => -digits.parse::<f64>().ok()?,
        None => text.parse().ok()?,
    };
    value.is_finite().then_some(value)
}

fn with_mark(text: &str, decimal: char) -> Option<f64> {
    let other = if decimal == '.' { ',' } else { '.' };
    let is_group_mark = |it: char| it == other || GROUP_MARKS.contains(&it);
    if decimal == '.' && !text.contains(is_group_mark) {
        return plain(text);
    }
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(a, b)| (a, Some(b)));
    let groups: Vec<&str> = whole.split(is_group_mark).collect();
    if let [first, middle @ .., last] = &groups[..] {
        let is_digits = |group: &str| group.bytes().all(|it| it.is_ascii_digit());
        let first = first.trim_start_matches(['+', '-', '\u{2212}']);
        // In India the groups before the last have two digits.
        let has_length = |len| middle.iter().all(|it| it.len() == len) && first.len() <= len;
        let is_grouped = (has_length(3) || has_length(2))
            && last.len() == 3
            && !first.is_empty()
            && !first.starts_with('0')
            && [first, last].into_iter().chain(middle.iter().copied()).all(is_digits);
        is_grouped.then_some(())?;
    }
    plain(&(groups.concat() + &fraction.map(|it| format!(".{it}")).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_must_stand_between_groups_of_thousands() {
        for (text, with_point, with_comma) in [
            ("1.200", Some(1.2), Some(1200.0)),
            ("-1,200", Some(-1200.0), Some(-1.2)),
            ("\u{2212}13,6", None, Some(-13.6)),
            ("0.200", Some(0.2), None),
            ("1,234,567.5", Some(1_234_567.5), None),
            ("12,34,567", Some(1_234_567.0), None),
            ("1\u{202f}234,5", None, Some(1234.5)),
            ("1'234.5", Some(1234.5), None),
            ("1,5E3", None, Some(1500.0)),
            ("1234,567", None, Some(1234.567)),
            ("192.0.2.7", None, None),
            ("1 2", None, None),
            ("inf", None, None),
            ("5%", None, None),
        ] {
            assert_eq!(
                [with_mark(text, '.'), with_mark(text, ',')],
                [with_point, with_comma],
                "{text}"
            );
        }
    }
}
