//! `remove`: removes lines from a cuckoo filter, or makes them exceptions of a Bloom filter.

use anyhow::Result;
use rustbloom_sets::console::warn;

use super::{SetAndLines, summarize};
use crate::blocklist::except_all;
use crate::exact::{Verdicts, chosen};
use crate::input::Input;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: SetAndLines,
}

pub fn run(Args { job }: &Args) -> Result<()> {
    let mut input = Input::new(&job.files, &job.selection)?;
    let name = job.filter.display();
    let mut set = job.target().open_for_writing()?;
    if !set.can_remove() {
        input.check_entries(set.rules())?;
        let items = except_all(&mut *set, &input)?;
        set.save()?;
        summarize(&job.filter, &*set, items);
        return Ok(());
    }
    input.apply(set.rules());
    input.spool_pipes()?;
    // Remove each distinct item only once. A second removal could remove another item that has the
    // same fingerprint.
    let distinct = Verdicts::distinct(&input)?;
    let mut absent = 0;
    distinct.replay(&input, "removing", |batch, is_first| {
        let removed = set.remove(&chosen(batch.items, is_first))?;
        absent += removed.into_iter().filter(|was_there| !was_there).count();
        Ok(())
    })?;
    set.save()?;
    if absent > 0 {
        warn(format!(
            "{name} did not have {absent} of the items; at the error rate, removing such an item takes away another"
        ));
    }
    summarize(&job.filter, &*set, distinct.yes_count);
    Ok(())
}
