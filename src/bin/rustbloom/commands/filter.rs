//! `filter`: prints the lines that are probably in a set, or the others.

use anyhow::Result;

use super::printing_input;
use crate::cli::Target;
use crate::output::print_lines;
use crate::targets::Set;

pub fn run(target: &Target, invert: bool) -> Result<()> {
    let (input, mut buffer) = (printing_input(&target.files)?, Vec::new());
    let mut set = Set::open(&target.filter, target.server.as_deref(), target.shards, None)?;
    input.each_batch("filtering", |items| {
        let answered = items.iter().zip(set.contains(items)?);
        print_lines(&mut buffer, answered.filter(|&(_, found)| found != invert).map(|(&it, _)| it))
    })
}
