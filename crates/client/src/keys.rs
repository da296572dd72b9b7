//! Stores a set in the keys of a server.

use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redis::cmd;
use rustbloom_core::Filter;
use rustbloom_core::exhaustive::AnyFamily;
use rustbloom_sets::console::warn;
use rustbloom_sets::description::{self, Description, Part};
use rustbloom_sets::interrupt::{Cleanup, uninterrupted};
use rustbloom_sets::store::{Entry, POLL_PAUSE, Store};

use crate::server::{DraftKey, Endpoint, Server, draft_name, is_refusal};

/// The lock's expiry, which frees it if its holder is killed before it can clean up. The lock is
/// normally held only while keys are renamed.
const LOCK_SECONDS: u64 = 600;

pub struct Keys {
    pub(crate) server: Server,
    own: String,
}

impl Keys {
    pub fn connect(name: &str, endpoint: Endpoint) -> Result<Self> {
        Ok(Self { server: Server::connect(endpoint)?, own: name.into() })
    }

    /// The keys of another set on the same server, sharing these connections.
    pub fn named(&self, name: &str) -> Self {
        Self { server: self.server.clone(), own: name.into() }
    }

    pub(crate) fn key(&self, part: Part) -> String {
        match part {
            Part::Own => self.own.clone(),
            Part::Sidecar => format!("{}:description", self.own),
            Part::Shard(number) => format!("{}:{number}", self.own),
        }
    }

    /// Like `entry`, but fails if an ACL forbids the key.
    fn permitted_entry(&self, key: &str) -> Result<Entry> {
        loop {
            match self.server.key_type(key)? {
                (_, Some(AnyFamily::Filter(_))) => return Ok(Entry::Filter),
                (name, _) if name == "none" => return Ok(Entry::Missing),
                (name, _) if name != "string" => return Ok(Entry::Foreign),
                _ => {}
            }
            let start = self
                .server
                .query::<Vec<u8>>(key, cmd("GETRANGE").arg(key).arg(0).arg(description::BYTES_MAX));
            let start = match start {
                // The key was replaced or deleted after `TYPE`, so ask again.
                Err(error) if is_refusal(&error, "WRONGTYPE") => continue,
                Ok(start) if start.is_empty() && self.server.key_type(key)?.0 != "string" => {
                    continue;
                }
                start => start?,
            };
            let description = Description::parse(&start).with_context(|| self.server.place(key))?;
            return Ok(description.map_or(Entry::Foreign, Entry::Description));
        }
    }
}

impl Store for Keys {
    type Draft = DraftKey;

    const IS_SHORT_OF_ROOM: bool = true;

    fn place(&self, part: Part) -> String {
        self.server.place(&self.key(part))
    }

    fn timeout(&self) -> Duration {
        self.server.timeout
    }

    fn entry(&self, part: Part) -> Result<Entry> {
        static WARNING: Once = Once::new();
        match self.permitted_entry(&self.key(part)) {
            // An ACL may give a user access to the filters but not to the description.
            Err(error) if is_refusal(&error, "NOPERM") => {
                if !matches!(part, Part::Shard(_)) {
                    WARNING.call_once(|| {
                        warn(format!("the set is taken to have no description: {error:#}"))
                    });
                }
                Ok(Entry::Foreign)
            }
            entry => entry,
        }
    }

    fn read(&self, part: Part) -> Result<Filter> {
        self.server.download(&self.key(part))
    }

    fn check_replaceable(&self, part: Part) -> Result<()> {
        if self.entry(part)? == Entry::Foreign {
            self.server.family(&self.key(part))?;
        }
        Ok(())
    }

    fn lock(&self) -> Result<Option<Cleanup>> {
        let key = format!("{}:loading:lock", self.own);
        let began = Instant::now();
        let mut take = cmd("SET");
        take.arg(&key).arg("").arg("NX").arg("EX").arg(LOCK_SECONDS);
        loop {
            let lock = uninterrupted(|| {
                let is_taken = self.server.query_once::<bool>(&key, &take);
                is_taken.map(|is_taken| is_taken.then(|| self.server.cleanup(&key)))
            })?;
            if lock.is_some() {
                return Ok(lock);
            }
            let place = self.server.place(&key);
            ensure!(
                began.elapsed() < self.timeout(),
                "another writer holds the set; if none is running, delete {place}"
            );
            thread::sleep(POLL_PAUSE);
        }
    }

    fn may_describe(&self, part: Part) -> Result<bool> {
        let is_free = match self.entry(part)? {
            Entry::Missing | Entry::Description(_) => true,
            Entry::Filter => part == Part::Own,
            Entry::Foreign => false,
        };
        // Check that the ACL allows the commands that a description needs. On a missing key they
        // change nothing.
        let unused = draft_name(&self.own);
        for probe in [
            cmd("SET").arg(&unused).arg("").arg("XX"),
            cmd("GETRANGE").arg(&unused).arg(0).arg(0),
            cmd("UNLINK").arg(&unused),
        ] {
            match self.server.query::<()>(&self.own, probe) {
                Err(error) if is_refusal(&error, "NOPERM") => return Ok(false),
                probed => probed?,
            }
        }
        Ok(is_free)
    }

    fn describe(&self, part: Part, description: Description) -> Result<()> {
        let key = self.key(part);
        self.server.query(&key, cmd("SET").arg(&key).arg(description.to_bytes()))
    }

    fn delete(&self, part: Part) -> Result<()> {
        self.server.delete(&self.key(part))
    }

    fn draft(&self, part: Part, filter: &Filter) -> Result<DraftKey> {
        self.server.upload(filter, &self.key(part))
    }

    fn confirm(&self, draft: &DraftKey) -> Result<()> {
        self.server.keep(draft)
    }

    fn install(&self, draft: DraftKey) -> Result<()> {
        self.server.install(draft)
    }
}
