//! Sends each command to the cluster node that owns its key, and decides when a failed command may
//! be resent.
//!
//! The redis crate's cluster client is not used, because it resends any command after a lost
//! connection, which counts cuckoo items twice, and because it cannot hold a `WATCH`.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use redis::cluster_routing::Slot;
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Value, cmd, from_redis_value_ref};

use super::link::{Failure, Link};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// This many retries are made without a pause. If more are needed the cluster is probably failing
/// over, and each further retry waits for `RETRY_PAUSE`.
const PROMPT_ATTEMPTS: u32 = 3;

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
}

pub struct Router {
    info: ConnectionInfo,
    timeout: Duration,
    /// The known nodes. The first is the one in the URL.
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
    pub fn connect(info: ConnectionInfo, timeout: Duration) -> Result<Self, Failure> {
        let nodes = vec![Node { address: info.addr().clone(), link: None, is_given_up: false }];
        let owners = HashMap::new();
        let mut router =
            Self { info, timeout, nodes, is_cluster: false, owners, last_node: 0, detours: 0 };
        // The list of nodes is used only to find another node when one fails. So it does no harm if
        // the server refuses the command.
        match router.ask(0, &[packed(cmd("CLUSTER").arg("SLOTS"))], timeout) {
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
        self.nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
            self.nodes.push(Node { address, link: None, is_given_up: false });
            self.nodes.len() - 1
        })
    }

    pub fn send(&mut self, key: &str, command: &Cmd, delivery: Delivery) -> Result<Value, Failure> {
        let slot = Slot::for_key(key);
        let began = Instant::now();
        let mut node = self.owners.get(&slot).copied().unwrap_or(self.last_node);
        let mut requests = vec![packed(command)];
        let mut attempts = 0;
        let mut earlier = None;
        loop {
            let failure =
                match self.ask(node, &requests, self.timeout.saturating_sub(began.elapsed())) {
                    Ok(reply) => {
                        // An `ASK` redirection applies to one command, so it does not change the
                        // slot's owner.
                        if requests.len() == 1 {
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
        // During a failover every other node learns the slot's new owner, so ask a random one.
        let another = self.is_cluster.then(|| fastrand::usize(..self.nodes.len()));
        match failure {
            Failure::Refused { code, detail } => match code.as_str() {
                "MOVED" | "ASK" => {
                    let (host, port) = detail.split_once(' ')?.1.rsplit_once(':')?;
                    self.is_cluster = true;
                    Some(self.node_at(host, port.parse().ok()?, node))
                }
                "TRYAGAIN" | "CLUSTERDOWN" => another.or(Some(node)),
                "LOADING" | "MASTERDOWN" | "READONLY" | "UNBLOCKED" => another,
                _ => None,
            },
            Failure::Unreachable(_) => another,
            Failure::Lost(_) => another.filter(|_| delivery == Delivery::Repeatable),
            Failure::Silent => None,
        }
    }

    /// Sends the requests to one node in order, and returns the reply to the last.
    fn ask(
        &mut self,
        node: usize,
        requests: &[Arc<Vec<u8>>],
        patience: Duration,
    ) -> Result<Value, Failure> {
        let node = &mut self.nodes[node];
        let began = Instant::now();
        if node.is_given_up {
            return Err(Failure::Silent);
        }
        let info = || self.info.clone().set_addr(node.address.clone());
        let link = node.link.take().map_or_else(|| Link::open(info(), patience), Ok);
        let reply = link.and_then(|link| {
            let ask = |_, request| link.ask(request, patience.saturating_sub(began.elapsed()));
            let reply = requests.iter().try_fold(Value::Nil, ask);
            node.link = matches!(reply, Ok(_) | Err(Failure::Refused { .. })).then_some(link);
            reply
        });
        node.is_given_up = matches!(reply, Err(Failure::Silent));
        reply
    }
}

fn packed(command: &Cmd) -> Arc<Vec<u8>> {
    Arc::new(command.get_packed_command())
}
