//! `add`: adds lines to a file or a key.

use anyhow::{Result, ensure};

use super::{SetAndLines, summarize};
use crate::blocklist::{BlocklistOptions, except_all, except_its_exceptions};
use crate::input::{Input, Warnings};
use crate::sizing::{Sizing, default_rate};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: SetAndLines,
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    blocklist: BlocklistOptions,
}

pub fn run(Args { job, sizing, blocklist }: &Args) -> Result<()> {
    let mut input = Input::new(&job.files, &job.selection)?;
    let mut allow_list = blocklist.allow_list(&job.files, &job.selection)?;
    let rules = blocklist.rules(&job.selection);
    let parameters = || {
        // A bad list must not leave a new key behind.
        allow_list.iter_mut().chain([&mut input]).try_for_each(|it| it.check_entries(rules))?;
        Ok(sizing.parameters(default_rate(rules), sizing.capacity_for(&input)?, rules))
    };
    let mut set = Target { rules, ..job.target() }.open_or_create(sizing, parameters)?;
    ensure!(
        allow_list.is_none() || !set.can_remove(),
        "{} is a cuckoo filter, which has no exceptions; `remove` takes items out of it",
        job.filter.display()
    );
    allow_list.iter_mut().chain([&mut input]).try_for_each(|it| it.check_entries(set.rules()))?;
    let items = input.each_batch("adding", Warnings::Items, |batch| set.add(batch.items))?;
    except_its_exceptions(&mut *set, &input)?;
    allow_list.iter().try_for_each(|it| except_all(&mut *set, it).map(drop))?;
    set.save()?;
    summarize(&job.filter, &*set, items);
    Ok(())
}
