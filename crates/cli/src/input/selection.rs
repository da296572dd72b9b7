//! The options of every subcommand that reads lines. Most of them select which part of a record is
//! the item.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use encoding_rs::Encoding;

use super::table::{Dialect, Quoting};
use crate::normalization::NormalizationOptions;

#[derive(Args, Clone)]
#[command(next_help_heading = "Items")]
#[command(group(ArgGroup::new("part").args(["column", "field", "json_field"])))]
pub struct Selection {
    /// The item is this column of a CSV or TSV file: a name from its header, or a number from 1
    #[arg(long, value_name = "NAME|N", value_parser = column)]
    pub column: Option<Column>,
    /// With a column number: the table has a header, which is no item
    #[arg(long)]
    pub header: bool,
    /// The item is this field of each line, from 1. Fields are split at blanks or at --delimiter
    #[arg(long, value_name = "N", value_parser = position)]
    pub field: Option<NonZeroUsize>,
    /// The character between columns or fields, or `tab` [default for --column: comma, semicolon, tab or bar, as found]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// What quotes mean in a table [default: as in CSV, and a stray one is an error]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub quoting: Option<Quoting>,
    /// The item is this member of each line's JSON object, such as request.url, or tags.0 for the first of an array
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    pub json_field: Option<String>,
    /// Each item is meant as it is written, even if it looks like a row, a range or a rule
    #[arg(long)]
    pub whole_lines: bool,
    /// This text, such as '#', starts a comment at the start of a line or after a blank
    #[arg(long, value_name = "MARK", value_parser = NonEmptyStringValueParser::new())]
    pub comment: Option<String>,
    /// Decode the text from this encoding, such as windows-1252 [default: bytes are left alone]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// Pass over, and count, lines that are not JSON, rows with too many cells, and text in place of a number
    #[arg(long)]
    pub skip_invalid: bool,
    /// How many threads work on the input. The result is the same [default: one for each core]
    #[arg(long, value_name = "N", help_heading = None::<&str>, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub normalization: NormalizationOptions,
    #[arg(skip)]
    pub(super) purpose: Purpose,
    /// The column, field or member that holds each item's weight.
    #[arg(skip)]
    pub(super) weight: Option<Column>,
    #[arg(skip)]
    pub(super) decimal: Option<char>,
    /// True if a record that lacks its item is passed on, with an empty item.
    #[arg(skip)]
    pub(super) keeps_lacking: bool,
    /// True for the first file of `common`, if it is read with the options of the second.
    #[arg(skip)]
    pub(super) is_for_both_files: bool,
}

/// What the items are for, as far as that changes how they are read.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Purpose {
    #[default]
    Any,
    /// They go into a set that matches whole items, where a range or a rule would match nothing.
    PlainEntries,
    /// They go into a set that matches addresses, and come in the syntax of a blocklist.
    List,
    /// They are looked up in a set that matches addresses.
    Addresses,
    /// They are numbers.
    Numbers,
}

impl Selection {
    /// Refuses options that do not go together. `prefix` starts their names.
    pub fn check(&self, prefix: &str) -> Result<()> {
        let has_column = self.column.is_some();
        ensure!(has_column || !self.header, "{prefix}header needs {prefix}column");
        ensure!(has_column || self.quoting.is_none(), "{prefix}quoting needs {prefix}column");
        ensure!(
            has_column || self.field.is_some() || self.delimiter.is_none(),
            "{prefix}delimiter needs {prefix}column or {prefix}field"
        );
        ensure!(
            !has_column || self.delimiter != Some(b'"'),
            "a quote cannot separate columns; use {prefix}field"
        );
        ensure!(
            self.field.is_none() || !matches!(self.weight, Some(Column::Name(_))),
            "with --field, --weight is the number of a field"
        );
        Ok(())
    }

    pub(super) fn dialect(&self, delimiter: u8) -> Dialect<'_> {
        Dialect {
            delimiter,
            quoting: self.quoting,
            comment: self.comment.as_deref().map(str::as_bytes),
            is_spaced: false,
        }
    }

    /// The same options, but for those that pick a part of each record.
    pub fn of_whole_lines(&self) -> Self {
        Self {
            column: None,
            header: false,
            field: None,
            delimiter: None,
            quoting: None,
            json_field: None,
            ..self.clone()
        }
    }

    /// Whether an option picks a part of each record.
    pub fn picks_part(&self) -> bool {
        self.column.is_some() || self.field.is_some() || self.json_field.is_some()
    }

    /// True if each line is an item exactly as it is written.
    pub fn is_plain(&self) -> bool {
        !matches!(self.purpose, Purpose::List | Purpose::Numbers)
            && !self.picks_part()
            && self.comment.is_none()
            && self.normalization.get().is_none()
    }

    /// Whether the line is passed over. Under `--whole-lines` a line of blanks is an item, unless it
    /// would be trimmed or split.
    #[inline]
    pub fn skips(&self, line: &[u8]) -> bool {
        let keeps_blanks = || {
            self.whole_lines
                && !matches!(self.purpose, Purpose::List | Purpose::Numbers)
                && !self.picks_part()
                && !self.normalization.get().trim
        };
        self.is_blank(line) && !(keeps_blanks() && !line.is_empty() && line.trim_ascii().is_empty())
    }

    /// Strips a comment, and the blanks before it. A mark inside a word does not start a comment,
    /// so that a URL keeps its fragment.
    #[inline]
    pub fn without_comment<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let Some(mark) = self.comment.as_deref().map(str::as_bytes) else { return line };
        let starts_comment = |&at: &usize| {
            line[at..].starts_with(mark) && line[..at].last().is_none_or(u8::is_ascii_whitespace)
        };
        let start = memchr::memchr_iter(mark[0], line).find(starts_comment);
        start.map_or(line, |at| line[..at].trim_ascii_end())
    }

    /// Whether the line is empty, or holds only blanks and a comment.
    #[inline]
    pub fn is_blank(&self, line: &[u8]) -> bool {
        let line = line.trim_ascii_start();
        line.is_empty()
            || self.comment.as_ref().is_some_and(|mark| line.starts_with(mark.as_bytes()))
    }
}

#[derive(Clone)]
pub enum Column {
    Name(String),
    Number(NonZeroUsize),
}

impl Column {
    /// The same text as the path of a JSON member.
    pub(super) fn as_path(&self) -> Cow<'_, str> {
        match self {
            Self::Name(name) => name.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(formatter, "column {name:?}"),
            Self::Number(number) => write!(formatter, "column {number}"),
        }
    }
}

pub(super) fn position(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected a number from 1")
}

pub fn column(text: &str) -> Result<Column, &'static str> {
    match text.trim() {
        digits if digits.bytes().all(|it| it.is_ascii_digit()) => {
            position(digits).map(Column::Number)
        }
        name => Ok(Column::Name(name.into())),
    }
}

pub(super) fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected `tab` or one ASCII character, but no line end"),
    }
}

pub(super) fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or(
        "expected the name of an encoding, such as windows-1252, latin1, shift_jis or utf-16le",
    )
}
