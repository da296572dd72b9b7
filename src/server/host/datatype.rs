//! Registers a family's data types with the server. Their callbacks are written once, for all families.

use std::ffi::c_int;

use redis_module::raw::{self, RedisModuleTypeMethods};

use super::defrag::defrag;
use super::dispatch::Registration;
use super::module::Module;
use super::persistence::{aof_rewrite, digest, rdb_load, rdb_save};
use super::registry::Value;
use super::usage::{copy, free, free_effort, mem_usage};
use crate::storage::{Format, Layout};

impl Module {
    /// Registers a data type for each of the family's layouts, and then its commands.
    pub(crate) fn add_family<T: Value>(&self, tables: &[&[Registration]]) -> Result<(), String> {
        for (index, format) in T::formats().enumerate() {
            if T::formats().take(index).all(|earlier| earlier.layout != format.layout) {
                self.add_type(format)?;
            }
        }
        self.add_commands(T::FAMILY, tables)
    }

    fn add_type<T: Value>(&self, format: &Format<T>) -> Result<(), String> {
        let mut methods = RedisModuleTypeMethods {
            version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
            // The server does not tell a loader which data type it is loading, so each layout has
            // its own loader.
            rdb_load: Some(match format.layout {
                Layout::Native => rdb_load::<T, { Layout::Native as u8 }>,
                Layout::RedisBloom => rdb_load::<T, { Layout::RedisBloom as u8 }>,
                Layout::Valkey => rdb_load::<T, { Layout::Valkey as u8 }>,
            }),
            rdb_save: Some(rdb_save::<T>),
            aof_rewrite: Some(aof_rewrite::<T>),
            mem_usage: Some(mem_usage::<T>),
            digest: Some(digest::<T>),
            free: Some(free::<T>),
            free_effort: Some(free_effort::<T>),
            copy: Some(copy::<T>),
            defrag: Some(defrag::<T>),
            // SAFETY: the other fields are optional callbacks and an integer.
            ..unsafe { std::mem::zeroed() }
        };
        let name = format.type_name;
        let version = format.rdb_version as c_int;
        // SAFETY: the module is loading, and the server copies the name and the methods.
        let handle = unsafe {
            api!(RedisModule_CreateDataType)(self.ctx, name.as_ptr(), version, &mut methods)
        };
        if handle.is_null() {
            return Err(format!(
                "The data type {name:?} is taken by another module, probably RedisBloom or \
                 valkey-bloom. rustbloom replaces it: load only one of the two."
            ));
        }
        T::registry().add_type(T::FAMILY, format.layout, handle);
        Ok(())
    }
}
