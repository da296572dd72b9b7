//! The Redis module: what it registers, and what it says of itself in `INFO`.

mod commands;
mod host;

use crate::bloom::Bloom;
use crate::cms::CountMin;
use crate::cuckoo::Cuckoo;
use crate::tdigest::TDigest;
use crate::topk::TopK;
use host::{Arg, Module};

host::on_load!(load);

fn load(module: &Module, load_arguments: &[Arg]) -> Result<(), String> {
    module.add_settings(load_arguments)?;
    module.add_family::<Bloom>(&[
        commands::bloom::valkey::choose_replies(),
        commands::bloom::COMMANDS,
    ])?;
    module.add_family::<Cuckoo>(&[commands::cuckoo::COMMANDS])?;
    module.add_family::<TopK>(&[commands::topk::COMMANDS])?;
    module.add_family::<CountMin>(&[commands::cms::COMMANDS])?;
    module.add_family::<TDigest>(&[commands::tdigest::COMMANDS])?;
    module.add_info(commands::bloom::valkey::info_sections);
    module.follow_events();
    module.warn_of_acls();
    module.watch_slot_migrations();
    Ok(())
}
