//! `dedupe`: prints each line the first time it is seen.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom::BloomFilter;

use super::{capacity_for, printing_input};
use crate::output::print_lines;

pub fn run(files: &[PathBuf], error: f64, capacity: Option<u64>) -> Result<()> {
    let (input, mut buffer) = (printing_input(files)?, Vec::new());
    let mut seen = BloomFilter::new(capacity_for(&input, capacity)?, error)?;
    input.each_batch("deduping", |items| {
        let mut answers = Vec::with_capacity(items.len());
        seen.insert_all(items, |is_new| answers.push(is_new))?;
        print_lines(&mut buffer, items.iter().zip(answers).filter(|it| it.1).map(|(&it, _)| it))
    })
}
