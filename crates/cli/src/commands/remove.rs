//! `remove`: removes lines from a cuckoo filter, or makes them exceptions of a Bloom filter.

use std::path::Path;

use anyhow::{Result, bail};
use rustbloom_core::rules::Normalization;
use rustbloom_sets::Set;
use rustbloom_sets::console::warn;

use super::{SetAndLines, summarize};
use crate::blocklist::except_all;
use crate::exact::{Memory, Verdicts, chosen};
use crate::input::Input;

const SHOWN_BYTES_MAX: usize = 100;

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
        ensure_all_present(&mut *set, &input, &distinct, &job.filter)?;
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

/// A list whose items would be found without their blanks is refused too. Both spellings may have
/// been added, and a second run of the same removal would then take away the trimmed ones.
fn ensure_all_present(
    set: &mut dyn Set,
    input: &Input,
    distinct: &Verdicts,
    name: &Path,
) -> Result<()> {
    let mut absent = 0;
    let mut first = None;
    distinct.replay(input, "checking", |batch, is_first| {
        let items = chosen(batch.items, is_first);
        for (item, _) in items.iter().zip(set.contains(&items)?).filter(|(_, is_there)| !is_there) {
            first.get_or_insert_with(|| item.to_vec());
            absent += 1;
        }
        Ok(())
    })?;
    let Some(first) = first else { return Ok(()) };
    let trimmed = Normalization { trim: true, lowercase: false }.apply(&first);
    let cause = match trimmed != first && set.contains(&[&trimmed])?[0] {
        true => {
            "It has that item without the blanks; if they are no part of the items, give --trim"
        }
        false => "So the list is not what was added, and removing it could take away other items",
    };
    bail!(
        "{} does not have {absent} of the {} items, such as {:?}. {cause}; nothing was removed \
         (--force removes the list as it is)",
        name.display(),
        distinct.yes_count,
        String::from_utf8_lossy(&first[..first.len().min(SHOWN_BYTES_MAX)])
    )
}
