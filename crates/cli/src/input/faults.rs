//! Counts the records that lack their item or have too many cells, for the warnings at the end of a
//! file.

use super::Selection;
use super::list::ListCounts;
use super::tally::Tally;

#[derive(Default)]
pub struct Faults {
    pub lacking: Tally,
    pub too_wide: Tally,
    pub list: ListCounts,
    /// The line on which the header ends, if the rows above the header look like data.
    pub doubtful_header: Option<u64>,
}

impl Faults {
    pub fn merge(&mut self, other: Self) {
        self.lacking.merge(other.lacking);
        self.too_wide.merge(other.too_wide);
        self.list.merge(other.list);
        self.doubtful_header = self.doubtful_header.or(other.doubtful_header);
    }

    pub fn complaints(&self, selection: &Selection) -> impl Iterator<Item = String> {
        let part = match selection {
            Selection { column: Some(column), .. } => column.to_string(),
            Selection { field: Some(field), .. } => format!("field {field}"),
            Selection { json_field: Some(path), .. } => format!("member {path:?}"),
            _ => "the line".into(),
        };
        let lacking = format!("no item in {part}; such records are passed over");
        let too_wide = "more cells than the table has columns, so an item may be cut; quote the \
            cells, or check --delimiter";
        let header = self.doubtful_header.map(|line| {
            format!("line {line} is taken for the header, and rows above it that look like data are passed over")
        });
        let unusable =
            self.list.unusable.describe("no entry that can be used; such records are passed over");
        [header, self.lacking.describe(&lacking), self.too_wide.describe(too_wide), unusable]
            .into_iter()
            .flatten()
    }
}
