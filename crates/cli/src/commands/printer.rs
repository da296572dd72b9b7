//! Prints the records that a subcommand has chosen.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use crate::input::{Batch, Header, InOrder, Turn};
use crate::output::print;

/// Prints each batch with one write. The header of the first table is printed once, above all
/// records.
#[derive(Default)]
pub struct Printer {
    header: Option<Arc<Header>>,
}

impl Printer {
    pub fn print(&mut self, batch: &Batch<'_>, chosen: &[bool]) -> Result<()> {
        self.write(batch.header, &joined(batch.records, chosen))
    }

    /// Prints batches from several threads in the input's order. The text is assembled in parallel,
    /// and only the write waits for the batch's turn.
    pub fn print_in_turn(
        printer: &Mutex<Self>,
        turn: &mut Turn<'_>,
        batch: &Batch<'_>,
        chosen: &[bool],
    ) -> Result<()> {
        let text = joined(batch.records, chosen);
        turn.in_order(printer, |printer| printer.write(batch.header, &text))
    }

    fn write(&mut self, header: Option<&Arc<Header>>, text: &[u8]) -> Result<()> {
        match (header, &self.header) {
            (Some(header), None) => {
                self.header = Some(Arc::clone(header));
                print(&[&header.text[..], b"\n"].concat())?;
            }
            (Some(header), Some(first)) => ensure!(
                header.has_columns_of(first),
                "the files have different headers, {:?} and {:?}, so their rows do not fit in one \
                 table; read them in separate runs",
                String::from_utf8_lossy(&first.text),
                String::from_utf8_lossy(&header.text)
            ),
            _ => {}
        }
        print(text)
    }
}

fn joined(records: &[&[u8]], chosen: &[bool]) -> Vec<u8> {
    let lines = || records.iter().zip(chosen);
    let len = lines().map(|(record, &is_chosen)| usize::from(is_chosen) * (record.len() + 1)).sum();
    let mut text = Vec::with_capacity(len);
    for (record, _) in lines().filter(|&(_, &is_chosen)| is_chosen) {
        text.extend_from_slice(record);
        text.push(b'\n');
    }
    text
}
