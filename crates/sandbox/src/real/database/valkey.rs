//! Valkey with Sentinel, and a client that asks the Sentinels for the primary before each write.

use std::io::read_to_string;
use std::net::Shutdown;
use std::path::Path;

use serde_json::json;

use super::connection::{exchange, send};
use crate::App;
use crate::real::shell::shell_app;

pub const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

/// Both programs keep their state in their configuration files, so those are written only once.
pub fn app(prefix: &Path, members: &[String]) -> App {
    let first = &members[fastrand::usize(..members.len())];
    let server = format!(
        "cd /data
        if [ ! -f valkey.conf ]; then
            printf 'protected-mode no\\nappendonly yes\\nrepl-diskless-sync-delay 0\\n' >valkey.conf
            [ $POD_IP = {first} ] || echo replicaof {first} {PORT} >>valkey.conf
        fi
        exec valkey-server /data/valkey.conf"
    );
    let sentinel = format!(
        "cd /data
        if [ ! -f sentinel.conf ]; then
            echo sentinel monitor main {first} {PORT} 2 >sentinel.conf
            echo sentinel down-after-milliseconds main 5000 >>sentinel.conf
            echo sentinel failover-timeout main 10000 >>sentinel.conf
        fi
        exec valkey-sentinel /data/sentinel.conf"
    );
    let scripts = [("valkey", server.as_str()), ("sentinel", &sentinel)];
    shell_app(App::stateful_set("valkey", members.len()), Some(prefix), &scripts)
        .container(json!({"readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1}}))
}

fn call(host: &str, command: &str) -> Option<String> {
    exchange(host, PORT, &format!("{command}\r\nQUIT\r\n"))
}

/// One Sentinel's idea of the primary.
struct Primary(String);

impl Primary {
    fn known_to(member: &str) -> Option<Self> {
        let stream = send(member, SENTINEL_PORT, "SENTINEL PRIMARY main\r\n")?;
        // A Sentinel has no QUIT.
        stream.shutdown(Shutdown::Write).ok()?;
        read_to_string(stream).ok().map(Self)
    }

    fn field(&self, name: &str) -> Option<&str> {
        // A value follows its name, and the line that gives its length.
        self.0.lines().skip_while(|line| *line != name).nth(2)
    }
}

/// By the Sentinel that knows of the latest failover.
pub fn leader(members: &[String]) -> Option<String> {
    let known = members.iter().filter_map(|member| Primary::known_to(member));
    let latest = known.max_by_key(|primary| primary.field("config-epoch")?.parse::<u64>().ok())?;
    latest.field("ip").map(str::to_owned)
}

pub fn is_healthy(members: &[String]) -> bool {
    let knows_all = |member: &String| {
        Primary::known_to(member).is_some_and(|it| {
            it.field("num-slaves") == Some("2") && it.field("num-other-sentinels") == Some("2")
        })
    };
    let replication = leader(members).and_then(|leader| call(&leader, "INFO replication"));
    members.iter().all(knows_all) && replication.is_some_and(|it| it.matches("state=online").count() == 2)
}

pub fn write(members: &[String], key: &str) -> bool {
    let answer = leader(members).and_then(|leader| call(&leader, &format!("SET {key} 1")));
    answer.is_some_and(|answer| answer.starts_with("+OK"))
}

pub fn keys(members: &[String]) -> Option<String> {
    call(&leader(members)?, "KEYS *").filter(|answer| answer.starts_with('*'))
}
