//! The options of `common` that pick the item in its first file.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use encoding_rs::Encoding;

use super::selection::{Column, Selection, column, delimiter, encoding, position};
use super::table::Quoting;

#[derive(Args)]
#[command(next_help_heading = "Items of A, where they differ from those of B")]
#[command(group(ArgGroup::new("first_part").args(["first_column", "first_field", "first_json_field", "first_whole_lines"])))]
pub struct FirstSelection {
    /// As --column
    #[arg(long, value_name = "NAME|N", value_parser = column)]
    first_column: Option<Column>,
    /// As --field
    #[arg(long, value_name = "N", value_parser = position)]
    first_field: Option<NonZeroUsize>,
    /// As --json-field
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    first_json_field: Option<String>,
    /// A is a plain list: each whole line is an item
    #[arg(long)]
    first_whole_lines: bool,
    /// As --header
    #[arg(long)]
    first_header: bool,
    /// As --delimiter
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    first_delimiter: Option<u8>,
    /// As --quoting
    #[arg(long, value_name = "KIND", ignore_case = true)]
    first_quoting: Option<Quoting>,
    /// As --comment
    #[arg(long, value_name = "MARK", value_parser = NonEmptyStringValueParser::new())]
    first_comment: Option<String>,
    /// As --encoding
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    first_encoding: Option<&'static Encoding>,
}

impl FirstSelection {
    /// These options, and those of `second` for the rest. If these pick the item, the file has
    /// another shape than the second, so nothing that describes the second's shape carries over.
    pub fn or(&self, second: &Selection) -> Result<Selection> {
        let picks_item = self.first_column.is_some()
            || self.first_field.is_some()
            || self.first_json_field.is_some()
            || self.first_whole_lines;
        let rest = if picks_item { second.of_whole_lines() } else { second.clone() };
        let selection = Selection {
            column: self.first_column.clone().or(rest.column),
            field: self.first_field.or(rest.field),
            json_field: self.first_json_field.clone().or(rest.json_field),
            whole_lines: self.first_whole_lines || rest.whole_lines,
            header: self.first_header || rest.header,
            delimiter: self.first_delimiter.or(rest.delimiter),
            quoting: self.first_quoting.or(rest.quoting),
            comment: self.first_comment.clone().or(rest.comment),
            encoding: self.first_encoding.or(rest.encoding),
            is_for_both_files: !picks_item,
            ..rest
        };
        selection.check("--first-").map(|()| selection)
    }
}
