//! Prints the records that a subcommand has chosen.

use anyhow::Result;

use crate::input::Batch;
use crate::output::{print, warn};

/// One write for each batch. The first table's header comes above all records.
#[derive(Default)]
pub struct Printer {
    buffer: Vec<u8>,
    header: Option<Vec<u8>>,
}

impl Printer {
    pub fn print(&mut self, batch: &Batch<'_>, chosen: impl Iterator<Item = bool>) -> Result<()> {
        self.buffer.clear();
        match (batch.header, &self.header) {
            (Some(header), None) => {
                self.header = Some(header.to_vec());
                self.push(header);
            }
            (Some(header), Some(first)) if header != first => {
                warn("the files have different headers, and only the first is printed");
            }
            _ => {}
        }
        for (record, _) in batch.records.iter().zip(chosen).filter(|&(_, is_chosen)| is_chosen) {
            self.push(record);
        }
        print(&self.buffer)
    }

    #[inline]
    fn push(&mut self, record: &[u8]) {
        self.buffer.extend_from_slice(record);
        self.buffer.push(b'\n');
    }
}
