//! The Redis module: what it registers, and what it says of itself in `INFO`.

mod commands;
mod host;

use crate::bloom::Bloom;
use crate::cms::CountMin;
use crate::cuckoo::Cuckoo;
use crate::storage::dump::Contents;
use crate::storage::stored::Stored;
use crate::tdigest::TDigest;
use crate::topk::TopK;
use host::{Arg, Module, Registry, Value};

macro_rules! families {
    ($($value:ty => $commands:expr),* $(,)?) => {
        $(impl Value for $value {
            fn registry() -> &'static Registry {
                static REGISTRY: Registry = Registry::new();
                &REGISTRY
            }
        })*

        fn add_families(module: &Module) -> Result<(), String> {
            $(
                module.add_type::<$value>()?;
                module.add_commands(<$value>::FAMILY, $commands)?;
            )*
            Ok(())
        }

        fn usage_fields() -> Vec<(String, String)> {
            [$(usage_of::<$value>()),*].concat()
        }
    };
}

families! {
    Contents<Bloom> => commands::bloom::COMMANDS,
    Contents<Cuckoo> => commands::cuckoo::COMMANDS,
    TopK => commands::topk::COMMANDS,
    CountMin => commands::cms::COMMANDS,
    TDigest => commands::tdigest::COMMANDS,
}

fn load(module: &Module, load_arguments: &[Arg]) -> Result<(), String> {
    module.add_settings(load_arguments)?;
    add_families(module)?;
    module.add_info();
    module.watch_memory();
    module.watch_slot_migrations();
    Ok(())
}

fn info_fields() -> Vec<(String, String)> {
    let about = [
        ("rustbloom_version", env!("CARGO_PKG_VERSION")),
        ("vector_path", crate::cpu::kernel_name()),
    ];
    about
        .map(|(name, value)| (name.into(), value.into()))
        .into_iter()
        .chain(usage_fields())
        .chain([("memory_checks".into(), host::memory_reads().to_string())])
        .collect()
}

fn usage_of<T: Value>() -> Vec<(String, String)> {
    let fields = T::FORMATS.iter().flat_map(|format| {
        let (keys, bytes) = T::registry().totals(format.layout);
        let name = |unit| format!("{}_{}_{unit}", T::FAMILY, format.layout.name());
        [(name("keys"), keys.to_string()), (name("bytes"), bytes.to_string())]
    });
    fields.collect()
}
