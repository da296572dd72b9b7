//! The faults found in a file's records. At the file's end they become an error or warnings.

use anyhow::Result;

use super::Selection;
use super::list::ListCounts;
use super::numbers::Evidence;
use super::selection::Purpose;
use super::tally::Tally;

#[derive(Default)]
pub struct Faults {
    pub lacking: Tally,
    pub weightless: Tally,
    /// The records that `--skip-invalid` has passed over.
    pub invalid: Tally,
    pub list: ListCounts,
    pub numbers: Evidence,
    pub has_semicolons: bool,
}

impl Faults {
    pub fn merge(&mut self, other: Self) {
        self.lacking.merge(other.lacking);
        self.weightless.merge(other.weightless);
        self.invalid.merge(other.invalid);
        self.list.merge(other.list);
        self.numbers.merge(other.numbers);
        self.has_semicolons |= other.has_semicolons;
    }

    pub fn check(&self, selection: &Selection) -> Result<()> {
        self.list.check()?;
        // In JSON a point is always a decimal mark.
        if selection.json_field.is_some() {
            Ok(())
        } else {
            self.numbers.check(self.has_semicolons)
        }
    }

    pub fn complaints(&self, selection: &Selection) -> impl Iterator<Item = String> {
        let part = match selection {
            Selection { column: Some(column), .. } => column.to_string(),
            Selection { field: Some(field), .. } => format!("field {field}"),
            Selection { json_field: Some(path), .. } => format!("member {path:?}"),
            _ => "the line".into(),
        };
        let what = if selection.purpose == Purpose::Numbers { "value" } else { "item" };
        let fate = if selection.keeps_lacking { "count as not found" } else { "are passed over" };
        [
            self.lacking.describe(&format!("no {what} in {part}; such records {fate}")),
            self.weightless.describe("no weight; such records weigh 0"),
            self.invalid.describe("a fault; --skip-invalid passes over such records"),
            self.list.unusable.describe("no entry that can be used; such records are passed over"),
        ]
        .into_iter()
        .flatten()
    }
}
