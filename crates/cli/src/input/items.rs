//! Collects the items of a chunk's records, and their numbers or weights.

use anyhow::{Result, bail};
use rustbloom_core::ListReader;

use super::Selection;
use super::faults::Faults;
use super::numbers::Number;
use super::selection::Purpose;

/// How much of a cell an error shows.
const BYTES_SHOWN: usize = 60;

/// The parts of a record that the options pick. A part that the record lacks is empty.
#[derive(Clone, Copy)]
pub struct Picked<'a> {
    pub item: &'a [u8],
    pub weight: &'a [u8],
    pub line: u64,
}

pub struct Items<'s> {
    selection: &'s Selection,
    /// The items, laid end to end.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    pub numbers: Vec<f64>,
    pub faults: Faults,
}

impl<'s> Items<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        let (bytes, ends, numbers, faults) = Default::default();
        Self { selection, bytes, ends, numbers, faults }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.numbers.clear();
    }

    pub fn slices(&self) -> Vec<&[u8]> {
        let mut start = 0;
        self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]).collect()
    }

    /// Stores a record's items, and returns how many it has. A blocklist's line may have several.
    #[inline]
    pub fn keep(&mut self, picked: Picked<'_>, list: &mut ListReader) -> Result<usize> {
        match self.selection.purpose {
            Purpose::List if !picked.item.is_empty() => Ok(self.keep_entries(picked, list)),
            Purpose::Numbers => self.keep_number(picked).map(usize::from),
            _ if self.selection.weight.is_some() => self.keep_weighted(picked).map(usize::from),
            _ => Ok(self.keep_item(picked).into()),
        }
    }

    #[inline]
    fn keep_item(&mut self, Picked { item, line, .. }: Picked<'_>) -> bool {
        let start = self.bytes.len();
        self.selection.normalization.get().append(item, &mut self.bytes);
        if self.bytes.len() == start {
            self.faults.lacking.add(line);
            if !self.selection.keeps_lacking {
                return false;
            }
        }
        self.ends.push(self.bytes.len());
        true
    }

    fn keep_entries(&mut self, picked: Picked<'_>, list: &mut ListReader) -> usize {
        let entries = self.faults.list.take(list.read(picked.item), picked.line);
        entries.iter().filter(|it| self.keep_item(Picked { item: it.as_bytes(), ..picked })).count()
    }

    fn keep_number(&mut self, Picked { item, line, .. }: Picked<'_>) -> Result<bool> {
        match self.faults.numbers.read(item, self.selection.decimal, line)? {
            Number::Value(value) => {
                self.numbers.push(value);
                self.ends.push(self.bytes.len());
                return Ok(true);
            }
            Number::Missing => self.faults.lacking.add(line),
            Number::Invalid if self.selection.picks_part() => {
                self.refuse(line, || format!("{} is not a number", shown(item)))?;
            }
            Number::Invalid => self.refuse(line, || {
                format!(
                    "{} is not a number (--column or --field picks one from a line)",
                    shown(item)
                )
            })?,
        }
        Ok(false)
    }

    fn keep_weighted(&mut self, picked @ Picked { weight, line, .. }: Picked<'_>) -> Result<bool> {
        let weight = match self.faults.numbers.read(weight, self.selection.decimal, line)? {
            Number::Value(value) if value >= 0.0 => value,
            // A web server logs `-` for a reply of no bytes.
            Number::Missing => {
                self.faults.weightless.add(line);
                0.0
            }
            _ => {
                let cause = || format!("the weight {} is not a number from 0", shown(weight));
                return self.refuse(line, cause).map(|()| false);
            }
        };
        let is_kept = self.keep_item(picked);
        self.numbers.extend(is_kept.then_some(weight));
        Ok(is_kept)
    }

    /// Fails for an invalid record or, under `--skip-invalid`, counts it.
    #[cold]
    pub fn refuse(&mut self, line: u64, cause: impl FnOnce() -> String) -> Result<()> {
        if !self.selection.skip_invalid {
            bail!("line {line}: {}; --skip-invalid passes over such records", cause());
        }
        self.faults.invalid.add(line);
        Ok(())
    }
}

fn shown(cell: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&cell[..cell.len().min(BYTES_SHOWN)]))
}
