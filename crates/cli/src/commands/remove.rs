//! `remove`: removes lines from a cuckoo filter, or makes them exceptions of a Bloom filter.

use anyhow::{Result, ensure};
use rustbloom_sets::Set;
use rustbloom_sets::console::warn;

use super::{SetAndLines, summarize};
use crate::blocklist::except_all;
use crate::exact::{Memory, Verdicts, chosen};
use crate::input::Input;

#[derive(clap::Args)]
pub struct Args {
    /// Remove the items that a cuckoo filter seems to have, even if it lacks others. That can take away items that belong there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    job: SetAndLines,
}

pub fn run(Args { force, job }: &Args) -> Result<()> {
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
    let distinct = Verdicts::distinct(&input, Memory::DEFAULT)?;
    if !force {
        let absent = count_absent(&mut *set, &input, &distinct)?;
        ensure!(
            absent == 0,
            "{name} does not have {absent} of the {} items, so the list is not what was added, and \
             removing it could take away other items; nothing was removed (--force removes it anyway)",
            distinct.yes_count
        );
    }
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

fn count_absent(set: &mut dyn Set, input: &Input, distinct: &Verdicts) -> Result<usize> {
    let mut absent = 0;
    distinct.replay(input, "checking", |batch, is_first| {
        let found = set.contains(&chosen(batch.items, is_first))?;
        absent += found.into_iter().filter(|is_there| !is_there).count();
        Ok(())
    })?;
    Ok(absent)
}
