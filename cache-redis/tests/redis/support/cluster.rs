//! A real cluster: three primaries, and a replica of the first.

use super::{Server, free_port, until};

pub const REPLICA: usize = 3;
const RANGES: [(u16, u16); 3] = [(0, 5460), (5461, 10922), (10923, 16383)];

pub struct Cluster {
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::with(|_| String::new()).await
    }

    /// Starts with further options for each node, which are given a second free port.
    pub async fn with(options: impl Fn(u16) -> String) -> Self {
        let start = |_| {
            Server::with(|port| {
                format!(
                    "--port {port} --cluster-enabled yes --cluster-port {} \
                     --cluster-node-timeout 3000 --repl-diskless-sync-delay 0 \
                     --cluster-replica-validity-factor 0 --repl-ping-replica-period 1 {}",
                    free_port(),
                    options(free_port())
                )
            })
        };
        let cluster = Self {
            nodes: (0..=REPLICA).map(start).collect(),
        };
        let nodes = &cluster.nodes;
        for (at, (first, last)) in RANGES.into_iter().enumerate() {
            nodes[at].run(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
        }
        for (at, node) in nodes.iter().enumerate() {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
            let (_, bus): (String, u16) = node.query("CONFIG GET cluster-port");
            for earlier in &nodes[..at] {
                earlier.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port));
            }
        }
        let follow = format!("CLUSTER REPLICATE {}", cluster.id(0));
        until("the replica knows its primary", async || {
            nodes[REPLICA].try_run::<()>(&follow).is_ok()
        })
        .await;
        until("the cluster has formed", async || {
            says(&nodes[REPLICA], "INFO replication", "master_link_status:up")
                && nodes.iter().all(|node| {
                    says(node, "CLUSTER INFO", "cluster_state:ok")
                        && says(node, "CLUSTER NODES", "slave")
                })
        })
        .await;
        cluster
    }

    pub fn url(&self) -> String {
        self.nodes[1].url()
    }

    pub fn slot(&self, key: &str) -> u16 {
        self.nodes[1].query(&format!("CLUSTER KEYSLOT {key}"))
    }

    /// The node that serves `key` until something is moved.
    pub fn home(&self, key: &str) -> usize {
        let slot = self.slot(key);
        RANGES.iter().position(|&(_, last)| slot <= last).unwrap()
    }

    /// A key whose home is this node.
    pub fn key_on(&self, node: usize, stem: &str) -> String {
        (0..)
            .map(|n| format!("{stem}{n}"))
            .find(|key| self.home(key) == node)
            .unwrap()
    }

    /// Moves a slot's keys and leaves the move open, so that `from` answers `ASK`.
    pub fn begin_move(&self, slot: u16, from: usize, to: usize) {
        self.nodes[to].run(&format!(
            "CLUSTER SETSLOT {slot} IMPORTING {}",
            self.id(from)
        ));
        self.nodes[from].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
        let keys = format!("CLUSTER GETKEYSINSLOT {slot} 1000");
        for key in self.nodes[from].query::<Vec<String>>(&keys) {
            let port = self.nodes[to].port;
            self.nodes[from].run(&format!("MIGRATE 127.0.0.1 {port} {key} 0 30000"));
        }
    }

    pub fn finish_move(&self, slot: u16, from: usize, to: usize) {
        for node in [to, from, 3 - to - from] {
            self.nodes[node].run(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }

    /// Swaps the first primary and its replica, which closes no connection.
    pub async fn fail_over(&self) {
        until("the replica has taken over", async || {
            // Asked again and again, because one request lapses after five seconds.
            if !self.promoted() {
                _ = self.nodes[REPLICA].try_run::<()>("CLUSTER FAILOVER");
            }
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            self.promoted()
        })
        .await;
    }

    pub fn promoted(&self) -> bool {
        says(&self.nodes[REPLICA], "INFO replication", "role:master")
            && says(&self.nodes[REPLICA], "CLUSTER INFO", "cluster_state:ok")
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].query("CLUSTER MYID")
    }
}

fn says(node: &Server, command: &str, text: &str) -> bool {
    node.query::<String>(command).contains(text)
}
