//! Filters in a server or a cluster.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::cluster::ClusterClient;
use redis::cluster_routing::Slot;
use redis::{Client, Cmd, ConnectionLike, FromRedisValue, cmd};
use rustbloom::{Family, Filter};

use crate::amounts::show_rate;
use crate::output::progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A push that is cut off leaves a half-loaded key behind for no longer than this.
const DRAFT_SECONDS: u64 = 3600;

pub struct Server {
    connection: Box<dyn ConnectionLike>,
    /// Without the password.
    address: String,
}

fn command(family: Family, name: &str) -> Cmd {
    cmd(&format!("{}.{name}", if family == Family::Cuckoo { "CF" } else { "BF" }))
}

impl Server {
    pub fn connect(url: &str) -> Result<Self> {
        let client =
            Client::open(url).map_err(|error| anyhow!("the --server URL is not valid: {error}"))?;
        let address = client.get_connection_info().addr().to_string();
        let connect = || -> redis::RedisResult<Box<dyn ConnectionLike>> {
            let mut node = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
            if cmd("CLUSTER").arg("SLOTS").exec(&mut node).is_err() {
                return Ok(Box::new(node));
            }
            Ok(Box::new(ClusterClient::new([url])?.get_connection()?))
        };
        let connection =
            connect().map_err(|error| anyhow!("cannot connect to {address}: {error}"))?;
        Ok(Self { connection, address })
    }

    fn place(&self, key: &str) -> String {
        format!("key {key:?} on {}", self.address)
    }

    fn query<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T> {
        command.query(&mut *self.connection).map_err(|error| {
            let is_unknown = error.detail().is_some_and(|it| it.starts_with("unknown command"));
            let cause = match (error.code(), error.detail()) {
                _ if is_unknown => "the server does not have the rustbloom module".into(),
                (Some(code), Some(detail)) => format!("{code} {detail}"),
                _ => error.to_string(),
            };
            anyhow!("{}: {cause}", self.place(key))
        })
    }

    /// `None` if the key is missing.
    pub fn family(&mut self, key: &str) -> Result<Option<Family>> {
        match self.query::<String>(key, cmd("TYPE").arg(key))?.as_str() {
            "none" => Ok(None),
            "rbloom-BF" | "MBbloom--" => Ok(Some(Family::Bloom)),
            "rbloom-CF" | "MBbloomCF" => Ok(Some(Family::Cuckoo)),
            other => bail!("{} holds a {other}, not a filter", self.place(key)),
        }
    }

    pub fn existing_family(&mut self, key: &str) -> Result<Family> {
        self.family(key)?.with_context(|| format!("{} does not exist", self.place(key)))
    }

    pub fn reserve(&mut self, key: &str, rate: f64, capacity: u64, expansion: u32) -> Result<()> {
        let mut reserve = command(Family::Bloom, "RESERVE");
        reserve.arg(key).arg(show_rate(rate)).arg(capacity).arg("EXPANSION").arg(expansion);
        // Another loader may have been quicker.
        self.query(key, &reserve).or_else(|error| self.family(key)?.map(drop).ok_or(error))
    }

    /// `BULKADD` or `BULKEXISTS`. `each` hears the answers in order.
    pub fn bulk(
        &mut self,
        family: Family,
        name: &str,
        key: &str,
        items: &[&[u8]],
        each: impl FnMut(bool),
    ) -> Result<()> {
        // The server takes away one byte order mark and one CR a line, so these keep an item's own.
        let mut lines = "\u{feff}".as_bytes().to_vec();
        for item in items {
            lines.extend_from_slice(item);
            lines.extend_from_slice(if item.ends_with(b"\r") { b"\r\n" } else { b"\n" });
        }
        let answers: Vec<u8> =
            self.query(key, command(family, name).arg(key).arg("LINES").arg(&lines[..]))?;
        ensure!(
            answers.len() == items.len(),
            "{}: the reply has the wrong length",
            self.place(key)
        );
        answers.into_iter().map(|answer| answer == b'1').for_each(each);
        Ok(())
    }

    /// Loads the filter under another name, and then renames it.
    pub fn push(&mut self, filter: &Filter, key: &str) -> Result<()> {
        self.family(key)?;
        let family =
            if matches!(filter, Filter::Cuckoo(_)) { Family::Cuckoo } else { Family::Bloom };
        let draft = draft_key(key);
        let progress = progress("pushing", Some(filter.stats().bytes));
        let mut load = || {
            for (index, (iterator, chunk)) in filter.chunks().enumerate() {
                self.query::<()>(
                    key,
                    command(family, "LOADCHUNK").arg(&draft).arg(iterator).arg(&*chunk),
                )?;
                if index == 0 {
                    self.query::<()>(key, cmd("EXPIRE").arg(&draft).arg(DRAFT_SECONDS))?;
                }
                progress.inc(chunk.len() as u64);
            }
            self.query::<()>(key, cmd("PERSIST").arg(&draft))?;
            self.query(key, cmd("RENAME").arg(&draft).arg(key))
        };
        load().inspect_err(|_| _ = self.query::<()>(key, cmd("UNLINK").arg(&draft)))
    }

    pub fn pull(&mut self, key: &str) -> Result<Filter> {
        let (family, place) = (self.existing_family(key)?, self.place(key));
        let (progress, mut iterator) = (progress("pulling", None), 0);
        let mut next_chunk = || {
            let chunk: Option<Vec<u8>>;
            let is_first = iterator == 0;
            (iterator, chunk) =
                self.query(key, command(family, "SCANDUMP").arg(key).arg(iterator))?;
            ensure!(iterator != 0 || !is_first, "{place} is empty, and in its layout has no dump");
            progress.set_position(iterator as u64);
            Ok(chunk.filter(|_| iterator != 0).map(|chunk| (iterator, chunk)))
        };
        Filter::from_chunks(family, std::iter::from_fn(|| next_chunk().transpose())).map_err(
            |error| if error.is::<rustbloom::Error>() { error.context(place) } else { error },
        )
    }
}

/// A name that begins as the key does, for ACLs, and lies in its cluster slot, for `RENAME`.
fn draft_key(key: &str) -> String {
    let (slot, unique) = (Slot::for_key(key), fastrand::u64(..));
    let mut names = (0_u64..).map(|attempt| format!("{key}:loading:{unique:x}:{attempt}"));
    names.find(|name| Slot::for_key(name) == slot).expect("the names never end")
}
