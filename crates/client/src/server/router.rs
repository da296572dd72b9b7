//! Sends each command to the server that holds its key now, and decides when a failed command may
//! be resent.
//!
//! The redis crate's cluster client is not used, because it resends any command after a lost
//! connection, which counts cuckoo items twice, and because it cannot hold a `WATCH`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use redis::cluster_routing::Slot;
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Value, cmd, from_redis_value_ref};
use rustbloom_sets::console::warn;

use super::Endpoint;
use super::link::{Failure, Link};
use super::named_tls::TlsName;
use super::sentinel::Sentinels;

const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// This many retries are made without a pause. If more are needed the cluster is probably failing
/// over, and each further retry waits for `RETRY_PAUSE`.
const PROMPT_ATTEMPTS: u32 = 3;
/// How long a node may take to connect, and to say who owns a key, while the owner is silent.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// Whether a command may be resent when it is unknown whether the server ran it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Repeatable,
    AtMostOnce,
}

struct Node {
    address: ConnectionAddr,
    link: Option<Link>,
    /// Set once this node has timed out, so that cleanups fail at once instead of waiting for a
    /// second timeout.
    is_given_up: bool,
    /// True if the cluster or a Sentinel has named this address. The one in the URL may be another
    /// name for a known node.
    is_announced: bool,
}

impl Node {
    fn new(address: ConnectionAddr) -> Self {
        Self { address, link: None, is_given_up: false, is_announced: false }
    }
}

pub struct Router {
    info: ConnectionInfo,
    tls_name: Option<TlsName>,
    timeout: Duration,
    sentinels: Option<Sentinels>,
    /// The known nodes. The first is the one in the URL, or the first that Sentinels named.
    nodes: Vec<Node>,
    is_cluster: bool,
    /// The node that last answered for each slot. A command for any other slot is first sent to
    /// `last_node`.
    owners: HashMap<Slot, usize>,
    last_node: usize,
    /// Counts the retries. After a retry a key may be served over another connection, which does
    /// not have the `WATCH` of the first.
    pub detours: u64,
}

impl Router {
    pub fn connect(endpoint: Endpoint) -> Result<Self, Failure> {
        let Endpoint { info, service, certificates, timeout } = endpoint;
        let tls_name = match info.addr() {
            ConnectionAddr::TcpTls { host, .. } if host.parse::<IpAddr>().is_err() => {
                Some(TlsName { host: host.clone(), certificates: certificates.clone() })
            }
            _ => None,
        };
        let mut sentinels =
            service.map(|it| Sentinels::new(it, info.redis_settings().clone(), certificates));
        let primary = sentinels.as_mut().map(|it| it.first_primary(timeout)).transpose()?;
        let is_announced = primary.is_some();
        let first = Node::new(primary.unwrap_or_else(|| info.addr().clone()));
        let mut router = Self {
            info,
            tls_name,
            timeout,
            sentinels,
            nodes: vec![Node { is_announced, ..first }],
            is_cluster: false,
            owners: HashMap::new(),
            last_node: 0,
            detours: 0,
        };
        if router.sentinels.is_some() {
            return Ok(router);
        }
        // The list of nodes is used only to find another node when one fails. So it does no harm if
        // the server refuses the command.
        match router.ask(0, None, &[packed(cmd("CLUSTER").arg("SLOTS"))], timeout) {
            Ok(ranges) => router.learn_nodes(&ranges),
            Err(Failure::Refused { .. }) => {}
            Err(failure) => return Err(failure),
        }
        Ok(router)
    }

    fn learn_nodes(&mut self, ranges: &Value) {
        self.is_cluster = true;
        let ranges = ranges.as_sequence().into_iter().flatten().filter_map(Value::as_sequence);
        for node in ranges.flat_map(|range| range.iter().skip(2)).filter_map(Value::as_sequence) {
            if let [host, port, ..] = node
                && let Ok(port) = from_redis_value_ref(port)
            {
                self.node_at(&from_redis_value_ref::<String>(host).unwrap_or_default(), port, 0);
            }
        }
    }

    /// Returns the index of the node at this address, adding the node if it is new. `informant` is
    /// the node that reported the address, and an empty host means the informant's own host.
    fn node_at(&mut self, host: &str, port: u16, informant: usize) -> usize {
        let mut address = self.nodes[informant].address.clone();
        match &mut address {
            ConnectionAddr::Tcp(old_host, old_port)
            | ConnectionAddr::TcpTls { host: old_host, port: old_port, .. } => {
                *old_port = port;
                if !host.is_empty() {
                    *old_host = host.into();
                }
            }
            _ => address = ConnectionAddr::Tcp(host.into(), port),
        }
        self.node_of(address)
    }

    fn node_of(&mut self, address: ConnectionAddr) -> usize {
        let index =
            self.nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
                self.nodes.push(Node::new(address));
                self.nodes.len() - 1
            });
        self.nodes[index].is_announced = true;
        index
    }

    pub fn send(&mut self, key: &str, command: &Cmd, delivery: Delivery) -> Result<Value, Failure> {
        let slot = Slot::for_key(key);
        self.follow_sentinels(Sentinels::news_before_command);
        let began = Instant::now();
        let mut node = self.owners.get(&slot).copied().unwrap_or(self.last_node);
        let mut requests = vec![packed(command)];
        let mut attempts = 0;
        let mut earlier = None;
        loop {
            // `may_leave` allows giving up on a silent node once other nodes name another owner.
            // They also do that after `ASKING`, and if they know this node by another address. In
            // the second case only a repeatable command may leave, since a resend does no harm.
            let may_leave = requests.len() == 1
                && (delivery == Delivery::Repeatable || self.nodes[node].is_announced);
            let patience = self.timeout.saturating_sub(began.elapsed());
            let failure = match self.ask(node, may_leave.then_some(key), &requests, patience) {
                Ok(reply) => {
                    // An `ASK` redirection applies to one command, so it does not change the
                    // slot's owner. Where there are Sentinels, only they name the owner.
                    if requests.len() == 1 && self.sentinels.is_none() {
                        self.owners.insert(slot, node);
                        self.last_node = node;
                    }
                    return Ok(reply);
                }
                // After many retries, the last one has so little time left that it times out.
                // The failure before it shows the real cause.
                Err(Failure::Silent)
                    if attempts > PROMPT_ATTEMPTS && delivery == Delivery::Repeatable =>
                {
                    return Err(earlier.unwrap_or(Failure::Silent));
                }
                Err(failure) => failure,
            };
            let Some(next) = self.next_node(node, &failure, delivery) else { return Err(failure) };
            if began.elapsed() + 4 * RETRY_PAUSE > self.timeout && attempts >= PROMPT_ATTEMPTS {
                self.nodes.iter_mut().for_each(|node| node.is_given_up = true);
                return Err(failure);
            }
            requests.drain(..requests.len() - 1);
            if matches!(&failure, Failure::Refused { code, .. } if code == "ASK") {
                requests.insert(0, packed(&cmd("ASKING")));
            }
            (node, attempts, self.detours) = (next, attempts + 1, self.detours + 1);
            earlier = Some(failure);
            if attempts > PROMPT_ATTEMPTS {
                thread::sleep(RETRY_PAUSE);
            }
        }
    }

    /// The node to retry on, or `None` if a retry would be unsafe or useless.
    fn next_node(&mut self, node: usize, failure: &Failure, delivery: Delivery) -> Option<usize> {
        self.follow_sentinels(Sentinels::news);
        // In a failover every node of a cluster learns the slot's new owner, so ask a random one.
        let another = match self.sentinels {
            Some(_) => Some(self.last_node),
            None => self.is_cluster.then(|| fastrand::usize(..self.nodes.len())),
        };
        match failure {
            Failure::Refused { code, detail } => match code.as_str() {
                "MOVED" | "ASK" => {
                    self.is_cluster = true;
                    self.redirected(detail, node)
                }
                "TRYAGAIN" | "CLUSTERDOWN" => another.or(Some(node)),
                "LOADING" | "MASTERDOWN" | "READONLY" | "UNBLOCKED" => another,
                _ => None,
            },
            Failure::Unreachable(_) => another,
            Failure::Lost(_) => another.filter(|_| delivery == Delivery::Repeatable),
            Failure::Silent | Failure::Rejected(_) => None,
        }
    }

    /// The node that a `MOVED` or `ASK` reply names.
    fn redirected(&mut self, detail: &str, informant: usize) -> Option<usize> {
        let (host, port) = detail.split_once(' ')?.1.rsplit_once(':')?;
        Some(self.node_at(host, port.parse().ok()?, informant))
    }

    /// Makes `last_node` the primary that the Sentinels have last named.
    fn follow_sentinels(&mut self, news: fn(&mut Sentinels) -> Option<ConnectionAddr>) {
        let Some(address) = self.sentinels.as_mut().and_then(news) else { return };
        let primary = self.node_of(address);
        if primary != self.last_node {
            warn(format!(
                "the primary is now {}; it lacks any write that the old one had not replicated",
                self.nodes[primary].address
            ));
            self.nodes[self.last_node].link = None;
            self.hand_over(self.last_node, primary);
        }
    }

    fn hand_over(&mut self, old: usize, new: usize) {
        self.owners.retain(|_, owner| *owner != old);
        self.last_node = new;
        self.detours += 1;
    }

    /// Whether another server has taken over the key from this one, which is silent.
    fn is_replaced(&mut self, node: usize, key: &str) -> bool {
        if self.sentinels.is_some() {
            self.follow_sentinels(Sentinels::news);
            return self.last_node != node;
        }
        let owner = self.probe(node, key).filter(|&owner| owner != node);
        owner.inspect(|&owner| self.hand_over(node, owner)).is_some()
    }

    /// Asks a random other node of the cluster for the key's owner. It does so over a new
    /// connection, because the usual one may hold a `WATCH`.
    fn probe(&mut self, silent: usize, key: &str) -> Option<usize> {
        let other =
            fastrand::choice((0..self.nodes.len()).filter(|&it| it != silent).collect::<Vec<_>>())?;
        let link = self.open(other).ok()?;
        link.reply(PROBE_PATIENCE, || false).ok()?;
        link.send(&packed(cmd("TYPE").arg(key)));
        match link.reply(PROBE_PATIENCE, || false) {
            Ok(_) => Some(other),
            Err(Failure::Refused { code, detail }) if code == "MOVED" => {
                self.redirected(&detail, other)
            }
            Err(_) => None,
        }
    }

    fn open(&self, node: usize) -> Result<Link, Failure> {
        let info = self.info.clone().set_addr(self.nodes[node].address.clone());
        Link::open(info, self.tls_name.clone())
    }

    /// Sends the requests to one node in order, and returns the reply to the last. It stops waiting
    /// if another server takes over `key`.
    fn ask(
        &mut self,
        node: usize,
        key: Option<&str>,
        requests: &[Arc<Vec<u8>>],
        patience: Duration,
    ) -> Result<Value, Failure> {
        if self.nodes[node].is_given_up {
            return Err(Failure::Silent);
        }
        let began = Instant::now();
        let wait = |router: &mut Self, link: &Link, failure: fn(String) -> Failure| {
            let mut is_replaced = false;
            let reply = link.reply(patience.saturating_sub(began.elapsed()), || {
                is_replaced = key.is_some_and(|key| router.is_replaced(node, key));
                is_replaced
            });
            match reply {
                Err(Failure::Silent) if is_replaced => {
                    Err(failure("another server has taken over".into()))
                }
                reply => reply,
            }
        };
        let link = self.nodes[node].link.take().map_or_else(
            || {
                self.open(node)
                    .and_then(|link| wait(self, &link, Failure::Unreachable).map(|_| link))
            },
            Ok,
        );
        let reply = link.and_then(|link| {
            let reply = requests.iter().try_fold(Value::Nil, |_, request| {
                link.send(request);
                wait(self, &link, Failure::Lost)
            });
            self.nodes[node].link =
                matches!(reply, Ok(_) | Err(Failure::Refused { .. })).then_some(link);
            reply
        });
        self.nodes[node].is_given_up = matches!(reply, Err(Failure::Silent));
        reply
    }
}

fn packed(command: &Cmd) -> Arc<Vec<u8>> {
    Arc::new(command.get_packed_command())
}
