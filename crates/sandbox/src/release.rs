//! Decant's Helm chart, installed in a sandbox. No container runs there, so callers run its command themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::process::{Guarded, Usage};
use crate::{Sandbox, name_of, wait_for};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart");
/// Of the release, and of its namespace.
const NAME: &str = "decant";

pub struct Release {
    pub sandbox: Arc<Sandbox>,
    /// Where its processes reach the API server.
    pub(crate) port: u16,
}

/// A replica of the operator. Dropping it is a `kill -9`.
pub struct Replica {
    process: Guarded,
    pub(crate) log: PathBuf,
}

/// Runs a command to its end, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    assert!(output.status.success(), "{command:?} failed: {}{}", text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}

impl Release {
    /// Installs without the gate unless `values` name it, since an operator has to be given an address for that.
    pub fn install(sandbox: Arc<Sandbox>, values: &[&str]) -> Self {
        Self::install_with_gate(sandbox, &[&["controllers={surge,drains}"], values].concat())
    }

    /// Installs with the chart's own defaults, into a namespace that enforces the restricted Pod Security Standard.
    pub fn install_with_gate(sandbox: Arc<Sandbox>, values: &[&str]) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        sandbox.client.post("/api/v1/namespaces", &json!({"metadata": {"name": NAME, "labels": labels}}));
        let mut helm = sandbox.helm();
        // The chart's own pods must stay off the nodes that tests drain.
        helm.args(["install", NAME, CHART, "--namespace", NAME, "--set", "nodeSelector.pool=none"]);
        succeed(helm.args(values.iter().flat_map(|value| ["--set", value])));
        Self::installed(sandbox)
    }

    /// One that the caller has installed.
    pub fn installed(sandbox: Arc<Sandbox>) -> Self {
        Self { port: sandbox.port, sandbox }
    }

    /// Runs the command of a hook's Job once Helm has made that, and reports its pod's success.
    pub fn run_hook(&self, mut decant: Command, job: &str) {
        let client = &self.sandbox.client;
        let pods = format!("/api/v1/namespaces/{NAME}/pods");
        let pod = wait_for("the hook's pod", || {
            client.list(&format!("{pods}?labelSelector=job-name%3D{job}")).pop()
        });
        succeed(
            decant.args(self.arguments(&client.get(&format!("/apis/batch/v1/namespaces/{NAME}/jobs/{job}")))),
        );
        client.patch(&format!("{pods}/{}/status", name_of(&pod)), &json!({"status": {"phase": "Succeeded"}}));
    }

    /// The arguments of a Deployment or Job of the chart's, followed by a kubeconfig for its ServiceAccount.
    pub fn arguments(&self, workload: &Value) -> Vec<String> {
        let spec = &workload["spec"]["template"]["spec"];
        let account = spec["serviceAccountName"].as_str().expect("a ServiceAccount");
        let token = self
            .sandbox
            .client
            .post(&format!("/api/v1/namespaces/{NAME}/serviceaccounts/{account}/token"), &json!({}));
        let path = self.sandbox.kubeconfig_via(self.port, token["status"]["token"].as_str());
        let mut arguments: Vec<String> =
            serde_json::from_value(spec["containers"][0]["args"].clone()).expect("arguments");
        arguments.push(format!("--kubeconfig={}", path.display()));
        arguments
    }

    /// The operator's arguments, but listening on loopback.
    pub fn operator_arguments(&self) -> Vec<String> {
        let deployment =
            self.sandbox.client.get(&format!("/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}"));
        let addresses = ["--metrics-addr=127.0.0.1:0", "--gate-addr=127.0.0.1:0"].map(str::to_owned);
        self.arguments(&deployment).into_iter().chain(addresses).collect()
    }

    pub fn start(&self, program: impl AsRef<Path>, flags: &[&str]) -> Replica {
        let mut arguments = self.operator_arguments();
        arguments.extend(flags.iter().map(|flag| (*flag).to_owned()));
        let log = self.sandbox.scratch_file();
        Replica {
            process: Guarded::run(program.as_ref(), &arguments, &log).expect("the operator starts"),
            log,
        }
    }
}

impl Replica {
    pub fn usage(&self) -> Option<Usage> {
        self.process.usage()
    }

    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap_or_default();
        let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        complete
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }

    #[track_caller]
    pub fn await_log(&self, message: &str) -> Value {
        wait_for(&format!("the operator to log {message:?}"), || {
            self.log().into_iter().find(|line| line["message"] == message)
        })
    }

    #[track_caller]
    pub fn await_ready(&self) {
        crate::wait_until("the operator to be ready", || self.get("/readyz").starts_with("HTTP/1.0 200"));
    }

    /// The whole HTTP response.
    pub fn get(&self, path: &str) -> String {
        use std::io::{Read, Write};
        let address = self.await_log("serving metrics and probes")["address"].take();
        let mut stream =
            std::net::TcpStream::connect(address.as_str().expect("an address")).expect("a listener");
        let mut response = String::new();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut response))
            .expect("a response");
        response
    }

    pub fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics");
        let found = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        found.unwrap_or_else(|| panic!("no {series} in {text}"))
    }
}
