//! The Redis module.

mod commands;
mod host;

use crate::bloom::Bloom;
use crate::cuckoo::Cuckoo;
use crate::dump::Held;
use host::{Arg, Command, Module, Registry, Value};

macro_rules! values {
    ($($value:ty),*) => {$(
        impl Value for $value {
            fn registry() -> &'static Registry {
                static REGISTRY: Registry = Registry::new();
                &REGISTRY
            }
        }
    )*};
}
values!(Held<Bloom>, Held<Cuckoo>);

fn load(module: &Module, load_arguments: &[Arg]) -> Result<(), String> {
    module.add_settings(load_arguments)?;
    add_family::<Held<Bloom>>(module, commands::bloom::COMMANDS)?;
    add_family::<Held<Cuckoo>>(module, commands::cuckoo::COMMANDS)
}

fn add_family<T: Value>(module: &Module, commands: &'static [Command]) -> Result<(), String> {
    module.add_type::<T>()?;
    module.add_commands(T::FAMILY, commands)
}
