//! The Lua scripts. Each says at its top what it does.

use std::sync::LazyLock;

use redis::{Cmd, ToRedisArgs};

use crate::command::{args, is};
use crate::hash_slot::slot;
use crate::link::Request;

pub(super) struct Script {
    source: &'static str,
    hash: LazyLock<String>,
}

/// Each script is the files of `lua/` that it names, joined in order.
macro_rules! scripts {
    ($($name:ident = $($file:literal),+;)*) => {static ALL: &[&Script] = &[$(&$name),*]; $(
        pub(super) static $name: Script = {
            const SOURCE: &str = concat!($(include_str!(concat!("lua/", $file, ".lua"))),+);
            Script {
                source: SOURCE,
                hash: LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned()),
            }
        };
    )*};
}

scripts! {
    ACQUIRE = "untrack", "acquire";
    COMMIT = "untrack", "add_to_index", "commit";
    EXISTS = "allow_oom", "exists";
    INDEX = "add_to_index", "index";
    LEASE = "allow_oom", "untrack", "lease";
    LOG = "allow_oom", "log";
    MARK = "allow_oom", "mark";
    RELEASE = "allow_oom", "untrack", "release";
    SIGNAL = "allow_oom", "signal";
    TAG = "add_to_index", "tag";
    UNINDEX = "untrack", "unindex";
}

impl Script {
    /// A request that names the script by its hash.
    pub fn call(&self, keys: &[&str], args: impl ToRedisArgs) -> Request {
        request("EVALSHA", &self.hash, keys, args)
    }

    /// A request that does not need the server to know the script.
    pub fn eval(&self, keys: &[&str], args: impl ToRedisArgs) -> Request {
        request("EVAL", self.source, keys, args)
    }
}

fn request(verb: &str, script: &str, keys: &[&str], args: impl ToRedisArgs) -> Request {
    let mut command = Cmd::with_capacity(24, 1000);
    command
        .arg(verb)
        .arg(script)
        .arg(keys.len())
        .arg(keys)
        .arg(args);
    Request::new(slot(keys[0].as_bytes()), [command])
}

/// The same request, for a server that does not know its scripts.
pub(super) fn with_sources(request: &Request) -> Request {
    request.with_commands(request.commands().map(|command| {
        let hash = args(command).nth(1).filter(|_| is(command, "EVALSHA"));
        let Some(script) = ALL.iter().find(|it| Some(it.hash.as_bytes()) == hash) else {
            return command.clone();
        };
        let rest = Vec::from_iter(args(command).skip(2));
        redis::cmd("EVAL").arg(script.source).arg(rest).take()
    }))
}
