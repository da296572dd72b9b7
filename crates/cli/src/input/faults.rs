//! Counts the records that lack their item or have too many cells, for the warnings at the end of a
//! file.

use super::Selection;

/// The number of records with one kind of fault, and the line of the first.
#[derive(Default)]
pub struct Tally {
    count: u64,
    first_line: u64,
}

impl Tally {
    pub fn add(&mut self, line: u64) {
        self.merge(Self { count: 1, first_line: line });
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0 || (other.count > 0 && other.first_line < self.first_line) {
            self.first_line = other.first_line;
        }
        self.count += other.count;
    }

    fn describe(&self, fault: &str) -> Option<String> {
        match (self.count, self.first_line) {
            (0, _) => None,
            (1, line) => Some(format!("1 record, on line {line}, has {fault}")),
            (count, line) => {
                Some(format!("{count} records, the first on line {line}, have {fault}"))
            }
        }
    }
}

#[derive(Default)]
pub struct Faults {
    pub lacking: Tally,
    pub too_wide: Tally,
    /// The line on which the header ends, if the rows above the header look like data.
    pub doubtful_header: Option<u64>,
}

impl Faults {
    pub fn merge(&mut self, other: Self) {
        self.lacking.merge(other.lacking);
        self.too_wide.merge(other.too_wide);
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
        [header, self.lacking.describe(&lacking), self.too_wide.describe(too_wide)]
            .into_iter()
            .flatten()
    }
}
