//! Counts the records that have one kind of fault.

/// The number of records with one kind of fault, and the line of the first.
#[derive(Default)]
pub struct Tally {
    pub count: u64,
    pub first_line: u64,
}

impl Tally {
    pub fn add(&mut self, line: u64) {
        self.merge(Self { count: 1, first_line: line });
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 || (other.count > 0 && other.first_line < self.first_line) {
            self.first_line = other.first_line;
        }
        self.count += other.count;
    }

    pub fn describe(&self, fault: &str) -> Option<String> {
        match (self.count, self.first_line) {
            (0, _) => None,
            (1, line) => Some(format!("1 record, on line {line}, has {fault}")),
            (count, line) => {
                Some(format!("{count} records, the first on line {line}, have {fault}"))
            }
        }
    }
}
